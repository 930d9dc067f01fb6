import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import kda
from kda import onnx_schema
from kda.calibration import calibrating
from kda.calibration.fitting import Head, refit
from kda.calibration.graph import with_head
from kda.card import Decision
from kda.confidence import fit_confidence
from kda.data import load_set
from kda.logistic import softmax
from kda.model import BUNDLED_GRADER
from kda.predictions import Scored, predict
from kda.runtime import Session
from kda.synthetic import draw_knee
from tests.sdk import toy

CLASSES = ("red", "green", "blue")
SIZES = {"train": 12, "val": 2, "test": 10}
ROUNDED = Decision(cuts=(0.5, 1.5, 2.5, 3.5))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("calibration")


@pytest.fixture(scope="module")
def site(folder):
    return load_set(toy.write_set(folder / "site", CLASSES, SIZES), classes=CLASSES)


@pytest.fixture(scope="module")
def biased(folder):
    return kda.Grader(toy.write_model(folder / "biased.onnx", CLASSES, bias=8), threads=1)


@pytest.fixture(scope="module")
def fitted(folder, site, biased):
    return kda.calibrate(site, biased, out=folder / "fitted.onnx")


def test_a_biased_model_is_put_right_and_its_card_says_how(site, biased, fitted):
    assert (fitted.helped, fitted.n) == (True, 42)
    assert kda.evaluate(site, biased).accuracy < 0.6
    found = kda.evaluate(site, fitted.path, split="all")
    assert (found.seen, found.n) == (42, 30)
    assert found.accuracy > 0.9 and found.confidence.coverage > 0.9
    card = kda.Grader(fitted.path).card
    assert card == fitted.card
    assert card.uid != card.calibrated_from == biased.card.uid
    assert (card.validation.figures, card.confidence.images) == (fitted.after, 42)
    assert [(one.name, one.images) for one in card.lineage.sets] == [(site.name, 42)]


def test_a_gain_too_small_to_print_is_not_called_help(fitted):
    slight = replace(fitted, before={"accuracy": 0.8358}, after={"accuracy": 0.8362})
    assert slight.verdict == (
        "Refitting made almost no difference: Accuracy went from 0.836 to 0.836 in "
        "cross-validation on 42 labels. The refitted head is kept, as it is ahead by under 0.001."
    )
    assert replace(slight, helped=False).verdict.startswith("Refitting did not help")
    assert replace(slight, after={"accuracy": 0.837}).verdict.startswith("Refitting helped")


def test_a_model_that_is_right_keeps_its_grades_and_gains_a_confidence(site):
    start = toy.write_model(Path("right.onnx"), CLASSES)
    found = kda.calibrate(site, start, out="new.onnx")
    assert not found.helped and "did not help" in found.verdict
    assert onnx.load("new.onnx").graph == onnx.load(start).graph
    assert found.card.decision == Decision(cuts=None) and found.card.confidence
    assert found.card.lineage.validated and not found.card.lineage.trained


def test_a_head_that_is_kept_gets_the_margin_of_a_validation_split(site):
    start = toy.write_model(Path("right.onnx"), CLASSES)
    misread = (
        replace(one, split="val", grade=(one.grade + (at < 7)) % 3)
        for at, one in enumerate(site.samples)
    )
    site = replace(site, samples=tuple(misread))
    own = Scored.of(kda.evaluate(site, start, split="all").predictions, len(CLASSES))

    card = kda.calibrate(site, start, out="new.onnx").card

    given = own.uncalibrated, own.truth, card.decision, card.task
    assert card.confidence == fit_confidence(*given, groups=own.groups) != fit_confidence(*given)


def test_copies_under_two_names_share_a_fold(site, biased, monkeypatch):
    films, given = site.select("train"), []
    twice = tuple(replace(one, group=f"g{at}") for at, one in enumerate(films * 2))
    monkeypatch.setattr(calibrating, "refit", lambda *one: given.append(one[3]) or refit(*one))

    kda.calibrate(replace(site, samples=twice), biased, out="new.onnx")

    assert given == [[f"g{at}" for at in range(len(films))] * 2]


