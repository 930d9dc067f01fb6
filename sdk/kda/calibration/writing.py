"""The calibrated model file."""

from pathlib import Path

import numpy as np

from kda import fingerprints, metrics
from kda.calibration.fitting import Head, Refit
from kda.calibration.graph import with_head
from kda.card import (
    FORMAT,
    Card,
    Confidence,
    Lineage,
    SelfTest,
    Task,
    TrainingSet,
    Validation,
    uid_of,
)
from kda.confidence import fit_confidence
from kda.data import LabelledSet
from kda.errors import ModelError
from kda.grader import Grader
from kda.model import probe
from kda.model_writing import save_model
from kda.predictions import Scored
from kda.runtime import Session
from kda.sealing import sealed

_TOLERANCE = 2e-3


def write_model(path: Path, start: Grader, labelled: LabelledSet, used: Scored, fit: Refit) -> Card:
    """Write the starting model with `fit` in it, once the file has passed its self-test.

    Raises:
        ModelError: The graph is not laid out as `kda export` lays it out.
    """
    old = start.card
    content = with_head(start.content, fit.head) if fit.head else start.content
    grades = fit.after if fit.head else fit.before
    confusion = metrics.confusion_matrix(used.truth, grades, len(old.classes))
    figures = metrics.score(confusion, ordinal=old.ordinal)
    card = old.model_copy(
        update={
            "format": FORMAT,
            "calibrated_from": old.uid,
            "preprocessing": old.preprocessing.model_copy(update={"locate": start.locates}),
            "decision": fit.decision,
            "confidence": confidence_of(used, fit, old.task),
            "lineage": _lineage(old.lineage, labelled, used, learned=fit.head is not None),
            "validation": Validation.of(
                labelled.name, len(grades), figures, confusion.sum(axis=0), used.features
            ),
            "self_test": _self_test(start, content, fit.head) if fit.head else old.self_test,
        }
    )
    card = card.model_copy(update={"uid": uid_of(sealed(content, card))})
    save_model(path, content, card)
    return card


def confidence_of(used: Scored, fit: Refit, task: Task) -> Confidence | None:
    """Fitted on the answers of the head that is kept."""
    groups = None if fit.head else used.groups
    return fit_confidence(fit.held_out, used.truth, fit.decision, task, groups=groups)


def _lineage(old: Lineage, labelled: LabelledSet, used: Scored, *, learned: bool) -> Lineage:
    images = [fingerprints.of_texture(one.fingerprint) for one in used.predictions]
    if not learned:
        return old.model_copy(update={"validated": fingerprints.joined(old.validated, *images)})
    new = TrainingSet(name=labelled.name, images=len(images), credit=labelled.credit)
    trained = fingerprints.joined(old.trained, *images)
    return old.model_copy(update={"sets": (*old.sets, new), "trained": trained})


def _self_test(start: Grader, content: bytes, head: Head) -> SelfTest:
    """What the edited graph answers, if that is what `head` makes of the starting one."""
    image = probe(start.card.preprocessing)
    fault = ModelError("This model's graph cannot take a new head; make it with `kda export`.")
    try:
        (old, _, old_maps), (new, features, maps) = (
            Session(one, provider="cpu", threads=1)(image) for one in (start.content, content)
        )
    except Exception as error:  # onnxruntime's errors share no other base
        raise fault from error
    stale_maps = np.array_equal(maps, old_maps) and np.ptp(maps, axis=1).any()
    if stale_maps or not np.allclose(new, head(old, features), atol=_TOLERANCE):
        raise fault
    return SelfTest.of(new[0], features[0])
