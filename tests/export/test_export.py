import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from pydicom.uid import UID

import kda
from kda.runtime import Session
from kda.sealing import sealed
from kda_export import export, grader
from kda_models import adapt, make_recipe, train
from tests.tiny import RECIPE

CROPS = np.random.default_rng(0).integers(0, 256, (5, 48, 96), np.uint8)


@pytest.fixture(scope="module")
def int8(demo, tmp_path_factory):
    return export(demo.run, tmp_path_factory.mktemp("int8") / "small.onnx", precision="int8")


@pytest.fixture
def traced_already(demo, monkeypatch):
    monkeypatch.setattr(grader, "trace", lambda *_: onnx.load(demo.model))


def test_the_file_alone_is_the_model(demo):
    card = kda.Grader(shutil.copy(demo.model, "copy.onnx")).card

    assert (card.precision, card.method, card.backbone) == ("float32", "contrastive", "resnet10t")
    assert [(one.name, one.images) for one in card.lineage.sets] == [
        ("synthetic-a", 300),
        ("synthetic-b", 125),
    ]
    assert UID(card.uid).is_valid
    assert sealed(demo.model.read_bytes()) == demo.model.read_bytes()
    scored = kda.evaluate(demo.model.with_name("synthetic-b"), demo.model, split="val")
    assert card.validation.figures["qwk"] == pytest.approx(scored.qwk)


def test_the_file_names_no_path_and_no_image(demo, int8):
    for path in (demo.model, int8.path):
        content = path.read_bytes()
        for text in ("site-packages", "network.py", ".png", str(demo.model.parent)):
            assert text.encode() not in content


def test_a_grade_never_depends_on_its_batch_mates(demo, int8):
    for path in (demo.model, int8.path):
        session = Session(path.read_bytes(), provider="cpu", threads=1)
        alone = np.concatenate([session(crop[None])[0] for crop in CROPS])
        for size in (2, 5):
            np.testing.assert_allclose(session(CROPS[:size])[0], alone[:size], atol=1e-5)


def test_int8_is_small_and_cannot_saturate(demo, int8):
    weights = [
        onnx.numpy_helper.to_array(tensor)
        for tensor in onnx.load(int8.path).graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8 and len(tensor.dims) == 4
    ]
    assert 2 * 255 * max(np.abs(one.astype(int)).max() for one in weights) < 2**15
    assert int8.path.stat().st_size < demo.model.stat().st_size / 3
    assert int8.card.uid != kda.Grader(demo.model).card.uid


@pytest.mark.parametrize(("limit", "precision"), [(1, "int8"), (-1, "float32")])
def test_int8_is_the_default_only_where_it_is_cheap(
    limit, precision, demo, traced_already, monkeypatch
):
    monkeypatch.setattr(grader, "INT8_LEAST_IMAGES", 1)
    monkeypatch.setattr(grader, "INT8_MOST_COST", limit)
    assert export(demo.run, "auto.onnx").card.precision == precision


def test_a_graph_that_disagrees_is_not_written(demo, traced_already, monkeypatch):
    predict = grader.predict
    monkeypatch.setattr(grader, "predict", lambda *a, **k: predict(*a, **k)[::-1])
    Path("site.onnx").write_text("the earlier model")

    with pytest.raises(kda.RunError, match="disagrees"):
        export(demo.run, "site.onnx")

    assert [path.read_text() for path in Path().iterdir()] == ["the earlier model"]


@pytest.mark.parametrize(("recipe", "backbone"), [("paper", "test_resnet"), ("fast", "test_vit")])
def test_other_recipes_and_backbones_export_by_default_from_the_latest_run(
    recipe, backbone, tiny_sets
):
    named = make_recipe(recipe, backbone=backbone, epochs=1)
    settings = replace(named, preprocessing=RECIPE.preprocessing, least_epoch=0)
    run = train(tiny_sets[0], recipe=settings, weights="random", out="elsewhere")

    exported = export()

    assert exported.path == run.folder / "model.onnx"
    assert kda.evaluate(tiny_sets[0], exported.path, include_seen=True).n == 10


def test_only_a_sites_own_labels_give_a_model_its_confidence(demo, traced_already, monkeypatch):
    monkeypatch.setattr(grader.Replay, "matches", lambda *_: True)
    sets = (demo.model.with_name(f"synthetic-{name}") for name in "ab")
    recipe = make_recipe(demo.run.settings.recipe, epochs=1)
    unadapted = adapt(*sets, method="source-only", recipe=recipe, weights="random")

    assert kda.Grader(demo.model).card.confidence is not None
    assert export(unadapted).card.confidence is None
    assert kda.Grader().card.confidence is None
