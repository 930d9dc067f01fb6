"""`train` and `adapt`: from sets to a finished run."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from kda.card import Task
from kda.data import LabelledSet, load_set
from kda.data.overlap import apart_from, warn_of_shared_patients
from kda.errors import DataError, UsageError
from kda.reading import is_colour
from kda_models import distributed
from kda_models.backbones import IMAGENET
from kda_models.decoding import has_few_labels
from kda_models.job import Job
from kda_models.material import Domain
from kda_models.methods import ADAPTATIONS, METHODS
from kda_models.progress import console
from kda_models.recipes import FAST, RECIPES, Recipe, check_switches, for_task, make_recipe
from kda_models.runs import Run, SetIdentity, Settings
from kda_models.starts import BUNDLED

SetSpec = str | os.PathLike[str] | LabelledSet
Folder = str | os.PathLike[str]

SEED = 1118
_COLOUR_SAMPLE = 32
_WORTHWHILE_POOL = 50


def train(
    labelled: SetSpec,
    *,
    task: Task | None = None,
    recipe: str | Recipe = "fast",
    start: Folder | None = None,
    teacher: Folder | None = None,
    weights: str = IMAGENET,
    seed: int = SEED,
    out: Folder | None = None,
) -> Run:
    """Train a grader on one labelled set.

    `teacher` is "bundled" or a finished run on the same classes and input, whose answers the new
    model learns beside the labels. The other arguments are as in `adapt`.
    """
    sets: dict[Domain, LabelledSet] = {"source": load_set(labelled, task=task)}
    method = "distil" if teacher else "source-only"
    return _launch(sets, None, method, recipe, start, weights, seed, out, teacher=teacher)


def adapt(
    source: SetSpec | None,
    target: SetSpec,
    *,
    method: str | None = None,
    task: Task | None = None,
    labels: int | None = None,
    unlabelled: SetSpec | None = None,
    recipe: str | Recipe = "fast",
    start: Folder | None = None,
    weights: str = IMAGENET,
    seed: int = SEED,
    out: Folder | None = None,
) -> Run:
    """Adapt a grader to a target. Repeating an interrupted call resumes it.

    Args:
        source: The set that the grader comes from. None needs no source images, and starts from
            `start` or the bundled model.
        target: The site's set, or a folder of images with no grades. No test label is used.
        method: A name in `ADAPTATIONS`. None chooses by what the target has; see `default_method`.
        task: "knee", "ordinal" or "classes". None goes by the names of the classes.
        labels: Use only this many of the target's training labels, drawn by the seed, and none of
            its other images.
        unlabelled: More images from the target's site. Any grades that they have are ignored.
        recipe: "fast", "paper" or a `Recipe`.
        start: A finished run to start from, or "bundled". With None, a method that needs a model
            of the source takes the bundled one if the source is KneeKL, and else trains one first.
        weights: What a new backbone starts from: "imagenet", "random" or a safetensors file.
        seed: One seed gives one result on one machine.
        out: The run's folder. None makes one under `runs`.

    Raises:
        DataError: A set is bad.
        UsageError: The options do not fit together.
        RunError: The folder holds something else, or training failed.
    """
    if method is not None and method not in ADAPTATIONS:
        raise UsageError(f"There is no method '{method}'; choose from {', '.join(ADAPTATIONS)}.")
    sets: dict[Domain, LabelledSet] = {}
    classes = None
    if source is not None:
        sets["source"] = load_set(source, task=task)
        task, classes = sets["source"].task, sets["source"].classes
    elif start not in (None, BUNDLED):
        earlier = Run.open(start).settings
        task, classes = earlier.task, earlier.classes
    site = load_set(target, task=task, classes=classes, ungraded=True)
    if "source" in sets:
        warn_of_shared_patients(sets["source"], site)
    may_use_pool = method is None or METHODS[method].uses_pool
    pool = dict.fromkeys(site.pool if labels is None and may_use_pool else ())
    if unlabelled is not None:
        if not may_use_pool:
            raise UsageError(f"The method {method} uses no unlabelled image; try --method joint.")
        more = load_set(unlabelled, task=task, classes=classes, ungraded=True)
        pool |= dict.fromkeys(more.pool)
        site = replace(site, patients={**more.patient_of(), **site.patients})
    pool, spare = _spare(site, pool, labels)
    has_spare = unlabelled is not None or len(spare) >= _WORTHWHILE_POOL
    method = method or default_method(site, has_spare=has_spare, has_source=source is not None)
    chosen = METHODS[method]
    if source is None and chosen.needs_source:
        raise UsageError(f"The method {method} needs --source.")
    if source is None and chosen.needs_source_model is not False:
        start = start or BUNDLED
    if labels is not None and "target" not in chosen.learns_from:
        raise UsageError(f"The method {method} uses no target label, so it takes no --labels.")
    if not chosen.unsupervised():
        if not site.samples:
            raise DataError(f"{site.name} has no grades, which the method {method} needs.")
        sets["target"] = site
    # From here on, an unsupervised run holds no target label.
    ungraded = replace(
        site, samples=(), held_out=frozenset(), pool=tuple(pool if chosen.unsupervised() else spare)
    )
    return _launch(
        sets,
        ungraded if chosen.uses_pool else None,
        *(method, recipe, start, weights, seed, out),
        labels=labels,
    )


def default_method(site: LabelledSet, *, has_spare: bool, has_source: bool) -> str:
    """The method for a target that may have unlabelled images to spare beside its labels."""
    if all(one.split == "test" for one in site.samples):
        return "dna" if has_source and site.task != "knee" else "adabn"
    if has_spare:
        return "joint"
    return "contrastive" if has_source else "fine-tune"


def _spare(
    site: LabelledSet, pool: Iterable[Path], labels: int | None
) -> tuple[dict[Path, None], list[Path]]:
    """The pool for a method that takes no label, and the unlabelled images beside the labels.

    Neither shows a held-out patient. The first knows only the set's own split, since a drawn one
    depends on the labels.
    """
    blind = apart_from(site.held_out.difference(site.pool), site, pool)
    graded = {one.path for one in site.samples if labels is None}
    spare = apart_from(site.held_out, site, (path for path in blind if path not in graded))
    return dict.fromkeys(blind), spare


def _launch(
    sets: Mapping[Domain, LabelledSet],
    ungraded: LabelledSet | None,
    method: str,
    recipe: str | Recipe,
    start: Folder | None,
    weights: str,
    seed: int,
    out: Folder | None,
    *,
    labels: int | None = None,
    teacher: Folder | None = None,
) -> Run:
    if not 0 <= seed < 2**32:
        raise UsageError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    sets = {domain: _printable(labelled) for domain, labelled in sets.items()}
    ungraded = _printable(ungraded) if ungraded else None
    first = next(one for one in (*sets.values(), ungraded) if one)
    if METHODS[method].needs_order and first.task == "classes":
        raise UsageError(f"The method {method} needs ordered classes; pass --task ordinal.")
    recipe = make_recipe(recipe)
    check_switches(recipe, method, first.task)
    earlier = None if start in (None, BUNDLED) else Run.open(start)
    if first.task != "knee":
        recipe = replace(recipe, size=_size(recipe, earlier))
        recipe = for_task(recipe, first.task, len(first.classes), colour=_in_colour(first, earlier))
    # The locator is not turned off to match, since the new set may be of whole films.
    if recipe.preprocessing.locate and earlier and not earlier.settings.preprocessing.locate:
        console.print(
            f"{start} was trained without the locator, which this run uses; "
            "pass --no-locate to crop as it did."
        )
    if teacher:
        taught = FAST if teacher == BUNDLED else Run.open(teacher).settings.recipe
        if taught.preprocessing != recipe.preprocessing:
            raise UsageError(
                f"The teacher {teacher} takes another input; train both with one recipe."
            )
    learns_target = "target" in METHODS[method].learns_from
    many_labels = learns_target and not has_few_labels(sets["target"], recipe, labels)
    settings = Settings(
        method=method,
        recipe=recipe,
        seed=seed,
        task=first.task,
        classes=first.classes,
        sets={domain: identity(labelled) for domain, labelled in sets.items()},
        pool=identity(ungraded) if ungraded else None,
        labels=labels,
        start=_place(start),
        teacher=_place(teacher),
        weights=weights,
        surroundings=bool(recipe.surroundings) and (many_labels or _sees_surroundings(earlier)),
    )
    with distributed.joined():
        run, settings = distributed.by_leader(lambda: Run.place(settings, out))
        job = Job(settings, sets, ungraded)
        with run.claimed(settings):
            distributed.by_leader(run.mark_latest)
            job.carry_out(run)
    return run


def _size(recipe: Recipe, start: Run | None) -> int:
    """The starting run's. At another size it would grade wrongly, and any change seem a gain."""
    if start is None:
        return recipe.size
    size = start.settings.recipe.size
    if recipe.size not in (size, RECIPES.get(recipe.name, FAST).size):
        raise UsageError(f"The starting model takes pictures of {size} pixels; leave out --size.")
    return size


