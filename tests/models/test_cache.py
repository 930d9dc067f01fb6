import os
import time

import numpy as np
import pytest

from kda_models import cache
from tests.tiny import RECIPE


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KDA_CACHE", str(tmp_path))
    return tmp_path / "crops"


@pytest.fixture
def load(tiny_sets):
    paths = sorted(tiny_sets[0].rglob("*.png"))
    return lambda at: cache.cached_crops(paths[at : at + 2], RECIPE.preprocessing, "knee")[0]


def age(paths, days):
    for path in paths:
        os.utime(path, (time.time() - days * 24 * 3600,) * 2)


def test_crops_unused_for_a_month_go_but_a_run_that_holds_them_goes_on(folder, load):
    held = load(0)
    expected, stale = np.array(held), set(folder.iterdir())
    load(2)
    used = set(folder.iterdir()) - stale
    mine, killed = folder / "knee.json", folder / f".{'0' * 32}.partial"
    mine.touch()
    killed.touch()
    age(folder.iterdir(), 31)

    load(2)

    assert set(folder.iterdir()) == {*used, mine}
    assert np.array_equal(held, expected)
    assert np.array_equal(load(0), expected)


def test_over_its_size_the_oldest_go_but_none_used_today(folder, load, monkeypatch):
    entries, known = [], set()
    for at, days in enumerate([9, 5, 0.5]):
        load(at)
        entries.append(set(folder.iterdir()) - known)
        known |= entries[-1]
        age(entries[-1], days)
    _, middle, newest = entries
    for kept, size in [
        (middle | newest, sum(p.stat().st_size for p in middle | newest)),
        (newest, 0),
    ]:
        monkeypatch.setattr(cache, "KEPT_BYTES", size)
        cache.prune(folder)
        assert set(folder.iterdir()) == kept
