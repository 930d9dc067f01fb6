"""From a row's patient or accession number to its film, by the DICOM headers."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kda.data.folders import images_under
from kda.data.patients import dicom_header, tagged_side
from kda.data.sets import Side
from kda.data.splits import swamps
from kda.data.words import days_named, identifier, is_blank
from kda.reading.quiet import quietly

_DETECTORS = ("CR", "DX")
_SCANS = ("CT", "MR", "NM", "PT", "US")
_OTHER_VIEW = re.compile(
    r"(?<![A-Z])(LL|RL|ML|LM|LAT|LATERAL|OBL|OBLIQUE|AXIAL|TANGENTIAL|SKYLINE|SUNRISE|MERCHANT)"
    r"(?![A-Z])"
)


@dataclass(frozen=True)
class _Film:
    """What one image's header says. Text that it lacks is empty, and `day` is YYYYMMDD."""

    path: Path
    patient: str
    accession: str
    day: str
    study: str
    side: Side | None
    modality: str
    raw: bool
    frontal: bool


class FilmMatcher:
    """Finds the DICOM films in and below `folder` that the rows of a table describe."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(
        self, *, patient: str, accession: str, date: str, side: Side | None
    ) -> tuple[Path, str]:
        """The one film meant, and its patient's identifier, or else its accession number.

        A blank cell rules out no film, and neither does an empty date, side or accession tag.

        Raises:
            ValueError: There is none, or several. The cause never holds an identifier.
        """
        if is_blank(patient) and is_blank(accession):
            raise ValueError("it has a grade but no patient; name one, or remove the row")
        by_patient, by_accession = self._index
        if is_blank(patient):
            what, films = "accession number", by_accession.get(identifier(accession))
        else:
            what, films = "patient ID", by_patient.get(identifier(patient))
        if not films:
            raise ValueError(f"no DICOM image in or below {self._folder} has its {what}")
        if len({film.patient for film in films}) > 1:
            raise ValueError(f"its {what} fits several patients; add a file column")
        if not is_blank(accession):
            wanted = ("", identifier(accession))
            films = _only(
                films, "accession number", lambda film: identifier(film.accession) in wanted
            )
        if not is_blank(date):
            days = days_named(date)
            films = _only(films, "date", lambda film: not film.day or film.day in days)
        if side:
            films = _only(films, "side", lambda film: film.side in (side, None))
        films = [film for film in films if film.modality not in _SCANS] or films
        # Before the views are compared, or a lone frontal film would stand in for another visit's.
        if len({film.day or film.study for film in films}) > 1:
            raise ValueError(
                "its patient has films from several visits; add a column 'study date' or "
                "'accession number'"
            )
        films = [film for film in films if film.frontal and not film.raw] or films
        films = [film for film in films if film.modality in _DETECTORS] or films
        film, *others = films
        # An export may hold one file twice.
        if rivals := [one for one in others if not filecmp.cmp(film.path, one.path, shallow=False)]:
            first, second = (one.path.relative_to(self._folder) for one in (film, rivals[0]))
            remedy = "move one away" if side else "give its side"
            raise ValueError(f"it could mean {first} or {second}; {remedy}, or add a file column")
        unnamed = is_blank(patient) and film.patient in self._placeholders
        return film.path, film.accession if unnamed else film.patient

    @cached_property
    def _placeholders(self) -> set[str]:
        """No PatientID, and one that an anonymiser has given to too many visits."""
        by_patient, by_accession = self._index
        return {""} | {
            films[0].patient
            for films in by_patient.values()
            if swamps(len({film.accession for film in films}), len(by_accession))
        }

    @cached_property
    def _index(self) -> tuple[dict[str, list[_Film]], dict[str, list[_Film]]]:
        by_patient, by_accession = defaultdict(list), defaultdict(list)
        for film in filter(None, map(_film, images_under(self._folder))):
            by_patient[identifier(film.patient)].append(film)
            by_accession[identifier(film.accession)].append(film)
        return dict(by_patient), dict(by_accession)


def _only(films: list[_Film], what: str, fits: Callable[[_Film], bool]) -> list[_Film]:
    if not (found := list(filter(fits, films))):
        raise ValueError(f"no film of its patient has its {what}")
    return found


def _film(path: Path) -> _Film | None:
    from kda.reading.dicom.values import code

    header = dicom_header(path)
    if not header or "Rows" not in header:
        return None
    with quietly():
        views = (code(header, "ViewPosition"), code(header, "SeriesDescription"))
        return _Film(
            path,
            patient=code(header, "PatientID"),
            accession=code(header, "AccessionNumber"),
            day=code(header, "StudyDate"),
            study=code(header, "StudyInstanceUID"),
            side=tagged_side(header),
            modality=code(header, "Modality"),
            raw="PROCESSING" in code(header, "PresentationIntentType"),
            frontal=not _OTHER_VIEW.search(views[0] or views[1]),
        )
