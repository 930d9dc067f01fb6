"""Checking that an installation can grade. Importing this loads no compiled library."""

from kda.doctor.checks import examine
from kda.doctor.findings import Checkup, Finding

__all__ = ["Checkup", "Finding", "examine"]
