import pickle
import shlex
import subprocess
import sys

import pytest

from kda import SetupError, extras


def without(modules, code, *arguments):
    """Run Python with these modules absent."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules.split()}))"
    command = [sys.executable, "-c", f"{hide}; {code}", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("modules", "arguments", "extra"),
    [
        ("torch timm", ["export"], "train"),
        ("pynetdicom", ["serve", "--state", "state"], "serve"),
        ("jinja2", ["serve", "--state", "state"], "serve"),
        ("highdicom", ["grade", ".", "--dicom-out", "out"], "serve"),
    ],
)
def test_a_command_names_its_missing_extra(modules, arguments, extra):
    done = without(modules, "import kda_cli.__main__", *arguments)
    assert done.returncode == 5
    assert f"[{extra}] extra" in done.stderr
    assert done.stderr.endswith(f"run: {extras.install_command(extra)}\n")


@pytest.mark.parametrize(
    ("modules", "code", "extra"),
    [
        ("pynetdicom", "from kda.node import Node", "serve"),
        ("highdicom", "from kda.dicom_out import write_objects", "serve"),
        ("jinja2 matplotlib", "import kda.report", "report"),
        ("torch timm", "import kda_models", "train"),
        ("torch timm onnx", "import kda_export", "train"),
    ],
)
def test_an_import_names_its_missing_extra(modules, code, extra):
    last = without(modules, code).stderr.splitlines()[-1]
    assert f"[{extra}] extra" in last and last.endswith(extras.install_command(extra))


def test_the_command_needs_no_checkout_and_asks_no_index_for_kda():
    words = shlex.split(extras.install_command("train"))
    listed = words[words.index("install") + 1 :]
    assert sys.executable in words
    assert any(one.startswith("torch>=") for one in listed)
    assert any(one.startswith("matplotlib>=") for one in listed), "train includes report"
    assert not any(one.startswith(("kda", ".")) for one in listed)


def test_the_error_is_kdas_and_pythons_and_crosses_processes():
    with pytest.raises(SetupError) as caught, extras.needing("report"):
        raise ModuleNotFoundError(name="sklearn.manifold")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, ModuleNotFoundError)
    assert (str(copy), copy.name) == (str(caught.value), "sklearn")


def test_another_missing_module_is_not_blamed_on_an_extra():
    with pytest.raises(ModuleNotFoundError) as caught, extras.needing(*extras.EXTRAS):
        raise ModuleNotFoundError(name="numpy")
    assert not isinstance(caught.value, SetupError)
