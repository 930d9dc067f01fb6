"""Training on both sets at once."""

from kda_models.methods.base import Method


class Merge(Method):
    """Learns from the source and the target shuffled together."""

    learns_from = ("source", "target")
