"""Classes of which a set that is fitted to has few labels, or none.

A model learns not to give those, and no figure on the same set can show it.
"""

import logging
from itertools import compress

from kda.data.words import shortlist
from kda.errors import DataError
from kda.metrics import Counts
from kda.wording import Terms

_SCARCE = 3
_MOST_MISSING = 0.2


def require_classes(name: str, terms: Terms, counts: Counts) -> None:
    """Raise `DataError` if over a fifth of the classes have no label."""
    missing = list(compress(terms.names, counts == 0))
    if len(missing) > _MOST_MISSING * len(counts):
        raise DataError(
            f"The labels of {name} include no {shortlist(missing)}, so a model fitted to them "
            f"would miss those; add {terms.item}s of every {terms.kind}."
        )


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
