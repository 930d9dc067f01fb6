"""Which column of a table holds what."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, groupby, zip_longest
from operator import itemgetter

from kda.data.sets import Side
from kda.data.words import side_named, squeeze

MODEL_GRADE = "model_grade"
"""Marks an evaluation's predictions, whose split is a result and no instruction."""

_MOST_WORDS = 8
_KL = r"(kl|kellgren(and)?lawrence)"
_READER = r"(reader|rater|radiologist|expert|observer)"
_EXAM = r"(study|exam|examination|xray|image|imaging|scan|visit)"
_FILM = r"(xr|radiograph|film|acquisition|service)"

# Patterns for squeezed headers. An earlier one wins, so `label` beside `KL` is just a column.
_ROLES = {
    "file": (
        r"(image|img|file|dicom|relative|full)?(file)?path",
        r"(image|img|dicom|xray)?file(name)?s?",
        r"(image|img|film|xray|radiograph)(name|s)?",
        r"(image|img)id",
        r"name",
    ),
    "grade": (
        rf"{_KL}(g|grade|score)?(04)?|grade{_KL}",
        r"(oa|final|consensus|true)?grades?(04)?",
        r"label|class|severity",
    ),
    "patient": (r"(patient|subject|participant)(id|no|nr|number)|pid|mrn", r"patient|subject"),
    "side": (r"(knee)?side|(image)?laterality", r"knee|lr|leftright"),
    "split": (r"(data)?split", r"subset|partition|set"),
}
# These find a row's film where no file is named, and stay among its further columns.
_VISIT = {
    "accession": (r"accession(no|nr|number|id)?|acc(no|nr|number)", r"acc"),
    "date": (
        rf"{_EXAM}date(time)?|dateof{_EXAM}",
        rf"{_FILM}date(time)?|dateof{_FILM}|datetaken",
        r"date(time)?",
    ),
}
_LOOSE_GRADE = re.compile(r"KL|(?i:kellgren|grade(?!r)|(?<![a-z])k\W?l(?![a-z]))")
_NOT_KL = re.compile(r"[<>\u2264\u2265+]|jsn|oarsi|osteoph|pain|pred|\b(id|name|initials)\b", re.I)
_LOOSE_PATIENT = re.compile(
    r"(pat|pt|patient|subj|subject|participant|person|anon|case|study|(medical)?record|hospital|nhs)"
    r"(id|uid|code|no|nr|number)|patientname|subj|e?id|pat|pt|participant|person|case"
    r"|(patienten|paciente|proband)(id|nr|nummer)?|id(patient|paciente)"
)
_LOOSE_DATE = re.compile(r"Date|(?i:(?<![a-z])date|datum|fecha)")
_LOOSE_SIDE = re.compile(
    r"(affected|index|graded|imaged|examined|study|target|body)?(side|knee|leg|limb|laterality)*"
    r"(l(eft)?(or)?r(ight)?|r(ight)?(or)?l(eft)?)?"
)
# A bare `reader` says who read the film; a numbered or lettered one holds a grade.
_FURTHER_READER = re.compile(
    rf"({_KL}|grade)*({_READER}(\d+|[a-z])|(first|second|third){_READER}|r\d)({_KL}|grade)*"
    rf"|({_KL}|grade)+(\d|[a-f]|{_READER}.*)"
)


def columns_for(role: str, header: Sequence[str]) -> list[int]:
    """The columns with the best claim to a role, such as `file`, `grade` or `accession`."""
    claims = [_claim(role, name) for name in header]
    best = max(claims, default=0)
    return [column for column, claim in enumerate(claims) if claim and claim == best]


def _claim(role: str, name: str) -> int:
    """How strongly a header names a role; 0 if it does not."""
    patterns = (_ROLES | _VISIT)[role]
    name = _date_header(name) if role == "date" else squeeze(name)
    fitting = (at for at, pattern in enumerate(patterns) if re.fullmatch(pattern, name))
    return len(patterns) - next(fitting, len(patterns))


def _date_header(name: str) -> str:
    """Without a legend such as `(dd/mm/yyyy)`. Any other says which date it is."""
    return re.sub(r"(dd|mm|yy){3,4}$", "", squeeze(name))


def roles(header: Sequence[str]) -> dict[str, int]:
    """The column of each role present. Raises `ValueError` if two columns claim one role."""
    return settled({role: columns_for(role, header) for role in _ROLES}, header)


def visit_roles(header: Sequence[str]) -> dict[str, int]:
    """Likewise for `accession` and `date`."""
    return settled({role: columns_for(role, header) for role in _VISIT}, header)


def sided_grades(header: Sequence[str]) -> dict[Side, int]:
    """Likewise for the grade of each side, as in `KL left` and `R knee grade`.

    Beside a plain grade column, they count only as a pair with a stronger claim than it has.
    """
    plain = max((_claim("grade", name) for name in header), default=0)
    claims: dict[Side, list[int]] = {"left": [], "right": []}
    for column, side, rest in _by_side(header):
        if _claim("grade", rest) > plain and column not in claims[side]:
            claims[side].append(column)
    return {} if plain and not all(claims.values()) else settled(claims, header)


