"""The card inside a model file: how to feed the network, read its answer, and where it is from."""

import hashlib
import uuid
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

METADATA_KEY = "kda.card"
FORMAT = 4
GRADES = ("KL0", "KL1", "KL2", "KL3", "KL4")

Task = Literal["knee", "ordinal", "classes"]
"""KL grades of knees; any ordered classes; any classes with no order."""

_Side = Annotated[int, Field(ge=16, le=2048)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Versioned(_Part):
    """The one field that every release can read from anything stored."""

    format: int


class Preprocessing(_Part):
    """How a knee becomes the network's input.

    Attributes:
        locate: Find each knee's frame with the locator. Otherwise the whole image is the frame.
        width: Of the input, in pixels.
        height: Likewise.
        top: Where the input starts, as a share of the frame's height.
        bottom: Where it ends.
        stretch: Spread each input's values over the whole range.
        colour: The input has three channels, red, green and blue. Otherwise it is grey.
        surroundings: If not 0, a grey input has a second channel: a window of the input's shape,
            so many frames wide, about the frame's middle and cut where the image ends or is blank.
    """

    locate: bool
    width: _Side
    height: _Side
    top: float = 0
    bottom: float = 1
    stretch: bool = True
    colour: bool = False
    surroundings: Annotated[FiniteFloat, Field(ge=0)] = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one crop: (H, W), (H, W, 2) with its surroundings, or (H, W, 3) in colour."""
        channels = (3,) if self.colour else (2,) if self.surroundings else ()
        return self.height, self.width, *channels


class Decision(_Part):
    """How probabilities become a grade.

    Attributes:
        cuts: The grade is the number of cuts below the expected grade. With None it is the most
            probable grade.
    """

    cuts: tuple[float, ...] | None

    def grades(self, probabilities: NDArray[np.floating]) -> NDArray[np.intp]:
        """Decide each row of (N, grades) probabilities."""
        if self.cuts is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.searchsorted(self.cuts, probabilities @ np.arange(probabilities.shape[1]))


class Confidence(_Part):
    """How far the network's probabilities can be trusted. `kda.confidence` fits and applies it.

    Attributes:
        temperature: Divides the logarithms of the network's probabilities.
        offsets: Are then added to them, one for each class.
        threshold: The least calibrated probability that makes a class a candidate.
        coverage: The share of images whose label is meant to be among their candidates.
        images: How many held-out images it was fitted on.
    """

    temperature: Annotated[FiniteFloat, Field(gt=0)]
    offsets: tuple[FiniteFloat, ...]
    threshold: Annotated[float, Field(ge=0, le=1)]
    coverage: float
    images: int


class TrainingSet(_Part):
    """A set that a model learned from, with its authors and terms if it is a public one."""

    name: str
    images: int
    credit: str | None = None


class Lineage(_Part):
    """What a model has seen, through every model that it started from.

    Attributes:
        sets: The sets it learned from.
        trained: `kda.fingerprints` of the images it learned from.
        validated: Those of the images on which its weights were chosen.
    """

    sets: tuple[TrainingSet, ...] = ()
    trained: bytes = b""
    validated: bytes = b""


class Validation(_Part):
    """How the exported file did on the validation split. These figures are no test result.

    Attributes:
        name: The set.
        images: How many labels the figures rest on.
        knees: How many the mix and the features rest on; 0 before format 4.
        figures: As from `kda.metrics.score`. Empty if there were no labels to measure them on.
        grade_mix: The share of knees that it gave each grade.
        feature_mean: The mean of each feature.
        feature_deviation: The standard deviation of each feature.
    """

    name: str
    images: int
    knees: int = 0
    figures: dict[str, float | None] = {}
    grade_mix: tuple[float, ...]
    feature_mean: tuple[float, ...]
    feature_deviation: tuple[float, ...]

    @classmethod
    def of(
        cls,
        name: str,
        images: int,
        figures: dict[str, float | None],
        given: NDArray[np.integer],
        features: NDArray[np.floating],
    ) -> Self:
        """From how often each grade was `given`, and the images' (N, D) features."""
        return cls(
            name=name,
            images=images,
            knees=len(features),
            figures=figures,
            grade_mix=_brief(given / given.sum()),
            feature_mean=_brief(features.mean(axis=0)),
            feature_deviation=_brief(features.std(axis=0)),
        )


class SelfTest(_Part):
    """What the network answered at export for `kda.model.probe`."""

    probabilities: tuple[float, ...]
    features: tuple[float, ...]

    @classmethod
    def of(cls, probabilities: NDArray[np.floating], features: NDArray[np.floating]) -> Self:
        """From the outputs for the probe alone."""
        return cls(probabilities=_brief(probabilities), features=_brief(features))


class Card(_Part):
    """A model's description. `uid` is a valid DICOM UID, derived from the file's content.

    A file from `kda calibrate` has its starting model's UID in `calibrated_from`.
    """

    format: int = FORMAT
    uid: str
    calibrated_from: str | None = None
    task: Task = "knee"
    classes: tuple[str, ...] = GRADES
    preprocessing: Preprocessing
    decision: Decision
    confidence: Confidence | None = None
    backbone: str
    method: str
    recipe: str
    seed: int
    precision: Literal["float32", "int8"]
    lineage: Lineage
    validation: Validation
    self_test: SelfTest
    notice: str = "For research only. Not an approved medical device."

    @property
    def ordinal(self) -> bool:
        """Whether the classes have an order."""
        return self.task != "classes"

    @model_validator(mode="after")
    def _one_of_each_for_a_class(self) -> Self:
        sizes = {len(self.classes), len(self.self_test.probabilities)}
        if self.confidence:
            sizes.add(len(self.confidence.offsets))
        if self.decision.cuts is not None:
            sizes.add(len(self.decision.cuts) + 1)
        if len(sizes) > 1:
            raise ValueError("the parts of the card differ in their number of classes")
        return self


def uid_of(content: bytes) -> str:
    """A UID under 2.25, the root for 128-bit numbers, from all that decides a model's answers."""
    return f"2.25.{uuid.UUID(bytes=hashlib.sha256(content).digest()[:16], version=5).int}"


def _brief(values: NDArray[np.floating]) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)
