"""Finding frontal knee joints on a film.

One small convolutional network takes up to three kinds of look. A glance at the whole image is
all that a tight crop needs. A wide look finds small knees, where the film has room for any. A
close look at each candidate, always at one scale, sets its frame and decides whether it is a knee.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kda.errors import ModelError
from kda.reading import Radiograph
from kda.runtime import BUNDLED, Session
from kda.sealing import is_damaged
from kda.windows import Window, cut

BUNDLED_LOCATOR = BUNDLED / "locator.onnx"

STRIDE = 16
"""Input pixels per output cell. A cell holds four logits (joint, prosthesis, inverted, cut off),
the offset to the joint in strides, the log of the frame's width over `CLOSE_FRAME`, and the log of
how much the picture has been stretched in height."""
CLOSE_FRAME = 96
CLOSE_SIDE = 128
JOINT_LEVEL = 0.55
"""How far down KneeKL's square frame the middle of the joint lies."""

_WIDE_SIDE = 176
_LONGEST_SIDE = 640
_CANDIDATE_SCORE = 0.1
_MOST_CANDIDATES = 5
_NATURAL_STRETCH = 0.08
_LARGE = 0.28  # of the side of a square with the film's area
_ROOM_FOR_A_KNEE = 1.3  # frame widths from a joint to the film's edge


@dataclass(frozen=True)
class Joint:
    """A joint's middle and its frame's width, in the input's pixels, and four probabilities.

    `stretch` is how much taller than in life the joint is shown: 1, unless the picture was clearly
    resized out of shape.
    """

    x: float
    y: float
    size: float
    score: float
    prosthesis: float
    inverted: float
    cut_off: float
    stretch: float = 1

    @property
    def certain(self) -> bool:
        """Whether all four probabilities are far from where anything would be decided otherwise."""
        doubts = self.prosthesis, self.cut_off, min(self.inverted, 1 - self.inverted)
        return self.score > 0.997 and max(doubts) < 0.05

    @property
    def replaced(self) -> bool:
        """Whether it is more likely than not a joint, and a prosthesis."""
        return min(self.score, self.prosthesis) > 0.5

    def frame(self, aspect: float) -> Window:
        """KneeKL's square frame, on a film whose pixels are `aspect` times as high as wide."""
        height = self.size * self.stretch / aspect
        return Window.around(self.x, self.y + (0.5 - JOINT_LEVEL) * height, self.size, height)

    def distance(self, other: Joint, aspect: float) -> float:
        """The distance between two joints, in widths of the larger frame."""
        apart = math.hypot(self.x - other.x, (self.y - other.y) * aspect)
        return apart / max(self.size, other.size)


