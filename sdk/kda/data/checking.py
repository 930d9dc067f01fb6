"""Everything that is wrong with a labelled set, found in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kda.card import GRADES, Task
from kda.data.labels import Labels
from kda.data.listing import NO_GRADE, Entry, Listing, Problem
from kda.data.loading import load_set, settle
from kda.data.patients import dicom_header, identify, same_patient, tagged_side
from kda.data.sets import SPLITS, LabelledSet
from kda.data.specs import Spec, address, reporting
from kda.data.splits import sharing
from kda.data.twins import Progress, scan


@dataclass(frozen=True)
class CheckReport:
    """What `check_set` found. Its messages name files, and never a patient's identifier.

    Attributes:
        name: The set's short name.
        grades: How many images are in each of `classes`.
        errors: Faults that stop the set loading, or would falsify training or a test result.
        warnings: What is worth knowing, such as twins that share a split and a grade.
        twins: Each group of files that show one exposure.
        task: What kind of labels the set has.
        classes: Their names.
        ungraded: How many images have none.
    """

    name: str
    grades: tuple[int, ...]
    errors: tuple[Problem, ...]
    warnings: tuple[Problem, ...]
    twins: tuple[tuple[Path, ...], ...]
    task: Task = "knee"
    classes: tuple[str, ...] = GRADES
    ungraded: int = 0

    @property
    def ok(self) -> bool:
        """Whether there are no errors."""
        return not self.errors

    def to_dict(self) -> dict[str, object]:
        """The report in JSON's types."""

        def plain(problem: Problem) -> dict[str, object]:
            files = [str(path) for path in problem.files]
            return {"kind": problem.kind, "message": problem.message, "files": files}

        return {
            "name": self.name,
            "ok": self.ok,
            "n": sum(self.grades),
            "grades": list(self.grades),
            "task": self.task,
            "classes": list(self.classes),
            "ungraded": self.ungraded,
            "errors": [plain(problem) for problem in self.errors],
            "warnings": [plain(problem) for problem in self.warnings],
            "twins": [[str(path) for path in group] for group in self.twins],
        }


def check_set(
    spec: Spec | LabelledSet,
    *,
    task: Task | None = None,
    ungraded: bool = False,
    progress: Progress | None = None,
) -> CheckReport:
    """Open every image of a set, and list all of the set's faults.

    Args:
        spec: As for `load_set`.
        task: Likewise.
        ungraded: Likewise.
        progress: Called with a stage's name, its steps done and its steps in all.

    Raises:
        DataError: The set cannot be found, or its table cannot be read at all.
    """
    if isinstance(spec, LabelledSet):
        name, listing = spec.name, _listing_of(load_set(spec, task=task))
        entries = listing.entries
    else:
        where = address(spec)
        name, listing = where.name, where.read(task, ungraded=ungraded)
        entries, _ = settle(where, listing.entries)
    errors, warnings = list(listing.errors), list(listing.warnings)
    labels, graded = listing.labels, {entry.path for entry in entries}
    entries = [*entries, *identify(listing.ungraded)]
    files = [[entries[at] for at in rows] for rows in sharing(entry.path for entry in entries)]
    with reporting(name):
        found = scan([rows[0].path for rows in files], progress, colour=labels.task != "knee")
    for at, reason in found.unreadable.items():
        # An archive's export holds reports and scouts, which nobody meant as part of the set.
        kept = errors if files[at][0].path in graded else warnings
        kept.append(Problem("unreadable", reason, _paths(files[at])))
    errors += _patient_faults(entries)
    if labels.task == "knee":
        errors += _side_faults(entries)
    twins = [[entry for at in group for entry in files[at]] for group in found.twins]
    for group in twins:
        if faults := list(_twin_faults(group, labels)):
            errors += faults
        else:
            warnings.append(Problem("twins", "These images are twins.", _paths(group)))
    grades = listing.counts()
    absent = [grade for grade, count in enumerate(grades) if graded and not count]
    warnings += [Problem("missing-grade", f"No knee has grade {grade}.") for grade in absent]
    return CheckReport(
        name, grades, tuple(errors), tuple(warnings), tuple(map(_paths, twins)), labels.task,
        labels.classes, len(listing.ungraded),
    )  # fmt: skip


def _listing_of(labelled: LabelledSet) -> Listing:
    entries = [Entry(s.path, s.grade, s.split, s.patient, s.side) for s in labelled.samples]
    graded = {entry.path for entry in entries}
    ungraded = [Entry(path, NO_GRADE) for path in labelled.pool if path not in graded]
    return Listing(Path(), Labels(labelled.task, labelled.classes), entries, ungraded)


def _patient_faults(entries: Sequence[Entry]) -> Iterator[Problem]:
    seen: set[tuple[Path, ...]] = set()
    for link in same_patient(entries):
        group = [entries[at] for at in link]
        if (spread := _spread(group)) and (paths := _paths(group)) not in seen:
            seen.add(paths)
            yield Problem("leak", f"One patient is in {spread}; keep them in one split.", paths)


def _side_faults(entries: Sequence[Entry]) -> Iterator[Problem]:
    for one in entries:
        if one.side and one.grade != NO_GRADE and (header := dicom_header(one.path)):
            tagged = tagged_side(header)
            if tagged not in (None, one.side):
                message = f"The label is for a {one.side} knee, but the film is tagged {tagged}."
                yield Problem("conflict", message, (one.path,))


def _twin_faults(group: Sequence[Entry], labels: Labels) -> Iterator[Problem]:
    if spread := _spread(group):
        yield Problem("leak", f"Twins are in {spread}; keep them in one split.", _paths(group))
    # A film of both knees has a grade for each; a lone knee's copy may be filed as either side.
    paired = len(_paths(group)) < len(group)
    for side in ("left", "right") if paired else (None,):
        knee = [entry for entry in group if not side or entry.side in (side, None)]
        if len(grades := sorted({entry.grade for entry in knee} - {NO_GRADE})) > 1:
            listed = " and ".join(map(labels.word, grades))
            yield Problem("conflict", f"Twins have grades {listed}; settle on one.", _paths(knee))


def _spread(group: Sequence[Entry]) -> str | None:
    present = [split for split in SPLITS if any(entry.split == split for entry in group)]
    return " and ".join(present) if len(present) > 1 else None


def _paths(group: Sequence[Entry]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(entry.path for entry in group))
