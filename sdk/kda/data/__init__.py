"""Labelled sets: known names, class folders and tables."""

from typing import TYPE_CHECKING

from kda.data.checking import CheckReport, check_set
from kda.data.listing import Problem
from kda.data.loading import load_set
from kda.data.sets import LabelledSet, Sample
from kda.data.store import StoredSet, add_set, list_sets
from kda.lazy import on_first_use

if TYPE_CHECKING:
    from kda.data.suggestions import Suggestion, suggest

__all__ = [
    "CheckReport",
    "LabelledSet",
    "Problem",
    "Sample",
    "StoredSet",
    "Suggestion",
    "add_set",
    "check_set",
    "list_sets",
    "load_set",
    "suggest",
]

# Only these need a model.
__getattr__ = on_first_use(__name__, suggestions="Suggestion suggest")
