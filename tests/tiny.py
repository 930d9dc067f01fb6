"""A recipe and sets small enough to train in a second."""

from dataclasses import replace

import numpy as np

from kda.card import Preprocessing
from kda.synthetic import write_set
from kda_models.knees import Knees
from kda_models.recipes import FAST
from kda_models.schedule import Schedule

SCHEDULE = Schedule(epochs=3, learning_rate=3e-3, weight_decay=0.05, anneal=True, average=0.3)
RECIPE = replace(
    FAST,
    name="tiny",
    architecture=replace(FAST.architecture, backbone="test_resnet"),
    preprocessing=Preprocessing(locate=False, width=64, height=48),
    from_scratch=SCHEDULE,
    from_model=SCHEDULE,
    batch_size=16,
    replay=20,
    least_epoch=0,
    few_labels=0,
    never_worse=False,
)
OPTIONS = {"recipe": RECIPE, "weights": "random"}


def write_sets(folder):
    """Write a source and a target of drawn knees, and return their folders."""
    sizes = {"train": 6, "val": 2, "test": 2}
    return tuple(write_set(folder / f"site-{name}", name, per_grade=sizes) for name in "ab")


def thinned(labelled, step, *more):
    """Every `step`th sample, with no pool: the rest would be searched and learned as unlabelled."""
    samples = (*labelled.samples[::step], *more)
    return replace(labelled, samples=samples, pool=(), held_out=frozenset())


def tell_drawings_apart(monkeypatch):
    """Stored drawings may share a fingerprint, which would make one of them no evidence."""
    monkeypatch.setattr(Knees, "unlearned", lambda self, *_: np.arange(len(self)))


def same_weights(first, second):
    a, b = (run.trained().network.state_dict() for run in (first, second))
    return all(a[name].equal(b[name]) for name in a)
