import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kda import locator
from kda.doctor import examine, packages
from kda.model import BUNDLED_GRADER
from kda.reading.dicom.decoding import TRANSFER_SYNTAXES


def faults(checkup):
    return {name: one.text for name, one in checkup.checks.items() if one.status == "fault"}


def test_a_sound_installation_passes(kda_command):
    code, out, _ = kda_command("doctor", "--json")
    checkup = json.loads(out)
    facts = {name: one["facts"] for name, one in checkup["checks"].items()}
    assert (code, checkup["ok"]) == (0, True), out
    assert "CPUExecutionProvider" in facts["onnxruntime"]["providers"]
    assert set(facts["decoders"]) == {"PNG", "JPEG", "TIFF", "BMP", *TRANSFER_SYNTAXES}
    assert facts["threads"]["usable"] >= 1 and facts["train"]["missing"] == []


def test_a_damaged_model_is_a_fault(kda_command):
    Path("cut.onnx").write_bytes(BUNDLED_GRADER.read_bytes()[:100_000])
    code, out, _ = kda_command("doctor", "--model", "cut.onnx")
    (fault,) = (line for line in out.splitlines() if line.startswith("fault"))
    assert code == 5 and "cut.onnx is damaged" in fault


def test_a_provider_that_is_asked_for_must_start():
    assert list(faults(examine(provider="abacus"))) == ["model"]


def test_a_decoder_that_gives_wrong_pixels_is_named(monkeypatch):
    import imagecodecs

    decode = imagecodecs.jpegls_decode
    monkeypatch.setattr(imagecodecs, "jpegls_decode", lambda data: decode(data)[::-1].copy())
    checkup = examine()
    failed = [name for name, works in checkup.checks["decoders"].facts.items() if not works]
    assert failed == ["1.2.840.10008.1.2.4.80", "1.2.840.10008.1.2.4.81"]
    assert "JPEG-LS Lossless" in faults(checkup)["decoders"] and not checkup.ok


@pytest.mark.parametrize(
    ("name", "file", "clashes"),
    [
        ("onnxruntime-directml", "onnxruntime/capi/__init__.py", True),
        ("onnxruntime-extensions", "onnxruntime_extensions/__init__.py", False),
    ],
)
def test_two_packages_that_share_onnxruntimes_files_clash(name, file, clashes, monkeypatch):
    record = Path(f"{name.replace('-', '_')}-1.0.dist-info")
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    (record / "RECORD").write_text(f"{file},,\n")
    monkeypatch.syspath_prepend(Path.cwd())
    found = faults(examine())
    assert list(found) == ["onnxruntime"] * clashes
    assert all("uninstall" in text and text.endswith(name) for text in found.values())


def test_it_still_reports_when_onnxruntime_does_not_load():
    Path("onnxruntime.py").write_text("raise ImportError('libcudart.so is missing')")

    def kda(*arguments):
        command = [sys.executable, "-m", "kda_cli", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    doctor, grade = kda("doctor", "--json"), kda("grade", os.devnull)
    checks = json.loads(doctor.stdout)["checks"]
    assert (doctor.returncode, doctor.stderr) == (5, "")
    assert "libcudart.so is missing" in checks["onnxruntime"]["text"]
    assert (checks["decoders"]["status"], checks["model"]["status"]) == ("ok", "fault")
    assert grade.returncode == 5 and grade.stderr.endswith("run `kda doctor`.\n")


@pytest.mark.parametrize("damage", ["zeroed", "cut", "missing"])
def test_a_damaged_locator_is_a_fault(damage, monkeypatch):
    whole, path = locator.BUNDLED_LOCATOR.read_bytes(), Path("locator.onnx")
    at = 460 * 4096
    if damage != "missing":
        rest = bytes(4096) + whole[at + 4096 :] if damage == "zeroed" else b""
        path.write_bytes(whole[:at] + rest)
    monkeypatch.setattr(locator, "BUNDLED_LOCATOR", path)
    assert faults(examine()) == {
        "locator": "The locator locator.onnx is missing or damaged; reinstall kda."
    }


def test_an_extra_that_does_not_load_is_a_fault(monkeypatch):
    Path("highdicom.py").write_text("raise ImportError('libjpeg is missing')")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    finding = packages.extra("serve", load=True)
    assert (finding.status, "libjpeg is missing" in finding.text) == ("fault", True)
