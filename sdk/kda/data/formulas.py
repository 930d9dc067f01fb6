"""Formulas with no result. Those that a script wrote would read as 0, or as blank."""

import io
import re
import zipfile

_UNCALCULATED = "#UNCALCULATED!"

# A script that stores 0 for every result also asks for them all to be calculated on opening.
_ASKS = re.compile(rb'fullCalcOnLoad="(1|true)"')
_FORMULA = rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f\b[^<>]*(?:/>|>[^<]*</f>)'
_NO_RESULT = re.compile(_FORMULA + rb"(?:<v ?/>|<v></v>)?</c>")
_ZERO = re.compile(_FORMULA + rb"<v>0</v></c>")
_MARKED = rb'<c r="\1" t="inlineStr"><is><t>%s</t></is></c>' % _UNCALCULATED.encode()


def require_result(role: str, cell: str) -> None:
    """Raise `ValueError` with the cause, as a clause, if a cell holds a spreadsheet's error."""
    if cell == _UNCALCULATED:
        raise ValueError(f"its {role} is a formula with no result yet; open and save the workbook")
    if re.fullmatch(r"#[A-Z/0]+[!?]", cell):
        raise ValueError(f"its {role} is a broken formula, {cell}; mend it")


def marked(parts: zipfile.ZipFile) -> io.BytesIO:
    """A copy of a workbook with an error in each cell that no spreadsheet has calculated."""
    asks = _ASKS.search(parts.read("xl/workbook.xml"))
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as out:
        for name in parts.namelist():
            content = _NO_RESULT.sub(_MARKED, parts.read(name))
            out.writestr(name, _ZERO.sub(_MARKED, content) if asks else content)
    copy.seek(0)
    return copy
