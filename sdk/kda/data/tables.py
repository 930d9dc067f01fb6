"""Tables of grades."""

import csv
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kda.data import headers, unclaimed
from kda.data.cells import Row, Table
from kda.data.finding import FileFinder
from kda.data.formulas import require_result
from kda.data.labels import Labels
from kda.data.listing import NO_GRADE, Entry, Listing, Problem, ProblemKind
from kda.data.matching import FilmMatcher
from kda.data.sets import Split
from kda.data.words import is_blank, is_ungraded, parse_side, side_named, split_named, squeeze
from kda.errors import DataError


def read_table(table: Table, labels: Labels, *, clinical: bool = False) -> Listing:
    """List a table's rows. A faulty row becomes one of the listing's errors.

    A `clinical` table may name patients in place of files, and have a column for each side.

    Raises:
        DataError: The file or its header cannot be read at all.
    """
    header, rows = _header_and_rows(table)
    reader = _read_rows(table.path, labels, header, rows, FileFinder(table.path.parent), clinical)
    listing = reader.listing
    if not (listing.entries or listing.ungraded or listing.errors):
        raise DataError(f"{table.path} has no rows below its header with a grade; add some.")
    if reader.skipped:
        message = f"{reader.skipped:,} row(s) of {table.path} have no grade, and are left out."
        listing.warnings.append(Problem("missing-grade", message))
    if reader.unclear:
        message = f"A further reader's 'None' in {table.path} counts as blank; write 0 for KL 0."
        listing.warnings.append(Problem("missing-grade", message))
    return listing


def read_details(table: Table, labels: Labels) -> Listing:
    """List a table of files and patients, whose rows all become `ungraded` entries.

    Such a table often covers a whole archive, so a row with no file is only counted.

    Raises:
        DataError: As for `read_table`.
    """
    header, rows = _header_and_rows(table)
    names, listing = header[1], Listing(table.path)
    plain = headers.names_details(names)
    # An `id` that never repeats only numbers the rows.
    if not plain and unclaimed.patient_column(names, _by_column(names, rows)) is None:
        return listing
    finder, column = FileFinder(table.path.parent), headers.columns_for("file", names)[0]
    found = [row for row in rows if finder.matches(_cell(row[1], column))]
    if found:
        labels = replace(labels, optional=True)
        listing = _read_rows(table.path, labels, header, found, finder, clinical=False).listing
    if absent := len(rows) - len(found):
        message = f"{absent:,} row(s) of {table.path} name no image here, and are left out."
        listing.warnings.append(Problem("missing-file", message))
    return listing


def write_table(table: Path, listing: Listing, name: Callable[[Path], str]) -> None:
    """Write a listing so that `read_table` gives it back, with each file called `name(path)`."""
    entries, labels = [*listing.entries, *listing.ungraded], listing.labels
    words = {place: labels.word(place) for place in range(len(labels.classes))}
    # These headers outrank any other column that is kept beside them.
    fixed = ["path", "KL", "patient id", "side", "split"]
    others = dict.fromkeys(key for entry in entries for key in (*entry.columns, *entry.readers))
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*fixed, *others])
        for entry in entries:
            cells = {**entry.columns, **{key: words[at] for key, at in entry.readers.items()}}
            own = [name(entry.path), words.get(entry.grade), entry.patient, entry.side, entry.split]
            writer.writerow([*own, *(cells.get(key) for key in others)])


def _header_and_rows(table: Table) -> tuple[Row, list[Row]]:
    header, *rows = table.rows
    return header, [(number, cells) for number, cells in rows if cells != header[1]]


def _by_column(
    header: Sequence[str], rows: Sequence[Row], taken: Container[int] = ()
) -> unclaimed.Columns:
    places = (at for at in range(len(header)) if at not in taken)
    return {at: [_cell(cells, at) for _, cells in rows] for at in places}


def _read_rows(
    table: Path,
    labels: Labels,
    header: Row,
    rows: Sequence[Row],
    finder: FileFinder,
    clinical: bool,
) -> _RowReader:
    number, names = header
    try:
        reader = _RowReader(table, labels, names, rows, finder, clinical)
    except ValueError as cause:
        raise DataError(f"{table}, row {number}: {cause}.") from None
    for row in rows:
        reader.read(row)
    return reader


def _may_name_people(
    header: Sequence[str], rows: Sequence[Row], column: int, finder: FileFinder
) -> bool:
    """Whether a column is a bare `name` under which no file is named. No message may quote it."""
    bare = squeeze(header[column]) == "name"
    return bare and not any(finder.knows(_cell(cells, column)) for _, cells in rows)


