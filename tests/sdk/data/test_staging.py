import os
import shutil

import pytest

from kda.data.staging import staging


def test_only_leftovers_of_the_same_name_or_a_day_old_are_cleared(tmp_path):
    for name in ("site-1", "site-b-1", "old-1", "busy-1"):
        copy = tmp_path / f".adding-{name}" / "a.png"
        copy.parent.mkdir()
        copy.touch()
        os.utime(copy.parent, (0, 0))
    os.utime(tmp_path / ".adding-old-1" / "a.png", (0, 0))

    with staging(tmp_path / "site") as staged:
        staged.mkdir()

    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"site", ".adding-site-b-1", ".adding-busy-1"}


def test_work_that_was_cleared_midway_never_gets_the_name(tmp_path):
    with pytest.raises(FileNotFoundError), staging(tmp_path / "site") as staged:
        shutil.rmtree(staged.parent)
        staged.mkdir(parents=True)
    assert not list(tmp_path.iterdir())
