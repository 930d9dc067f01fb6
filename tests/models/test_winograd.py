import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from kda_models import device
from kda_models.winograd import Winograd


def shortcut_taken(output):
    steps = [output.grad_fn, output.grad_fn.next_functions[0][0]]
    return any(type(step).__name__ == "_ConvolutionBackward" for step in steps)


def error(found, exact):
    return ((found - exact).norm() / exact.norm()).item()


@settings(max_examples=25)
@given(st.integers(1, 19), st.integers(1, 19), st.integers(24, 40), st.booleans(), st.booleans())
@example(90, 81, 2, False, True)
def test_the_output_and_its_gradients_are_the_convolutions(height, width, count, bias, last):
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 72, 3, padding=1, bias=bias)
    layout = torch.channels_last if last else torch.contiguous_format
    images = torch.randn(count, 64, height, width).to(memory_format=layout).requires_grad_()
    given_gradient = torch.randn(count, 72, height, width)
    with Winograd():
        output = layer.to(memory_format=layout)(images)
    assert shortcut_taken(output)
    found = torch.autograd.grad(output, [images, *layer.parameters()], given_gradient)

    images = images.double()
    exact = layer.double()(images)
    wanted = torch.autograd.grad(exact, [images, *layer.parameters()], given_gradient.double())
    assert max(map(error, [output, *found], [exact, *wanted], strict=True)) < 2e-5


@pytest.mark.parametrize("fixed", ["images", "kernels"])
def test_either_side_may_be_fixed(fixed):
    layer = nn.Conv2d(64, 64, 3, padding=1, bias=False).requires_grad_(fixed != "kernels")
    images = torch.randn(8, 64, 8, 12, requires_grad=fixed != "images")
    learning = layer.weight if fixed == "images" else images
    with Winograd():
        output = layer(images)
    assert shortcut_taken(output)
    found, wanted = (torch.autograd.grad(one.sum(), learning)[0] for one in (output, layer(images)))
    assert error(found, wanted) < 2e-5


@pytest.mark.parametrize(
    "change",
    [
        {"stride": 2},
        {"padding": 0},
        {"dilation": 2},
        {"groups": 2},
        {"kernel_size": 5},
        {"padding": "same"},
        {"padding_mode": "reflect"},
        {"dtype": torch.float64},
    ],
)
def test_other_convolutions_are_left_alone(change):
    layer = nn.Conv2d(128, 128, **{"kernel_size": 3, "padding": 1} | change)
    images = torch.randn(8, 128, 8, 12, dtype=layer.weight.dtype)
    with Winograd():
        output, named = (
            layer(images),
            functional.conv2d(images[:, :64], weight=layer.weight[:, :64]),
        )
    assert torch.equal(output, layer(images))
    assert torch.equal(named, functional.conv2d(images[:, :64], layer.weight[:, :64]))


@pytest.mark.parametrize(
    ("capability", "kind", "taken"),
    [
        ("AVX2", torch.float32, True),
        ("AVX512", torch.bfloat16, False),
        ("SVE256", torch.float32, False),
    ],
)
def test_it_serves_x86_without_bf16(monkeypatch, capability, kind, taken):
    monkeypatch.setattr(device, "compute_type", lambda _: kind)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    with device.fast_arithmetic(torch.device("cpu")):
        output = nn.Conv2d(64, 64, 3, padding=1)(torch.randn(4, 64, 8, 12))
    assert shortcut_taken(output) == taken
