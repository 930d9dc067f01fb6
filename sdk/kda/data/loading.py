"""Loading a labelled set: read it, group it and split it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from kda.card import Task
from kda.data import splits
from kda.data.known import MEXP1, MEXP1_SPLITS, PUBLIC_SETS, PublicSet, mexp1_rows, recognise
from kda.data.labels import Labels
from kda.data.listing import Entry, Listing, relative_names
from kda.data.nesting import join_subfolders
from kda.data.patients import identify, same_patient
from kda.data.pool import held_out, pool
from kda.data.sets import LabelledSet, Sample, Split, paired_films
from kda.data.specs import Address, Spec, address, reporting
from kda.data.twins import plausible_twins
from kda.data.words import shortlist, split_named
from kda.errors import DataError

logger = logging.getLogger(__name__)

_WARNINGS_SHOWN = 5


def load_set(
    spec: Spec | LabelledSet,
    *,
    task: Task | None = None,
    classes: Sequence[str] | None = None,
    ungraded: bool = False,
) -> LabelledSet:
    """Load a set by its name in the data folder, or from a folder or a table.

    `mexp1:random` asks for mexp1's random split instead of its clean one. A set with no split
    gets a seeded 70/15/15 one, for which its images are searched once for twins. Files that are
    left out are reported as warnings of the `kda.data` logger.

    Args:
        spec: A name, a folder or a table.
        task: None reads KL grades as "knee", and labels of which none is a KL grade as "classes".
        classes: The list that labels are matched to, whatever their letter case. None takes the
            set's own, in natural order.
        ungraded: Also accept a folder with no grades, and a table with blank ones. Such images
            are in `pool` only.

    Raises:
        DataError: The set is missing, incomplete, malformed or ambiguous.
    """
    if isinstance(spec, LabelledSet):
        return _relabel(spec, task or spec.task, classes or spec.classes)
    where = address(spec)
    listing = where.read(task, classes, ungraded)
    listing.require_sound()
    if not listing.entries and not ungraded:
        raise DataError(f"{where.name} has no grades; it can only be the target of `kda adapt`.")
    names = listing.labels.classes
    numbered = all(any(map(str.isdecimal, name)) for name in names)
    if listing.labels.task == "ordinal" and not classes and not numbered:
        logger.warning(
            "The classes are taken in the order %s; number them for another.", shortlist(names)
        )
    for warning in listing.warnings[:_WARNINGS_SHOWN]:
        logger.warning("%s", warning.message)
    if (others := len(listing.warnings) - _WARNINGS_SHOWN) > 0:
        logger.warning("`kda data check` lists %d more warnings.", others)
    entries, public = settle(where, listing.entries)
    if public is None:
        _warn_of_likeness(where.name, entries)
    links = same_patient(entries)
    if public is MEXP1:
        links += splits.sharing(mexp1_rows()[entry.path.stem]["twin_group"] for entry in entries)
    with reporting(where.path):
        groups, parts = _divide(where.name, listing, entries, links) if entries else ([], {})
        unlabelled = pool(entries, listing.ungraded)
        divided = [replace(one, split=parts[at]) for at, one in enumerate(entries)]
        apart = held_out(divided, listing.ungraded)
    labels = {member: f"g{number}" for number, group in enumerate(groups) for member in group}
    samples = tuple(
        Sample(
            one.path, one.grade, parts[at], one.patient, one.side, labels[at], one.columns,
            one.readers,
        )
        for at, one in enumerate(entries)
    )  # fmt: skip
    pairs = paired_films(samples)
    samples = tuple(replace(one, paired=True) if one.path in pairs else one for one in samples)
    return LabelledSet(
        name=f"{where.name}:random" if where.variant == "random" else where.name,
        samples=samples,
        own_split=any(entry.split for entry in entries),
        known=public.name if public else None,
        credit=public.credit if public else None,
        task=listing.labels.task,
        classes=names,
        pool=unlabelled,
        held_out=apart,
        patients={one.path: one.patient for one in listing.ungraded if one.patient},
    )


def _relabel(labelled: LabelledSet, task: Task, classes: Sequence[str]) -> LabelledSet:
    labels = Labels.of(task, classes, optional=False)
    if (labels.task, labels.classes) == (labelled.task, labelled.classes):
        return labelled

    def place(grade: int) -> int:
        try:
            return labels.parse(labelled.classes[grade])
        except ValueError as cause:
            raise DataError(f"In the set {labelled.name}, {cause}.") from None

    samples = tuple(
        replace(one, grade=place(one.grade), readers={k: place(v) for k, v in one.readers.items()})
        for one in labelled.samples
    )
    return replace(labelled, samples=samples, task=labels.task, classes=labels.classes)


def settle(where: Address, entries: Sequence[Entry]) -> tuple[list[Entry], PublicSet | None]:
    """Order the entries, and give them the patients and the fixed split that can be known."""
    named = zip(relative_names(entries), entries, strict=True)
    ordered = [one for _, one in sorted(named, key=lambda pair: (pair[0], pair[1].side or ""))]
    public = recognise(ordered)
    if where.variant and (public is not MEXP1 or where.variant not in MEXP1_SPLITS):
        raise DataError(
            f"{where.name} has no split called '{where.variant}'; only a whole mexp1 has a "
            "choice, between mexp1:clean and mexp1:random."
        )
    if public is MEXP1 and (where.variant or ordered[0].split is None):
        column = f"{where.variant or MEXP1_SPLITS[0]}_split"
        rows = mexp1_rows()
        ordered = [replace(one, split=split_named(rows[one.path.stem][column])) for one in ordered]
    return identify(ordered), public


def _divide(
    name: str, listing: Listing, entries: Sequence[Entry], links: list[list[int]]
) -> tuple[list[list[int]], dict[int, Split]]:
    """The groups, and each entry's split: its own, or else a drawn one."""
    groups = splits.join(len(entries), links)
    parts = {at: entry.split for at, entry in enumerate(entries) if entry.split}
    patients = same_patient(entries)
    if parts and any(len({parts[member] for member in link}) > 1 for link in patients):
        logger.warning("%s has patients in more than one split; see `kda data check`.", name)
    present = set(parts.values())
    if parts and ("val" in present or "train" not in present):
        return groups, parts
    colour = listing.labels.task != "knee"
    twins = plausible_twins(name, [entry.path for entry in entries], colour=colour)
    groups = splits.join(len(entries), groups + twins)
    undivided = [[at for at in group if parts.get(at, "train") == "train"] for group in groups]
    undivided = [group for group in undivided if group]
    if not all(entry.patient for entry in listing.entries):
        undivided = join_subfolders(name, entries, listing.labels, undivided)
        groups = splits.join(len(entries), groups + undivided)
    drawn = splits.draw(
        undivided,
        [entry.grade for entry in entries],
        relative_names(entries),
        splits.CARVED_SHARES if parts else splits.SHARES,
    )
    return groups, parts | drawn


def _warn_of_likeness(name: str, entries: Sequence[Entry]) -> None:
    for public in PUBLIC_SETS.values():
        if public.count(entries) > public.size / 2:
            logger.warning("%s %s, so it is not used as that set.", name, public.fault(entries))
