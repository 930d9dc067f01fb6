"""Labelled sets: known names, class folders and tables."""

from kda.data.checking import CheckReport, check_set
from kda.data.listing import Problem
from kda.data.loading import load_set
from kda.data.sets import LabelledSet, Sample
from kda.data.store import StoredSet, add_set, list_sets

__all__ = [
    "CheckReport",
    "LabelledSet",
    "Problem",
    "Sample",
    "StoredSet",
    "add_set",
    "check_set",
    "list_sets",
    "load_set",
]
