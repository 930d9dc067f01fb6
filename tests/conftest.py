"""Fixtures that every test folder shares."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files that need the `demo` come first, so that one parallel worker alone makes it."""
    needy = {item.path for item in items if "demo" in item.fixturenames}
    items.sort(key=lambda item: item.path not in needy)


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """Keep the tests out of the user's data and cache folders."""
    os.environ["KDA_DATA"] = str(tmp_path_factory.mktemp("data"))
    os.environ["KDA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images. Tests that ask for it are skipped where it is absent."""
    if not REAL_DATA.is_dir():
        pytest.skip("needs the real images in ../shared/data")
    return REAL_DATA


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """What `kda demo` leaves: a run, its model, and the sets `synthetic-a` and `-b` beside it."""
    from kda_export.demo import demo as run_demo

    return run_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def kda_command(capsys):
    """Run `kda` in this process; return its code, stdout and stderr."""
    from kda_cli.app import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_sets(tmp_path_factory):
    """A source and a target of 50 drawn knees each."""
    from tests.tiny import write_sets

    return write_sets(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(autouse=True)
def _empty_working_folder(tmp_path, monkeypatch):
    """Runs are placed under the working directory."""
    monkeypatch.chdir(tmp_path)
