import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import kda
from kda.data import load_set
from kda_export import export
from kda_export.report import report_run
from kda_models import adapt, make_recipe, train
from kda_models.network import Network
from kda_models.schedule import Schedule
from tests.tiny import RECIPE

HUES = {"Red fruit": (150, 64, 64), "green": (64, 108, 64), "blue": (64, 70, 255)}
"""All of one brightness, so that only a model that sees colour can tell them apart."""
LONGER = Schedule(epochs=8, learning_rate=5e-3, anneal=True)
SMALL = make_recipe(replace(RECIPE, from_scratch=LONGER, least_epoch=96), size=32)


def write_pictures(folder, seed):
    rng = np.random.default_rng(seed)
    for split, count in {"train": 10, "val": 4, "test": 5}.items():
        for name, hue in HUES.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = (hue + rng.normal(0, 20, (40, 48, 1))).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / split / name / f"{number}.png")
    return folder


def test_colour_pictures_of_unordered_classes_go_the_whole_way(tmp_path):
    source, target = (write_pictures(tmp_path / f"site{seed}", seed) for seed in (0, 1))

    run = adapt(source, target, recipe=SMALL, weights="random")
    grader = kda.Grader(export(run).path)

    card = grader.card
    assert (card.task, card.classes) == ("classes", ("blue", "green", "Red fruit"))
    assert (card.preprocessing.colour, card.preprocessing.locate) == (True, False)
    scored = kda.evaluate(target, grader)
    assert (scored.n, scored.accuracy, scored.qwk) == (15, 1, None)
    assert "Red fruit" in report_run(run).read_text()
    unsupervised = adapt(source, target, method="cjda", recipe=SMALL, start=run.folder)
    assert unsupervised.outcome.after["source"]["accuracy"] == 1
    with pytest.raises(kda.UsageError, match="ordered"):
        adapt(source, target, method="corn", recipe=SMALL)
    with pytest.raises(kda.UsageError, match="other classes"):
        adapt(None, target, task="classes", recipe=SMALL)
    for folder in list(target.glob("*/green")):
        shutil.rmtree(folder)
    with pytest.raises(kda.DataError, match="include no green"):
        adapt(None, target, recipe=SMALL, start=run.folder)


def test_numbered_folders_need_not_be_knees(tiny_sets):
    recipe = train(tiny_sets[0], task="ordinal", recipe=SMALL, weights="random").settings.recipe

    assert (recipe.preprocessing.colour, recipe.preprocessing.width) == (False, 32)
    assert recipe.decision.cuts == (0.5, 1.5, 2.5, 3.5)
    with pytest.raises(kda.UsageError, match="--size"):
        train(tiny_sets[0], recipe=make_recipe(size=64))


def test_an_ordinal_model_is_drawn_back_after_labels_that_lack_classes(tiny_sets, monkeypatch):
    recipe = make_recipe(SMALL, epochs=1)
    start = train(tiny_sets[0], task="ordinal", recipe=recipe, weights="random").folder
    target = load_set(tiny_sets[1], task="ordinal")
    low = replace(target, samples=tuple(one for one in target.samples if one.grade < 3))
    monkeypatch.setattr(Network, "draw_back", drawn := Mock())

    adapt(None, low, recipe=recipe, start=start)

    assert drawn.call_args.args[1] == pytest.approx(0.36)
