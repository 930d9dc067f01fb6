"""Recipes: every setting of a run that is not its method, its data or its seed."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from kda.card import Decision, Preprocessing, Task
from kda.errors import UsageError
from kda_models.augment import Augmentation
from kda_models.backbones import full_name
from kda_models.network import Architecture
from kda_models.schedule import Schedule
from kda_models.strong_views import OPERATIONS

_CJDA_SCHEDULE = Schedule(epochs=13, learning_rate=0.01, weight_decay=5e-4, sgd=True)
_CJDA_WEAK_VIEW = Augmentation(degrees=0, scale=0, shift=0.2)


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """Settings of the contrastive method; the defaults are the knee paper's.

    Attributes:
        weight: Of the contrastive loss.
        rho: The share of the source that screening chooses.
        core_ratio: The share of each quota that comes from correctly graded samples.
        alpha: The least ordinal weight.
        temperature: Divides the cosines.
        screening: False is the first ablation: every source sample is an anchor.
        plain: True is the second: no ordinal and no balance weights.
    """

    weight: float = 0.01
    rho: float = 0.1
    core_ratio: float = 0.5
    alpha: float = 0.25
    temperature: float = 1
    screening: bool = True
    plain: bool = False


@dataclass(frozen=True, kw_only=True)
class Alignment:
    """Settings for unlabelled images; the defaults are the C-JDA paper's.

    Attributes:
        divergence: The weight of the relative chi-square divergence.
        consistency: The weight of the KL divergence between the views.
        alpha: With `ridge`, `plain_ridge` and `label_width`, as in `relative_chi_square`.
        schedule: Of the methods that use no target label.
        warm_up: Their first epochs, from ImageNet weights, see the source alone.
        images: Of each set in one of their epochs. None is as many as the source has.
        weak: Their weak view. None is the recipe's augmentation.
        strong: Names in `OPERATIONS`. With none, the strong view is the recipe's augmentation of
            the weak one.
        mix: "natural" draws both sets as they are. "matched" draws the source with the mix of
            classes that the target seems to have. "balanced" draws both evenly.
        own_statistics: From a trained model, BatchNorm is fixed: at the source's statistics for the
            source, and at those of AdaBN for the target.
        teacher: The strong view follows the averaged network's answer for the plain image.
        emd: The source's loss has the recipe's EMD term.
    """

    divergence: float = 1
    consistency: float = 1
    alpha: float = 0.5
    ridge: float = 0.01
    plain_ridge: bool = False
    label_width: float = 0
    schedule: Schedule = _CJDA_SCHEDULE
    warm_up: int = 3
    images: int | None = None
    weak: Augmentation | None = _CJDA_WEAK_VIEW
    strong: tuple[str, ...] = tuple(OPERATIONS)
    mix: Literal["natural", "matched", "balanced"] = "natural"
    own_statistics: bool = False
    teacher: bool = False
    emd: bool = False


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train.

    Attributes:
        from_scratch: The schedule from ImageNet weights.
        from_model: The schedule from a model that already grades knees.
        from_few: The schedule from such a model with few labels. None is `from_model`.
        emd_weight: Of the earth mover's distance, beside cross-entropy.
        warm_start: Merge and the contrastive method start from the source model.
        replay: Source images per epoch beside the target, drawn anew each time; None is all.
        one_pass: The contrastive method takes its bank, and screens, by what the network answered
            while it learned. Otherwise it looks at every image again, as in the paper.
        least_epoch: A training set smaller than this is repeated within the epoch.
        mexp1_copies: How many times `mexp1` is enlarged by augmentation when it is the source.
        size: The side of the square input for other pictures than knees.
        few_labels: A target with fewer training and validation labels learns from them all.
        few_replay: Replaces `replay` for such a target.
        folds: Such a target is judged by cross-validation in this many folds, or with 0 not at all.
        never_worse: Keep the starting model unless the target's labels show a gain.
        surroundings: As in `Preprocessing`, for a knee model that learns from a target with more
            than few labels, or that starts from such a model.
        keep_scarce: A starting model does not unlearn the grades that the target's labels are short
            of; see `kda.scarcity`.
    """

    name: str
    architecture: Architecture
    preprocessing: Preprocessing
    decision: Decision
    augmentation: Augmentation
    from_scratch: Schedule
    from_model: Schedule
    emd_weight: float
    batch_size: int = 32
    from_few: Schedule | None = None
    contrast: Contrast = Contrast()
    alignment: Alignment = Alignment()
    warm_start: bool = False
    replay: int | None = None
    least_epoch: int = 0
    mexp1_copies: int = 1
    size: int = 224
    few_labels: int = 0
    few_replay: int | None = None
    folds: int = 0
    never_worse: bool = False
    surroundings: float = 0
    one_pass: bool = False
    keep_scarce: bool = False

    def for_few_labels(self) -> Recipe:
        """The recipe with `from_few` and `few_replay` in force."""
        schedule, replay = self.from_few or self.from_model, self.few_replay or self.replay
        return replace(self, from_model=schedule, replay=replay)


