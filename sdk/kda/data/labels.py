"""How the names of folders and the cells of a table become places in a list of classes."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, get_args

from kda.card import GRADES, Task
from kda.data.words import fold, grades_named, is_ungraded, parse_grade, shortlist
from kda.errors import UsageError

_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)?")


@dataclass(frozen=True)
class Labels:
    """What a set's labels may be.

    Attributes:
        task: The kind of labels.
        classes: Their names, in order. Empty while they are still to be taken from the set.
        optional: Whether an image may have none.
    """

    task: Task = "knee"
    classes: tuple[str, ...] = GRADES
    optional: bool = False

    @classmethod
    def of(cls, task: Task | None, classes: Sequence[str] | None, optional: bool) -> Self:
        """The labels that `load_set`'s arguments ask for."""
        if task not in (None, *get_args(Task)):
            raise UsageError(f"There is no task '{task}'; choose from {', '.join(get_args(Task))}.")
        names = tuple(classes or ())
        if task == "knee" or (task is None and names in ((), GRADES)):
            return cls(optional=optional)
        if isinstance(classes, str) or len(set(map(fold, names))) < len(names):
            raise UsageError("The classes must be a list of names that differ in more than case.")
        return cls(task or "classes", names, optional)

    def taken_from(self, names: Iterable[str]) -> Self:
        """These labels, with `names` in natural order for classes if they had none."""
        if self.classes:
            return self
        spellings = {_key(name): name for name in sorted(set(names), reverse=True) if fold(name)}
        return replace(self, classes=tuple(sorted(spellings.values(), key=_natural)))

    def taken_from_cells(self, cells: Collection[str]) -> Self:
        """Likewise, but among ordinal numbers `NA` and the like are gaps."""
        stated = [cell for cell in cells if not is_ungraded(cell)]
        return self.taken_from(stated if self._is_scale(stated) else cells)

    def ambiguity(self, names: Iterable[str]) -> str | None:
        """Why a set with these labels cannot be read as a whole, as a clause."""
        words = set(map(fold, names))
        if self.task != "knee" or not {"minimal", "mild"} <= words:
            return None
        if {1} in map(grades_named, words):
            return None
        return "both 'minimal' and 'mild' name KL 2, and nothing names KL 1; use the numbers"

    def is_named(self, text: str) -> bool:
        """Whether `text` is meant as one of the classes."""
        return bool(grades_named(text)) if self.task == "knee" else _key(text) in self._places

    def is_missing(self, cell: str) -> bool:
        """Whether a cell gives no label. Among words, `none` or `unknown` may be a class."""
        return is_ungraded(cell) if self._is_numbered else not fold(cell)

    def parse(self, text: str) -> int:
        """The place of the class that `text` names. Raises `ValueError` with the cause."""
        if self.task == "knee":
            return parse_grade(text)
        if not self.is_named(text):
            raise ValueError(f"'{text}' is not one of the classes ({shortlist(self.classes)})")
        return self._places.get(fold(text), self._places[_key(text)])

    def word(self, place: int) -> str:
        """How a class is written in a table or a message."""
        return str(place) if self.task == "knee" else self.classes[place]

    @cached_property
    def _places(self) -> dict[str, int]:
        """A model may have both `2` and `2.0`, so its own spelling comes first."""
        return {
            form(name): place for form in (_key, fold) for place, name in enumerate(self.classes)
        }

    @cached_property
    def _is_numbered(self) -> bool:
        return self.task == "knee" or self._is_scale(self.classes)

    def _is_scale(self, names: Collection[str]) -> bool:
        numbers = (_NUMBER.fullmatch(fold(name)) for name in names)
        return self.task == "ordinal" and bool(names) and all(numbers)


def _key(name: str) -> str:
    """A program that saves a column with gaps writes 2 as 2.0, or in some countries as 2,0."""
    if not _NUMBER.fullmatch(name := fold(name)):
        return name
    return re.sub(r"\.0+$", "", name.replace(",", "."))


def _natural(name: str) -> list[tuple[str, float]]:
    """Puts 2 before 10, -2 before -1, and 0.25 before 0.5."""
    pieces = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", _key(name))
    return list(zip(pieces[::2], [*map(float, pieces[1::2]), float("-inf")], strict=True))