class Locator:
    """Finds knee joints. Safe to share between threads.

    Args:
        network: Maps (1, H, W) bytes to a list that starts with the (1, 8, h, w) cells.
        least_score: The close look's score from which a candidate counts as a knee. Real knees
            score above 0.99 on the validation splits, and an elbow there 0.98.
    """

    def __init__(
        self,
        network: Callable[[NDArray[np.uint8]], list[NDArray[Any]]],
        *,
        least_score: float = 0.985,
    ) -> None:
        self._network = network
        self._least_score = least_score

    @classmethod
    def bundled(cls, *, threads: int = 1) -> Locator:
        """The locator that ships with kda. It runs on the CPU, so boxes agree between devices.

        Raises:
            ModelError: Its file is missing or damaged.
        """
        fault = ModelError(f"The locator {BUNDLED_LOCATOR} is missing or damaged; reinstall kda.")
        try:
            content = BUNDLED_LOCATOR.read_bytes()
            session = Session(content, provider="cpu", threads=threads)
        except Exception as error:  # onnxruntime's errors share no other base
            raise fault from error
        if is_damaged(content):
            raise fault
        return cls(session)

    def find(self, film: Radiograph) -> list[Joint]:
        """Return the frontal knee joints on a film, from left to right."""
        candidates = self._survey(film, CLOSE_FRAME)
        if candidates and self._fills(film, candidates[0]):
            return candidates[:1]
        if candidates and self._complete(film, candidates):
            joints = self._confirm(film, candidates)
            if len(joints) == len(candidates):
                return joints
        candidates += self._survey(film, _WIDE_SIDE)
        return _with_replaced(self._confirm(film, candidates), candidates, film.aspect)

    def _confirm(self, film: Radiograph, candidates: list[Joint]) -> list[Joint]:
        """The candidates that a close look bears out, from left to right."""
        checked = (self._check(film, one) for one in _distinct(candidates, film.aspect))
        joints = [joint for joint in checked if joint and self._counts(joint)]
        return sorted(_distinct(joints, film.aspect), key=lambda joint: joint.x)

    def _counts(self, joint: Joint) -> bool:
        """A prosthesis gets no grade, so it needs less certainty."""
        return joint.score >= self._least_score or joint.replaced

    def _fills(self, film: Radiograph, joint: Joint) -> bool:
        """Whether the image is just this joint's frame, so that the glance was a close look."""
        whole = Window(0, 0, film.width, film.height)
        gaps = np.subtract(joint.frame(film.aspect), whole) / (whole[2:] * 2)
        return joint.score >= self._least_score and bool(np.abs(gaps).max() < 0.1)

    def _complete(self, film: Radiograph, joints: list[Joint]) -> bool:
        """Whether the glance saw large joints whole, with no room for another knee beside them."""
        least_size = _LARGE * math.sqrt(film.width * film.height * film.aspect)
        for joint in joints:
            above, below = joint.y * film.aspect, (film.height - joint.y) * film.aspect
            whole = min(above, below) > joint.size * CLOSE_SIDE / CLOSE_FRAME / 2
            if not (whole and joint.score >= self._least_score and joint.size >= least_size):
                return False
        left = min(joint.x / joint.size for joint in joints)
        right = min((film.width - joint.x) / joint.size for joint in joints)
        return max(left, right) < _ROOM_FOR_A_KNEE

    def _survey(self, film: Radiograph, side: int) -> list[Joint]:
        """Look at the whole film, shrunk to the area of a square of this side."""
        height = film.height * film.aspect
        scale = min(side / math.sqrt(film.width * height), _LONGEST_SIDE / max(film.width, height))
        size = (round(film.width * scale) + 2 * STRIDE, round(height * scale) + 2 * STRIDE)
        window = Window.around(
            film.width / 2, film.height / 2, size[0] / scale, size[1] / scale / film.aspect
        )
        return self._look(film, window, size)

    def _check(self, film: Radiograph, joint: Joint) -> Joint | None:
        """Look closely, and again while the frame still moves."""
        for _ in range(3):
            width = joint.size * CLOSE_SIDE / CLOSE_FRAME
            window = Window.around(joint.x, joint.y, width, width / film.aspect)
            found = self._look(film, window, (CLOSE_SIDE, CLOSE_SIDE))
            near = [one for one in found if one.distance(joint, film.aspect) < 0.4]
            if not near:
                return None
            moved = near[0].distance(joint, film.aspect) + abs(math.log(near[0].size / joint.size))
            joint = near[0]
            if moved < 0.12:
                break
        return joint

    def _look(self, film: Radiograph, window: Window, size: tuple[int, int]) -> list[Joint]:
        """Return the joints in a window, best first. Cells that point at one joint vote on it."""
        pixels, shown = cut(film, window, size, rough=True)
        cells = self._network(pixels[None])[0][0]
        chances = 0.5 + 0.5 * np.tanh(cells[:4] / 2)
        rows, columns = np.nonzero(chances[0] > _CANDIDATE_SCORE)
        right, down, growth, stretch = cells[4:, rows, columns]
        scores = chances[0, rows, columns]
        votes = np.stack(
            [
                (columns + right) * STRIDE,
                (rows + down) * STRIDE,
                CLOSE_FRAME * np.exp(growth),
                stretch,
                *chances[1:, rows, columns],
            ]
        )
        step_x, step_y = (shown.x1 - shown.x0) / size[0], (shown.y1 - shown.y0) / size[1]
        joints: list[Joint] = []
        while scores.size and len(joints) < _MOST_CANDIDATES:
            best = scores.argmax()
            near = np.hypot(*(votes[:2] - votes[:2, best, None])) <= 0.5 * votes[2, best]
            weights = scores[near] ** 4
            x, y, width, log_stretch, prosthesis, inverted, cut_off = (
                votes[:, near] @ weights / weights.sum()
            ).tolist()
            place = shown.x0 + x * step_x, shown.y0 + y * step_y, width * step_x
            chance = float(scores[best]), prosthesis, inverted, cut_off
            joints.append(Joint(*place, *chance, _beyond_nature(log_stretch)))
            scores, votes = scores[~near], votes[:, ~near]
        return joints


def _with_replaced(joints: list[Joint], candidates: list[Joint], aspect: float) -> list[Joint]:
    """Add a prosthesis that the close look lost beside a lone knee, which would get its side."""
    if len(joints) != 1:
        return joints
    (knee,) = joints
    beside = [
        one
        for one in candidates
        if one.replaced
        and abs(one.x - knee.x) > 0.7 * knee.size
        and abs(one.y - knee.y) * aspect < 0.5 * knee.size
    ]
    return sorted([knee, *beside[:1]], key=lambda joint: joint.x)


def _beyond_nature(log_stretch: float) -> float:
    """The stretch to undo: none within the natural variety of knees, and all of a clear one."""
    excess = 1.5 * max(abs(log_stretch) - _NATURAL_STRETCH, 0)
    return math.exp(math.copysign(min(excess, abs(log_stretch)), log_stretch))


def _distinct(joints: list[Joint], aspect: float) -> list[Joint]:
    """Keep the best of each group of joints that overlap."""
    kept: list[Joint] = []
    for joint in sorted(joints, key=lambda joint: -joint.score):
        if all(joint.distance(other, aspect) > 0.5 for other in kept):
            kept.append(joint)
    return kept[:_MOST_CANDIDATES]