class _RowReader:
    def __init__(
        self,
        table: Path,
        labels: Labels,
        header: Sequence[str],
        rows: Sequence[Row],
        finder: FileFinder,
        clinical: bool,
    ) -> None:
        self._finder = finder
        self._width = len(header)
        self._roles = headers.roles(header)
        self._sided = headers.sided_grades(header)
        if self._sided:
            self._roles.pop("grade", None)
        self._matcher = FilmMatcher(table.parent)
        self._visit: dict[str, int] = {}
        file = self._roles.get("file")
        people = file is not None and _may_name_people(header, rows, file, finder)
        numbered = "patient" in self._roles or headers.columns_for("accession", header)
        # Beside a patient's number, `name` is the patient's unless some file is called so.
        if clinical and (file is None or (people and numbered)):
            self._roles.pop("file", None)
            self._visit = headers.visit_roles(header)
        elif people:
            raise ValueError(
                f"nothing under '{header[self._roles['file']]}' names an image in or below "
                f"{table.parent}; add a column 'file' or 'patient ID'"
            )
        names = {said["grade"] for _, cells in rows for said in self._knees(cells)}
        if cause := labels.ambiguity(names):
            raise ValueError(cause)
        self._labels = labels.taken_from_cells(names)
        self.listing = Listing(table, self._labels)
        self._alias: int | None = None
        self._sided_readers = {
            name: sides
            for name, sides in (headers.sided_readers(header) if self._sided else {}).items()
            if self._holds_grades(rows, *sides.values())
        }
        self._look_at_unclaimed(header, rows)
        self._columns: dict[str, int] = {}
        self._readers: dict[str, int] = {}
        taken = self._taken()
        for column, name in enumerate(header):
            if name and column not in taken:
                graded = headers.is_reader(name) and self._holds_grades(rows, column)
                kept = self._readers if graded and not self._sided else self._columns
                kept[f"{name} ({column + 1})" if name in kept else name] = column
        self._has_split = any(_cell(cells, self._roles.get("split")) for _, cells in rows)
        self.skipped = self.unclear = 0
        self._seen: dict[Path, list[tuple[int, Entry]]] = {}

    def read(self, row: Row) -> None:
        number, cells = row
        for said in self._knees(cells):
            # A list of patients often holds some who are not graded yet, and totals.
            if said.get("file") or not self._labels.is_missing(said["grade"]):
                self._read_knee(number, cells, said)
            elif "file" not in said:
                self.skipped += 1

    def _taken(self) -> set[int]:
        readers = (at for sides in self._sided_readers.values() for at in sides.values())
        return {*self._roles.values(), *self._sided.values(), *readers}

    def _holds_grades(self, rows: Sequence[Row], *columns: int) -> bool:
        return any(self._labels.is_named(_cell(cells, at)) for _, cells in rows for at in columns)

    def _look_at_unclaimed(self, header: Sequence[str], rows: Sequence[Row]) -> None:
        roles, sided = self._roles, self._sided
        free = _by_column(header, rows, self._taken())
        if "split" not in roles and (at := unclaimed.split_column(header, free)) is not None:
            roles["split"] = at
        if not any(_cell(cells, roles.get("patient")) for _, cells in rows):
            self._alias = unclaimed.patient_column(header, free)
        if "file" not in roles and not self._visit:
            for name in filter(headers.may_be_date, header):
                message = (
                    f"In {self.listing.source}, '{name}' is not compared with the films' dates; "
                    "call it 'study date' if it is the day of the X-ray."
                )
                self.listing.warnings.append(Problem("layout", message))
        if self._labels.task != "knee":
            return
        sideless = not sided and "side" not in roles
        if sideless and (at := unclaimed.side_column(header, free)) is not None:
            roles["side"] = at
        first = next(iter(sided.values())) if sided else roles.get("grade")
        if first is None:
            return
        if rival := unclaimed.rival(header, free, [_cell(cells, first) for _, cells in rows]):
            both = f"both '{header[first]}' and '{rival}' hold grades"
            if len(sided) == 1 or headers.is_vague(header[first]):
                raise ValueError(
                    f"{both}; call the one to use 'KL', or those of the two knees 'KL left' and "
                    "'KL right'"
                )
            message = f"In {self.listing.source}, {both}; the second is not used."
            self.listing.warnings.append(Problem("layout", message))

    def _knees(self, cells: Sequence[str]) -> list[dict[str, str]]:
        """What a row says of each knee, by role."""
        said = {role: _cell(cells, at) for role, at in (self._roles | self._visit).items()}
        sides = [
            said | {"side": side, "grade": _cell(cells, at)} for side, at in self._sided.items()
        ]
        return [one for one in sides if not is_ungraded(one["grade"])] or [{"grade": ""} | said]

    def _read_knee(self, number: int, cells: Sequence[str], said: dict[str, str]) -> None:
        faults = len(self.listing.errors)
        files: tuple[Path, ...] = ()
        with self._noting("missing-file", number):
            files = (self._find(said),)
        with self._noting("missing-grade", number, files):
            grade, readers = self._grade(said["grade"]), self._further_grades(cells, said)
        with self._noting("layout", number, files):
            if any(cells[self._width :]):
                raise ValueError("it has more cells than the header; quote any with a separator")
            for role in ("side", "split", "patient") if "file" in said else ("side", "split"):
                require_result(role, said.get(role, ""))
            side, split = parse_side(said.get("side", "")), self._split(said)
        if len(self.listing.errors) > faults:
            return
        patient, alias = (
            None if is_blank(one) else one
            for one in (said.get("patient", ""), _cell(cells, self._alias))
        )
        columns = {name: _cell(cells, column) for name, column in self._columns.items()}
        with self._noting("conflict", number, files):
            entry = Entry(files[0], grade, split, patient, side, columns, readers, alias)
            self._keep(number, entry)

    def _find(self, said: dict[str, str]) -> Path:
        for role in ("file",) if "file" in said else ("patient", *self._visit):
            require_result(role, said.get(role, ""))
        if said.get("file"):
            return self._finder.find(said["file"])
        if "file" in said:
            raise ValueError("it has a grade but no file; name the file, or remove the row")
        # Two rows may spell one patient's number differently, or leave it to the accession number.
        path, said["patient"] = self._matcher.find(
            patient=said.get("patient", ""),
            accession=said.get("accession", ""),
            date=said.get("date", ""),
            side=side_named(said.get("side", "")),
        )
        return path

    def _grade(self, cell: str) -> int:
        require_result("grade", cell)
        if self._labels.optional and self._labels.is_missing(cell):
            return NO_GRADE
        if not cell or (self._labels.task != "knee" and self._labels.is_missing(cell)):
            raise ValueError("it has no grade; give one, or remove the row")
        return self._labels.parse(cell)

    def _split(self, said: Mapping[str, str]) -> Split | None:
        if not self._has_split or (not said["split"] and self._labels.is_missing(said["grade"])):
            return None
        if split := split_named(said["split"]):
            return split
        raise ValueError(f"'{said['split']}' is not a split; use train, val or test")

    def _further_grades(self, cells: Sequence[str], knee: Mapping[str, str]) -> dict[str, int]:
        columns = dict(self._readers)
        if side := side_named(knee.get("side", "")):
            columns |= {name: sides[side] for name, sides in self._sided_readers.items()}
        said = {name: _cell(cells, column) for name, column in columns.items()}
        labels = self._labels
        if labels.task == "knee":
            self.unclear += sum(is_blank(one) and not is_ungraded(one) for one in said.values())
            said = {name: one for name, one in said.items() if not is_blank(one)}
        return {name: labels.parse(one) for name, one in said.items() if not labels.is_missing(one)}

    def _keep(self, number: int, entry: Entry) -> None:
        earlier = self._seen.setdefault(entry.path, [])
        for other_number, other in earlier:
            if {entry.side, other.side} == {"left", "right"}:
                continue
            if entry != other:
                raise ValueError(
                    f"it names the same knee as row {other_number} but says otherwise; "
                    "keep one row, or mark one left and one right"
                )
            message = self._about(number, f"it repeats row {other_number}, and counts once")
            self.listing.warnings.append(Problem("twins", message, (entry.path,)))
            return
        earlier.append((number, entry))
        (self.listing.ungraded if entry.grade == NO_GRADE else self.listing.entries).append(entry)

    @contextmanager
    def _noting(
        self, kind: ProblemKind, number: int, files: tuple[Path, ...] = ()
    ) -> Iterator[None]:
        try:
            yield
        except ValueError as cause:
            self.listing.errors.append(Problem(kind, self._about(number, str(cause)), files))

    def _about(self, number: int, cause: str) -> str:
        return f"{self.listing.source}, row {number}: {cause}."


def _cell(cells: Sequence[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""