def sided_readers(header: Sequence[str]) -> dict[str, dict[Side, int]]:
    """Further readers with a column for each side, as in `reader 2 left`, by the rest of it."""
    found: dict[str, dict[Side, list[int]]] = defaultdict(lambda: {"left": [], "right": []})
    names: dict[str, str] = {}
    for column, side, rest in _by_side(header):
        if is_reader(rest):
            columns = found[names.setdefault(squeeze(rest), rest)][side]
            if column not in columns:
                columns.append(column)
    return {name: settled(sides, header) for name, sides in found.items() if all(sides.values())}


def _by_side(header: Sequence[str]) -> Iterator[tuple[int, Side, str]]:
    """Each word that names a side: its column, that side, and the rest of the header."""
    for column, name in enumerate(header):
        words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)
        words = [word for word in words if word.lower() != "knee"]
        for at, word in enumerate(words[:_MOST_WORDS]):
            if side := side_named(word):
                yield column, side, " ".join(words[:at] + words[at + 1 :])


def stacked(upper: Sequence[str], lower: Sequence[str]) -> list[str] | None:
    """Two rows as one header, if it takes both to say where the grades of the two knees are.

    As in `KL` over `left` and `right`, or the reverse. A cell also heads the blanks to its right.
    """
    if not any(map(side_named, (*upper, *lower))) or _graded_sides(upper) or _graded_sides(lower):
        return None
    if is_clinical_header(lower) and not any(map(side_named, upper)):
        return None
    pairs = [
        (above.strip(), below.strip()) for above, below in zip_longest(upper, lower, fillvalue="")
    ]
    headings = accumulate([above for above, _ in pairs], _latest)
    header, counts = [], Counter(map(squeeze, lower))
    for heading, group in groupby(zip(headings, pairs, strict=True), itemgetter(0)):
        cells = [pair for _, pair in group]
        sides = [side_named(below) for _, below in cells]
        # Under a centred heading, a side would go to the group before it.
        if any(sides) and not (heading and sides[0] and {"left", "right"} <= set(sides)):
            return None
        for (above, below), side in zip(cells, sides, strict=True):
            both = f"{heading} {below}".strip()
            if not below:
                header.append(above)
            elif side or counts[squeeze(below)] > 1:
                header.append(both)
            else:
                header.append(_with_a_role(both, below, above if len(cells) == 1 else "") or below)
    return header if len(_graded_sides(header)) > 1 else None


def _latest(earlier: str, cell: str) -> str:
    return cell or earlier


def _with_a_role(*names: str) -> str:
    """The first that claims a role, or else may number patients; "" if none does."""
    claiming = (name for name in names if any(_claim(role, name) for role in _ROLES | _VISIT))
    return next(chain(claiming, filter(may_be_patient, names)), "")


def _graded_sides(header: Sequence[str]) -> set[Side]:
    return {side for _, side, rest in _by_side(header) if _claim("grade", rest)}


def is_vague(name: str) -> bool:
    """Whether a header has only the weakest claim to the grade, as `label` has."""
    return _claim("grade", name) == 1


def may_be_grade(name: str) -> bool:
    """Whether a header speaks of grades, as `KL (final)` and `V00XRKL` do."""
    return bool(_LOOSE_GRADE.search(name)) and not _NOT_KL.search(name)


def may_be_patient(name: str) -> bool:
    """Whether a header may number patients, as `Study ID` may."""
    return bool(_LOOSE_PATIENT.fullmatch(_without_legend(name)))


def may_be_date(name: str) -> bool:
    """Whether a header speaks of a date, but not plainly of a birth's."""
    return bool(_LOOSE_DATE.search(name)) and not re.search(r"birth|geburt|naiss|nacim", name, re.I)


def may_be_side(name: str) -> bool:
    """Whether a header says which knee is graded, if its cells are sides."""
    return bool(_LOOSE_SIDE.fullmatch(_without_legend(name)))


def _without_legend(name: str) -> str:
    return squeeze(re.split(r"[(\[]", name)[0])


def settled[Role: str](claims: Mapping[Role, list[int]], header: Sequence[str]) -> dict[Role, int]:
    """The one column that claims each role. Raises `ValueError` if two do."""
    for role, found in claims.items():
        if len(found) > 1:
            first, second = (header[column] for column in found[:2])
            raise ValueError(f"both '{first}' and '{second}' could be the {role}; rename one")
    return {role: found[0] for role, found in claims.items() if found}


def is_header(cells: Sequence[str]) -> bool:
    """Whether a row names both a file column and a grade column."""
    return bool(columns_for("file", cells) and columns_for("grade", cells))


def is_clinical_header(cells: Sequence[str]) -> bool:
    """Whether a row names a file, patient or accession column, and grades, perhaps by side."""
    if not any(columns_for(role, cells) for role in ("file", "patient", "accession")):
        return False
    return bool(columns_for("grade", cells)) or any(sided_grades([cell]) for cell in cells)


def is_details_header(cells: Sequence[str]) -> bool:
    """Whether a row names a file column, and the split or what may number patients."""
    if not columns_for("file", cells) or squeeze(MODEL_GRADE) in map(squeeze, cells):
        return False
    return names_details(cells) or any(map(may_be_patient, cells))


def names_details(cells: Sequence[str]) -> bool:
    """Whether a header plainly has a patient or a split column."""
    return any(columns_for(role, cells) for role in ("patient", "split"))


def is_reader(name: str) -> bool:
    """Whether a header names a further reader's grades, as `reader 2` and `KL_B` do."""
    return bool(_FURTHER_READER.fullmatch(squeeze(name))) and not _NOT_KL.search(name)
