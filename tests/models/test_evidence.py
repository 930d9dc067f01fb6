"""No figure, verdict or confidence may rest on what a model has learned."""

import csv
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kda
from kda import DataError, RunError, UsageError
from kda.data import load_set
from kda.report import mistakes
from kda_export import export
from kda_export.evidence import Evidence
from kda_export.report import report_run
from kda_models import Run, adapt, make_recipe, train, trial
from kda_models.methods import Method
from kda_models.network import Network
from tests.sdk.report.reading import text
from tests.tiny import RECIPE as TINY

RECIPE = make_recipe(replace(TINY, never_worse=True), epochs=1, surroundings=False)
FEW = replace(RECIPE, few_labels=300)


def film(number):
    """Noise, which is quick to make and unlike any other."""
    pixels = np.random.default_rng(number).integers(0, 256, (96, 96), np.uint8)
    Image.fromarray(pixels).save(f"{number}.png")
    return f"{number}.png"


def table(name, **splits):
    """Films whose numbers differ by 1,000 are one patient's."""
    rows = (
        f"{film(number)},{number % 5},p{number % 1000},{split}\n"
        for split, numbers in splits.items()
        for number in numbers
    )
    Path(f"{name}.csv").write_text("file,grade,patient,split\n" + "".join(rows))
    return f"{name}.csv"


@pytest.fixture(autouse=True)
def _adapting_helps(monkeypatch):
    monkeypatch.setattr(trial, "helped", lambda *_: True)


@pytest.fixture
def start():
    """It has learned the films 0 to 39."""
    first = table("first", train=range(40), val=range(900, 905))
    return train(first, recipe=RECIPE, weights="random").folder


def judged(run):
    """The films on which the run's figures, card and confidence rest."""
    card = export(run).card
    assert card.validation.figures == pytest.approx(run.outcome.after.get("target", {}), abs=0.1)
    assert (card.confidence.images if card.confidence else 0) == card.validation.images
    evidence = Evidence.of(run, card.lineage.trained)
    films = evidence.knees.samples if evidence.validates else evidence.folded
    assert len(films) == card.validation.images
    return sorted(int(one.path.stem) for one in films)


def test_validation_leaves_out_the_patients_that_the_start_learned(start):
    site = table("site", train=range(100, 120), val=[*range(10), 1000, 1001, *range(200, 225)])

    run = adapt(None, site, recipe=RECIPE, start=start)

    assert judged(run) == list(range(200, 225))
    assert (run.outcome.helped, run.outcome.folds) == (True, 0)


def test_validation_leaves_out_what_a_teacher_learned(start):
    site = table("site", train=range(100, 120), val=range(20))

    assert train(site, recipe=RECIPE, weights="random", teacher=start).outcome.after == {}


