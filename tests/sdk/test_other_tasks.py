import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kda
from kda.card import Confidence
from kda.sealing import sealed
from tests.sdk import toy
from tests.sdk.report.reading import text

ODD = ("<b>red</b>", "=1+1", "$\\blue_ 青")
MANY = tuple(f"hue {number}" for number in range(14))


def confidence(classes):
    offsets = (0,) * len(classes)
    return Confidence(temperature=4, offsets=offsets, threshold=0.2, coverage=0.9, images=99)


@pytest.mark.parametrize(
    ("classes", "task"), [(ODD, "classes"), (ODD[:2], "ordinal"), (MANY, "classes")]
)
def test_an_evaluation_speaks_of_the_models_own_classes(kda_command, tmp_path, classes, task):
    model = toy.write_model(tmp_path / "m.onnx", classes, task, confidence=confidence(classes))
    table = toy.write_set(tmp_path / "set", classes, {"test": 4}, doubt=0.08)
    command = "evaluate", table, "--model", model, "--against", model, "--threads", 1

    code, out, _ = kda_command(*command, "--report", "r.html", "--csv", "p.csv")
    found = json.loads(kda_command(*command, "--json")[1])

    markup = Path("r.html").read_text(encoding="utf-8")
    page = text(re.sub(r"(?s)<style>.*</style>", "", markup))
    assert code == 0 and "<b>red" not in markup
    for said in (out, page):
        assert all(name in said for name in classes)
        assert not re.search(r"(?i)\bKL\b|knee|Kellgren|\bnan\b|None", said)
        assert ("QWK" in said) == (task == "ordinal")
        assert "Coverage" in said
    assert (found["qwk"] is None, found["auc"]) == (task == "classes", None)
    assert (found["classes"], found["n"]) == (list(classes), 4 * len(classes))
    assert found["accuracy"] > 1.5 / len(classes)
    rows = list(csv.DictReader(Path("p.csv").read_text(encoding="utf-8").splitlines()))
    assert {row["reference_label"] for row in rows} == {re.sub("^=", "'=", one) for one in classes}
    covered = np.mean([row["covered"] == "True" for row in rows])
    assert covered == pytest.approx(found["confidence"]["coverage"])


def test_a_colour_picture_gets_its_label_and_a_colour_overlay(kda_command):
    model = toy.write_model(Path("m.onnx"), ODD)
    Image.new("RGB", (40, 30), (60, 60, 200)).save("plain.png")
    picture = np.array(Image.open("plain.png"))
    picture[:5] = 90
    Image.fromarray(picture).save("blue.png")

    found = json.loads(
        kda_command("grade", "blue.png", "--model", model, "--json", "--overlay", "o")[1]
    )

    (knee,) = found["knees"]
    assert (knee["grade"], knee["label"], knee["side"]) == (2, ODD[2], "unknown")
    unknown = "severity", "p_definite", "grade_range", "candidates", "needs_review"
    assert [knee[key] for key in unknown] == [None] * 5
    assert (np.array(Image.open(found["overlay"])) == (60, 60, 200)).all(axis=2).any()
    assert (
        kda_command("grade", "blue.png", "--model", model)[1] == f"blue.png: {ODD[2]} (p = 1.00)\n"
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["grade", "a.png", "--locate"], "knee locator"),
        (["grade", "a.png", "--dicom-out", "out"], "state KL grades"),
        (["evaluate", "set", "--against", "bundled"], "different classes"),
    ],
)
def test_what_is_only_for_knees_is_refused(kda_command, arguments, said):
    code, _, err = kda_command(*arguments, "--model", toy.write_model(Path("m.onnx"), ODD))
    assert code == 2 and said in err


def test_a_confidence_for_other_classes_is_a_damaged_card():
    content = toy.write_model(Path("m.onnx"), ODD, confidence=confidence(ODD)).read_bytes()
    Path("m.onnx").write_bytes(sealed(content.replace(b"[0.0,0.0,0.0],", b"[0.00000,0.0],", 1)))
    with pytest.raises(kda.ModelError, match=r"card .* is damaged"):
        kda.Grader("m.onnx")
