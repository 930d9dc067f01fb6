from types import SimpleNamespace

import numpy as np
import pytest

from kda.card import Validation
from kda.node import drift
from tests.sdk.node.making import finish

CARD = Validation(
    name="set",
    images=500,
    figures={},
    grade_mix=(0.4, 0.2, 0.2, 0.1, 0.1),
    feature_mean=(5,) * 63 + (0,),
    feature_deviation=(2,) * 63 + (0,),
)


def measured(count, *, mix=CARD.grade_mix, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(5 + 2 * shift, 2, (count, 64))
    grades = rng.choice(5, count, p=mix).tolist()
    return drift.measure("CR", grades, drift.standardised(features, CARD), CARD)


def test_knees_like_the_cards_raise_no_warning():
    assert [measured(30, seed=seed).warning for seed in range(100)] == [False] * 100


def test_a_card_of_few_knees_raises_no_false_warning():
    def warning(seed):
        rng = np.random.default_rng(seed)
        grades, features = rng.choice(5, 221, p=CARD.grade_mix), rng.normal(size=(221, 64))
        card = Validation.of("few", 21, {}, np.bincount(grades[:21], minlength=5), features[:21])
        shifts = drift.standardised(features[21:], card)
        return drift.measure("CR", grades[21:].tolist(), shifts, card).warning

    assert sum(map(warning, range(200))) <= 2


@pytest.mark.parametrize("knees", [0, 128])
def test_a_card_with_no_labels_serves_too(knees):
    card = CARD.model_copy(update={"images": 0, "knees": knees})
    assert drift.measure("CR", [4] * 50, b"", card).warning


def test_each_scanner_shows_the_share_of_its_latest_films_with_no_grade(make_intake, monkeypatch):
    intake, model = (
        make_intake(),
        SimpleNamespace(sha256="m", card=SimpleNamespace(validation=CARD)),
    )
    monkeypatch.setattr(drift, "WINDOW", 4)
    films = [("old", (2,))] * 4 + [("old", ())] * 3 + [("new", ())]
    for number, (scanner, grades) in enumerate(films):
        finish(intake, str(number), scanner=scanner, grades=grades)

    found = drift.by_scanner(intake.state, model)

    assert [(one.scanner, one.knees, one.ungraded_share) for one in found] == [
        ("new", 0, 1),
        ("old", 4, 0.75),
    ]


def test_shifted_features_are_measured_in_deviations():
    found = measured(200, shift=0.8)
    assert found.feature_shift == pytest.approx(0.8, abs=0.03) and found.warning


def test_another_grade_mix_is_measured_as_total_variation():
    found = measured(200, mix=(0, 0, 0, 0, 1))
    assert found.grade_mix == (0, 0, 0, 0, 1)
    assert found.mix_distance == pytest.approx(0.9) and found.warning


def test_few_knees_give_no_verdict():
    assert measured(29, shift=3).warning is None
