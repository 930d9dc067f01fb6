"""`compare`: several methods over several seeds, with one backbone and one budget."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kda import RunError, UsageError, evaluate
from kda.card import Task
from kda.data import LabelledSet, load_set
from kda.data.specs import reporting
from kda.files import write_text
from kda_export.evidence import grader_of
from kda_export.grader import export
from kda_export.study_table import Graded, Scores, Table, tabulate
from kda_models import Recipe, Run, adapt, make_recipe
from kda_models.backbones import IMAGENET
from kda_models.decoding import has_few_labels
from kda_models.distributed import launched
from kda_models.loop import CollapseError
from kda_models.methods import ADAPTATIONS
from kda_models.progress import console
from kda_models.recipes import check_switches
from kda_models.runs import latest_kept
from kda_models.training import SEED, SetSpec, identity

SWITCHES: dict[str, dict[str, Any]] = {
    "no-surroundings": {"surroundings": False},
    "no-screening": {"screening": False},
    "plain-contrast": {"plain_contrast": True},
    "no-divergence": {"divergence": False},
    "no-consistency": {"consistency": False},
}
_SOURCE_ONLY = "source-only"
_SPLITS = ("val", "test", "val+test")


def compare(
    source: SetSpec,
    target: SetSpec,
    methods: Sequence[str],
    out: str | os.PathLike[str],
    *,
    seeds: int = 3,
    split: str = "val",
    labels: int | None = None,
    task: Task | None = None,
    recipe: str | Recipe = "fast",
    weights: str = IMAGENET,
) -> Table:
    """Train, export and score each method, and write `table.md` and `table.csv`.

    Repeating the call resumes it, and may add methods or seeds. Several processes may work on one
    folder at once; each takes the runs that no other has.

    Args:
        source: As in `kda_models.adapt`, like `labels`, `task`, `recipe` and `weights`.
        target: A labelled set. Methods for unlabelled targets are given none of its labels.
        methods: Names, each perhaps with `SWITCHES`, as in "cjda+no-divergence". The first is
            the baseline.
        out: The folder for the runs and the tables.
        seeds: How many.
        split: The part of the target to score.

    Raises:
        UsageError: A method or a switch is unknown.
        RunError: The folder holds a comparison with other data or settings.
    """
    if launched():
        raise UsageError("Start several `kda compare` commands on one --out instead of torchrun.")
    if split not in _SPLITS:
        raise UsageError(f"A comparison scores {', '.join(_SPLITS)}, not '{split}'.")
    source, recipe = load_set(source, task=task), make_recipe(recipe)
    target = load_set(target, task=source.task, classes=source.classes, ungraded=True)
    target.select(split)
    # No method may learn from a scored patient, with labels or without.
    target = replace(target, pool=tuple(one for one in target.pool if one not in target.held_out))
    if labels is None and has_few_labels(target, recipe):
        labels = len(target.select("train"))
    study = _Study(source, target, recipe, labels, weights, split, Path(out).resolve())
    methods = list(dict.fromkeys(methods))
    if not methods or seeds < 1:
        raise UsageError("Give at least one method and one seed.")
    for name in methods:
        study.read(name)
        if "no-surroundings" in name and labels is not None:
            console.print(f"{name}: with few labels, no method learns the surroundings anyway.")
    study.claim()
    plan = {name: [study.seed_of(name, SEED + n) for n in range(seeds)] for name in methods}
    # First take the runs that no other process has. The table then waits for the rest.
    for turn in range(seeds):
        for name in methods:
            with contextlib.suppress(Timeout):
                study.score(name, plan[name][turn], wait=False)
    table = tabulate(
        {name: [study.score(name, seed, wait=True) for seed in plan[name]] for name in methods},
        len(source.classes),
        ordinal=source.task != "classes",
        split=split,
    )
    write_text(study.folder / "table.md", table.markdown())
    write_text(study.folder / "table.csv", table.csv())
    return table


def _contents(labelled: LabelledSet) -> str:
    """A line with the hash of a set's files, and of which of them share a patient."""
    digest = hashlib.sha256(ascii([one.group for one in labelled.samples]).encode())
    with reporting(labelled.name):
        for path in dict.fromkeys([*(one.path for one in labelled.samples), *labelled.pool]):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"{digest.hexdigest()}\n"


