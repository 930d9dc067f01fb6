"""Which columns of a set's table a page may show, and how their cells become subgroups."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from kda.data import Sample
from kda.errors import UsageError

Subgroups = dict[str, list[int]]
"""The positions of the samples under each label."""

BLANK = "(blank)"
RARE = "(other values)"
LEAST_SHARING = 5
"""A value that fewer patients share could point to one of them."""
MOST_VALUES = 30

_LONGEST_VALUE = 48
_MOST_NUMERIC_CODES = 8
_MEASURE = re.compile(r"-?\d{1,5}([.,]\d+)?")
_PRIVATE_VALUE = re.compile(r"\d{6}|\d+[-/.]\d+[-/.]\d{4}|\d{4}[-/.]\d+[-/.]\d+|\S@\S|(^|:)[\\/]")
_PRIVATE_HEADER = re.compile(
    r"\b(ids?|uids?|pid|mrn|ssn|nhs|dob|no|nr|zip|pat|case|group|text|notes?|date|path|file)\b"
    r"|name|number|ident|accession|birth|address|post ?code|phone|mail|initials"
    r"|comment|remark|report|finding|impression|history|patient|subject|participant"
)
_HARMLESS_HEADER = re.compile(
    r"(patient s |patient |subject )?(sex|gender|age|weight|size|bmi|position)( group)?"
    r"|(manufacturer s |manufacturer )?"
    r"(scanner|device|machine|station|detector|model|site|hospital|institution)( id| name| no)?"
)


def headers(samples: Sequence[Sample]) -> list[str]:
    """The table's further columns, in order."""
    return list(dict.fromkeys(header for sample in samples for header in sample.columns))


def check_columns(samples: Sequence[Sample], asked: Sequence[str]) -> set[str]:
    """Return the headers that `asked` names, in any case.

    Raises:
        UsageError: There is no such column.
    """
    known = headers(samples)
    for name in asked:
        if name.casefold() not in map(str.casefold, known):
            choice = f"choose from {', '.join(known)}" if known else "it has no further columns"
            raise UsageError(f"The set has no column '{name}' to report by; {choice}.")
    return {header for header in known if header.casefold() in map(str.casefold, asked)}


def subgroups(samples: Sequence[Sample], header: str, *, asked: bool = False) -> Subgroups | None:
    """Divide samples by a column; None if it looks like identifiers or free text.

    Measurements fall into quarters, and rare values are pooled. A column that is `asked` for is
    never withheld, and its `MOST_VALUES` commonest values are shown however rare they are.
    """
    cells = [sample.columns.get(header, "").strip() for sample in samples]
    if not asked and _is_private(header):
        return None
    cells, order = _in_ranges(cells, len({sample.group for sample in samples}), asked)
    pairs = dict.fromkeys(zip(cells, (sample.group for sample in samples), strict=True))
    sharing = Counter(cell for cell, _ in pairs if cell)
    shown = {
        cell
        for cell, patients in sharing.most_common(MOST_VALUES)
        if asked or (patients >= LEAST_SHARING and (order or _is_label(cell)))
    }
    if not asked and 2 * sum(sharing[cell] for cell in shown) < sharing.total():
        return None
    found = defaultdict(list)
    for position, cell in enumerate(cells):
        found[cell if cell in shown else RARE if cell else BLANK].append(position)
    labels = [*order, *sorted(shown, key=str.casefold), RARE, BLANK]
    return {label: found[label] for label in labels if label in found}


def _is_private(header: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold()
    words = " ".join(re.findall(r"[^\W\d_]+", spaced))
    return bool(_PRIVATE_HEADER.search(words) and not _HARMLESS_HEADER.fullmatch(words))


def _is_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_VALUE and not _PRIVATE_VALUE.search(cell)


def _in_ranges(cells: list[str], patients: int, asked: bool) -> tuple[list[str], list[str]]:
    """Replace measurements such as ages by their ranges, and list those from low to high."""
    numbers = {cell: float(cell.replace(",", ".")) for cell in cells if _MEASURE.fullmatch(cell)}
    values = [numbers[cell] for cell in cells if cell in numbers]
    serial = len(numbers) >= patients and all(cell.isdigit() for cell in numbers)
    mostly_text = 2 * len(values) < sum(map(bool, cells))
    if len(numbers) <= _MOST_NUMERIC_CODES or mostly_text or (serial and not asked):
        return cells, []
    # Values that lie close together, as years do, need more digits.
    digits = 2 + int(np.log10(max(abs(np.median(values)) / max(np.ptp(values), 1e-9), 1)))
    edges = sorted({float(f"{edge:.{digits}g}") for edge in np.percentile(values, [25, 50, 75])})
    inner = (f"{low:g} to under {high:g}" for low, high in itertools.pairwise(edges))
    ranges = [f"under {edges[0]:g}", *inner, f"{edges[-1]:g} and over"]
    of = {cell: ranges[np.searchsorted(edges, value, "right")] for cell, value in numbers.items()}
    return [of.get(cell, cell if asked or not cell else RARE) for cell in cells], ranges
