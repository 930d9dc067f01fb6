"""Patients that one set shares with another, with its unlabelled images, or with a model."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress
from pathlib import Path

from kda.data.listing import NO_GRADE, Entry
from kda.data.patients import identify, same_patient
from kda.data.sets import LabelledSet, Sample
from kda.data.specs import reporting
from kda.data.splits import join
from kda.data.twins import plausible_twins
from kda.data.words import identifier
from kda.errors import ImageError
from kda.fingerprints import fingerprint, is_among
from kda.parallel import ordered_map
from kda.reading import Radiograph

logger = logging.getLogger(__name__)


def warn_of_shared_patients(source: LabelledSet, target: LabelledSet) -> None:
    """Two sites may number different patients alike, so only their user can tell."""
    learned = {
        identifier(one.patient) for one in source.samples if one.patient and one.split == "train"
    }
    if shared := learned & {identifier(one.patient) for one in target.samples if one.patient}:
        logger.warning(
            "%d patient identifier(s) of %s are also in the training split of %s. If they are the "
            "same people, the figures on %s will be too high; remove them from one set.",
            *(len(shared), target.name, source.name, target.name),
        )


def seen_elsewhere(
    samples: Sequence[Sample],
    among: Iterable[Sample],
    learned: bytes,
    read: Callable[[Path], Radiograph],
    threads: int,
) -> set[str]:
    """The groups of `samples` with another image, `among` these, whose fingerprint is `learned`."""
    groups, paths = {one.group for one in samples}, {one.path for one in samples}
    others = [one for one in among if learned and one.group in groups and one.path not in paths]

    def is_seen(sample: Sample) -> bool:
        try:
            return is_among(fingerprint(read(sample.path)), learned)
        except ImageError:
            return False

    return {one.group for one in compress(others, ordered_map(is_seen, others, threads))}


def apart_from(held: Collection[Path], site: LabelledSet, images: Iterable[Path]) -> list[Path]:
    """`images`, in order, without the `held` images of `site`, their twins and their patients'.

    An image that `site` grades is never searched, since the set's split has placed it.
    """
    kept = [path for path in images if path not in held]
    graded = {one.path for one in site.samples}
    loose = [path for path in kept if path not in graded]
    if not held or not loose:
        return kept
    paths = [*sorted(held), *loose]
    with reporting(site.name):
        twins = plausible_twins(site.name, paths, colour=site.task != "knee")
    # A table may call a patient by another name than the files do, so both names count.
    entries = identify([Entry(path, NO_GRADE) for path in paths])
    stated = site.patient_of()
    entries += [Entry(path, NO_GRADE, patient=stated.get(path)) for path in paths]
    groups = join(len(entries), same_patient(entries) + twins)
    linked = {entries[at].path for group in groups if group[0] < len(held) for at in group}
    if left_out := len(linked.intersection(loose)):
        logger.warning(
            "%d unlabelled image(s) show validation or test patients of %s, and are left out.",
            left_out,
            site.name,
        )
    return [path for path in kept if path not in linked]
