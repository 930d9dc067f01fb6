import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from timm.models import ResNet

from kda import DataError, RunError, UsageError
from kda.card import Decision
from kda.data import load_set
from kda.synthetic import draw_knee
from kda_models import Run, adapt, make_recipe, train
from kda_models.knees import embed
from kda_models.methods import Method, contrastive
from kda_models.network import Network
from kda_models.recipes import Contrast
from kda_models.weights import Trained
from tests.tiny import OPTIONS, RECIPE, same_weights, thinned

_EARLY = replace(RECIPE.from_model, keep_last=True, coarse=0.7)
COARSE = OPTIONS | {"recipe": replace(RECIPE, from_model=_EARLY)}
FAST_ONCE = replace(
    make_recipe(epochs=1, locate=False), least_epoch=0, replay=8, few_labels=0, never_worse=False
)


@pytest.fixture
def offline(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("weights were downloaded")

    monkeypatch.setattr("timm.models._builder.load_pretrained", refuse)


@pytest.mark.parametrize(
    ("method", "learned_from", "start"),
    [
        ("contrastive", ["site-a", "site-b"], "source"),
        ("merge", ["site-a", "site-b"], "source"),
        ("fine-tune", ["site-a", "site-b"], "source"),
        ("corn", ["site-a", "site-b"], "source"),
        ("cloc", ["site-a", "site-b"], "source"),
        ("dann-labelled", ["site-a", "site-b"], "source"),
        ("sat-da", ["site-a", "site-b"], "source"),
        ("target-only", ["site-b"], "random"),
        ("source-only", ["site-a"], "random"),
    ],
)
def test_each_method_learns_from_its_sets_and_never_opens_a_test_image(
    method, learned_from, start, tiny_sets, tmp_path, monkeypatch
):
    from kda_models import cache

    opened, read = [], cache.read
    monkeypatch.setenv("KDA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "read", lambda path, **k: opened.append(path) or read(path, **k))

    run = adapt(*tiny_sets, method=method, **OPTIONS)

    assert [one.name for one in run.trained().lineage.sets] == learned_from
    assert (run.outcome.start, run.outcome.epochs) == (start, 3)
    assert set(run.outcome.after) == {"source", "target"}
    assert {path.parts[-3] for path in opened} == {"train", "val"}
    assert len(opened) == len(set(opened)), "each image is decoded once"
    assert len(run.members["target"]) == 50


def test_adapting_closes_the_gap_between_scanners(demo):
    outcome = demo.run.outcome
    assert outcome.after["target"]["qwk"] > max(outcome.before["target"]["qwk"], 0.9)


def test_the_kept_weights_are_those_of_the_best_epoch(demo):
    best = max(record["qwk"] for record in demo.run.log)
    assert demo.run.outcome.after["target"]["qwk"] == pytest.approx(best)


def test_one_seed_gives_one_result(tiny_sets):
    first, again, other = (adapt(*tiny_sets, seed=seed, **OPTIONS) for seed in (1, 1, 2))
    assert len({first.folder, again.folder, other.folder}) == 3
    assert same_weights(first, again)
    assert not same_weights(first, other)


@pytest.mark.parametrize(
    ("epochs_done", "options"),
    [*((done, OPTIONS) for done in (0, 2, 3, 5, 7)), (4, COARSE), (5, COARSE)],
)
def test_an_interrupted_run_resumes_to_the_same_weights(
    epochs_done, options, tiny_sets, monkeypatch
):
    """The first three epochs are the source model's, and the last three the second network's."""
    whole = adapt(*tiny_sets, out="whole", **options)
    validate, calls = Method.validate, []

    def interrupt_once(self, network):
        calls.append(None)
        if len(calls) == epochs_done + 1:
            raise KeyboardInterrupt
        return validate(self, network)

    monkeypatch.setattr(Method, "validate", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        adapt(*tiny_sets, **options)
    with pytest.raises(RunError, match="unfinished"):
        Run.open()
    resumed = adapt(*tiny_sets, **options)

    assert len(calls) == 10, "only the interrupted epoch is repeated"
    assert list(Path("runs").glob("*/")) == [resumed.folder]
    assert [one["loss"] for one in resumed.log] == [one["loss"] for one in whole.log]
    assert same_weights(whole, resumed)


def test_only_early_epochs_are_coarse(tiny_sets, monkeypatch):
    start, sizes, encode = train(tiny_sets[0], **OPTIONS).folder, [], ResNet.forward_features

    def noted(self, images):
        sizes.append(tuple(images.shape[2:]))
        return encode(self, images)

    monkeypatch.setattr(ResNet, "forward_features", noted)
    by_epoch, validate = [], Method.validate

    def closing(self, network):
        figures = validate(self, network)
        by_epoch.append(set(sizes))
        sizes.clear()
        return figures

    monkeypatch.setattr(Method, "validate", closing)

    adapt(*tiny_sets, start=start, **COARSE)

    # A network's first epoch also holds the trial pass that finds its width.
    small, full = {(36, 48)}, {(48, 64)}
    assert by_epoch[1:3] == by_epoch[4:] == [small, full]
    assert set(sizes) == full, "the finished model is judged at full size"


@pytest.mark.parametrize(
    ("changes", "count"),
    [({}, 12), ({"epochs": 1}, 0), ({"coarse": 1}, 15), ({"keep_last": False}, 0)],
)
def test_an_epoch_that_may_be_kept_is_never_coarse(changes, count):
    schedule = replace(make_recipe().from_model, **changes)
    assert list(filter(schedule.is_coarse, range(schedule.epochs))) == list(range(count))


def test_a_folder_in_use_is_never_overwritten(tiny_sets):
    run = train(tiny_sets[0], out="run", **OPTIONS)
    with pytest.raises(RunError, match="finished run"):
        train(tiny_sets[0], out="run", **OPTIONS)

    (run.folder / "outcome.json").unlink()
    with pytest.raises(RunError, match="other settings"):
        train(tiny_sets[0], out="run", seed=2, **OPTIONS)
    with run.claimed(run.settings), pytest.raises(RunError, match="Another process"):
        train(tiny_sets[0], out="run", **OPTIONS)
    with pytest.raises(RunError, match="other files"):
        train(tiny_sets[0], out=tiny_sets[1], **OPTIONS)


def test_the_contrastive_method_is_merge_plus_its_loss(tiny_sets):
    start = train(tiny_sets[0], **OPTIONS).folder

    def run(method="contrastive", **contrast):
        recipe = replace(RECIPE, contrast=Contrast(**contrast))
        return adapt(*tiny_sets, method=method, recipe=recipe, start=start)

    merge, full = run("merge"), run()
    assert same_weights(merge, run(weight=0))
    for other in (merge, run(screening=False), run(plain=True)):
        assert not same_weights(full, other)
    chosen = full.log[0]["screening"]
    assert sum(chosen["core"] + chosen["adapt"] + chosen["spill"]) == 2  # a tenth of 20


@pytest.mark.parametrize("method", ["contrastive", "joint"])
def test_one_pass_screens_what_a_second_look_would(method, tiny_sets, monkeypatch):
    """Here a network's answer depends on the image alone, so both must agree."""
    start = train(tiny_sets[0], **OPTIONS).folder
    still = replace(RECIPE.from_model, epochs=2, learning_rate=0, average=0)
    options = {"method": method, "start": start}
    if method == "joint":
        options["unlabelled"] = tiny_sets[0]
    screen, given, looks = contrastive.screen, [], []

    def recorded(probabilities, features, grades, bank, bank_grades, **settings):
        sets = np.c_[grades, features, probabilities], np.c_[bank_grades, bank]
        given.append([np.sort(one * (1 + one[:, :1]), axis=0) for one in sets])
        return screen(probabilities, features, grades, bank, bank_grades, **settings)

    monkeypatch.setattr(contrastive, "screen", recorded)
    monkeypatch.setattr(contrastive, "embed", lambda *given: looks.append(1) or embed(*given))
    monkeypatch.setattr("kda_models.augment.Augmentation.__call__", lambda _, images, __: images)
    monkeypatch.setattr(Network, "train", lambda self, _=True: torch.nn.Module.train(self, False))

    adapt(*tiny_sets, recipe=replace(RECIPE, from_model=still), **options)
    assert not looks
    adapt(*tiny_sets, recipe=replace(RECIPE, from_model=still, one_pass=False), **options)

    assert len(looks) == len(given) == 8  # two epochs of two networks
    torch.testing.assert_close(given[:4], given[4:], atol=0.05, rtol=0.05)


def test_a_student_learns_its_teachers_answers_rather_than_wrong_labels(demo):
    drawn = load_set(demo.model.with_name("synthetic-b"))
    wrong = [replace(one, grade=2) if one.split == "train" else one for one in drawn.samples]
    recipe = replace(demo.run.settings.recipe, decision=Decision(cuts=None))

    run = train(
        replace(drawn, samples=tuple(wrong)),
        recipe=recipe,
        teacher=demo.run.folder,
        weights="random",
    )

    assert run.outcome.after["source"]["qwk"] > 0.7
    assert "synthetic-a" in {one.name for one in run.trained().lineage.sets}


def test_the_bundled_model_teaches_only_a_student_with_its_input(real_data):
    site = thinned(load_set(real_data / "mexp1"), 60)
    with pytest.raises(UsageError, match="takes another input"):
        train(site, teacher="bundled", **OPTIONS)

    recipe = make_recipe(backbone=RECIPE.architecture.backbone, epochs=1)
    student = train(site, teacher="bundled", recipe=recipe, weights="random").trained()

    assert student.from_bundled
    assert [one.name for one in student.lineage.sets] == ["kneekl", "mexp1"]


def test_few_labels_and_no_source_change_the_bundled_model_less(tiny_sets, monkeypatch):
    shares = []
    monkeypatch.setattr(Network, "draw_back", lambda _, start, share: shares.append(share))
    recipe = replace(FAST_ONCE, folds=0, few_labels=300)
    source, target = thinned(load_set(tiny_sets[0]), 10), thinned(load_set(tiny_sets[1]), 2)

    adapt(None, target, recipe=recipe)
    adapt(source, target, start="bundled", method="fine-tune", recipe=recipe)

    assert shares == [0.75]


def test_fifty_images_with_no_split_adapt_the_bundled_model(tmp_path, offline):
    rng = np.random.default_rng(0)
    for number in range(50):
        folder = tmp_path / "site" / f"KL{number % 5}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw_knee(number % 5, "b", rng)).save(folder / f"{number}.png")

    run = adapt(None, tmp_path / "site", recipe=FAST_ONCE)

    assert (run.settings.method, run.outcome.start) == ("fine-tune", "bundled")
    assert [one.name for one in run.trained().lineage.sets] == ["kneekl", "site"]
    assert {member.split for member in run.members["target"]} == {"train", "val", "test"}


def test_kneekl_as_the_source_starts_from_the_bundled_weights(real_data, tiny_sets, offline):
    kneekl = thinned(load_set(real_data / "kneekl"), 150)

    run = adapt(kneekl, tiny_sets[1], method="source-only", recipe=FAST_ONCE)

    assert (run.outcome.start, run.outcome.epochs) == ("bundled", 0)
    bundled = Trained.bundled().network
    assert torch.equal(run.trained().network.head.weight, bundled.head.weight)


@pytest.mark.parametrize("known", ["kneekl", None], ids=["by name", "by content"])
def test_kneekl_as_the_target_never_does(known, real_data, tiny_sets, monkeypatch):
    descendant = adapt(None, tiny_sets[1], recipe=FAST_ONCE)
    kneekl = thinned(load_set(real_data / "kneekl"), 150)
    target = replace(kneekl, name="site", known=known)

    with pytest.raises(UsageError, match="KneeKL"):
        adapt(None, target, recipe=FAST_ONCE)
    with pytest.raises(UsageError, match="KneeKL"):
        adapt(None, target, recipe=FAST_ONCE, start=descendant.folder)
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: None)
    assert adapt(kneekl, target, recipe=FAST_ONCE).outcome.start == "source"


def test_stray_kneekl_copies_do_not_make_a_target_kneekl(real_data, offline):
    mexp1 = load_set(real_data / "mexp1")
    copy = next(one for one in mexp1.samples if one.path.stem == "SevereG4 (69)")
    target = thinned(mexp1, 50, copy)
    assert adapt(None, target, recipe=FAST_ONCE).outcome.start == "bundled"


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")
def test_odd_names_and_a_damaged_cache_do_no_harm(tiny_sets, tmp_path, monkeypatch):
    monkeypatch.setenv("KDA_CACHE", str(tmp_path / "cache"))
    site = shutil.copytree(tiny_sets[0], tmp_path / os.fsdecode(b"Z\xfcrich \xe8"))
    first = train(site, **OPTIONS)
    for path in (tmp_path / "cache").glob("crops/*.bin"):
        os.truncate(path, 64 * 48)

    assert same_weights(first, train(site, **OPTIONS))
    assert all(member.path.is_file() for member in Run.open().members["source"])


def test_the_paper_recipe_enlarges_mexp1_sevenfold_as_a_source(tiny_sets):
    paper = make_recipe("paper", backbone="test_resnet", epochs=1)
    recipe = replace(paper, preprocessing=RECIPE.preprocessing)
    source = replace(load_set(tiny_sets[0]), known="mexp1")

    run = adapt(source, tiny_sets[1], recipe=recipe, weights="random")

    chosen = run.log[0]["screening"]
    assert sum(chosen["core"] + chosen["adapt"] + chosen["spill"]) == 21  # a tenth of 7 x 30
    assert run.outcome.start == "random"


def test_refused_images_are_left_out_and_recorded(tiny_sets, tmp_path):
    site = shutil.copytree(tiny_sets[0], tmp_path / "site")
    images = sorted(site.glob("train/*/*.png"))
    Image.new("L", (160, 160)).save(images[0])

    run = train(site, **OPTIONS)

    assert run.outcome.refused == {"source": 1}
    assert [member.path for member in run.members["source"] if member.refused] == images[:1]
    for path in images[:16]:
        Image.new("L", (160, 160)).save(path)
    with pytest.raises(DataError, match=r"16 of 30 images .* blank"):
        train(site, **OPTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "no method"),
        ({"recipe": "slow"}, "no recipe"),
        ({"method": "merge", "recipe": make_recipe(plain_contrast=True)}, "ablations"),
        ({"seed": -1}, "seed"),
        ({"start": "bundled"}, "another backbone"),
        ({"weights": "weights.pth", "method": "target-only"}, "safetensors"),
    ],
)
def test_bad_options_are_named_and_leave_no_run(options, message, tiny_sets):
    with pytest.raises(UsageError, match=message):
        adapt(*tiny_sets, **OPTIONS | options)
    assert not Path("runs").exists()
