from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import kda
import kda_export
from kda.crops import knee_crops
from kda.data import load_set
from kda.locator import Locator
from kda.reading import read
from kda.synthetic import write_set
from kda_models import Run, adapt, make_recipe
from kda_models.methods.unsupervised import Unsupervised
from kda_models.network import Network
from kda_models.recipes import FAST
from kda_models.runs import WIDE_STAGE
from tests.tiny import OPTIONS, RECIPE, same_weights

BOTH = FAST.preprocessing.model_copy(update={"surroundings": 1.8})


def alike(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.98


def test_the_surroundings_are_undistorted_as_far_as_the_film_reaches(real_data):
    film = cv2.imread(str(min((real_data / "films" / "frontal").iterdir())), cv2.IMREAD_GRAYSCALE)
    locator = Locator.bundled()
    (plain,) = knee_crops(read(film), FAST.preprocessing, locator)
    x0, y0, x1, y1 = plain.box
    more, taller = (round(share * (x1 - x0)) for share in (0.4, 0.1))

    for picture in (film, 255 - film):
        (crop,) = knee_crops(read(picture), BOTH, locator)
        wide = film[y0 - taller : y1 + taller, max(x0 - more, 0) : x1 + more]
        assert crop.pixels.shape == BOTH.shape
        assert alike(crop.pixels[..., 0], plain.pixels)
        assert alike(crop.pixels[..., 1], cv2.resize(wide, (192, 128)))

    halved = replace(read(cv2.resize(film, None, fx=1, fy=0.5)), aspect=2)
    assert alike(knee_crops(halved, BOTH, locator)[0].pixels[..., 1], crop.pixels[..., 1])

    tight = film[y0:y1, x0:x1]
    for picture in (tight, np.pad(tight, 110), np.pad(tight, 110, constant_values=255)):
        (crop,) = knee_crops(read(picture), BOTH, locator)
        assert alike(crop.pixels[..., 1], cv2.resize(tight, (192, 128)))


def test_each_network_answers_for_its_own_channel():
    plain, wide = (Network(RECIPE.architecture, "random").eval() for _ in range(2))
    images = torch.rand(3, 2, 48, 64, generator=torch.Generator().manual_seed(0))
    (logits, features), (around, _) = plain(images[:, :1]), wide(images[:, 1:].flip(3))
    assert all(map(torch.equal, plain.answer(images), plain.answer(images[:, :1]), strict=True))

    plain.join(wide)

    both = (logits.softmax(dim=1) + around.softmax(dim=1)) / 2
    assert all(map(torch.allclose, plain.answer(images)[:2], (both, features), strict=True))


@pytest.fixture(scope="module")
def wide_run(tiny_sets, tmp_path_factory):
    return adapt(*tiny_sets, out=tmp_path_factory.mktemp("wide") / "run", **OPTIONS)


def test_a_runs_time_counts_both_networks(wide_run):
    log = wide_run.log + Run(wide_run.folder / WIDE_STAGE).log
    assert len(log) == 2 * RECIPE.from_model.epochs
    assert wide_run.seconds == pytest.approx(sum(record["seconds"] for record in log))


def heeds(run):
    return run.settings.surroundings, run.trained().network.wide is not None


def test_the_exported_model_takes_both_views_and_explains_the_joint(wide_run, tiny_sets):
    grader = kda.Grader(kda_export.export(wide_run, "wide.onnx").path)

    third = write_set(Path("site-c"), "b", per_grade={"train": 6}, seed=7)

    evidence = grader.grade(min(tiny_sets[1].rglob("*.png")), explain=True).knees[0].evidence

    assert heeds(wide_run) == (True, True)
    assert heeds(Run(wide_run.folder / "source")) == (True, False)
    assert grader.card.preprocessing.surroundings == RECIPE.surroundings
    assert (evidence.pixels.shape, evidence.crop.shape) == ((48, 64, 2), (48, 64))
    calibrated = kda.calibrate(third, grader, out="calibrated.onnx")
    assert calibrated.card.preprocessing == grader.card.preprocessing


@pytest.mark.parametrize("options", [{"labels": 20}, {"method": "adabn"}])
def test_few_labels_or_none_leave_the_views_as_the_start_has_them(
    wide_run, tiny_sets, options, monkeypatch
):
    monkeypatch.setattr(Unsupervised, "conclude", lambda self: None)  # so small a model collapses
    for start, expected in ((wide_run.folder, True), (wide_run.folder / "source", False)):
        recipe = replace(RECIPE, folds=0)
        run = adapt(None, tiny_sets[1], start=start, recipe=recipe, **options)

        assert heeds(run) == (expected, expected)


def test_they_can_be_switched_off(wide_run, tiny_sets):
    recipe = make_recipe(RECIPE, surroundings=False, epochs=1)

    run = adapt(None, tiny_sets[1], start=wide_run.folder, recipe=recipe)

    assert heeds(run) == (False, False)
    assert kda_export.export(run).card.preprocessing.shape == (48, 64)
    assert run.outcome.start.endswith("without its surroundings")


def test_the_joints_network_learns_as_it_would_alone(wide_run, tiny_sets):
    recipe = make_recipe(RECIPE, surroundings=False)

    alone = adapt(*tiny_sets, recipe=recipe, weights="random")

    assert same_weights(alone, wide_run)
    network = wide_run.trained().network
    assert not network.head.weight.equal(network.wide.head.weight)


def test_many_labels_that_lack_grades_change_both_networks_less(wide_run, monkeypatch):
    target = load_set(write_set(Path("site-c"), "b", per_grade={"train": 6, "val": 2}, seed=7))
    mild = replace(target, samples=tuple(one for one in target.samples if one.grade < 3))

    def heads(run):
        network = run.trained().network
        return torch.stack([network.head.weight, network.wide.head.weight])

    def changes():
        return heads(adapt(None, mild, start=wide_run.folder, **OPTIONS)) - heads(wide_run)

    kept = changes()
    monkeypatch.setattr("kda_models.decoding.trusted_share", lambda _: 1)

    assert kept.any(dim=(1, 2)).all()
    torch.testing.assert_close(kept, 0.36 * changes())
