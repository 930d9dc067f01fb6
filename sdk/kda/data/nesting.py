"""Subfolders of class folders, which may each be a patient's.

Joining the images of a batch only makes a split coarser, while parting a patient's falsifies it.
So a subfolder counts as a patient's unless its name or its size says otherwise.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from kda.data.labels import Labels
from kda.data.listing import Entry, Problem, relative_names
from kda.data.patients import identify
from kda.data.words import is_side, split_named, squeeze

logger = logging.getLogger(__name__)

_ONE_VISIT = 4
"""So many images may be one patient's in the smallest set."""
_ONE_PATIENT = 20
"""Within a folder of no more, subfolders are taken for visits or views, not for patients."""

_NO_PATIENT = re.compile(
    r"((batch|part|fold|scanner|machine|site|cent(er|re)|hospital|clinic)(\d*|[a-z])"
    r"|image|img|xray|film|png|jpe?g|dicom|dcm|data)s?"
)
_SIDE_ENDING = re.compile(r"(?<=\d)(l|r|left|right)$")


def join_subfolders(
    name: str, entries: Sequence[Entry], labels: Labels, groups: Sequence[Sequence[int]]
) -> list[list[int]]:
    """Merge the `groups` of places in `entries` that have like-named subfolders, in any class.

    The smallest are merged first, and none into a group too large to split around. A warning
    counts the images that this leaves with no sign of their patient.
    """
    group_of = {at: list(group) for group in groups for at in group}
    count = len(group_of)
    most = max(_ONE_VISIT, min(_ONE_PATIENT, count / 5), count / 10)
    grades = Counter(entries[at].grade for at in group_of)
    joined: set[int] = set()
    loose: set[int] = set()
    for folder, members in _by_name(entries, labels, sorted(group_of), min(most, _ONE_PATIENT)):
        firsts = {group_of[member][0] for member in members}
        merged = sorted(at for first in firsts for at in group_of[first])
        held = Counter(entries[at].grade for at in members)
        whole = [grade for grade in held if held[grade] == grades[grade]]
        if any(_names_class(folder, grade, labels) for grade in whole):
            continue
        # A class that is all in one group would be missing from training or from the test.
        if len(merged) > most or any(held[grade] > _ONE_VISIT for grade in whole):
            loose.update(members)
        else:
            joined.update(members)
            group_of |= dict.fromkeys(merged, merged)
    if unknown := sum(not _is_identified(entries[at]) for at in loose - joined):
        logger.warning(
            "%d image(s) of %s lie in subfolders too large to keep in one split; if those are "
            "patients' folders, add a table with a file and a patient column.",
            unknown,
            name,
        )
    return [group for at, group in group_of.items() if at == group[0]]


def parted_subfolders(entries: Sequence[Entry], labels: Labels) -> list[Problem]:
    """A warning of small, like-named subfolders in several of a set's own splits, if there are any.

    It is no error, since each split may number its folders afresh.
    """
    places = [at for at, one in enumerate(entries) if one.split]
    if not places or all(one.patient for one in entries):
        return []
    files = tuple(
        entries[at].path
        for folder, members in _by_name(entries, labels, places, _ONE_PATIENT)
        if len(members) <= _ONE_PATIENT and len({entries[at].split for at in members}) > 1
        for at in members
        if not _names_class(folder, entries[at].grade, labels)
    )
    if not files or all(one.patient for one in identify(entries)):
        return []
    message = (
        f"{len(files):,} image(s), such as {files[0]}, lie in subfolders whose names recur in "
        "another split; if those are patients' folders, keep each patient in one split."
    )
    return [Problem("leak", message, files)]


def _is_identified(entry: Entry) -> bool:
    return bool(entry.patient or (entry.alias and not entry.guessed))


def _by_name(
    entries: Sequence[Entry], labels: Labels, places: Sequence[int], small: float
) -> list[tuple[str, list[int]]]:
    """The places under each name, fewest first, down to each image's first `small` folder."""
    paths = relative_names(entries)
    one_class = len({one.grade for one in entries}) == 1
    chains = {
        at: list(dict.fromkeys(_folders(paths[at], None if one_class else entries[at], labels)))
        for at in places
    }
    sizes = Counter(folder for chain in chains.values() for folder in chain)
    members = defaultdict(list)
    for at, chain in chains.items():
        for folder in chain:
            members[folder].append(at)
            if sizes[folder] <= small and not _names_class(folder, entries[at].grade, labels):
                break
    return sorted(members.items(), key=lambda item: (len(item[1]), item[0]))


def _folders(path: str, entry: Entry | None, labels: Labels) -> Iterator[str]:
    """The names below the class folder of `entry` that may be a patient's; all, with no entry."""
    folders = path.split("/")[:-1]
    if entry:
        folders = list(dropwhile(lambda one: not _names_class(one, entry.grade, labels), folders))
        del folders[:1]
    for folder in folders:
        if not (is_side(folder) or split_named(folder) or _NO_PATIENT.fullmatch(squeeze(folder))):
            yield _SIDE_ENDING.sub("", squeeze(folder))


def _names_class(folder: str, grade: int, labels: Labels) -> bool:
    try:
        return labels.parse(folder) == grade
    except ValueError:
        return False