_PAPER_SCHEDULE = Schedule(epochs=100, learning_rate=5e-6, patience=10)
_PAPER_VGG_PATIENCE = 15

PAPER = Recipe(
    name="paper",
    architecture=Architecture(backbone="resnet18.tv_in1k", scaling="imagenet", mirror=False),
    preprocessing=Preprocessing(locate=False, width=224, height=224, stretch=False),
    decision=Decision(cuts=None),
    augmentation=Augmentation(),
    from_scratch=_PAPER_SCHEDULE,
    from_model=_PAPER_SCHEDULE,
    emd_weight=0.1,
    mexp1_copies=7,
)

FAST = Recipe(
    name="fast",
    architecture=Architecture(backbone="resnet18.tv_in1k", scaling="image", mirror=True),
    preprocessing=Preprocessing(locate=True, width=192, height=128, top=0.22, bottom=0.885),
    # An expected grade leans towards the middle, so these lie closer together than the halves do.
    decision=Decision(cuts=(0.65, 1.55, 2.4, 3.3)),
    augmentation=Augmentation(degrees=8, scale=0.1, shift=0.04, stretch=0.2, cut=0.3, scanner=0.8),
    from_scratch=Schedule(
        epochs=20, learning_rate=7e-4, weight_decay=0.05, anneal=True, average=0.08
    ),
    from_model=Schedule(
        epochs=16,
        learning_rate=8e-4,
        weight_decay=0.05,
        anneal=True,
        average=0.08,
        keep_last=True,
        frozen=2,
        coarse=0.75,
    ),
    emd_weight=1,
    from_few=Schedule(
        epochs=6, learning_rate=3e-4, weight_decay=0.05, anneal=True, average=0.1, frozen=2
    ),
    contrast=Contrast(rho=0.25),
    alignment=Alignment(
        schedule=Schedule(
            epochs=2, learning_rate=1e-4, weight_decay=0.05, anneal=True, average=0.2, frozen=2
        ),
        images=1024,
        weak=None,
        strong=(),
        own_statistics=True,
        emd=True,
    ),
    warm_start=True,
    replay=384,
    least_epoch=256,
    size=160,
    few_labels=300,
    few_replay=96,
    folds=2,
    never_worse=True,
    surroundings=1.8,
    one_pass=True,
    keep_scarce=True,
)

RECIPES = {recipe.name: recipe for recipe in (FAST, PAPER)}


