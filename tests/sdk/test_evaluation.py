import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import kda
from kda import fingerprints, predictions, verdicts
from kda.card import Lineage
from kda.comparison import compare
from kda.data import LabelledSet, load_set
from kda.prediction_table import write_predictions
from kda.reading import read
from kda.synthetic import write_set
from tests.sdk.predictions import REASON, REFUSED, SEEN, evaluation, sample

TRUTH = [0, 1, 2, 3, 4] * 40


@pytest.fixture(scope="module")
def grader():
    return kda.Grader(locate=False, threads=1)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    splits = {"train": 1, "val": 1, "test": 2}
    return load_set(write_set(tmp_path_factory.mktemp("drawn"), "a", per_grade=splits))


def off_by(distance, every):
    """`TRUTH` with every so-manyth grade raised, as far as the scale allows."""
    return [min(grade + distance * (at % every == 0), 4) for at, grade in enumerate(TRUTH)]


def test_the_test_split_is_scored_as_the_grader_grades_it(grader, drawn):
    found = kda.evaluate(drawn, grader)
    expected = np.zeros((5, 5), int)
    for one in drawn.select("test"):
        expected[one.grade, grader.grade(one.path).knees[0].grade] += 1
    assert (found.split, found.n, found.confusion) == ("test", 10, expected.tolist())
    assert kda.evaluate(replace(drawn, own_split=False), grader).n == 20


@pytest.mark.parametrize(
    ("grades", "sides", "noted"),
    [((0, 3), (None, None), 1), ((3, 3), (None, None), 0), ((0, 3), ("left", "right"), 0)],
)
def test_copies_with_different_grades_are_mentioned(grader, drawn, tmp_path, grades, sides, noted):
    first, *others = drawn.select("test")
    paths = first.path, first.path.copy(tmp_path / "copy.png")
    copies = (
        replace(first, path=path, grade=grade, side=side)
        for path, grade, side in zip(paths, grades, sides, strict=True)
    )
    found = kda.evaluate(replace(drawn, samples=(*copies, *others)), grader)
    assert found.n == 11
    notes = [one.partition(",")[0] for one in found.cautions if "copies" in one]
    assert notes == ["Identical copies of 1 image carry different grades"] * noted


def test_copies_of_a_film_are_no_further_evidence(grader, drawn):
    films = drawn.select("test")
    sixfold = tuple(replace(one, group=f"g{at}") for at, one in enumerate(films * 6))

    once, copied = (kda.evaluate(replace(drawn, samples=one), grader) for one in (films, sixfold))

    assert (copied.n, copied.patients, copied.conclusive) == (60, 10, False)
    assert copied.qwk_interval == pytest.approx(once.qwk_interval)
    assert compare(copied, copied).figures["qwk"].difference == 0


@pytest.mark.parametrize("kind", [fingerprints.of_texture, fingerprints.of_edges])
def test_images_that_the_model_saw_are_left_out_or_flagged(kind, grader, drawn, monkeypatch):
    def prints(split):
        images = (fingerprints.fingerprint(read(one.path)) for one in drawn.select(split))
        return b"".join(map(kind, images))

    lineage = Lineage(trained=prints("train"), validated=prints("val"))
    monkeypatch.setattr(kda.Grader, "card", grader.card.model_copy(update={"lineage": lineage}))

    def counts(**options):
        found = kda.evaluate(drawn, grader, **options)
        assert any("optimistic" in line for line in found.cautions) == bool(found.familiar)
        return found.n, found.seen, found.familiar

    assert counts(split="all") == (10, 10, 0)
    assert counts(split="val") == (5, 0, 5)
    assert counts(split="train", include_seen=True) == (5, 0, 5)
    with pytest.raises(kda.DataError, match="seen every image"):
        kda.evaluate(drawn, grader, split="train")


