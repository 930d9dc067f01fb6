import numpy as np
import pytest
from scipy.stats import binom

from kda.card import Decision
from kda.confidence import _assured_rank, calibrated, candidates, fit_confidence, needs_review
from kda.logistic import softmax

ROUNDED = Decision(cuts=(0.5, 1.5, 2.5, 3.5))
LIKELIEST = Decision(cuts=None)


def overconfident(rng, count, offsets=0):
    """What a network says, the true probabilities, and labels drawn from those."""
    logits = -((np.arange(5) - rng.uniform(-0.5, 4.5, (count, 1))) ** 2)
    true = softmax(logits)
    labels = (rng.random((count, 1)) > true.cumsum(axis=1)).sum(axis=1)
    return softmax(3 * (logits - offsets)).astype(np.float32), true, labels


def test_the_true_probabilities_are_recovered():
    said, true, labels = overconfident(np.random.default_rng(0), 4000, np.arange(5) * -0.4)
    confidence = fit_confidence(said, labels, ROUNDED, "knee")
    assert confidence.temperature == pytest.approx(3, rel=0.1)
    assert np.abs(calibrated(said, confidence) - true).mean() < 0.01


def test_the_likeliest_class_stays_so():
    said, _, labels = overconfident(np.random.default_rng(0), 300, np.arange(5) * -0.4)
    confidence = fit_confidence(said, labels, LIKELIEST, "classes")
    assert (calibrated(said, confidence).argmax(axis=1) == said.argmax(axis=1)).all()


@pytest.mark.parametrize(("task", "decision"), [("knee", ROUNDED), ("classes", LIKELIEST)])
def test_twenty_images_give_ninety_percent_coverage_on_average(task, decision):
    rng = np.random.default_rng(1)
    said, _, labels = overconfident(rng, 2000)
    covered = []
    for _ in range(60):
        few, _, their_labels = overconfident(rng, 20)
        confidence = fit_confidence(few, their_labels, decision, task)
        found = candidates(calibrated(said, confidence), decision.grades(said), confidence, task)
        covered.append(found[np.arange(2000), labels].mean())
    assert 0.885 < np.mean(covered) < 0.94


@pytest.mark.parametrize("copies", [1, 6])
def test_nine_fits_in_ten_on_a_validation_split_cover_what_they_state(copies):
    rng = np.random.default_rng(1)
    said, _, labels = overconfident(rng, 5000)
    covered = []
    for _ in range(40):
        split, _, its_labels = overconfident(rng, 150)
        patients = np.repeat(np.arange(150), copies)
        confidence = fit_confidence(
            split[patients], its_labels[patients], ROUNDED, "knee", groups=patients
        )
        found = candidates(calibrated(said, confidence), ROUNDED.grades(said), confidence, "knee")
        covered.append(found[np.arange(5000), labels].mean())
    assert np.mean(np.array(covered) >= 0.9) >= 0.8
    assert np.mean(covered) < 0.95


@pytest.mark.parametrize("count", [20, 45, 245, 20_000])
def test_the_assured_rank_is_the_binomial_quantile(count):
    assert _assured_rank(range(count)) == max(binom.ppf(0.1, count, 0.1), 1)


@pytest.mark.parametrize("patients", [1, 2, 10])
def test_a_split_of_a_few_patients_has_all_its_labels_covered(patients):
    assert _assured_rank(np.arange(200) % patients) == 1


def test_a_range_has_no_gap_and_holds_the_grade():
    rng = np.random.default_rng(2)
    said, _, labels = overconfident(rng, 100)
    confidence = fit_confidence(said, labels, ROUNDED, "knee")
    odd = rng.dirichlet([0.2] * 5, 500)
    grades = ROUNDED.grades(odd)
    for grade, row in zip(grades, candidates(odd, grades, confidence, "knee"), strict=True):
        assert row[grade]
        assert (np.diff(np.flatnonzero(row)) == 1).all()


def test_too_few_images_give_no_confidence():
    said, _, labels = overconfident(np.random.default_rng(0), 19)
    assert fit_confidence(said, labels, ROUNDED, "knee") is None


@pytest.mark.parametrize("wrong", [0, 1])
def test_a_network_that_is_certain_fits_finitely(wrong):
    labels = np.arange(30) % 5
    confidence = fit_confidence(np.eye(5)[(labels + wrong) % 5], labels, ROUNDED, "knee")
    assert calibrated(np.eye(5), confidence).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("task", "possible", "flagged"),
    [
        ("knee", "11000", False),
        ("knee", "01100", True),
        ("knee", "00111", True),
        ("ordinal", "01100", False),
        ("ordinal", "11", True),
        ("classes", "010", False),
        ("classes", "110", True),
    ],
)
def test_which_doubts_need_review(task, possible, flagged):
    assert needs_review(np.array([[one == "1" for one in possible]]), task).tolist() == [flagged]