def test_too_few_labels_to_show_harm_are_refused_before_training(start):
    site = table("site", train=range(100, 118), val=[200])
    with pytest.raises(DataError, match="needs 20 to learn from, and site gives 19"):
        adapt(None, site, recipe=FEW, start=start, out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(("grades", "share"), [(5, 1), (4, 0.64), (2, 0.16)])
def test_labels_that_lack_grades_keep_less_of_the_change(grades, share, start, monkeypatch):
    site = table("site", train=[n for n in range(100, 150) if n % 5 < grades], val=[200])
    kept = adapt(None, site, recipe=FEW, start=start)
    monkeypatch.setattr(Network, "draw_back", lambda *_: None)
    whole = adapt(None, site, recipe=FEW, start=start)

    before, after, full = (run.trained().network.state_dict() for run in (Run(start), kept, whole))
    for name in "backbone.layer4.0.conv1.weight", "backbone.layer4.0.bn1.running_var", "head.bias":
        assert not full[name].equal(before[name])
        assert after[name].allclose(before[name].lerp(full[name], share), atol=1e-6)


def test_a_grown_table_is_judged_by_cross_validation_on_its_new_films(start):
    site = table("site", train=[*range(20), *range(100, 120)], val=[*range(20, 40), 120, 121])

    run = adapt(None, site, recipe=RECIPE, start=start)

    assert judged(run) == list(range(100, 122))
    assert (run.outcome.helped, run.outcome.folds) == (True, 2)


def test_a_few_new_films_judge_nothing(start):
    run = adapt(None, table("site", train=range(20), val=range(20, 43)), recipe=RECIPE, start=start)

    assert judged(run) == []
    assert run.outcome.helped is None


@pytest.mark.parametrize(("recipe", "first"), [(RECIPE, 210), (FEW, 110)])
def test_films_that_the_source_also_holds_are_no_evidence(recipe, first, start):
    pooled = table("pooled", train=[*range(100, 110), *range(200, 210)], val=range(900, 905))
    site = table("site", train=range(100, 120), val=range(200, 230))

    run = adapt(pooled, site, recipe=recipe, start=start)

    assert judged(run) == [one for one in (*range(110, 120), *range(210, 230)) if one >= first]


def test_validation_leaves_out_copies_of_training_films(start):
    site = table("site", train=range(100, 120), val=range(200, 225))
    shutil.copy("100.png", "200.png")

    assert judged(adapt(None, site, recipe=RECIPE, start=start)) == list(range(201, 225))


def test_validation_leaves_out_the_other_films_of_training_patients(start):
    site = table("site", train=range(100, 120), val=[*range(1100, 1110), *range(200, 225)])

    run = adapt(None, site, recipe=RECIPE, start=start)

    assert judged(run) == list(range(200, 225))
    assert "Scored: 25 knees. Refused: 0. Left out because the model saw them in training: 10" in (
        text(report_run(run).read_text())
    )


def test_a_draw_of_labels_does_not_hide_a_learned_patient(start):
    site = table("site", train=[*range(15), *range(1000, 1015), *range(100, 140)], val=[300])

    run = adapt(None, site, recipe=RECIPE, start=start, labels=45)

    drawn = [int(one.path.stem) for one in run.members["target"]]
    assert any(one - 1000 in set(range(15)) - set(drawn) for one in drawn)
    assert judged(run) == sorted(one for one in drawn if 100 <= one < 140)


def test_patients_that_the_source_may_share_are_warned_of(start, caplog):
    source = table("source", train=range(1100, 1110), val=[900])
    adapt(source, table("site", train=range(100, 120), val=[200]), recipe=RECIPE, start=start)
    assert "10 patient identifier(s) of site are also in the training split" in caplog.text


def test_the_report_of_folds_accounts_for_every_label(start, monkeypatch):
    monkeypatch.setattr(trial, "helped", lambda *_: False)
    site = table("site", train=[*range(4), *range(100, 125)], val=[125], test=[126])
    Image.new("L", (96, 96)).save("100.png")

    run = adapt(None, site, recipe=FEW, start=start)

    page = text(report_run(run).read_text())
    assert "25 knees. Refused: 1. Left out because the model saw them in training: 4" in page
    assert "are optimistic" in page and "Adapting did not help" in page
    with (run.folder / "report.csv").open(encoding="utf-8-sig") as file:
        rows = {row["case"]: row for row in csv.DictReader(file)}
    cases = re.findall(r"Reference KL (\d), model KL (\d) \(p = [\d.]+\) · case (\d+)", page)
    assert cases and all(
        (rows[case]["reference_grade"], rows[case]["model_grade"]) == (truth, grade)
        for truth, grade, case in cases
    )


def test_an_error_of_a_fold_alone_shows_its_crop(start):
    grader = kda.Grader(export(start).path)
    found = kda.evaluate(table("site", test=[100]), grader)
    (one,) = found.predictions
    by_fold = replace(one, knee=replace(one.knee, grade=1 if one.grade != 1 else 2))

    (mistake,) = mistakes.worst(replace(found, predictions=(by_fold,)), grader, identifiers=False)

    assert len(mistake.pictures) == 1


def test_a_run_does_not_resume_from_another_start(start, monkeypatch):
    site = table("site", train=range(100, 120), val=range(200, 205))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Method, "validate", lambda *_: 1 / 0)
        adapt(None, site, recipe=RECIPE, start=start)
    shutil.rmtree(start)
    train(
        table("other", train=range(50, 70), val=[900]), recipe=RECIPE, weights="random", out=start
    )

    with pytest.raises(RunError, match=r"The model in .* has changed"):
        adapt(None, site, recipe=RECIPE, start=start)


