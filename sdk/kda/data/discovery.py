"""Finding the labelled set in a folder, however deep a download has buried it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kda.data import headers
from kda.data.archives import is_zip
from kda.data.cells import TABLE_SUFFIXES, NotATableError, Table, open_table
from kda.data.details import add_details
from kda.data.exports import is_export
from kda.data.folders import (
    children,
    has_class_folders,
    images_under,
    read_folders,
    read_ungraded,
    subfolders,
)
from kda.data.known import PublicSet, recognise
from kda.data.labels import Labels
from kda.data.listing import Listing, Problem
from kda.data.nesting import parted_subfolders
from kda.data.tables import read_table
from kda.data.words import grades_named, means_ungraded, shortlist
from kda.errors import DataError
from kda.files import is_file

_GRADED = headers.is_header, headers.is_clinical_header

Aside = dict[Path, Table]
"""The tables met in a search that are no sets in themselves."""


def candidates(path: Path, labels: Labels, *, guess: bool = False) -> list[Listing]:
    """Every set at or below `path`, in order. The folders within a set are not searched.

    With `guess`, labels of which none is a KL grade are read as unordered classes.
    """
    aside: Aside = {}
    found = _read(path, labels, aside)
    if guess and not any(listing.entries or listing.source.is_dir() for listing in found):
        others = _read(path, Labels("classes", (), labels.optional), aside)
        found = list(filter(_is_plainly_classes, others)) or found
    if not found and labels.optional and (images := read_ungraded(path)):
        found = [Listing(path, labels, ungraded=images)]
    for listing in found:
        listing.beside = [
            table for table in aside.values() if listing.source.is_relative_to(table.path.parent)
        ]
    return found


def _is_plainly_classes(listing: Listing) -> bool:
    names = listing.labels.classes
    if len(names) < 2 or any(map(grades_named, names)) or is_export(listing):
        return False
    if listing.source.is_file():
        # A column of numbers is more likely grades in a form or on a scale that is not known.
        return not all(re.fullmatch(r"[-+.,0-9eE]+", name) for name in names)
    # Where grades may be absent, any folders could be patients', unless some are set apart.
    return not listing.labels.optional or bool(listing.ungraded)


def _read(path: Path, labels: Labels, aside: Aside) -> list[Listing]:
    if path.is_dir():
        return _search(path, labels, set(), aside)
    if is_zip(path):
        raise DataError(f"{path} is a zip; unpack it with `kda data add NAME PATH`.")
    if path.suffix.lower() not in {*TABLE_SUFFIXES, ".txt"} or not path.is_file():
        raise DataError(f"{path} is not a set; give a folder, or a CSV or xlsx table.")
    return [read_table(open_table(path, *_GRADED), labels, clinical=True)]


def choose(
    path: Path, found: Sequence[Listing], labels: Labels, public: PublicSet | None = None
) -> Listing:
    """Among the `candidates` of `path`, the copy of `public`, or else the only set.

    Raises:
        DataError: There is no set, or several and nothing to choose by.
    """
    if not found:
        if labels.optional:
            raise DataError(f"{path} holds no images; give a folder of DICOM files or pictures.")
        names = "0 to 4, KL2, Mild" if labels.task == "knee" else shortlist(labels.classes)
        raise DataError(
            f"{path} holds no labelled set; it needs class folders ({names or 'two or more'}), "
            "or a table headed 'file' and 'grade'; for a table by patient, give its own path."
        )
    if public:
        # The first of equals wins, which puts KneeKL's 224 px copy before its 299 px one.
        return max(
            found, key=lambda one: (not public.fault(one.entries), public.count(one.entries))
        )
    if len(found) > 1:
        listed = shortlist([listing.source.relative_to(path).as_posix() for listing in found])
        raise DataError(f"{path} holds {len(found)} labelled sets ({listed}); add one to the path.")
    (listing,) = found
    if path != listing.source:
        _take_ungraded(listing, path)
    if path not in (listing.source, listing.folder):
        _note_outsiders(listing, path)
    details = [table for table in listing.beside if table.kind is headers.is_details_header]
    add_details(listing, details)
    for table in listing.beside:
        if table not in details:
            message = f"The grades in {table.path} are left out; to use them, give its own path."
            listing.warnings.append(Problem("layout", message))
    _note_nameless(listing)
    listing.warnings += parted_subfolders(listing.entries, listing.labels)
    return listing


def _search(folder: Path, labels: Labels, visited: set[Path], aside: Aside) -> list[Listing]:
    if (real := folder.resolve()) in visited:
        return []
    visited.add(real)
    tables = list(_tables_in(folder, labels, aside))
    useless = [table for table in tables if not table.entries]
    usable = [table for table in tables if table.entries]
    classes = read_folders(folder, labels) if has_class_folders(folder, labels) else None
    if classes and labels.optional and labels.task == "knee" and is_export(classes):
        classes = None
    if classes:
        found = _prefer_tables(usable, classes)
    else:
        inside = (inner for inner in subfolders(folder) if not means_ungraded(inner.name))
        found = usable or [
            one for inner in inside for one in _search(inner, labels, visited, aside)
        ]
        for table in usable:
            if below := _class_folders_below(table):
                _note_differences(table, below)
    # A table of which no row can be used may be about something else, if there is another set.
    if not any(listing.entries for listing in found):
        return useless or found
    for listing in found:
        listing.warnings += [
            Problem("layout", f"A table is left out. {table.errors[0].message}")
            for table in useless
            if table.errors
        ]
    return found


def _prefer_tables(tables: list[Listing], classes: Listing) -> list[Listing]:
    """A table can say more than folders do, so it wins, unless they are a whole public set."""
    if recognise(classes.entries):
        tables = [table for table in tables if recognise(table.entries)]
    for table in tables:
        _note_differences(table, classes)
    return tables or [classes]


def _tables_in(folder: Path, labels: Labels, aside: Aside) -> Iterator[Listing]:
    """The tables of files and grades. Those of another kind are put `aside`."""
    for path in table_files(folder):
        try:
            table = aside.get(path) or open_table(path, *_GRADED, headers.is_details_header)
            if table.kind is headers.is_header:
                yield read_table(table, labels)
            else:
                aside[path] = table
        except NotATableError:
            continue
        except DataError as error:
            yield Listing(path, labels, errors=[Problem("layout", str(error))])


def table_files(folder: Path) -> Iterator[Path]:
    """The files directly in a folder that are named as tables."""
    for path in children(folder):
        # `~$` marks the lock file of a workbook that is open in Excel.
        if path.suffix.lower() in TABLE_SUFFIXES and is_file(path) and path.name[:2] != "~$":
            yield path


def _class_folders_below(table: Listing) -> Listing | None:
    """The class folders that hold all of a table's images, and agree with half of its grades.

    Folders that seldom agree are more likely numbered batches, sites or patients.
    """
    for folder in table.entries[0].path.parents:
        if (
            table.folder in folder.parents
            and all(entry.path.is_relative_to(folder) for entry in table.entries)
            and has_class_folders(folder, table.labels)
        ):
            classes = read_folders(folder, table.labels)
            said = {(entry.path, entry.grade) for entry in classes.entries}
            agreed = sum((entry.path, entry.grade) in said for entry in table.entries)
            return classes if 2 * agreed >= len(table.entries) else None
    return None


def _note_differences(table: Listing, classes: Listing) -> None:
    said = {(entry.path, entry.grade) for entry in table.entries}
    if files := tuple(one.path for one in classes.entries if (one.path, one.grade) not in said):
        message = (
            f"The grades come from {table.source}, which leaves out or regrades {len(files):,} "
            "image(s) of the class folders; move the table away to use the folders."
        )
        table.warnings.append(Problem("conflict", message, files))


def _take_ungraded(listing: Listing, top: Path) -> None:
    """Add the images of `top` that a table leaves out, and those of its `unlabelled` folder."""
    if listing.labels.optional and listing.source.is_file():
        folders = [top]
    else:
        folders = [folder for folder in subfolders(top) if means_ungraded(folder.name)]
    used = {entry.path for entry in (*listing.entries, *listing.ungraded)}
    found = (entry for folder in folders for entry in read_ungraded(folder))
    listing.ungraded += [entry for entry in found if entry.path not in used]


def _note_nameless(listing: Listing) -> None:
    files = tuple(one.path for one in listing.entries if not (one.patient or one.alias))
    if 0 < len(files) < len(listing.entries):
        message = f"{len(files):,} image(s) of {listing.source} have no patient, though others do."
        listing.warnings.append(Problem("layout", message, files))


def _note_outsiders(listing: Listing, top: Path) -> None:
    used = {entry.path for entry in (*listing.entries, *listing.ungraded)}
    outside = (path for path in images_under(top) if not path.is_relative_to(listing.source))
    if files := tuple(path for path in outside if path not in used):
        message = f"The set is {listing.source}; {len(files):,} image(s) outside it are left out."
        if listing.labels.optional and len(files) > len(used):
            message = (
                f"{listing.source} looks like class folders, but most images in {top} lie outside "
                "it; move them into a folder called unlabelled, or rename the class folders."
            )
            listing.errors.append(Problem("layout", message, files))
        else:
            listing.warnings.append(Problem("missing-grade", message, files))
