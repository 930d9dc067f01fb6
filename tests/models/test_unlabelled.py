import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import kda
from kda.errors import RunError
from kda_export.demo import RECIPE as DEMO
from kda_models import Run, adapt, make_recipe
from kda_models.loop import CollapseError
from kda_models.methods import METHODS
from kda_models.methods.unsupervised import Unsupervised
from tests.tiny import same_weights

UNSUPERVISED = [name for name, method in METHODS.items() if method.unsupervised()]
RECIPE = make_recipe(
    replace(DEMO, batch_size=16, alignment=replace(DEMO.alignment, images=32)), epochs=2
)


@pytest.fixture
def films(tiny_sets, tmp_path):
    """The target's images in one folder, with no grades."""
    (tmp_path / "films").mkdir()
    for number, path in enumerate(sorted(tiny_sets[1].rglob("*.png"))):
        shutil.copy(path, tmp_path / "films" / f"{number}.png")
    return tmp_path / "films"


@pytest.fixture
def options(demo):
    return {"recipe": RECIPE, "start": demo.run.folder / "source"}


@pytest.fixture
def brief(options):
    return options | {"recipe": make_recipe(RECIPE, epochs=1)}


@pytest.mark.parametrize("method", UNSUPERVISED)
def test_shuffling_the_target_labels_changes_no_weight(method, tiny_sets, brief, tmp_path):
    source, target = tiny_sets
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted(target.rglob("*.png"))):
        folder = tmp_path / "shuffled" / path.parts[-3] / f"KL{rng.integers(5)}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}.png")

    honest, shuffled = (
        adapt(source, one, method=method, **brief) for one in (target, tmp_path / "shuffled")
    )

    assert same_weights(honest, shuffled)
    assert not same_weights(honest, Run(brief["start"]))
    assert "target" not in honest.members
    assert "target" not in honest.outcome.after
    assert {path.parts[-3] for path in honest.pool} == {"train"}


def test_each_loss_of_cjda_can_be_switched_off(tiny_sets, options):
    def run(method="cjda", **switches):
        recipe = make_recipe(RECIPE, **switches)
        return adapt(*tiny_sets, method=method, **options | {"recipe": recipe})

    whole, no_consistency = run(), run(consistency=False)

    assert same_weights(no_consistency, run("dna"))
    assert not same_weights(whole, no_consistency)
    assert not same_weights(whole, run(divergence=False))
    assert [sum(record["pseudo_labels"]) for record in whole.log] == [32, 32]


