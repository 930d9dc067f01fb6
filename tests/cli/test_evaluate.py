import csv
import json
import subprocess
import sys

import pytest

from kda.model import BUNDLED_GRADER
from kda.synthetic import write_set
from tests.sdk.report.reading import section, text

QUICK = ["--no-locate", "--threads", "1"]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home") / "drawn"
    return write_set(folder, "a", per_grade={"train": 1, "val": 1, "test": 1})


def without_the_extra(folder, *arguments):
    """Run `kda` in a process that cannot import the report's libraries."""
    program = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("matplotlib", "jinja2", "sklearn", "torch"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from kda_cli.app import main
main()
"""
    command = [sys.executable, "-c", program, *map(str, arguments), *QUICK]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_json_csv_and_report_tell_one_story(kda_command, drawn, tmp_path):
    files = ["--csv", "knees.csv", "--report", tmp_path / "new" / "r.html"]
    code, out, _ = kda_command(
        "evaluate", drawn, "--json", "--against", BUNDLED_GRADER, *files, *QUICK
    )
    found = json.loads(out)
    assert (code, found["n"], found["refused"], found["conclusive"]) == (0, 5, 0, False)
    assert {"qwk", "qwk_interval", "mae", "macro_f1", "balanced_accuracy"} <= set(found)
    assert found["against"]["verdict"] == "cannot tell"
    assert found["against"]["figures"]["accuracy"]["difference"] == 0

    rows = csv.DictReader((tmp_path / "knees.csv").read_text().splitlines())
    cells = [
        found["confusion"][int(row["reference_grade"])][int(row["model_grade"])] for row in rows
    ]
    assert cells == [1] * 5

    page = (tmp_path / "new" / "r.html").read_text(encoding="utf-8")
    assert found["verdict"] in page and str(drawn.parent) not in page
    assert (
        "kda evaluate .../drawn --json --against .../grader.onnx --csv knees.csv "
        "--report .../r.html --no-locate --threads 1"
    ) in text(section(page, "provenance"))


def test_people_get_the_verdicts_in_words(kda_command, drawn):
    code, out, _ = kda_command("evaluate", drawn, "--split", "val", "--against", "bundled", *QUICK)
    assert code == 0
    assert "drawn (val): 5 scored, 0 refused" in out
    assert "too small to support a conclusion" in out
    assert "This model against the other: cannot tell" in out


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--report", "labels.csv"], 2, "ends in .html"),
        (["--csv", "labels.csv"], 2, "not a table of predictions"),
        (["--csv", "r.html", "--report", "r.html"], 2, "the same file"),
        (["--report", "labels.csv/r.html"], 2, "Cannot write"),
        (["--csv", "labels.csv/out.csv"], 2, "Cannot write"),
        (["--identifiers"], 2, "add --report"),
        (["--report", "r.html", "--by", "sex"], 2, "no column 'sex'"),
        (["--report", "r.html", "--beside", "nowhere"], 3, "nowhere"),
        (["--against", "gone.onnx"], 4, "gone.onnx"),
    ],
)
def test_faults_are_found_before_grading(
    kda_command, drawn, tmp_path, monkeypatch, options, code, said
):
    (tmp_path / "labels.csv").write_text("file,grade\n")
    monkeypatch.setattr("kda.Grader.grade", lambda *_, **__: pytest.fail("graded"))
    ended, out, err = kda_command("evaluate", drawn, *options, *QUICK)
    assert (ended, out) == (code, "") and said in err


def test_only_the_report_needs_the_extra(drawn, tmp_path):
    plain = without_the_extra(tmp_path, "evaluate", drawn, "--against", "bundled", "--csv", "k.csv")
    assert plain.returncode == 0, plain.stderr
    assert without_the_extra(tmp_path, "grade", drawn / "val/0", "--overlay", "o").returncode == 0
    asked = without_the_extra(tmp_path, "evaluate", drawn, "--report", "r.html")
    assert (asked.returncode, asked.stdout) == (5, "")
    assert "[report]" in asked.stderr
