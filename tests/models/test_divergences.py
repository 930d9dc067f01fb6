import numpy as np
import pytest
import torch
from torch.nn import functional

from kda_models.divergences import (
    class_confusion,
    consistency,
    mean_discrepancy,
    median_width,
    relative_chi_square,
    squared_distances,
)
from kda_models.methods.adversarial import Adversary
from kda_models.methods.cloc import multi_margin_loss
from tests.golden import golden


def stacked(given, dtype=torch.float64):
    features = torch.tensor(given["source_features"] + given["target_features"], dtype=dtype)
    labels = torch.tensor(given["source_labels"] + given["target_labels"])
    return features.requires_grad_(), labels, len(given["source_labels"])


@golden("rcs")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_relative_chi_square(given, expected, dtype, tolerance):
    features, labels, sources = stacked(given, dtype)
    options = {"alpha": given["alpha"], "ridge": given["lam"], "width": given["sigma"]}

    value = relative_chi_square(features, labels, sources, **options)
    plain = relative_chi_square(features, labels, sources, plain_ridge=True, **options)
    value.backward()

    assert value.item() == pytest.approx(expected["divergence"], abs=tolerance)
    assert plain.item() == pytest.approx(expected["divergence_identity"], abs=tolerance)
    width = given["sigma"] or median_width(squared_distances(features)[:sources, sources:]).item()
    assert width == pytest.approx(expected["sigma"], abs=tolerance)
    assert features.grad.isfinite().all()
    if "grad" in expected:
        np.testing.assert_allclose(features.grad, expected["grad"], atol=max(tolerance, 1e-7))


def test_an_ordinal_label_kernel_forgives_a_near_grade_more_than_a_far_one():
    features = torch.randn(8, 4, generator=torch.Generator().manual_seed(0)).repeat(2, 1)
    same, near, far = (
        relative_chi_square(features, torch.tensor([0] * 8 + [grade] * 8), 8, label_width=1.5)
        for grade in (0, 1, 4)
    )
    assert same < near < far


@golden("consistency")
def test_consistency(given, expected):
    weak, strong = (
        torch.tensor(given[name], dtype=torch.float64, requires_grad=True)
        for name in ("weak_logits", "strong_logits")
    )
    loss = consistency(weak, strong)
    loss.backward()

    assert loss.item() == pytest.approx(expected["loss"], abs=1e-9)
    assert weak.grad is None
    if "grad_strong" in expected:
        np.testing.assert_allclose(strong.grad, expected["grad_strong"], atol=1e-7)


ROWS = torch.randn(9, 5, generator=torch.Generator().manual_seed(0))
AWKWARD = {
    "identical": (ROWS.repeat(2, 1), 9),
    "unequal": (ROWS, 1),
    "constant": (torch.ones(9, 5), 4),
    "saturated": (1e3 * ROWS, 4),
}
ALIGNERS = {
    "rcs": lambda rows, sources: relative_chi_square(rows, rows.argmax(dim=1), sources),
    "mmd": mean_discrepancy,
    "mcc": lambda rows, _: class_confusion(rows),
    "adversary": lambda rows, sources: Adversary(5)(rows, sources, 1),
    "cloc": lambda rows, _: multi_margin_loss(rows, rows.argmax(dim=1), torch.ones(4)),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("name", ALIGNERS)
def test_every_alignment_loss_and_gradient_is_finite(name, case):
    rows = AWKWARD[case][0].clone().requires_grad_()
    loss = ALIGNERS[name](rows, AWKWARD[case][1])
    loss.backward()
    assert loss.isfinite()
    assert rows.grad.isfinite().all()


def test_mean_discrepancy_by_hand():
    # The one source-target distance is the width, so the kernel between them is 1/e.
    assert mean_discrepancy(torch.tensor([[0.0], [3.0]]), 1).item() == pytest.approx(2 - 2 / np.e)
    assert mean_discrepancy(ROWS.repeat(2, 1), 9).item() == pytest.approx(0, abs=1e-6)


def test_class_confusion_runs_from_decided_to_uniform():
    assert class_confusion(100 * torch.eye(4)).item() == pytest.approx(0, abs=1e-6)
    assert class_confusion(torch.zeros(6, 4)).item() == pytest.approx(3 / 4)


def test_the_adversary_sends_back_the_opposite_gradient():
    adversary, rows = Adversary(5), ROWS.clone().requires_grad_()
    domains = torch.tensor([1.0] * 4 + [0.0] * 4)
    plain = functional.binary_cross_entropy_with_logits(adversary.layers(rows[:8])[:, 0], domains)

    loss = adversary(rows[:8], 4, 0.5)

    assert loss.item() == pytest.approx(plain.item())
    (sent,), (usual,) = (torch.autograd.grad(one, rows) for one in (loss, plain))
    assert torch.allclose(sent, -0.5 * usual)


def test_the_multi_margin_loss_equals_its_definition():
    grades, margins = [0, 0, 0, 1, 1, 3, 4, 4, 2], [0.5, 0.6, 0.7, 0.8]
    cosine = functional.cosine_similarity(ROWS[:, None], ROWS, dim=2).tolist()
    total = 0
    for i, own in enumerate(grades):
        near = [j for j, grade in enumerate(grades) if grade == own and j != i]
        far = [k for k, grade in enumerate(grades) if grade != own]
        for j in near:
            for k in far:
                margin = sum(margins[min(own, grades[k]) : max(own, grades[k])])
                total += max(0, cosine[i][k] - cosine[i][j] + margin) / len(near) / len(far) ** 2

    loss = multi_margin_loss(ROWS, torch.tensor(grades), torch.tensor(margins))

    assert loss.item() == pytest.approx(total / len(grades), rel=1e-5)
