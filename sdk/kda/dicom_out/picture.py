"""The secondary capture's picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from kda import overlay
from kda.reading import Radiograph
from kda.reading.radiograph import Laterality
from kda.results import Result
from kda.windows import Box

_RESIZABLE = (np.uint8, np.uint16, np.int16)


class _Backdrop(Radiograph):
    """A film that is only looked at, so it may be shrunk before its tone is applied.

    An exact overview of a full-size film costs about as much as grading it.
    """

    def overview(self, size: tuple[int, int], box: Box | None = None) -> NDArray[np.float32]:
        if box or self.stored.dtype not in _RESIZABLE:
            return super().overview(size, box)
        return self.tone(cv2.resize(self.stored, size, interpolation=cv2.INTER_LINEAR))


def draw(film: Radiograph, result: Result) -> NDArray[np.uint8]:
    """As `kda.overlay.draw`."""
    return overlay.draw(_Backdrop(film.stored, film.tone, film.aspect), result)


def laterality(film: Radiograph, result: Result) -> Laterality | None:
    """What the film's tags say, unless the knees that were found cast doubt on it."""
    allowed = ("left", "right") if film.laterality == "both" else (film.laterality,)
    return film.laterality if all(knee.side in allowed for knee in result.knees) else None
