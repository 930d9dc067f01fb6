"""A picture's edges, with local contrast divided out so that a change of window matters little."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[Any]


def band(plane: Plane, fine: float, coarse: float, local: float) -> Plane:
    """The detail between two Gaussian scales, divided by its strength at a third."""
    detail = cv2.GaussianBlur(plane, (0, 0), fine) - cv2.GaussianBlur(plane, (0, 0), coarse)
    return even(detail, local)


def even(detail: Plane, local: float) -> Plane:
    """Detail divided by its strength over the Gaussian scale `local`."""
    strength = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), local))
    evened: Plane = detail / (strength + 0.2 * strength.mean() + 1e-3)
    return evened
