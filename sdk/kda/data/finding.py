"""From what a cell says to the file that it means."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from kda.data.folders import images_under

Parts = tuple[str, ...]


class FileFinder:
    """Finds the images that a table in `folder` names.

    A name is first taken as a path from that folder. Failing that, it may differ in case, lack
    its extension or leading folders, or have extra ones, as a path from another computer does.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, cell: str) -> Path:
        """The one file meant. Raises `ValueError` with the cause if there is none, or several."""
        found = self.matches(cell)
        if not found:
            raise ValueError(f"there is no file '{cell}' in or below {self._folder}")
        if len(found) > 1:
            first, second = (path.relative_to(self._folder) for path in found[:2])
            raise ValueError(f"'{cell}' could be {first} or {second}; give more of its path")
        return found[0]

    def matches(self, cell: str) -> list[Path]:
        """Every file that `cell` may mean."""
        written = Path(cell.replace("\\", "/"))
        direct = os.path.normpath(self._folder / written)
        if os.path.isfile(direct):  # noqa: PTH113 - Path.is_file raises on an overlong name
            return [Path(direct)]
        return self._search(_fold(written))

    def knows(self, cell: str) -> bool:
        """Whether `cell` means one file."""
        return len(self.matches(cell)) == 1

    def _search(self, parts: Parts) -> list[Path]:
        whole, tails = self._index
        if parts in tails:
            return whole.get(parts) or tails[parts]
        shorter = (parts[start:] for start in range(1, len(parts)))
        return next((whole[tail] for tail in shorter if tail in whole), [])

    @cached_property
    def _index(self) -> tuple[dict[Parts, list[Path]], dict[Parts, list[Path]]]:
        """The images by their whole relative path, and by each tail of it."""
        whole, tails = defaultdict(list), defaultdict(list)
        for path in images_under(self._folder):
            relative = path.relative_to(self._folder)
            for parts in {_fold(relative), _fold(relative.with_suffix(""))}:
                whole[parts].append(path)
                for start in range(len(parts)):
                    tails[parts[start:]].append(path)
        return dict(whole), dict(tails)


def _fold(path: Path) -> Parts:
    return tuple(unicodedata.normalize("NFKC", part).casefold() for part in path.parts)