def make_recipe(
    base: str | Recipe = "fast",
    *,
    backbone: str | None = None,
    epochs: int | None = None,
    locate: bool | None = None,
    size: int | None = None,
    surroundings: bool = True,
    screening: bool = True,
    plain_contrast: bool = False,
    divergence: bool = True,
    consistency: bool = True,
) -> Recipe:
    """Return a named recipe with the changes that the command line offers.

    Raises:
        UsageError: The name or the backbone is unknown.
    """
    if isinstance(base, str) and base not in RECIPES:
        raise UsageError(f"There is no recipe '{base}'; choose from {', '.join(RECIPES)}.")
    recipe = RECIPES[base] if isinstance(base, str) else base
    if backbone:
        architecture = replace(recipe.architecture, backbone=full_name(backbone))
        recipe = replace(recipe, architecture=architecture)
        if recipe.name == PAPER.name and backbone.startswith("vgg"):
            recipe = _rescheduled(recipe, patience=_PAPER_VGG_PATIENCE)
    if epochs is not None:
        recipe = _rescheduled(recipe, epochs=epochs)
    if locate is not None:
        preprocessing = recipe.preprocessing.model_copy(update={"locate": locate})
        recipe = replace(recipe, preprocessing=preprocessing)
    if size is not None:
        recipe = replace(recipe, size=size)
    if not surroundings:
        recipe = replace(recipe, surroundings=0)
    if not divergence:
        recipe = replace(recipe, alignment=replace(recipe.alignment, divergence=0))
    if not consistency:
        recipe = replace(recipe, alignment=replace(recipe.alignment, consistency=0))
    if plain_contrast or not screening:
        contrast = replace(recipe.contrast, screening=screening, plain=plain_contrast)
        recipe = replace(recipe, contrast=contrast)
    return recipe


def check_switches(recipe: Recipe, method: str, task: Task) -> None:
    """Refuse an option that this method or task would silently ignore."""
    contrast, alignment = recipe.contrast, recipe.alignment
    if (contrast.plain or not contrast.screening) and method not in ("contrastive", "joint"):
        raise UsageError(f"The ablations apply to the method contrastive, not to {method}.")
    if not (alignment.divergence and alignment.consistency) and method not in ("cjda", "joint"):
        raise UsageError(f"The ablations apply to the method cjda, not to {method}.")
    if task == "knee" and recipe.size != RECIPES.get(recipe.name, recipe).size:
        raise UsageError("--size applies to other pictures than knees, whose input is fixed.")


def for_task(recipe: Recipe, task: Task, classes: int, *, colour: bool) -> Recipe:
    """Fit a recipe, which is written for knees, to other pictures and classes."""
    ordinal = task == "ordinal"
    cuts = tuple(grade + 0.5 for grade in range(classes - 1))
    weak, side = recipe.alignment.weak, recipe.size
    return replace(
        recipe,
        architecture=replace(recipe.architecture, scaling="imagenet", classes=classes),
        preprocessing=Preprocessing(
            locate=False, width=side, height=side, stretch=False, colour=colour
        ),
        decision=Decision(cuts=cuts if ordinal and recipe.decision.cuts else None),
        augmentation=Augmentation(),
        from_model=replace(recipe.from_model, coarse=0),
        surroundings=0,
        emd_weight=recipe.emd_weight if ordinal else 0,
        alignment=replace(
            recipe.alignment,
            label_width=recipe.alignment.label_width if ordinal else 0,
            # With the source's own mix, a common class drew every retina picture to itself.
            mix="balanced" if recipe.alignment.own_statistics else recipe.alignment.mix,
            weak=weak and replace(weak, upside_down=True),
            strong=recipe.alignment.strong or tuple(OPERATIONS),
        ),
    )


def _rescheduled(recipe: Recipe, **changes: Any) -> Recipe:
    alignment = recipe.alignment
    return replace(
        recipe,
        from_scratch=replace(recipe.from_scratch, **changes),
        from_model=replace(recipe.from_model, **changes),
        from_few=recipe.from_few and replace(recipe.from_few, **changes),
        alignment=replace(alignment, schedule=replace(alignment.schedule, **changes)),
    )
