"""The hidden folder in which a set is put together, and clearing those that a kill left."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".adding-"
_IDLE_SECONDS = 24 * 3600


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """Yield a path that becomes the folder `target` if the block succeeds.

    The folder above that path is scratch space.
    """
    home, prefix = target.parent, f"{_PREFIX}{target.name}"
    home.mkdir(parents=True, exist_ok=True)
    for folder in list(home.glob(f"{_PREFIX}*")):
        with suppress(OSError):
            if _is_idle(folder):
                shutil.rmtree(folder)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}-", dir=home) as scratch:
        staged, witness = Path(scratch, "set"), Path(scratch, "witness")
        witness.touch()
        yield staged
        witness.unlink()  # Fails if this process was paused for so long that its work was cleared.
        staged.rename(target)  # Fails if another has filled the name meanwhile.
    # So no other attempt at this name can succeed now, whether it is dead or alive.
    for folder in list(home.iterdir()):
        if folder.name.rpartition("-")[0] == prefix:
            shutil.rmtree(folder, ignore_errors=True)


def _is_idle(folder: Path) -> bool:
    since = time.time() - _IDLE_SECONDS
    return all(path.lstat().st_mtime < since for path in (folder, *folder.rglob("*")))
