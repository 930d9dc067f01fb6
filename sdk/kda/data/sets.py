"""A labelled set, as training and evaluation see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kda.card import GRADES, Task
from kda.errors import DataError

Split = Literal["train", "val", "test"]
Side = Literal["left", "right"]

SPLITS: tuple[Split, ...] = ("train", "val", "test")
_SELECTIONS: dict[str, tuple[Split, ...]] = {split: (split,) for split in SPLITS}
_SELECTIONS |= {"val+test": ("val", "test"), "all": SPLITS}


@dataclass(frozen=True)
class Sample:
    """One graded knee.

    Attributes:
        path: The image, as an absolute path. A film of both knees may appear once per side.
        grade: Its place in the set's `classes`: for a knee, the Kellgren-Lawrence grade.
        split: The part of the set that it belongs to.
        patient: The patient's identifier, where known. Keep it out of logs and reports.
        side: The patient's side, where known.
        group: What splits and bootstraps keep together: one patient's images and their known
            twins. It is a serial label within the set and identifies nobody.
        columns: The other cells of its table row, by header.
        readers: Grades by further readers, by header. A blank cell has no entry.
        paired: Its set also has a label for the other knee on this film.
    """

    path: Path
    grade: int
    split: Split
    patient: str | None = field(repr=False)
    side: Side | None
    group: str
    columns: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    readers: Mapping[str, int] = field(default_factory=dict, hash=False)
    paired: bool = False


def paired_films(samples: Sequence[Sample]) -> set[Path]:
    """The films that have a label for each side, here or in the set that these came from."""
    left, right = ({one.path for one in samples if one.side == side} for side in ("left", "right"))
    return (left & right) | {one.path for one in samples if one.paired}


@dataclass(frozen=True)
class LabelledSet:
    """Graded knees, each in one split.

    Attributes:
        name: A short name, never a full path.
        samples: Ordered by path and side, whatever the order of a table's rows.
        own_split: False when kda drew the split. True for a public set's fixed split, and for
            a set that brought its own, even if validation had to be carved from its training part.
        known: `kneekl` or `mexp1` when this is that whole public set, under any name.
        credit: A known set's authors, DOI and terms.
        task: What kind of labels it has.
        classes: Their names. A sample's `grade` is a place in this list.
        pool: What training may see without labels: every image, graded or not, that the set itself
            does not put in validation or test. No label has a say in it.
        held_out: Every image, graded or not, of the patients in validation and test.
        patients: Those that its table names for images with no grade. Keep them out of logs.
    """

    name: str
    samples: tuple[Sample, ...] = field(repr=False)
    own_split: bool
    known: str | None = None
    credit: str | None = None
    task: Task = "knee"
    classes: tuple[str, ...] = GRADES
    pool: tuple[Path, ...] = field(default=(), repr=False)
    held_out: frozenset[Path] = field(default=frozenset(), repr=False)
    patients: Mapping[Path, str] = field(default_factory=dict, hash=False, repr=False)

    def patient_of(self) -> dict[Path, str]:
        """The patient of each image, graded or not, for which one is known."""
        return {**self.patients, **{one.path: one.patient for one in self.samples if one.patient}}

    def select(self, split: str) -> tuple[Sample, ...]:
        """The samples of `train`, `val`, `test`, `val+test` or `all`.

        Raises:
            DataError: The split is unknown, or holds nothing.
        """
        if split not in _SELECTIONS:
            raise DataError(f"There is no split '{split}'; choose from {', '.join(_SELECTIONS)}.")
        if not self.samples:
            raise DataError(f"The set {self.name} has no grades; grade some of its images first.")
        chosen = tuple(sample for sample in self.samples if sample.split in _SELECTIONS[split])
        if not chosen:
            remedy = "give it one" if self.own_split else "add images of more patients"
            raise DataError(f"The set {self.name} has no {split} split; {remedy}, or use 'all'.")
        return chosen