def test_a_start_of_other_pictures_keeps_its_size():
    site = table("site", train=range(20), val=range(20, 25))
    options = {"task": "ordinal", "weights": "random"}
    first = train(site, recipe=make_recipe(RECIPE, size=32), **options).folder

    assert train(site, recipe=RECIPE, start=first, **options).settings.preprocessing.width == 32
    with pytest.raises(UsageError, match="pictures of 32 pixels"):
        train(site, recipe=make_recipe(RECIPE, size=48), start=first, **options)


def test_a_start_that_is_kept_gets_the_margin_of_a_validation_split(start, monkeypatch):
    monkeypatch.setattr(trial, "helped", lambda *_: False)
    run = adapt(None, table("site", train=range(100, 120), val=[1100]), recipe=FEW, start=start)

    groups = Evidence.of(run, run.trained().lineage.trained).groups

    assert (len(groups), len(set(groups))) == (21, 20)


def test_evaluating_leaves_out_the_other_films_of_a_learned_patient(start):
    site = load_set(table("site", test=[*range(5), *range(1000, 1010), *range(100, 110)]))

    found = kda.evaluate(site, export(start).path)

    assert (found.n, found.seen) == (15, 10)


@pytest.mark.parametrize("change", ["image", "blank", "patient"])
def test_a_run_does_not_resume_on_other_images_or_patients(change, start, monkeypatch):
    splits = {"train": range(100, 121), "val": range(200, 205)}
    site = table("site", **splits)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Method, "validate", lambda *_: 1 / 0)
        adapt(None, site, recipe=RECIPE, start=start)

    if change == "image":
        shutil.copy(film(500), "110.png")
    elif change == "blank":
        Image.new("L", (96, 96)).save("110.png")
    else:
        Path(site).write_text(Path(site).read_text().replace("p110", "p109"))
    with pytest.raises(RunError, match=r"110\.png or its patient has changed"):
        adapt(None, site, recipe=RECIPE, start=start)

    assert adapt(None, table("site", **splits), recipe=RECIPE, start=start).finished


def test_export_refuses_another_image_under_the_same_name(start):
    Image.open("900.png").convert("RGB").save("900.png")
    assert export(start).path.exists()

    shutil.copy(film(500), "900.png")
    with pytest.raises(DataError, match=r"900\.png is not the image"):
        export(start)


def test_a_learned_film_in_another_split_rules_out_its_patient(start):
    site = table("site", train=range(10), val=[50], test=[*range(1000, 1010), *range(100, 115)])

    found = kda.evaluate(site, export(start).path)

    assert (found.n, found.seen) == (15, 10)


def test_a_negative_of_a_learned_film_is_seen(start):
    site = table("site", test=[*range(10), *range(100, 115)])
    for number in range(10):
        Image.fromarray(255 - np.asarray(Image.open(f"{number}.png"))).save(f"{number}.png")

    assert kda.evaluate(site, export(start).path).seen == 10


def test_evaluating_counts_images_with_no_label(start, caplog):
    site = Path(table("site", test=range(100, 110)))
    site.write_text(site.read_text().replace("103.png,3", "103.png,"))

    assert kda.evaluate(site, export(start).path).n == 9
    assert "1 image(s) of site have no label" in caplog.text
