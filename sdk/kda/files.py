"""Where kda keeps things, what is there, and writes that a kill cannot leave half done."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)
"""The last is Windows' answer to a name that no file can have."""


def data_folder() -> Path:
    """The folder under which set names resolve: `$KDA_DATA`, or the user's data folder."""
    return _folder("data", platformdirs.user_data_path)


def cache_folder() -> Path:
    """The folder for things that can be made again: `$KDA_CACHE`, or the user's cache folder."""
    return _folder("cache", platformdirs.user_cache_path)


def _folder(kind: str, usual: Callable[[str], Path]) -> Path:
    try:
        return Path(os.environ.get(f"KDA_{kind.upper()}") or usual("kda")).expanduser()
    except RuntimeError:  # a user with no home, as in many containers
        return Path(".kda", kind).absolute()


def exists(path: Path) -> bool:
    """Raises `OSError` for a closed or failing path, which `Path.exists` takes for absent."""
    return bool(_mode(path))


def is_file(path: Path) -> bool:
    """Raises as `exists` does."""
    return stat.S_ISREG(_mode(path))


def is_folder(path: Path) -> bool:
    """Raises as `exists` does."""
    return stat.S_ISDIR(_mode(path))


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except ValueError:  # a null character in the name
        return 0
    except OSError as error:
        if error.errno not in _ABSENT:
            raise
        return 0


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`, whole and on disk, if the block succeeds.

    A file that is replaced keeps its permissions. A failed write raises an `OSError` about `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_for(path) as scratch:
        yield scratch
        _flush(scratch)
        with suppress(OSError):  # there is no such file yet, or the disk has no permissions
            shutil.copymode(path, scratch)
        scratch.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_new(path: Path, content: bytes) -> None:
    """Write atomically in a folder that exists. Raises `FileExistsError` rather than replace."""
    with _scratch_for(path) as scratch:
        scratch.write_bytes(content)
        _flush(scratch)
        try:
            os.link(scratch, path)
        except OSError:  # the name is taken, or the disk has no links
            path.touch(exist_ok=False)
            scratch.replace(path)


def delete_scratch(folder: Path) -> None:
    """Delete the unfinished writes that a kill left in a folder."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        path.unlink(missing_ok=True)


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
    except OSError as error:
        if error.errno and error.filename in (None, scratch, str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
