"""The baseline that has no use for the source."""

from kda_models.methods.base import Method


class TargetOnly(Method):
    """Learns from the target alone, starting from ImageNet weights."""

    learns_from = ("target",)
    needs_source = False
    needs_source_model = False
