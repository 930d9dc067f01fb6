"""Comparing an exported graph with the network that it came from."""

import itertools
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray

from kda.card import Decision, Preprocessing, SelfTest, Validation
from kda.model import probe
from kda.parallel import usable_cpus
from kda.runtime import Session
from kda_models.knees import Knees

_BATCH_SIZES = (1, 2, 5, 16)
_FLOAT_TOLERANCE = 2e-3
_INT8_MEAN_SHIFT = 0.05
_INT8_LARGEST_SHIFT = 0.5


@dataclass(frozen=True)
class Replay:
    """A graph's answers on some crops, in batches of several sizes, and on the probe."""

    graph: onnx.ModelProto
    probabilities: NDArray[np.float32]
    features: NDArray[np.float32]
    self_test: SelfTest

    @classmethod
    def run(cls, graph: onnx.ModelProto, knees: Knees, preprocessing: Preprocessing) -> Replay:
        """Run the graph as a `kda.Grader` would."""
        session = Session(graph.SerializeToString(), provider="cpu", threads=usable_cpus())
        rows = knees.every_crop()[0].rows[:, 0]
        ends = itertools.accumulate(itertools.cycle(_BATCH_SIZES))
        inner = list(itertools.takewhile(lambda end: end < len(rows), ends))
        answers = [session(knees.pixels[batch])[:2] for batch in np.split(rows, inner)]
        probabilities, features = map(np.concatenate, zip(*answers, strict=True))
        on_probe = session(probe(preprocessing))
        self_test = SelfTest.of(on_probe[0][0], on_probe[1][0])
        return cls(graph, probabilities, features, self_test)

    def matches(self, reference: NDArray[np.float32]) -> bool:
        """Whether every probability is the reference's, up to float32 rounding."""
        return bool(np.abs(self.probabilities - reference).max() <= _FLOAT_TOLERANCE)

    def follows(self, reference: NDArray[np.float32]) -> bool:
        """Whether expected grades stay near the reference's, as int8 rounding allows."""
        shift = np.abs((self.probabilities - reference) @ np.arange(reference.shape[1]))
        return bool(shift.mean() <= _INT8_MEAN_SHIFT and shift.max() <= _INT8_LARGEST_SHIFT)

    def validation(
        self, name: str, images: int, figures: dict[str, float | None], decision: Decision
    ) -> Validation:
        """The replay as the card reports it."""
        grades = decision.grades(self.probabilities)
        counts = np.bincount(grades, minlength=self.probabilities.shape[1])
        return Validation.of(name, images, figures, counts, self.features)
