"""Telling an archive's export, with a folder for each patient or study, from class folders."""

from collections import defaultdict
from pathlib import Path

from kda.data.folders import folders_of_images, images_under
from kda.data.listing import Listing
from kda.data.patients import dicom_identity
from kda.data.words import means_ungraded, split_named


def is_export(listing: Listing) -> bool:
    """Whether what was read as class folders is a row of patients, studies or series."""
    if not listing.source.is_dir():
        return False
    folders = folders_of_images(listing.source)
    if any(split_named(folder.name) or means_ungraded(folder.name) for folder in folders):
        return False
    if listing.labels.task != "knee":
        return _follow_headers(folders)
    graded = [folder for folder in folders if listing.labels.is_named(folder.name)]
    # A folder called KL2 or Mild is meant as a grade; one called 2 may be the second of many.
    if not graded or not all(folder.name.isdecimal() for folder in graded):
        return False
    return sum(folder.name.isdecimal() for folder in folders) > 3 * len(graded) or _follow_headers(
        folders
    )


def _follow_headers(folders: list[Path]) -> bool:
    """Whether each folder holds DICOM files of one study, or of a patient of its own."""
    patients, studies = defaultdict(set), defaultdict(set)
    for folder in folders:
        for path in images_under(folder):
            patient, study = dicom_identity(path)
            patients[folder].add(patient)
            studies[folder].add(study)
            if not (patient or study) or min(len(patients[folder]), len(studies[folder])) > 1:
                return False
    if all(len(found) == 1 and None not in found for found in studies.values()):
        return bool(folders)
    distinct = set().union(*patients.values()) - {None}
    return len(distinct) == sum(map(len, patients.values())) == len(folders) > 1