def test_no_test_image_is_read_and_a_draw_uses_no_other_label(site, biased, monkeypatch):
    opened, read = [], biased.read
    monkeypatch.setattr(biased, "read", lambda path: opened.append(path.name) or read(path))
    kda.calibrate(site, biased, out="all.onnx")
    assert {name.partition("-")[0] for name in opened} == {"train", "val"}
    opened.clear()
    first = kda.calibrate(site, biased, out="few.onnx", labels=24, seed=1)
    assert len(opened) == 24 and all(name.startswith("train") for name in opened)
    samples = (one if one.path.name in opened else replace(one, grade=0) for one in site.samples)
    spoilt = replace(site, samples=tuple(samples))
    assert kda.calibrate(spoilt, biased, out="few.onnx", labels=24, seed=1).card == first.card


def test_images_that_the_model_trained_on_are_no_evidence(site, fitted):
    with pytest.raises(kda.DataError, match="gives 0 from 0, as the model trained on 42"):
        kda.calibrate(site, fitted.path, out="again.onnx")


def test_a_calibrated_file_can_be_calibrated_for_another_site(fitted, tmp_path):
    turned = CLASSES[1:] + CLASSES[:1]
    other = toy.write_set(tmp_path / "other", turned, SIZES, seed=1)
    again = kda.calibrate(other, fitted.path, out="again.onnx")
    assert again.helped and kda.evaluate(other, again.path).accuracy > 0.9
    assert onnx.load(again.path).graph.ByteSize() == onnx.load(fitted.path).graph.ByteSize()


def test_labels_that_lack_a_class_are_refused(site, biased):
    narrow = replace(site, samples=tuple(one for one in site.samples if one.grade < 2))
    with pytest.raises(kda.DataError, match="include no blue"):
        kda.calibrate(narrow, biased, out="new.onnx")
    assert not Path("new.onnx").exists()


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--out", "start.onnx"], 2, "is the starting model"),
        (["--out", "labels.csv"], 2, "end in .onnx"),
        (["--out", "start.onnx/new.onnx"], 2, "Cannot write"),
        (["--out", "new.onnx", "--seed", 1], 2, "add --labels"),
        (["--out", "new.onnx", "--labels", 37], 2, "ask for 1 to 36"),
        (["--out", "new.onnx", "--labels", 19], 3, "needs 20 labels"),
    ],
)
def test_the_command_refuses_in_a_sentence(kda_command, folder, site, options, code, said):
    start = toy.write_model(Path("start.onnx"), CLASSES)
    ended, out, err = kda_command(
        "calibrate", folder / "site/labels.csv", "--model", start, *options
    )
    assert (ended, out) == (code, "") and said in err


def test_the_command_says_what_it_did(kda_command, folder, site, biased):
    options = "--model", folder / "biased.onnx", "--out", "new.onnx"
    code, out, _ = kda_command("calibrate", folder / "site/labels.csv", *options)
    assert code == 0 and "42 used, 0 refused" in out and "Refitting helped: Accuracy" in out


