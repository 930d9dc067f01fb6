"""What grading returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kda.card import GRADES, Task
from kda.errors import ImageError, RefusalError
from kda.metrics import DEFINITE
from kda.sides import Side
from kda.windows import Box, Window

Status = Literal["graded", "refused", "error"]


@dataclass(frozen=True)
class Evidence:
    """What the network saw and computed for one knee.

    Attributes:
        pixels: Its input, in the shape that the card's `preprocessing` gives.
        window: The part of the image that `crop` and `activation` cover.
        features: The input of its last layer.
        activation: (grades, h, w): how much each place speaks for each grade.
        probabilities: The network's own, before calibration. The grade is decided on these.
        turn: The degrees by which the window was turned anticlockwise, to level the joint.
    """

    pixels: NDArray[np.uint8]
    window: Window
    features: NDArray[np.float32]
    activation: NDArray[np.float32]
    probabilities: NDArray[np.float32]
    turn: float = 0

    @property
    def crop(self) -> NDArray[np.uint8]:
        """The input without any surroundings: (H, W), or (H, W, 3) in colour."""
        return self.pixels[..., 0] if self.pixels.shape[2:] == (2,) else self.pixels


@dataclass(frozen=True)
class Knee:
    """One knee, or the whole image for a model of another task.

    Attributes:
        grade: Kellgren-Lawrence, 0 to 4, or a place in `classes`; None if refused.
        probabilities: Of each grade, calibrated if the model has a confidence; None if refused.
        side: The patient's side.
        box: (x0, y0, x1, y1) in the input's pixels.
        reason: Why this knee is refused.
        evidence: Present for a graded knee if `explain` was asked for.
        candidates: The grades that it may truly have; None if the model has no confidence.
        needs_review: Whether they leave a doubt that matters; None likewise.
        task: The model's.
        classes: The model's.
    """

    grade: int | None
    probabilities: tuple[float, ...] | None
    side: Side
    box: Box
    reason: str | None = None
    evidence: Evidence | None = field(default=None, repr=False, compare=False)
    candidates: tuple[int, ...] | None = None
    needs_review: bool | None = None
    task: Task = field(default="knee", repr=False)
    classes: tuple[str, ...] = field(default=GRADES, repr=False)

    @property
    def label(self) -> str | None:
        """The name of its grade or class."""
        return None if self.grade is None else self.classes[self.grade]

    @property
    def severity(self) -> float | None:
        """The mean grade under `probabilities`; None for classes with no order."""
        if self.probabilities is None or self.task == "classes":
            return None
        return sum(grade * share for grade, share in enumerate(self.probabilities))

    @property
    def p_definite(self) -> float | None:
        """The probability of KL 2 or more; None for other tasks."""
        if self.probabilities is None or self.task != "knee":
            return None
        return min(sum(self.probabilities[DEFINITE:]), 1.0)

    @property
    def grade_range(self) -> tuple[int, int] | None:
        """The lowest and the highest of the `candidates`; None for classes with no order."""
        if not self.candidates or self.task == "classes":
            return None
        return self.candidates[0], self.candidates[-1]

    def to_dict(self) -> dict[str, Any]:
        """The knee as `kda grade --json` prints it."""
        return {
            "grade": self.grade,
            "label": self.label,
            "probabilities": self.probabilities and list(self.probabilities),
            "severity": self.severity,
            "p_definite": self.p_definite,
            "grade_range": self.grade_range and list(self.grade_range),
            "candidates": self.candidates and list(self.candidates),
            "needs_review": self.needs_review,
            "side": self.side,
            "box": list(self.box),
            "reason": self.reason,
        }


@dataclass(frozen=True)
class Result:
    """The outcome for one input.

    Attributes:
        input: The path, or the type of an input held in memory.
        status: "graded" if at least one knee has a grade, "refused" if the content allows none,
            "error" if the input could not be read.
        reason: Why there is no grade.
        knees: From left to right on the image.
    """

    input: str
    status: Status
    reason: str | None = None
    knees: tuple[Knee, ...] = ()

    @classmethod
    def of_error(cls, name: str, error: ImageError) -> Result:
        """The result for an input that was refused whole, or could not be read."""
        return cls(name, "refused" if isinstance(error, RefusalError) else "error", str(error))

    def to_dict(self) -> dict[str, Any]:
        """The result as `kda grade --json` prints it."""
        return {
            "input": self.input,
            "status": self.status,
            "reason": self.reason,
            "knees": [knee.to_dict() for knee in self.knees],
        }