@dataclass(frozen=True)
class _Study:
    source: LabelledSet
    target: LabelledSet
    recipe: Recipe
    labels: int | None
    weights: str
    split: str
    folder: Path

    def read(self, name: str) -> tuple[str, Recipe]:
        """The method and the recipe that a name stands for."""
        method, *switches = name.split("+")
        if method not in ADAPTATIONS or not set(switches) <= set(SWITCHES):
            raise UsageError(
                f"There is no method '{name}'; see `kda adapt --help`. A method may be followed "
                f"by +{', +'.join(SWITCHES)}."
            )
        options = {key: value for one in switches for key, value in SWITCHES[one].items()}
        # Falling back to the starting model would hide a method's losses.
        recipe = replace(make_recipe(self.recipe, **options), never_worse=False, folds=0)
        check_switches(recipe, method, self.source.task)
        graded = {one.path for one in self.target.samples}
        if method == "joint" and self.labels is None and graded >= set(self.target.pool):
            raise UsageError("The method joint needs ungraded images, or --labels.")
        return method, recipe

    def claim(self) -> None:
        """Make sure that every run in the folder has the same data and budget."""
        sets = [identity(one).digest for one in (self.source, self.target)]
        terms = [sets, self.source.task, asdict(self.recipe), self.labels, self.weights]
        text, path = json.dumps(terms, default=repr), self.folder / "terms.json"
        if not any(self.folder.glob("[!.]*")):
            write_text(path, text)
        if not path.is_file() or path.read_text(encoding="utf-8") != text:
            raise RunError(
                f"{self.folder} holds other files, or a comparison with other data or settings; "
                "choose another --out."
            )
        text, path = _contents(self.source) + _contents(self.target), self.folder / "images.txt"
        if not path.exists():
            write_text(path, text)
        if path.read_text(encoding="utf-8") != text:
            raise RunError(
                f"An image or its patient has changed since {self.folder} was begun; "
                "choose another --out."
            )

    def seed_of(self, name: str, seed: int) -> int:
        """Where every run starts from one source model, that model is the source-only result."""
        return SEED if name == _SOURCE_ONLY and self.recipe.warm_start else seed

    def score(self, name: str, seed: int, *, wait: bool) -> Scores:
        """Read a run's record, after doing whatever it still lacks."""
        path = self._place(name, seed) / f"scores-{self.split}.json"
        with self._locked(name, seed, wait=wait):
            if not path.exists():
                console.print(f"Comparing: {name}, seed {seed}.")
                write_text(path, self._measure(name, seed).model_dump_json())
        return Scores.model_validate_json(path.read_bytes())

    def _measure(self, name: str, seed: int) -> Scores:
        try:
            run = self._run(name, seed)
        except CollapseError:
            return Scores(collapsed=True)
        with tempfile.TemporaryDirectory() as spare:
            # A model that is there may be the user's own export, in int8.
            out = Path(spare, "model.onnx") if (run.folder / "model.onnx").exists() else None
            grader = grader_of(run, export(run, out=out, precision="float32").path)
        scored = evaluate(self.target, grader, split=self.split).predictions
        return Scores(
            samples=[
                Graded(one.sample.grade, one.grade, one.sample.group, one.sample.split)
                for one in scored
            ],
            seconds=run.seconds,
        )

    def _run(self, name: str, seed: int) -> Run:
        run = Run(self._place(name, seed))
        if run.finished:
            return run
        method, recipe = self.read(name)
        kind, source, start = ADAPTATIONS[method], self.source, None
        if kind.starts_from_source_model(recipe):
            with self._locked(_SOURCE_ONLY, SEED, wait=True):
                start = self._run(_SOURCE_ONLY, SEED).folder
        if method != _SOURCE_ONLY:  # no other run has a use for the source's validation split
            source = replace(source, samples=source.select("train"))
        labelled = "target" in kind.learns_from
        with latest_kept():
            return adapt(
                source,
                self.target,
                method=method,
                labels=self.labels if labelled else None,
                unlabelled=self.target if labelled and kind.uses_pool else None,
                recipe=recipe,
                start=start,
                weights=self.weights,
                seed=seed,
                out=run.folder,
            )

    def _place(self, name: str, seed: int) -> Path:
        return self.folder / name / str(seed)

    @contextlib.contextmanager
    def _locked(self, name: str, seed: int, *, wait: bool) -> Iterator[None]:
        with FileLock(self.folder / name / f".{seed}.lock", timeout=-1 if wait else 0):
            yield
