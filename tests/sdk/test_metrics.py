import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from kda import metrics
from tests.golden import golden

GRADES = range(5)
grades = st.sampled_from(GRADES)
pairs = st.lists(st.tuples(grades, grades), min_size=1, max_size=60).map(lambda x: np.array(x).T)
tied_scores = st.lists(st.tuples(st.booleans(), st.integers(0, 8)), min_size=2, max_size=40)


@golden("metrics")
def test_golden_values(given, expected):
    confusion = metrics.confusion_matrix(given["y_true"], given["y_pred"], given["num_classes"])
    assert confusion.tolist() == expected["confusion"]
    assert metrics.score(confusion) == pytest.approx(
        {key: expected[key] for key in metrics.METRICS}
    )


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@given(pairs)
def test_grade_metrics_match_scikit_learn(pair):
    truth, predicted = pair
    confusion = metrics.confusion_matrix(truth, predicted, 5)
    binary = {"y_true": truth >= 2, "y_pred": predicted >= 2, "zero_division": np.nan}
    expected = {
        "qwk": reference.cohen_kappa_score(*pair, labels=GRADES, weights="quadratic"),
        "accuracy": reference.accuracy_score(*pair),
        "mae": reference.mean_absolute_error(*pair),
        "macro_f1": reference.f1_score(*pair, labels=GRADES, average="macro", zero_division=0),
        "balanced_accuracy": reference.balanced_accuracy_score(*pair),
        "weighted_precision": reference.precision_score(*pair, average="weighted", zero_division=0),
        "weighted_recall": reference.recall_score(*pair, average="weighted", zero_division=0),
        "weighted_f1": reference.f1_score(*pair, average="weighted", zero_division=0),
        "within_one": np.mean(abs(predicted - truth) <= 1),
        "bias": np.mean(predicted - truth),
        "sensitivity": reference.recall_score(**binary, pos_label=True),
        "specificity": reference.recall_score(**binary, pos_label=False),
    }
    every = metrics.METRICS | metrics.CLINICAL_METRICS
    found = {name: float(metric(confusion)) for name, metric in every.items()}
    assert found == pytest.approx(expected, nan_ok=True)
    recall = reference.recall_score(*pair, labels=GRADES, average=None, zero_division=np.nan)
    np.testing.assert_allclose(metrics.recall(confusion), recall)


def test_classes_with_no_order_lead_with_accuracy_and_have_no_distances():
    confusion = metrics.confusion_matrix([0, 1, 2, 2], [0, 2, 2, 2], 3)
    figures = metrics.score(confusion, ordinal=False)
    assert next(iter(figures.items())) == ("accuracy", 0.75)
    assert figures == metrics.score(confusion) | {"qwk": None, "mae": None}
    assert next(iter(metrics.score(confusion))) == "qwk"


@given(tied_scores)
def test_roc_matches_scikit_learn(cases):
    positive, scores = map(np.array, zip(*cases, strict=True))
    assume(0 < positive.sum() < len(positive))
    curve = reference.roc_curve(positive, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(metrics.roc(positive, scores / 8), curve)
    assert metrics.auc(positive, scores / 8) == pytest.approx(
        reference.roc_auc_score(positive, scores)
    )


def test_auc_needs_both_kinds():
    assert np.isnan(metrics.auc(np.array([True, True]), np.array([0.2, 0.9])))


def test_calibration_matches_scikit_learn():
    rng = np.random.default_rng(0)
    stated = np.append(rng.uniform(0.3, 1, 200), 1)
    happened = rng.random(201) < stated**2
    said, rate, counts = metrics.calibration(happened, stated)
    np.testing.assert_allclose(
        [rate, said], calibration_curve(happened, stated, n_bins=10, strategy="uniform")
    )
    assert counts.sum() == 201


def test_the_ece_of_true_probabilities_is_the_floor_for_their_number():
    rng = np.random.default_rng(1)
    stated = rng.uniform(0.3, 1, 250)
    found = [metrics.ece(rng.random(250) < stated, stated) for _ in range(300)]
    assert metrics.chance_ece(stated).mean() == pytest.approx(np.mean(found), rel=0.07)
    assert metrics.ece(np.array([True, False, True]), np.array([0.9, 0.9, 0.4])) == pytest.approx(
        (2 * 0.4 + 0.6) / 3
    )


def test_resampling_only_the_cells_that_occur_changes_nothing():
    truth, predicted = np.random.default_rng(0).integers(0, 30, (2, 40))
    groups = [str(at // 2) for at in range(40)]
    found = metrics.bootstrap_metrics({"qwk": metrics.qwk}, truth, [predicted], 30, groups)
    plain = metrics.qwk(metrics.bootstrap(metrics.cells(truth, predicted, 30), groups))
    np.testing.assert_allclose(found["qwk"][:, 0], plain)


def test_qwk_of_one_grade_is_undefined_also_in_a_bootstrap():
    cells = metrics.cells([2] * 6, [2] * 6, 5)
    assert metrics.score(cells.sum(axis=0))["qwk"] is None
    assert metrics.interval(metrics.qwk(metrics.bootstrap(cells, list("abcdef")))) is None


def test_undefined_resamples_are_dropped_not_counted_as_zero():
    cells = metrics.cells([0, 0, 0, 4], [0, 0, 0, 4], 5)
    assert metrics.interval(metrics.qwk(metrics.bootstrap(cells, list("abcd")))) == (1, 1)


def test_intervals_match_a_plain_bootstrap_over_patients():
    rng = np.random.default_rng(1)
    truth = rng.integers(0, 5, 80).repeat(3)
    scores = truth + rng.normal(0, 1, 80).repeat(3)
    predicted = scores.round().clip(0, 4).astype(int)
    groups = [str(at // 3) for at in range(240)]
    drawn = np.arange(240).reshape(80, 3)[rng.integers(0, 80, (2000, 80))].reshape(2000, -1)

    resampled = metrics.bootstrap(metrics.cells(truth, predicted, 5), groups)
    plain = [metrics.qwk(metrics.confusion_matrix(truth[at], predicted[at], 5)) for at in drawn]
    expected = np.percentile(plain, [2.5, 97.5])
    assert metrics.interval(metrics.qwk(resampled)) == pytest.approx(expected, abs=0.012)

    expected = np.percentile([metrics.auc(truth[at] >= 2, scores[at]) for at in drawn], [2.5, 97.5])
    found = metrics.interval(metrics.bootstrap_auc(truth >= 2, scores, groups))
    assert found == pytest.approx(expected, abs=0.012)


def test_one_patient_gives_no_interval():
    resampled = metrics.bootstrap(metrics.cells([0, 4], [0, 3], 5), ["a", "a"])
    assert metrics.interval(metrics.accuracy(resampled)) is None
