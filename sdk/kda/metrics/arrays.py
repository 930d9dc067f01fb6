"""The types that metrics take and give. An undefined value is NaN."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.int64]
Values = NDArray[np.float64]


def defined(value: Values | float) -> float | None:
    """One value as a float, or None if it is undefined."""
    return None if np.isnan(value) else float(value)


def ratio(part: ArrayLike, whole: ArrayLike) -> Values:
    """Undefined for 0 / 0, with no warning."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.asarray(part) / np.asarray(whole))
