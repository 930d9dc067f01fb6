import json
import shutil
from dataclasses import replace

import pytest
import torch

import kda
from kda import grader
from kda_export import report
from kda_export.grader import Export
from kda_models import Run
from tests.sdk.report.reading import section, text


@pytest.fixture
def run(demo, tmp_path):
    copy = Run(shutil.copytree(demo.run.folder, tmp_path / "run"))
    (copy.folder / "model.onnx").unlink(missing_ok=True)
    return copy


@pytest.fixture
def exports(demo, monkeypatch):
    """The runs that were exported. The demo's file stands in for tracing each again."""
    exported = []

    def export(run):
        exported.append(run)
        path = shutil.copy(demo.model, run.folder / "model.onnx")
        return Export(path, kda.Grader(path).card, "")

    monkeypatch.setattr(report, "export", export)
    return exported


def test_a_run_is_reported_from_its_validation_splits(run, exports, monkeypatch):
    read, opened = grader.read, set()
    monkeypatch.setattr(grader, "read", lambda path, **k: opened.add(path) or read(path, **k))
    path = report.report_run(run, command=["kda", "adapt", "--target", "/home/jane/site"])
    page = path.read_text(encoding="utf-8")

    assert (path, exports) == (run.folder / "report.html", [run])
    assert opened == {
        one.path for part in run.members.values() for one in part if one.split == "val"
    }
    assert "<title>Knee grading report: synthetic-b (val)" in page
    assert "Validation figures are optimistic" in text(section(page, "verdict"))
    assert "second set is synthetic-a" in text(section(page, "features"))
    assert "kda adapt --target .../site" in page

    outcome, training = run.outcome, section(page, "training")
    assert f"synthetic-b, after {outcome.after['target']['qwk']:.3f}" in text(training)
    assert f"synthetic-a, before {outcome.before['source']['qwk']:.3f}" in text(training)
    assert training.count("<img") == 2
    log = (run.folder / "log.jsonl").read_text().splitlines()
    kept = json.loads(log[outcome.best_epoch - 1])["screening"]
    row = (
        f"KL 2 {kept['difficulty'][2]:.2f} {kept['core'][2]} {kept['adapt'][2]} {kept['spill'][2]}"
    )
    assert row in text(section(page, "screening"))


@pytest.mark.parametrize(
    "found", ["own", "damaged", "other weights", "other head", "other history"]
)
def test_only_the_runs_own_export_is_reused(run, demo, exports, monkeypatch, found):
    for step in ("evaluate", "write_predictions", "write_report"):
        monkeypatch.setattr(report, step, lambda *_, **__: None)
    model = shutil.copy(demo.model, run.folder / "model.onnx")
    trained = run.trained()
    if found == "damaged":
        model.write_text("damaged")
    elif found == "other weights":
        trained = replace(trained, network=Run(run.folder / "source").trained().network)
    elif found == "other head":
        with torch.no_grad():
            trained.network.head.weight.neg_()
    elif found == "other history":
        trained = replace(trained, lineage=Run(run.folder / "source").trained().lineage)
    trained.save(run.folder / "model.safetensors")
    report.report_run(run)
    assert len(exports) == (found != "own")


def test_a_damaged_log_is_named(run):
    (run.folder / "log.jsonl").write_text("{")
    with pytest.raises(kda.RunError, match=r"log\.jsonl"):
        report.report_run(run)
