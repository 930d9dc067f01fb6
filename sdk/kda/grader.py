"""Grading films with a model file."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from operator import call

import numpy as np
from numpy.typing import NDArray

from kda import drafts
from kda.card import Card
from kda.confidence import calibrated, candidates, needs_review
from kda.crops import Crop, knee_crops, require_crop
from kda.errors import ImageError, RefusalError, UsageError
from kda.locator import Locator
from kda.model import BUNDLED_GRADER, Model
from kda.parallel import ordered_map, usable_cpus
from kda.reading import Radiograph, Source, read
from kda.reading.sources import detached
from kda.results import Evidence, Knee, Result


class Grader:
    """Loads a model once and grades knees with it. Safe to share between threads.

    Args:
        model: A file from `kda export`. None is the bundled model.
        provider: "cpu", "cuda" or onnxruntime's name for a provider. None takes CUDA where it
            works, else the CPU.
        threads: None uses every CPU that the process may use.
        locate: False takes each image to be exactly one knee, framed as KneeKL frames it, and
            refuses nothing for its anatomy. None follows the model's card, but refuses a whole
            film where that has the locator off.

    Raises:
        ModelError: The file is missing, damaged or not a kda model.
        SetupError: The provider that was asked for is absent.
        UsageError: The locator is asked for, and the model is not of knees.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        provider: str | None = None,
        threads: int | None = None,
        locate: bool | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise UsageError(f"The number of threads must be at least 1, not {threads}.")
        self.threads = threads or usable_cpus()
        path = BUNDLED_GRADER if model is None else model
        self._model = Model(path, provider=provider, threads=self.threads)
        guards = locate is None and self.card.task == "knee" and not self.card.preprocessing.locate
        self._guard = Locator.bundled(threads=self.threads) if guards else None
        locate = self.card.preprocessing.locate if locate is None else locate
        if locate and self.card.task != "knee":
            raise UsageError("This model is not a knee grader, so it cannot use the knee locator.")
        self._locator = Locator.bundled(threads=self.threads) if locate else None
        self._colour = self.card.preprocessing.colour or self.card.task != "knee"
        # A draft may span other values than its film, which only the stretch makes up for.
        self._drafts = locate and self.card.preprocessing.stretch and not self._colour

    @property
    def card(self) -> Card:
        """The model's description."""
        return self._model.card

    @property
    def sha256(self) -> str:
        """The model file's hash."""
        return self._model.sha256

    @property
    def content(self) -> bytes:
        """The model file, as it was loaded."""
        return self._model.content

    @property
    def provider(self) -> str:
        """onnxruntime's name for where the model runs."""
        return self._model.session.provider

    @property
    def locates(self) -> bool:
        """Whether the knee locator is on."""
        return self._locator is not None

    def read(self, source: Source) -> Radiograph:
        """Decode an image as this model needs it. Raises as `kda.reading.read` does."""
        return read(source, colour=self._colour)

    def grade(self, source: Source | Radiograph, *, explain: bool = False) -> Result:
        """Grade a path, a file's bytes, an array, a PIL image or a pydicom Dataset.

        A bad input raises nothing: its result has a status and a reason. With `explain`, each
        graded knee carries its `evidence`.
        """
        return self._result(_name_of(source), source, explain)

    def grade_many(self, sources: Iterable[Source], *, explain: bool = False) -> Iterator[Result]:
        """Grade a stream of inputs on all threads, in flat memory. Results keep their order."""
        if isinstance(sources, str | bytes | os.PathLike):
            raise UsageError("grade_many takes several inputs; use grade for one.")
        return ordered_map(call, (self._job(one, explain) for one in sources), self.threads)

    def _job(self, source: Source, explain: bool) -> Callable[[], Result]:
        """Inputs are drawn ahead, and drawing the next one may refill this one's buffer or file."""
        name = _name_of(source)
        try:
            return partial(self._result, name, detached(source, colour=self._colour), explain)
        except ImageError as error:
            return partial(Result.of_error, name, error)

    def _result(self, name: str, source: Source | Radiograph, explain: bool) -> Result:
        try:
            knees = self._knees(source, explain)
        except ImageError as error:
            return Result.of_error(name, error)
        if any(knee.grade is not None for knee in knees):
            return Result(name, "graded", None, knees)
        reasons = dict.fromkeys(str(knee.reason) for knee in knees)
        return Result(name, "refused", " ".join(reasons), knees)

    def _knees(self, source: Source | Radiograph, explain: bool) -> tuple[Knee, ...]:
        if isinstance(source, Radiograph):
            if self._guard:
                require_crop(source, self._guard)
            crops = knee_crops(source, self.card.preprocessing, self._locator)
            return tuple(self._knee(crop, explain) for crop in crops)
        film = read(source, colour=self._colour, draft=self._drafts and not explain)
        if not film.draft:
            return self._knees(film, explain)
        settled = self._settled_by(film)
        del film  # A full decode needs the memory.
        return settled or self._knees(self.read(source), explain)

    def _settled_by(self, draft: Radiograph) -> tuple[Knee, ...]:
        """A draft's knees, or none if the whole film might get another grade or review flag."""
        try:
            crops = knee_crops(draft, self.card.preprocessing, self._locator)
        except RefusalError:
            return ()
        if not all(drafts.shows_well(crop, self.card.preprocessing) for crop in crops):
            return ()
        knees = [self._knee(crop, explain=True) for crop in crops]
        for knee in knees:
            assert knee.evidence
            for probabilities in drafts.bounds(knee.evidence.probabilities):
                other = decided(knee, probabilities, self.card)
                if (other.grade, other.needs_review) != (knee.grade, knee.needs_review):
                    return ()
        return tuple(replace(knee, evidence=None) for knee in knees)

    def _knee(self, crop: Crop, explain: bool) -> Knee:
        card = self.card
        side = crop.side if card.task == "knee" else "unknown"
        knee = Knee(None, None, side, crop.box, crop.reason, task=card.task, classes=card.classes)
        if crop.pixels is None:
            return knee
        probabilities, features, activation = self._model.session(crop.pixels[None])
        if explain:
            computed = features[0], activation[0], probabilities[0]
            knee = replace(knee, evidence=Evidence(crop.pixels, crop.window, *computed, crop.turn))
        return decided(knee, probabilities[0], card)


def _name_of(source: Source | Radiograph) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else f"<{type(source).__name__}>"


def decided(knee: Knee, probabilities: NDArray[np.floating], card: Card) -> Knee:
    """Give a knee its grade and its confidence, from the network's own probabilities."""
    grades = card.decision.grades(probabilities[None])
    knee = replace(knee, grade=int(grades[0]))
    if card.confidence is None:
        stated = tuple(probabilities.tolist())
        return replace(knee, probabilities=stated, candidates=None, needs_review=None)
    shares = calibrated(probabilities[None], card.confidence)
    possible = candidates(shares, grades, card.confidence, card.task)
    return replace(
        knee,
        probabilities=tuple(shares[0].tolist()),
        candidates=tuple(np.flatnonzero(possible).tolist()),
        needs_review=bool(needs_review(possible, card.task)[0]),
    )
