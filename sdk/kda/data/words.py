"""Grades, splits, sides and dates, as people write them in folder names and cells."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from kda.data.sets import Side, Split

_GRADE_WORDS = {
    "normal": 0, "healthy": 0, "doubtful": 1, "minimal": 2, "mild": 2, "moderate": 3, "severe": 4,
}  # fmt: skip
_NUMERALS = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
_FILLERS = {"kl", "k", "l", "g", "klg", "klgrade", "grade", "class", "kellgren", "lawrence", "oa"}
_SPLITS: dict[str, Split] = {
    "train": "train", "training": "train",
    "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_SIDES: dict[str, Side] = {
    "l": "left", "lt": "left", "left": "left",
    "r": "right", "rt": "right", "right": "right",
    "links": "left", "gauche": "left", "izquierda": "left", "izquierdo": "left",
    "rechts": "right", "droit": "right", "droite": "right", "derecha": "right", "derecho": "right",
}  # fmt: skip
_BOTH = re.compile(r"(b|both|bilateral)(knees?)?")
_BLANKS = {"", "na", "nan", "none", "null", "unknown"}
_UNGRADED = {"unlabelled", "unlabeled", "ungraded"}
_DATE_FORMS = (
    "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y",
    "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y",
)  # fmt: skip
_NAMES_SHOWN = 10


def fold(text: str) -> str:
    """`text` whatever its letter case, its Unicode form and the spaces around it."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def identifier(text: str) -> str:
    """What stays of an identifier in any program: Excel makes 012 into 12, and pandas into 12.0."""
    number = re.fullmatch(r"([0-9]+)(?:[.,]0)?", text := fold(text))
    return (number[1].lstrip("0") or "0") if number else text


def shortlist(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    others = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + others


def squeeze(text: str) -> str:
    """Only the letters and digits of `text`, in lower case."""
    return re.sub(r"[\W_]+", "", fold(text))


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or says so: `-`, `?`, `N/A`, `unknown`."""
    return squeeze(text) in _BLANKS


def is_ungraded(cell: str) -> bool:
    """Whether a knee's grade is left blank. `None` is not, since it is also a name of KL 0."""
    return is_blank(cell) and squeeze(cell) != "none"


def grades_named(text: str) -> set[int]:
    """Every grade that `text` names: one for `KL2`, two for `1Severe`, none for `5` or `misc`."""
    text = fold(text)
    # A sign or a comparison changes the meaning: -1 is a common code for "not graded".
    if re.search(r"^[-\u2212\u2013.,]|[<>\u2264\u2265+?%]", text):
        return set()
    grades = set()
    for token in re.findall(r"[0-9]+(?:[.,][0-9]+)?|[^\W_0-9]+", text):
        if number := re.fullmatch(r"0?([0-4])(?:[.,]0+)?", token):
            grades.add(int(number[1]))
        elif (grade := _GRADE_WORDS.get(token, _NUMERALS.get(token))) is not None:
            grades.add(grade)
        elif token not in _FILLERS and token != "none":
            return set()
    # `None` names KL 0 only beside a grade, since programs also write it for a missing value.
    return grades | {0} if grades and "none" in text else grades


def parse_grade(text: str) -> int:
    """The grade that `text` names. Raises `ValueError` with the cause, as a clause."""
    grades = sorted(grades_named(text))
    if len(grades) > 1:
        raise ValueError(f"'{text}' names both grade {grades[0]} and grade {grades[1]}; keep one")
    if not grades and "none" in fold(text):
        raise ValueError(f"'{text}' may mean KL 0 or no grade; write 0, or leave it blank")
    if not grades:
        raise ValueError(
            f"'{text}' is not a KL grade; use 0 to 4 or a form such as KL2 or Mild, "
            "or --task for other classes"
        )
    return grades[0]


def split_named(text: str) -> Split | None:
    """The split that `text` names, if any."""
    return _SPLITS.get(squeeze(text).removesuffix("set").removesuffix("data"))


def means_ungraded(text: str) -> bool:
    """Whether a folder's name says that its images have no grades."""
    return squeeze(text) in _UNGRADED


def days_named(text: str) -> set[str]:
    """Each day, as YYYYMMDD, that a date may mean: `1/2/2024` gives two. Any time is ignored.

    Raises:
        ValueError: It is no date. The cause does not repeat it.
    """
    parts = re.findall(r"[a-z]+|[0-9]+", re.sub(r"^([0-9]{4})([0-9]{2})", r"\1 \2 ", fold(text)))
    days = set()
    for form in _DATE_FORMS:
        with suppress(ValueError):
            days.add(f"{datetime.strptime(' '.join(parts[:3]), form):%Y%m%d}")
    if not days:
        raise ValueError("its date cannot be read; write it as in 2024-01-31")
    return days


def side_named(text: str) -> Side | None:
    """The one side that `text` names, if any."""
    return _SIDES.get(squeeze(text).removesuffix("knee"))


def is_side(text: str) -> bool:
    """Whether `text` names one side, or both."""
    return bool(side_named(text) or _BOTH.fullmatch(squeeze(text)))


def parse_side(text: str) -> Side | None:
    """The side that `text` names; None if blank or both. Raises `ValueError` otherwise."""
    if not (is_side(text) or is_blank(text)):
        raise ValueError(f"'{text}' is not a side; use left or right")
    return side_named(text)
