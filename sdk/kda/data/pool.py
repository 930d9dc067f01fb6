"""The images of a set that training may see without labels."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kda.data.listing import Entry
from kda.data.patients import identify, same_patient
from kda.data.splits import join


def pool(graded: Sequence[Entry], ungraded: Sequence[Entry]) -> tuple[Path, ...]:
    """Every image whose patient the set itself does not put in validation or test.

    The order is by file name and content, since a folder's name may be a label.
    """
    paths = {entry.path for entry in (*graded, *ungraded)} - held_out(graded, ungraded)
    names = Counter(path.name for path in paths)

    def place(path: Path) -> tuple[str, bytes, Path]:
        return path.name, _digest(path) if names[path.name] > 1 else b"", path

    return tuple(sorted(paths, key=place))


def held_out(graded: Sequence[Entry], ungraded: Sequence[Entry]) -> frozenset[Path]:
    """Every image of a patient who has one in validation or test."""
    entries = [*graded, *ungraded]
    held = {at for at, entry in enumerate(entries) if entry.split in ("val", "test")}
    if held:
        entries = [*graded, *identify(ungraded)]
        patients = join(len(entries), same_patient(entries))
        held = held.union(*(patient for patient in patients if held.intersection(patient)))
    return frozenset(entries[at].path for at in held)


def _digest(path: Path) -> bytes:
    # Enough to tell images apart, without reading the whole of an archive's films.
    with path.open("rb") as file:
        return hashlib.sha256(file.read(2**16)).digest()
