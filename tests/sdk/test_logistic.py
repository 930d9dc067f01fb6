import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from kda.logistic import fit_correction, scarcity


def test_the_fit_is_the_minimum_that_scipy_finds():
    rng = np.random.default_rng(0)
    logits, inputs = rng.normal(size=(60, 3)), rng.normal(size=(60, 4)) * [5, 1, 0.2, 0]
    truth = (logits + inputs[:, :3] + rng.gumbel(size=(60, 3))).argmax(axis=1)
    patterns = np.array([[-1.0, 0, 1], [0, 0.5, 0]])

    def loss(values):
        corrected = (1 + 0.7 * values[0]) * logits + inputs @ values[1:].reshape(4, 2) @ patterns
        return values @ values / 2 - log_softmax(corrected, axis=1)[np.arange(60), truth].sum()

    best = minimize(loss, np.zeros(9)).x
    sharpness, (weights,) = fit_correction(logits, [(inputs, patterns)], truth)
    np.testing.assert_allclose(sharpness, 1 + 0.7 * best[0], atol=0.01)
    np.testing.assert_allclose(weights, best[1:].reshape(4, 2) @ patterns, atol=0.01)


def test_only_a_class_that_is_both_rare_and_few_gets_an_offset():
    assert scarcity(np.array([32, 12, 5, 1, 0])) == pytest.approx(np.log([1, 1, 1, 0.22, 0.02]))
    assert not scarcity(np.array([328, 153, 212, 106, 27])).any()
