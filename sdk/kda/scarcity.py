"""Classes of which a set that is fitted to has few labels, or none.

A model learns not to give those, and no figure on the same set can show it.
"""

import logging
from itertools import compress

import numpy as np

from kda.data.words import shortlist
from kda.errors import DataError
from kda.logistic import FEWEST, scarcity
from kda.metrics import Counts, Values
from kda.wording import Terms

_SCARCE = 3
_PLENTY = 40
_MOST_MISSING = 0.2


def require_classes(name: str, terms: Terms, counts: Counts) -> None:
    """Raise `DataError` if over a fifth of the classes have no label."""
    missing = list(compress(terms.names, counts == 0))
    if len(missing) > _MOST_MISSING * len(counts):
        raise DataError(
            f"The labels of {name} include no {shortlist(missing)}, so a model fitted to them "
            f"would miss those; add {terms.item}s of every {terms.kind}."
        )


def training_offsets(counts: Counts) -> Values:
    """Offsets for a network's logits, so that it does not unlearn a class with few labels.

    A network learns a few images by heart, and misses others of their class. So these
    go twice as far as `kda.logistic.scarcity`, though never past an even mix.
    """
    present = counts + FEWEST
    evenly = np.log(present / present.max())
    return np.asarray(np.maximum(2 * scarcity(counts, _PLENTY), evenly))


def trusted_share(counts: Counts) -> float:
    """How much of a network's change to keep. With most classes scarce, it is next to none."""
    return float((counts >= _SCARCE).mean() ** 2)


def warn_of_scarce(name: str, terms: Terms, counts: Counts) -> None:
    """Name the classes that have next to no labels."""
    if scarce := list(compress(terms.names, counts < _SCARCE)):
        logging.getLogger("kda.data").warning(
            "%s gives the fit under %d labels of %s, too few to show how well it finds those.",
            *(name, _SCARCE, shortlist(scarce)),
        )