def test_the_command_needs_only_the_plain_install(folder, fitted):
    absent = ["torch", "onnx", "scipy", "sklearn", "matplotlib"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    program += "from kda_cli.app import main; main()"
    options = "--model", folder / "biased.onnx", "--out", "new.onnx", "--json"
    command = [sys.executable, "-c", program, "calibrate", folder / "site/labels.csv", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["after"] == fitted.after


def test_the_bundled_graph_itself_answers_with_the_new_heads():
    rng = np.random.default_rng(0)
    content, card = BUNDLED_GRADER.read_bytes(), kda.Grader(threads=1).card
    assert onnx.load_from_string(onnx_schema.parse(content).SerializeToString()) == onnx.load(
        BUNDLED_GRADER
    )
    height, width = card.preprocessing.shape
    images = np.array([np.resize(draw_knee(one, "a", rng), (height, width)) for one in (0, 4)])
    probabilities, features, maps = Session(content, provider="cpu", threads=1)(images)
    sizes = []
    for sharpness in (0.6, 1.3):
        head = Head(sharpness, rng.normal(0, 0.03, (features.shape[1], 5)), rng.normal(size=5))
        content = with_head(content, head)
        onnx.checker.check_model(content, full_check=True)
        new, same, new_maps = Session(content, provider="cpu", threads=1)(images)
        np.testing.assert_allclose(new, head(probabilities, features), atol=1e-4)
        np.testing.assert_allclose(same, features, atol=1e-5)
        expected = sharpness * maps.mean(axis=(2, 3)) + features @ head.weights
        np.testing.assert_allclose(new_maps.mean(axis=(2, 3)), expected, atol=1e-3)
        probabilities, maps = new, new_maps
        sizes.append(len(content))
    assert sizes[0] == sizes[1]


def overgraded(rng, count):
    """The outputs of a network that grades 0.7 too high, and the labels."""
    truth = np.arange(count) % 5
    seen = truth + rng.normal(0.7, 0.5, count)
    features = np.column_stack([seen, rng.normal(size=(count, 20)), np.zeros(count)])
    return softmax(-((np.arange(5) - seen[:, None]) ** 2)), features, truth


def test_thirty_labels_remove_a_shift_in_grades():
    rng = np.random.default_rng(0)
    fit = refit(*overgraded(rng, 30), list(map(str, range(30))), ROUNDED, ordinal=True)
    probabilities, features, truth = overgraded(rng, 2000)
    errors = fit.decision.grades(fit.head(probabilities, features)) - truth
    assert abs(errors.mean()) < 0.2 and abs(errors).mean() < 0.45


def test_copies_of_one_patient_cannot_vouch_for_each_other():
    rng = np.random.default_rng(0)
    features, truth = rng.normal(size=(30, 60)).repeat(4, axis=0), np.arange(30).repeat(4) % 2
    even, likeliest = np.full((120, 2), 0.5), Decision(cuts=None)
    patients, images = ([str(at // size) for at in range(120)] for size in (4, 1))
    honest, leaky = (
        refit(even, features, truth, one, likeliest, False) for one in (patients, images)
    )
    assert (honest.after == truth).mean() < 0.75 < (leaky.after == truth).mean()


def test_mild_labels_do_not_pull_severe_grades_down():
    rng = np.random.default_rng(0)
    mild = np.concatenate([np.arange(grade, 200, 5)[:n] for grade, n in enumerate((32, 14, 5, 1))])
    labelled = (one[mild] for one in overgraded(rng, 200))
    fit = refit(*labelled, list(map(str, mild)), ROUNDED, ordinal=True)
    probabilities, features, truth = overgraded(rng, 2000)
    grades = fit.decision.grades(fit.head(probabilities, features))
    assert grades[truth == 0].mean() < 0.4
    assert grades[truth == 4].mean() > 3.5


def test_a_grade_with_no_labels_is_not_unlearned(monkeypatch):
    """The network is unsure but right, for an even mix of grades."""
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 5
    seen = truth + rng.normal(size=200)
    outputs = softmax(-((np.arange(5) - seen[:, None]) ** 2) / 2), seen[:, None]
    mild = np.flatnonzero(truth < 3)
    monkeypatch.setattr("kda.calibration.fitting.helped", lambda *_: True)

    fit = refit(*(one[mild] for one in (*outputs, truth)), list(map(str, mild)), ROUNDED, True)

    severe = [answers[truth > 2, 3:].sum() for answers in (outputs[0], fit.head(*outputs))]
    assert severe[1] > 0.8 * severe[0]
    grades = fit.decision.grades(fit.head(*outputs))
    assert (grades[truth > 2] > 2).mean() > 0.7


def test_real_mild_labels_keep_more_severe_grades_with_the_offsets(real_data, monkeypatch):
    train, grader = load_set(real_data / "mexp1").select("train"), kda.Grader()
    mild, severe = [], []
    for grade, count in enumerate((32, 14, 5, 1, 0)):
        knees = [one for one in train if one.grade == grade][::3]
        mild += knees[:count]
        severe += knees[-20:] if grade > 2 else []
    mild, severe = (Scored.of(predict(grader, one, all_outputs=True), 5) for one in (mild, severe))

    def mean_grade():
        fit = calibrating.refit_on(mild, grader.card)
        return fit.decision.grades(fit.head(severe.uncalibrated, severe.features)).mean()

    monkeypatch.setattr("kda.calibration.fitting.helped", lambda *_: True)
    kept = mean_grade()
    monkeypatch.setattr("kda.calibration.fitting.scarcity", lambda _: 0)
    assert kept > mean_grade() + 0.05
