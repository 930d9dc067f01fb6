"""Train a knee grader, or adapt one to a site. Needs the `train` extra."""

from kda.extras import needing

with needing("train"):
    from kda_models.recipes import Recipe, make_recipe
    from kda_models.runs import Run
    from kda_models.training import adapt, train

__all__ = ["Recipe", "Run", "adapt", "make_recipe", "train"]
