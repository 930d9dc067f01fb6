"""Unpacking zips as they are downloaded, within limits."""

import shutil
import zipfile
from pathlib import Path, PureWindowsPath

from kda.errors import DataError

MAX_UNPACKED_BYTES = 500 * 10**9
MAX_MEMBERS = 2_000_000
MAX_NESTING = 5

# Most of the KneeKL download, by size, is detector weights and HDF5 copies.
_NEVER_NEEDED = {".h5", ".hdf5", ".pth", ".pt", ".ckpt"}


def is_zip(path: Path) -> bool:
    """Whether `path` is a file named as a zip."""
    return path.suffix.lower() == ".zip" and path.is_file()


class Unpacker:
    """Unpacks zips and the zips inside them. The limits apply to their sum."""

    def __init__(self) -> None:
        self._bytes = 0
        self._members = 0

    def unpack(self, archive: Path, folder: Path, depth: int = 1) -> None:
        """Unpack `archive` into a new `folder`. Links come out as plain files.

        Raises:
            DataError: It is damaged, over a limit, or names a path outside itself or twice.
        """
        if depth > MAX_NESTING:
            raise DataError(f"{archive.name} is over {MAX_NESTING} zips deep; unpack it by hand.")
        folder.mkdir(parents=True)
        try:
            with _open(archive) as opened:
                written = self._extract(opened, archive, folder)
        except DataError, OSError, MemoryError:
            raise
        except Exception as cause:  # Each kind of compression has errors of its own.
            raise DataError(
                f"{archive.name} cannot be unpacked ({cause}); download it again, "
                "or unpack it by hand."
            ) from None
        for inner in filter(is_zip, written):
            # A zip beside a folder of its name is taken for a second copy, to choose between.
            plain = inner.with_suffix("")
            self.unpack(inner, Path(f"{inner}.unpacked") if plain.exists() else plain, depth + 1)
            inner.unlink()

    def _extract(self, opened: zipfile.ZipFile, archive: Path, folder: Path) -> list[Path]:
        self._charge(archive, members=len(opened.infolist()))
        members = [
            (member, parts)
            for member in opened.infolist()
            if (parts := _parts(archive, member.filename))
            and parts[0] != "__MACOSX"
            and not parts[-1].startswith("._")
            and Path(parts[-1]).suffix.lower() not in _NEVER_NEEDED
        ]
        size = sum(member.file_size for member, _ in members)
        # zipfile never yields more than a member's stated size, so the sum can be trusted.
        self._charge(archive, size=size)
        if size > shutil.disk_usage(folder).free:
            raise DataError(
                f"{archive.name} needs {size / 1e9:.1f} GB, more than is free in the data folder; "
                "make room, or point KDA_DATA at another disk."
            )
        # `train.zip` that holds only `train/` must not become `train/train`.
        skip = int(all(parts[0] == folder.name for _, parts in members))
        written = []
        for member, parts in members:
            target = folder.joinpath(*parts[skip:])
            if member.filename.endswith(("/", "\\")):
                target.mkdir(parents=True, exist_ok=True)
                continue
            if target.exists():
                raise DataError(f"{archive.name} holds '{member.filename}' twice; rename one.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with opened.open(member) as source, target.open("xb") as sink:
                shutil.copyfileobj(source, sink)
            written.append(target)
        return written

    def _charge(self, archive: Path, *, size: int = 0, members: int = 0) -> None:
        self._bytes += size
        self._members += members
        if self._bytes > MAX_UNPACKED_BYTES or self._members > MAX_MEMBERS:
            raise DataError(
                f"{archive.name} is over the limit of {MAX_UNPACKED_BYTES // 10**9} GB or "
                f"{MAX_MEMBERS:,} files; unpack it by hand, and give the folder."
            )


def _open(archive: Path) -> zipfile.ZipFile:
    # macOS and Info-ZIP write UTF-8 names without the flag that says so.
    try:
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(archive)


def _parts(archive: Path, name: str) -> tuple[str, ...]:
    # Windows' rules cover both kinds of slash, and drives.
    path = PureWindowsPath(name)
    if path.anchor or any(not part.strip(". ") or part[1:2] == ":" for part in path.parts):
        raise DataError(f"{archive.name} holds the path '{name}', which leads outside it.")
    return path.parts