def test_a_label_is_scored_against_its_side_or_else_the_worse_knee(grader, drawn, monkeypatch):
    knees = tuple(
        kda.Knee(grade, (0.2,) * 5, side, (0, 0, 1, 1))
        for grade, side in [(1, "right"), (3, "left")]
    )
    monkeypatch.setattr(grader, "grade", lambda *_, **__: kda.Result("", "graded", None, knees))
    path = drawn.samples[0].path
    samples = tuple(sample(0, path=path, side=side) for side in ("right", "left", None))
    found = kda.evaluate(LabelledSet("both", samples, own_split=True), grader)
    assert [one.grade for one in found.predictions] == [1, 3, 3]


def test_an_unreadable_image_counts_as_refused(grader, drawn, tmp_path):
    samples = (*drawn.select("test")[:2], sample(99, path=tmp_path / "gone.png"))
    found = kda.evaluate(replace(drawn, samples=samples), grader)
    assert (found.n, found.refused) == (2, 1)
    assert "gone" not in json.dumps(found.to_dict())


def test_no_pixels_and_few_features_are_kept(grader, drawn, monkeypatch):
    monkeypatch.setattr(predictions, "MOST_FEATURES", 3)
    made = kda.evaluate(drawn, grader).predictions
    assert sum(one.features is not None for one in made) == 3
    assert all(one.knee.evidence is None for one in made)


def test_figures_of_a_known_case():
    found = evaluation([0, 1, 2, 2, 4, 3, 3], [0, 2, 2, 1, 2, REFUSED, SEEN])
    assert (found.n, found.refused, found.seen, found.refusals) == (5, 1, 1, {REASON: 1})
    assert (found.accuracy, found.within_one, found.mae, found.bias) == (0.4, 0.8, 0.8, -0.4)
    assert (found.sensitivity, found.specificity) == (2 / 3, 0.5)
    assert found.auc == pytest.approx(3.5 / 6)
    assert found.recall == [1, 0, 0.5, None, 0]
    assert "1 knee (16.7%) that got no grade" in found.cautions[0]


@pytest.mark.parametrize(
    ("truth", "answers"),
    [([2] * 60, [2] * 60), ([2] * 60, [1, 2] * 30), ([0, 4], [REFUSED] * 2)],
    ids=["undefined", "one true grade", "all refused"],
)
def test_sets_that_allow_no_conclusion(truth, answers):
    found = evaluation(truth, answers)
    assert not found.conclusive
    assert found.verdict.startswith("No conclusion")
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_perfect_score_on_few_patients_is_no_conclusion():
    found = evaluation(TRUTH, TRUTH, group=[f"p{at // 20}" for at in range(200)])
    assert (found.qwk, found.patients, found.knees_needed) == (1, 10, 1000)
    assert "too small" in found.verdict and "roughly 1,000" in found.verdict


def test_the_size_asked_for_is_about_enough():
    truth, answers = TRUTH[:60], off_by(3, 2)[:60]
    times = evaluation(truth, answers).knees_needed / 60
    assert times > 2
    low, high = evaluation(truth * round(times), answers * round(times)).qwk_interval
    assert high - low == pytest.approx(verdicts.WIDEST_INTERVAL, rel=0.15)


def test_the_verdict_admits_a_lower_band():
    sound = evaluation(TRUTH, TRUTH)
    assert sound.verdict == "Agreement with the reference grades is strong."
    assert sound.cautions == []
    doubtful = replace(sound, qwk=0.82, qwk_interval=(0.75, 0.88))
    assert doubtful.verdict.endswith("is strong, but may be only moderate.")


def test_overgrading_is_named():
    assert evaluation(TRUTH, off_by(1, 1)).cautions == [
        "The model grades higher than the reference, by 0.80 grades on average.",
        "The model grades 50% of KL 0 and 1 knees as KL 2 or more.",
    ]


