import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from kda.data import load_set
from kda.model import BUNDLED_GRADER
from tests.tiny import thinned

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out.splitlines()

    return run


def test_grade_files(example, demo):
    severe = demo.model.parent / "synthetic-b/test/4"
    lines = example("grade_files.py", demo.model, "absent.png", severe)
    assert lines[0].startswith("absent.png: error")
    assert sum(line.endswith("KL 4") for line in lines) >= 15


def test_embed_in_device(example, demo):
    healthy, severe, failed = example("embed_in_device.py", demo.model)
    assert healthy.strip() in ("graded [0]", "graded [1]")
    assert severe.strip() in ("graded [3]", "graded [4]")
    assert failed.startswith("refused []")


def test_the_embedding_guide_runs_as_written():
    shutil.copy(BUNDLED_GRADER, "site.onnx")
    guide, names = (EXAMPLES.parent / "docs/embed.md").read_text(), {}
    exec("".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names)
    assert (names["result"].status, names["result"].knees[0].side) == ("graded", "left")
    assert names["picture"].shape == (1024, 1024, 3)


def test_adapt_and_evaluate(example, real_data):
    mexp1 = load_set(real_data / "mexp1")
    lines = example("adapt_and_evaluate.py", thinned(mexp1, 12), "1")
    assert [line.split()[0] for line in lines] == ["bundled:", "adapted:"]
    assert all(float(line.split()[2]) > 0.5 for line in lines)
