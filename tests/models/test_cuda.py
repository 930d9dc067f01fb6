"""What only a GPU can show. The other tests of training use it too, where there is one."""

import copy
import statistics
import warnings
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from kda import Grader
from kda_models import adapt, device, make_recipe
from kda_models.loop import _Trainer
from kda_models.methods import ADAPTATIONS
from kda_models.network import Network
from kda_models.replay import Replayed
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


@pytest.mark.parametrize("frozen", [0, 2])
@pytest.mark.parametrize("sizes", [[8], [8, 8], [8, 7]])
def test_a_replayed_network_learns_as_a_plain_one(sizes, frozen):
    """Each step passes batches of these sizes, and only then goes backward."""
    plain = device.on_device(Network(RECIPE.architecture, "random")).train()
    plain.freeze(frozen)
    twin = copy.deepcopy(plain)
    replayed = Replayed(twin)
    steps = [[torch.rand(size + odd, 1, 48, 64).cuda() for size in sizes] for odd in (0, 1, 0, 0)]

    for network, forward in ((plain, plain), (twin, replayed)):
        optimiser = torch.optim.SGD(network.parameters(), 0.1)
        for step, batches in enumerate(steps):
            network.coarse = step == 2
            kind = device.compute_type(batches[0].device)
            with torch.autocast("cuda", kind, cache_enabled=False):
                outputs = [one for batch in batches for one in forward(batch)]
            sum((one - 1).square().mean() for one in outputs).backward()
            optimiser.step()
            optimiser.zero_grad()

    assert len(replayed._passes) == 3
    torch.testing.assert_close(twin.state_dict(), plain.state_dict(), atol=1e-5, rtol=1e-4)


def test_a_gpu_without_bf16_trains_in_fp16(tiny_sets, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    device.compute_type.cache_clear()
    try:
        assert device.compute_type(device.training_device()) == torch.float16
        run = adapt(*tiny_sets, recipe=make_recipe(RECIPE, epochs=8), weights="random")
    finally:
        device.compute_type.cache_clear()

    assert run.log[-1]["loss"] < run.log[0]["loss"]
