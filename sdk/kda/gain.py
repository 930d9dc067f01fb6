"""Whether changing a model helped, so that it is never replaced by one that looks worse."""

from numpy.typing import ArrayLike

from kda import metrics


def helped(
    truth: ArrayLike, before: ArrayLike, after: ArrayLike, classes: int, ordinal: bool
) -> bool:
    """Whether the grades `after` agree with `truth` better than those `before`.

    Agreement is QWK, or accuracy for classes with no order. A tie, or no evidence, is no help. No
    significance is asked for: fifty labels seldom reach it, even for a large gain.

    Args:
        truth: (N,) labels of images that neither model learned from.
        before: (N,) the starting model's grades of them.
        after: (N,) the changed model's.
        classes: How many there are.
        ordinal: Whether they have an order.
    """
    metric = metrics.METRICS[metrics.leading(ordinal)]
    old, new = (metric(metrics.confusion_matrix(truth, one, classes)) for one in (before, after))
    return bool(new > old + 1e-9)
