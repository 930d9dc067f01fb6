"""When the answer for a draft, a film decoded without its finest detail, may stand for the film's.

Even a slight blur moves the network's answer a little, so a draft settles only what is not close.
`benchmarks/drafts.py` counts how often that is, and how often a full decode would still differ.
"""

import numpy as np
from numpy.typing import NDArray

from kda.card import Preprocessing
from kda.crops import Crop
from kda.logistic import logarithms, softmax
from kda.metrics import Values

_LEAST_SHRINK = 3
"""Film pixels to one of the network's."""
_MARGIN = 0.3
"""In the log odds of each grade against the one below."""


def shows_well(crop: Crop, preprocessing: Preprocessing) -> bool:
    """Whether the knee is plainly one to grade, and too large to have lost much."""
    across, down = crop.window.x1 - crop.window.x0, crop.window.y1 - crop.window.y0
    shrink = min(across / preprocessing.width, down / preprocessing.height)
    return crop.pixels is not None and crop.certain and shrink >= _LEAST_SHRINK


def bounds(probabilities: NDArray[np.floating]) -> Values:
    """The mildest and the most severe probabilities that a full decode is likely to give."""
    tilts = np.outer((-_MARGIN, _MARGIN), np.arange(len(probabilities)))
    return softmax(logarithms(probabilities) + tilts)