def _in_colour(labelled: LabelledSet, start: Run | None) -> bool:
    """As the starting run, or else as any of a few of the set's images."""
    if start is not None:
        return start.settings.recipe.preprocessing.colour
    paths = [one.path for one in labelled.samples if one.split == "train"] or labelled.pool
    return any(map(is_colour, paths[:: len(paths) // _COLOUR_SAMPLE + 1]))


def _sees_surroundings(run: Run | None) -> bool:
    if run is None:
        return False
    # A run that did not help keeps its starting network.
    return run.settings.surroundings and run.trained().network.wide is not None


def _place(run: Folder | None) -> str | None:
    if run is None:
        return None
    return BUNDLED if run == BUNDLED else str(Run.open(run).folder.resolve())


def _printable(labelled: LabelledSet) -> LabelledSet:
    """A folder's name need not be valid UTF-8, but a card's text must be."""
    return replace(labelled, name=labelled.name.encode(errors="replace").decode())


def identity(labelled: LabelledSet) -> SetIdentity:
    """A set's name, and a hash of its labels and split, or of its images if it has no labels."""
    labels = [(str(one.path), one.grade, one.side, one.split) for one in labelled.samples]
    text = ascii(labels or list(map(str, labelled.pool)))
    return SetIdentity(name=labelled.name, digest=hashlib.sha256(text.encode()).hexdigest())