@pytest.mark.parametrize("method", ["cjda", "dann"])
def test_an_interrupted_run_resumes_to_the_same_weights(method, tiny_sets, options, monkeypatch):
    whole = adapt(*tiny_sets, method=method, out="whole", **options)
    validate, calls = Unsupervised.validate, []

    def interrupt_once(self, network):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return validate(self, network)

    monkeypatch.setattr(Unsupervised, "validate", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        adapt(*tiny_sets, method=method, **options)

    assert same_weights(whole, adapt(*tiny_sets, method=method, **options))
    assert len(calls) == 3


def test_a_plain_folder_adapts_with_no_source_and_the_gain_is_called_unmeasured(films, kda_command):
    (films / "notes.txt").write_text("not a film")
    (films / "cut.png").write_bytes((films / "0.png").read_bytes()[:200])

    code, out, _ = kda_command("adapt", "--target", films, "--no-locate", "--out", "run")

    assert code == 0
    assert "unmeasured" in out
    card = kda.Grader("run/model.onnx").card
    assert (card.method, card.validation.figures, card.confidence) == ("adabn", {}, None)
    assert (card.lineage.sets[-1].name, card.lineage.sets[-1].images) == ("films, no labels", 50)
    assert card.lineage.trained == kda.Grader().card.lineage.trained
    refused = json.loads(Path("run/members.json").read_text())["pool_refused"]
    assert [(Path(path).name, "cut short" in why) for path, why in refused] == [("cut.png", True)]

    for number in range(10):
        noise = np.random.default_rng(number).integers(0, 256, (160, 160), np.uint8)
        Image.fromarray(noise).save(films / f"{number}.png")
    code, _, error = kda_command("export", "run")
    assert (code, "are not those that run used" in error) == (3, True)


def test_the_default_follows_what_the_target_has(tiny_sets, films, brief):
    assert adapt(tiny_sets[0], films, **brief).settings.method == "adabn"
    both = adapt(*tiny_sets, unlabelled=films, **brief)
    assert (both.settings.method, len(both.pool)) == ("joint", 30), "no copy of a held-out image"
    with pytest.raises(kda.DataError, match="no grades"):
        adapt(tiny_sets[0], films, method="merge", **brief)


def test_unlabelled_images_beside_drawn_labels_come_from_training_only(tiny_sets, brief):
    run = adapt(*tiny_sets, labels=20, unlabelled=tiny_sets[1], **brief)
    assert {path.parts[-3] for path in run.pool} == {"train"}


def test_collapse_stops_the_run(tiny_sets, options, tmp_path):
    same = np.asarray(Image.open(next(tiny_sets[1].rglob("*.png"))))
    (tmp_path / "copies").mkdir()
    for number in range(25):
        Image.fromarray(same).save(tmp_path / "copies" / f"{number}.png")
    with pytest.raises(kda.DataError, match="give 1 to learn from, without copies"):
        adapt(None, tmp_path / "copies", **options)
    for number in range(25):
        grain = np.random.default_rng(number).integers(0, 4, same.shape, np.uint8)
        Image.fromarray(np.maximum(same, grain) - grain).save(f"copies/{number}.png")

    with pytest.raises(CollapseError, match="collapsed"):
        adapt(None, tmp_path / "copies", out="run", **options)
    assert not Path("run/model.safetensors").exists()


def test_adabn_keeps_the_last_stage_and_every_weight(films, options):
    before = Run(options["start"]).trained().network
    after = adapt(None, films, **options).trained().network

    changed = {
        name
        for name, value in after.state_dict().items()
        if not torch.equal(value, before.state_dict()[name])
    }

    assert "backbone.layer3.0.bn1.running_mean" in changed
    assert not changed & dict(after.named_parameters()).keys()
    assert not any("layer4" in name for name in changed)


def test_adabn_takes_such_views_as_the_starting_model_learned_from(films, options):
    other = replace(RECIPE, augmentation=replace(RECIPE.augmentation, tone=2))

    runs = [adapt(None, films, **options | {"recipe": recipe}) for recipe in (RECIPE, other)]

    assert same_weights(*runs)
    assert runs[1].trained().augmentation == DEMO.augmentation


@pytest.mark.parametrize("method", ["cjda", "dann"])
def test_the_paper_recipe_warms_up_on_the_source_and_steps_by_sgd(method, tiny_sets, monkeypatch):
    paper = make_recipe("paper", backbone="test_resnet", epochs=4)
    recipe = replace(paper, preprocessing=DEMO.preprocessing)
    monkeypatch.setattr("kda_models.methods.unsupervised._COLLAPSED", 1)
    rates, step = [], torch.optim.SGD.step

    def note_rates(self):
        rates.append(sorted({group["lr"] for group in self.param_groups}))
        step(self)

    monkeypatch.setattr(torch.optim.SGD, "step", note_rates)

    run = adapt(*tiny_sets, method=method, recipe=recipe, weights="random")

    assert [sum(record["pseudo_labels"]) for record in run.log] == [0, 0, 0, 32]
    assert rates[0] == pytest.approx([0.001, 0.01])
    assert rates[2] == pytest.approx([0.001 * 6**-0.75, 0.01 * 6**-0.75])
    assert run.outcome.best_epoch == 4


@pytest.mark.parametrize("change", ["image", "blank"])
def test_a_run_does_not_resume_on_other_unlabelled_images(
    change, tiny_sets, films, options, monkeypatch
):
    run = partial(adapt, tiny_sets[0], films, method="ddc", **options)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Unsupervised, "validate", lambda *_: 1 / 0)
        run()
    original = Image.open(films / "3.png").copy()

    if change == "image":
        shutil.copy(min(tiny_sets[0].rglob("*.png")), films / "3.png")
    else:
        Image.new("L", original.size).save(films / "3.png")
    with pytest.raises(RunError, match="An unlabelled image has changed"):
        run()

    original.convert("RGB").save(films / "3.png")
    assert run().finished
