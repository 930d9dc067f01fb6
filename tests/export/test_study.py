import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import kda
from kda_export import compare, study
from kda_export.report import report_run
from kda_export.study_table import Graded, Scores, tabulate
from kda_models import Run
from tests.tiny import OPTIONS, RECIPE


def test_a_comparison_resumes_grows_and_keeps_to_one_budget(tiny_sets, monkeypatch):
    options = OPTIONS | {"split": "val+test", "recipe": replace(RECIPE, few_labels=300)}
    compare(*tiny_sets, ["source-only", "merge"], "study", seeds=1, **options)
    trained, adapt = [], study.adapt
    monkeypatch.setattr(study, "adapt", lambda *a, **k: trained.append(k["seed"]) or adapt(*a, **k))

    table = compare(*tiny_sets, ["source-only", "merge"], "study", seeds=2, **options)

    assert trained == [1119]
    assert {one.split for one in Run.open("study/merge/1119").members["target"]} == {"train"}
    assert not Path("runs").exists()
    assert [(row["method"], row["runs"]) for row in table.rows] == [
        ("source-only", 1),
        ("merge", 2),
    ]
    scored = [
        kda.evaluate(tiny_sets[1], model, split="val+test").qwk
        for model in Path("study/merge").glob("*/model.onnx")
    ]
    merge = list(csv.DictReader(Path("study/table.csv").read_text().splitlines()))[1]
    assert float(merge["qwk"]) == pytest.approx(np.mean(scored))
    assert Path("study/table.md").read_text() == table.markdown()
    with pytest.raises(kda.RunError, match="other data or settings"):
        compare(*tiny_sets, ["merge"], "study", **options | {"labels": 10})


@pytest.mark.parametrize("name", ["magic", "merge+no-such", "merge+no-divergence"])
def test_a_bad_method_is_refused_before_any_training(name, tiny_sets, kda_command):
    source, target = tiny_sets
    code, _, error = kda_command(
        "compare", "--source", source, "--target", target, "--out", "study", "--methods", name
    )
    assert code == kda.UsageError.exit_code
    assert "method" in error
    assert not Path("study").exists()


def test_the_table_pairs_runs_by_seed_and_counts_a_collapse():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 5, 60)

    def run(noise):
        grades = (truth + rng.normal(0, noise, 60)).round().clip(0, 4).astype(int)
        samples = [
            Graded(*pair, f"g{at}", "test")
            for at, pair in enumerate(zip(truth, grades, strict=True))
        ]
        return Scores(samples=samples), cohen_kappa_score(truth, grades, weights="quadratic")

    (plain, plain_qwk), (better, better_qwk) = (
        zip(*(run(noise) for _ in range(3)), strict=True) for noise in (1.5, 0.4)
    )

    table = tabulate(
        {"plain": plain, "better": [*better[:2], Scores(collapsed=True)]},
        5,
        ordinal=True,
        split="test",
    )

    first, second = table.rows
    assert first["deviation"] == pytest.approx(np.std(plain_qwk, ddof=1))
    assert second["difference"] == pytest.approx(np.mean(better_qwk[:2]) - np.mean(plain_qwk[:2]))
    assert 0 < second["difference_low"] < second["difference"] < second["difference_high"]
    assert "2, 1 collapsed" in table.markdown()
    assert "Split: test. Images scored: 60; refused or learned: 0." in table.markdown()


def test_a_run_without_the_locator_is_scored_on_whatever_it_learned_from(tiny_sets, monkeypatch):
    monkeypatch.setattr(
        "kda.grader.require_crop", lambda *_: pytest.fail("looked for a whole film")
    )

    compare(*tiny_sets, ["target-only"], "study", seeds=1, **OPTIONS)

    (settings,) = Path("study").rglob("settings.json")
    assert report_run(settings.parent).exists()


def test_a_comparison_scores_its_own_export_and_notices_other_images(tiny_sets):
    source, target = tiny_sets[0], shutil.copytree(tiny_sets[1], "site")
    compare(source, target, ["target-only"], "study", seeds=1, **OPTIONS)
    theirs = Path("study/target-only/1118/model.onnx")
    theirs.write_bytes(b"the user's export")

    table = compare(source, target, ["target-only"], "study", seeds=1, split="test", **OPTIONS)

    assert (table.rows[0]["split"], theirs.read_bytes()) == ("test", b"the user's export")
    shutil.copyfile(*(next(Path(one).glob("val/0/*")) for one in (source, target)))
    with pytest.raises(kda.RunError, match="An image or its patient has changed"):
        compare(source, target, ["target-only"], "study", seeds=1, **OPTIONS)