def test_ranges_and_flags_are_checked_against_the_labels():
    plain = evaluation(TRUTH, off_by(2, 2))
    assert (plain.confidence.coverage, plain.confidence.unflagged_qwk) == (None, None)
    assert plain.confidence.ece == pytest.approx(0, abs=1e-9)
    ranged = [
        replace(one, knee=replace(one.knee, candidates=(one.grade,), needs_review=at % 2 == 0))
        for at, one in enumerate(plain.predictions)
    ]
    found = kda.Evaluation.of(ranged, name="site", split="test", model="2.25.1")
    trust = found.confidence
    assert (trust.coverage, trust.candidates, trust.unflagged) == (0.6, 1, 0.5)
    assert (trust.unflagged_qwk, trust.unflagged_accuracy) == (1, 1)
    assert any("only 60% of knees here, not 90%" in line for line in found.cautions)
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_comparison_is_paired_and_symmetric():
    answers = off_by(2, 3)
    ours = evaluation(TRUTH, TRUTH[:30] + answers[30:])
    theirs = evaluation(TRUTH, answers)
    assert ours.qwk_interval[0] < theirs.qwk_interval[1]
    found = compare(ours, theirs)
    assert found.figures["qwk"].difference == pytest.approx(ours.qwk - theirs.qwk)
    assert (found.verdict, compare(theirs, ours).verdict) == ("better", "worse")
    assert compare(ours, ours).verdict == "cannot tell"


def test_a_comparison_leaves_out_what_either_model_saw():
    found = compare(evaluation(TRUTH, TRUTH), evaluation(TRUTH, [SEEN] * 100 + [0] * 100))
    assert (found.n, found.seen, found.figures["accuracy"].other) == (100, 100, 0.2)


def test_refusing_cannot_win_a_comparison():
    theirs = evaluation(TRUTH, off_by(1, 2))
    shy = evaluation(TRUTH, [REFUSED] * 50 + TRUTH[50:])
    for found in (compare(shy, theirs), compare(theirs, shy)):
        assert (found.verdict, found.n) == ("cannot tell", 150)
        assert "refused 50 knees" in found.reason
    assert compare(shy, theirs).refused_by_this == compare(theirs, shy).refused_by_other == 50
    assert compare(evaluation(TRUTH, [*TRUTH[:2], REFUSED, *TRUTH[3:]]), theirs).verdict == "better"


@pytest.mark.parametrize("answers", [[0] * 10, [REFUSED] * 10])
def test_few_knees_decide_no_comparison(answers):
    found = compare(evaluation(TRUTH[:10], TRUTH[:10]), evaluation(TRUTH[:10], answers))
    assert found.verdict == "cannot tell"
    json.dumps(found.to_dict(), allow_nan=False)


def test_different_sets_cannot_be_compared():
    with pytest.raises(kda.UsageError, match="same set"):
        compare(evaluation([0, 1], [0, 1]), evaluation([1, 0], [0, 1]))


def test_the_table_has_a_row_for_each_knee_and_no_formula(tmp_path):
    paths = ["/home/films/=1+1.png", '/home/films/b/膝, "x".png', "/home/films/\udcff.png"]
    write_predictions(tmp_path / "out.csv", evaluation([1, 2, 3], [0, REFUSED, SEEN], path=paths))
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    keys = ["case", "file", "reference_grade", "status", "model_grade", "p_KL0", "reason"]
    assert [[row[key] for key in keys] for row in rows] == [
        ["1", "'=1+1.png", "1", "scored", "0", "0.600000", ""],
        ["2", 'b/膝, "x".png', "2", "refused", "", "", REASON],
        ["3", "\\udcff.png", "3", "seen", "", "", ""],
    ]


def test_the_table_replaces_only_its_own_kind(tmp_path):
    earlier = "case,file,side,group,split,reference_grade,status,model_grade,p_KL0,reason"
    (tmp_path / "out.csv").write_text(earlier)
    found = evaluation([0], [0])
    for _ in range(2):
        write_predictions(tmp_path / "out.csv", found)
    (tmp_path / "labels.csv").write_text("file,grade\n")
    with pytest.raises(kda.UsageError, match="not a table of predictions"):
        write_predictions(tmp_path / "labels.csv", found)
    assert (tmp_path / "labels.csv").read_text() == "file,grade\n"
