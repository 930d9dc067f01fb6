"""Plain fine-tuning."""

from kda_models.methods.base import Method


class FineTune(Method):
    """Starts from the source model and learns from the target alone."""

    learns_from = ("target",)
    needs_source = False
    needs_source_model = True
