import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import kda
from kda.data import load_set
from kda_export import export
from kda_export.demo import RECIPE as DEMO
from kda_export.report import report_run
from kda_models import Run, adapt, job, make_recipe, trial
from kda_models.knees import Knees, load_knees, predict
from tests.tiny import RECIPE as TINY
from tests.tiny import same_weights

RECIPE = make_recipe(replace(DEMO, few_labels=300, least_epoch=64, few_replay=16), epochs=4)


@pytest.fixture
def options(demo):
    return {"recipe": RECIPE, "start": demo.run.folder / "source"}


def test_every_label_teaches_and_cross_validation_judges(tiny_sets, options, monkeypatch):
    monkeypatch.setattr(trial, "helped", lambda *_: True)

    run = adapt(*tiny_sets, **options | {"recipe": make_recipe(RECIPE, epochs=2)})

    members = run.members["target"]
    assert [one.split for one in members].count("train") == 40
    assert all(bool(one.held_out) == (one.split == "train") for one in members)
    assert (run.outcome.folds, run.outcome.best_epoch) == (2, 2)
    card = export(run).card
    assert card.validation.images == 40
    assert card.validation.figures == pytest.approx(run.outcome.after["target"])
    assert card.confidence is not None
    assert "cross-validation" in report_run(run).read_text()
    assert kda.evaluate(tiny_sets[1], run.folder / "model.onnx").n == 10


@pytest.mark.parametrize("dealt_anew", [False, True])
def test_a_fold_resumes_only_with_the_images_that_it_had(tiny_sets, dealt_anew, monkeypatch):
    options = {"recipe": replace(TINY, few_labels=300), "weights": "random", "out": "run"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "finish", Mock(side_effect=KeyboardInterrupt))
        adapt(None, tiny_sets[1], method="target-only", **options)
    log, folds = Path("run/fold-1/log.jsonl"), Knees.folds
    earlier = [json.loads(line)["loss"] for line in log.read_text().splitlines()]
    if dealt_anew:
        monkeypatch.setattr(Knees, "folds", lambda *given: 1 - folds(*given))

    adapt(None, tiny_sets[1], method="target-only", **options)

    now = [json.loads(line)["loss"] for line in log.read_text().splitlines()]
    assert len(now) == len(earlier) and (now != earlier) == dealt_anew


def test_no_fold_learns_the_patients_that_it_grades(tiny_sets, options, monkeypatch):
    target = load_set(tiny_sets[1])
    paired = [replace(one, group=f"g{at // 2}") for at, one in enumerate(target.samples)]
    learned, train = [], job.Job._train

    def note(self, start, material, *others):
        learned.append(set(material.train["target"].rows[:, 0] // 2))
        return train(self, start, material, *others)

    monkeypatch.setattr(job.Job, "_train", note)

    options["recipe"] = make_recipe(RECIPE, epochs=1)
    adapt(None, replace(target, samples=tuple(paired)), **options)

    whole, first, second = learned
    assert first | second == whole
    assert not first & second


def test_labels_are_drawn_by_the_seed_and_no_other_image_is_used(tiny_sets, options):
    options["recipe"] = replace(make_recipe(RECIPE, epochs=1), folds=0)

    first, again, other = (
        adapt(None, tiny_sets[1], labels=12, seed=seed, **options) for seed in (1, 1, 2)
    )

    assert len(first.members["target"]) == 12
    assert {one.path.parts[-3] for one in first.members["target"]} == {"train"}
    assert first.members == again.members != other.members
    assert first.pool == []


@pytest.mark.parametrize("few_labels", [0, 300])
def test_a_model_that_adapting_makes_worse_is_not_kept(few_labels, demo, tiny_sets):
    """The demo's model already grades this scanner well, and a huge rate wrecks it."""
    wild = replace(RECIPE.from_model, learning_rate=0.5, epochs=1, average=0)
    recipe = replace(RECIPE, few_labels=few_labels, from_model=wild, from_few=None)
    target = demo.model.with_name("synthetic-b")
    fresh = [replace(one, split="val" if at % 3 == 0 else "train")
             for at, one in enumerate(load_set(target).select("test"))]  # fmt: skip

    run = adapt(
        None, replace(load_set(target), samples=tuple(fresh)), recipe=recipe, start=demo.run.folder
    )

    assert (run.outcome.helped, run.method) == (False, "unadapted")
    assert same_weights(run, Run(demo.run.folder))
    assert run.trained().lineage.sets == demo.run.trained().lineage.sets


def test_images_that_the_start_learned_are_no_evidence(demo):
    target = load_set(demo.model.with_name("synthetic-b"))
    learned = replace(target, samples=target.select("train")[::4])

    run = adapt(None, learned, recipe=make_recipe(RECIPE, epochs=1), start=demo.run.folder)

    assert (run.outcome.helped, run.outcome.folds, run.outcome.after) == (None, 0, {})
    assert not np.any([one.held_out for one in run.members["target"]])


def test_a_copy_stays_in_the_fold_of_its_original(real_data):
    samples = load_set(real_data / "kneekl").select("val")[:9]
    twice = [replace(one, group=f"g{at}") for at, one in enumerate(samples * 2)]

    folds = load_knees(twice, DEMO.preprocessing, "twice").folds(2)

    assert folds[:9].tolist() == folds[9:].tolist()
    assert set(folds) == {0, 1}


def test_no_ungraded_film_of_a_held_out_patient_is_learned(tiny_sets, options):
    films = sorted(tiny_sets[0].rglob("*.png")), sorted(tiny_sets[1].rglob("*.png"))
    rows = [
        f"{graded},{graded.parent.name},p{at}\n{ungraded},,p{at}\n"
        for at, (ungraded, graded) in enumerate(zip(*films, strict=True))
    ]
    Path("sheet.csv").write_text("file,grade,patient\n" + "".join(rows))
    options["recipe"] = replace(make_recipe(RECIPE, epochs=1), folds=0)

    run = adapt(None, "sheet.csv", method="joint", **options)

    learned = load_set("sheet.csv", ungraded=True).select("train")
    assert set(run.pool) == {films[0][int(one.patient[1:])] for one in learned}


def test_grades_that_the_labels_lack_are_named_and_not_unlearned(tiny_sets, options, caplog):
    target = load_set(tiny_sets[0])
    mild = replace(target, samples=tuple(one for one in target.samples if one.grade < 3))
    severe = load_knees([one for one in target.samples if one.grade == 4], RECIPE.preprocessing, "")
    recipe = replace(RECIPE, folds=0, from_few=replace(RECIPE.from_model, epochs=8))

    def severity(**changes):
        run = adapt(None, mild, **options | {"recipe": replace(recipe, **changes)})
        return (predict(run.trained().network, severe) @ np.arange(5)).mean()

    kept = severity()

    assert "under 3 labels of KL 3, KL 4" in caplog.text
    assert kept > 3 and kept > severity(keep_scarce=False) + 0.3
