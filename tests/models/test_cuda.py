"""What only a GPU can show. The other tests of training use it too, where there is one."""

import statistics
import warnings
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from kda import Grader
from kda_models import adapt, device
from kda_models.loop import _Trainer
from kda_models.methods import ADAPTATIONS
from kda_models.strong_views import OPERATIONS
from tests.tiny import RECIPE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_training_uses_cuda(demo):
    assert demo.run.trained().network.head.weight.is_cuda


@pytest.mark.skipif(
    "CUDAExecutionProvider" not in onnxruntime.get_available_providers(),
    reason="needs onnxruntime-gpu",
)
@pytest.mark.parametrize("bundled", [True, False])
def test_cuda_grades_by_default_and_as_the_cpu_does(bundled, demo, tiny_sets):
    model, paths = None if bundled else demo.model, sorted(tiny_sets[1].rglob("*.png"))
    on_gpu, on_cpu = (Grader(model, provider=name, locate=False) for name in (None, "cpu"))

    there, here = (
        [grader.grade(path).knees[0].probabilities for path in paths] for grader in (on_gpu, on_cpu)
    )

    assert on_gpu.provider == "CUDAExecutionProvider"
    np.testing.assert_allclose(there, here, atol=0.02)


@pytest.mark.parametrize("share", [0, 0.25])
def test_crops_stay_on_the_gpu_while_they_exist_if_they_fit(share, monkeypatch):
    monkeypatch.setattr(device, "_RESIDENT_SHARE", share)
    crops, rows = np.arange(2**20).reshape(1024, -1), np.array([5, 0, 5])
    before = torch.cuda.memory_allocated()

    assert np.array_equal(device.fetched(crops, rows).cpu(), crops[rows])
    assert (torch.cuda.memory_allocated() - before >= crops.nbytes) == bool(share)
    del crops
    assert torch.cuda.memory_allocated() <= before


@pytest.mark.parametrize("method", sorted(ADAPTATIONS.keys() - {"adabn"}))
def test_the_host_does_not_wait_for_the_gpu_at_each_step(method, tiny_sets, monkeypatch):
    alignment = replace(RECIPE.alignment, images=64, strong=tuple(OPERATIONS), warm_up=0)
    recipe = replace(RECIPE, batch_size=8, warm_start=False, alignment=alignment)
    options = {"method": method, "recipe": recipe, "weights": "random"}
    if method == "joint":
        options["unlabelled"] = tiny_sets[0]
    step, waits = _Trainer.step, []
    monkeypatch.setattr("kda_models.methods.unsupervised._COLLAPSED", 1)

    def counted(*arguments):
        step(*arguments)
        waits.append([f"{w.filename}:{w.lineno}" for w in seen if "synchroniz" in str(w.message)])
        seen.clear()

    monkeypatch.setattr(_Trainer, "step", counted)
    with warnings.catch_warnings(record=True, action="always") as seen:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            adapt(*tiny_sets, **options)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    assert any(waits), "the end of an epoch waits, so some must be seen"
    assert statistics.median(map(len, waits)) == 0, waits[2:5]
