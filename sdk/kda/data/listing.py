"""What a folder or table says, before any split is drawn, and what is wrong with it."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Literal

from kda.data.cells import Table
from kda.data.labels import Labels
from kda.data.sets import Side, Split
from kda.errors import DataError

ProblemKind = Literal[
    "layout", "missing-file", "missing-grade", "unreadable", "conflict", "leak", "twins"
]

NO_GRADE = -1


@dataclass(frozen=True)
class Problem:
    """One fault of a set: its kind, a sentence about it, and the images that it concerns."""

    kind: ProblemKind
    message: str
    files: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Entry:
    """A `Sample` in the making: its split may be open, and it has no group yet.

    `alias` is a second identifier of its patient. One that is `guessed`, from the file's name, may
    number only the films.
    """

    path: Path
    grade: int
    split: Split | None = None
    patient: str | None = None
    side: Side | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    readers: Mapping[str, int] = field(default_factory=dict)
    alias: str | None = None
    guessed: bool = False


@dataclass
class Listing:
    """The entries read from `source`. `errors` bar its use; `warnings` do not.

    `entries` have a grade, and `ungraded` have `NO_GRADE`. `beside` holds the tables in or
    above its folder that are no sets in themselves. It is `detailed` once one of those has told
    more of its entries than `source` does.
    """

    source: Path
    labels: Labels = field(default_factory=Labels)
    entries: list[Entry] = field(default_factory=list)
    ungraded: list[Entry] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    beside: list[Table] = field(default_factory=list)
    detailed: bool = False

    @property
    def folder(self) -> Path:
        """The folder of class folders, or the one that holds the table."""
        return self.source if self.source.is_dir() else self.source.parent

    def require_sound(self) -> None:
        """Raise the first error as a `DataError`, with a count of the others."""
        if not self.errors:
            return
        message = self.errors[0].message
        if others := len(self.errors) - 1:
            message = f"{message.removesuffix('.')} (`kda data check` lists {others:,} more)."
        raise DataError(message)

    def counts(self) -> tuple[int, ...]:
        """How many entries are in each class."""
        counted = Counter(entry.grade for entry in self.entries)
        return tuple(counted[place] for place in range(len(self.labels.classes)))


def relative_names(entries: Sequence[Entry]) -> list[str]:
    """Each entry's path below the folder that all share: the same wherever the set is kept."""
    names = short_paths([entry.path for entry in entries])
    return [unicodedata.normalize("NFC", name) for name in names]


def short_paths(paths: Sequence[Path]) -> list[str]:
    """Each path from the deepest folder that holds them all."""
    levels = zip(*{path.parts[:-1] for path in paths}, strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(path.parts[depth:]) for path in paths]
