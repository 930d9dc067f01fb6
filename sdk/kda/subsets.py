"""Drawing a few labels from a set, to learn what a site would get from so few."""

from collections.abc import Sequence

import numpy as np

from kda.data.sets import Sample
from kda.errors import UsageError


def draw_labels(samples: Sequence[Sample], count: int, seed: int) -> tuple[Sample, ...]:
    """Draw `count` samples at random, and keep their order.

    No grade has a say, since a site chooses its films before it grades them. With one seed, a
    larger draw holds every smaller one.

    Raises:
        UsageError: There are not so many, or the seed is negative.
    """
    if not 1 <= count <= len(samples):
        raise UsageError(
            f"Cannot draw {count} labels from a training split of {len(samples):,}; "
            f"ask for 1 to {len(samples):,}."
        )
    if seed < 0:
        raise UsageError(f"The seed must be 0 or more, not {seed}.")
    drawn = np.random.default_rng(seed).permutation(len(samples))[:count]
    return tuple(samples[at] for at in sorted(drawn.tolist()))
