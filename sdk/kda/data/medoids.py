"""Choosing the few points that best stand for many."""

import numpy as np
from numpy.typing import NDArray


def medoids(features: NDArray[np.floating], count: int, taken: int = 0) -> list[int]:
    """Choose `count` rows of (N, D) features, or all if there are fewer, the most useful first.

    Each choice is the row that most shortens the summed distance from every row to its nearest
    chosen one. The first `taken` rows count as chosen already.
    """
    distances = _distances(features)
    nearest = distances[:taken].min(axis=0, initial=np.inf)
    chosen: list[int] = []
    for _ in range(min(count, len(features) - taken)):
        totals = np.minimum(distances, nearest).sum(axis=1)
        totals[[*range(taken), *chosen]] = np.inf
        chosen.append(int(totals.argmin()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return chosen


def _distances(features: NDArray[np.floating]) -> NDArray[np.float32]:
    # Directions, not lengths: otherwise the few images with extreme features are all chosen.
    points = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-3)
    points = (points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)).astype(np.float32)
    distances: NDArray[np.float32] = np.sqrt(np.maximum(2 - 2 * (points @ points.T), 0))
    return distances
