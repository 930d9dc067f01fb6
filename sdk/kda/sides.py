"""Which knee is which."""

from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

import cv2
import numpy as np

from kda.edges import Plane, band
from kda.errors import RefusalError
from kda.locator import Joint
from kda.reading import Radiograph
from kda.windows import Box, cut, turned

Side = Literal["left", "right", "unknown"]

_MOST_SIZE_RATIO = 1.4
"""Past it, one is a thumbnail or another film. In 188 public pairs the ratio is 1.2 at most."""
_SAME_WAY = 0.05
"""How much better two outlines fit unmirrored than mirrored, from which they are no pair."""
_OUTLINE, _SHIFT = 48, 3
_TURNS = range(-20, 21, 4)
"""In degrees. Mirroring reverses a film's tilt, which alone would make it fit worse."""


class _Sided(Protocol):
    @property
    def side(self) -> Side: ...
    @property
    def reason(self) -> str | None: ...


def side_of_one(film: Radiograph) -> Side:
    """The side of a film's only knee. Its place on the film says nothing, so only tags count."""
    if film.laterality == "left" or film.laterality == "right":
        return film.laterality
    return "unknown"


def sides_of(film: Radiograph, joints: Sequence[Joint]) -> list[Side]:
    """The sides of one or two joints, which are ordered from left to right on the film."""
    if len(joints) == 1:
        return [side_of_one(film)]
    first, second = joints
    side_by_side = abs(first.y - second.y) * film.aspect < second.x - first.x
    alike = 1 / _MOST_SIZE_RATIO < first.size / second.size < _MOST_SIZE_RATIO
    # Films are shown as if facing the patient, unless PatientOrientation says otherwise.
    sides: list[Side] = ["left", "right"] if film.image_right == "right" else ["right", "left"]
    # A tag that names one side agrees only if the other knee merely intrudes at the edge.
    whole = [side for side, joint in zip(sides, joints, strict=True) if joint.cut_off < 0.5]
    agrees = film.laterality in (None, "both") or whole == [film.laterality]
    pair = side_by_side and alike and agrees and not film.laterality_conflict
    if pair and (film.laterality or len(whole) < 2 or not _face_one_way(film, first, second)):
        return sides
    return ["unknown", "unknown"]


def _face_one_way(film: Radiograph, *joints: Joint) -> bool:
    """A person's knees mirror each other. Two panes of one knee, as in a screenshot, do not."""
    views = (cut(film, joint.frame(film.aspect), (_OUTLINE, _OUTLINE))[0] for joint in joints)
    first, second = (band(view.astype(np.float32), 1.5, 5, 4) for view in views)

    def fit(outline: Plane) -> float:
        centres = (turned(outline, turn)[_SHIFT:-_SHIFT, _SHIFT:-_SHIFT] for turn in _TURNS)
        scores = [cv2.matchTemplate(first, one, cv2.TM_CCOEFF_NORMED) for one in centres]
        return float(np.abs(scores).max())  # One pane may be a negative.

    return fit(second) - fit(cv2.flip(second, 1)) > _SAME_WAY


def is_bilateral(film: Radiograph, boxes: Iterable[Box]) -> bool:
    """Whether its tags say both knees and there is room for two, as on a crop there is not."""
    return film.laterality == "both" and all(x1 - x0 < 0.6 * film.width for x0, _, x1, _ in boxes)


def knees_meant[AnyKnee: _Sided](
    knees: Sequence[AnyKnee], wanted: str | None, *, paired: bool = False
) -> list[AnyKnee]:
    """The gradable knees that a label for the side `wanted` may mean. The worse of them counts.

    A label without a side means any knee. One with a side means the knee of that side, or a lone
    knee whose side is unknown, unless the film is `paired`: its tags or labels speak of two knees.

    Raises:
        RefusalError: There is no such knee, or it is refused.
    """
    lone = [knee.side for knee in knees] == ["unknown"] and not paired
    meant = [knee for knee in knees if wanted in (None, knee.side) or lone]
    if not meant:
        raise RefusalError("No knee on the image is known to be of the side that the label names.")
    if all(knee.reason for knee in meant):
        raise RefusalError(meant[0].reason)
    return [knee for knee in meant if not knee.reason]
