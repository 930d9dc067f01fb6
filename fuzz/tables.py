"""Feed damaged tables and zips to the readers of sets. Anything but a `DataError` is a fault.

python fuzz/tables.py [--seconds 60] [--seed 0] [--keep FOLDER]

Needs the dev extra. It ends with exit code 1 if it found a fault, and keeps one input for each.
"""

import argparse
import io
import logging
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import openpyxl

from kda.data import add_set, load_set
from kda.errors import DataError

ROWS = [
    ["file", "grade", "patient", "side", "split", "reader 2"],
    ["a.png", 0, "p", "L", "train", 1],
    ["a.png", "KL2", "p", "R", "train", ""],
    ["膝 b", 4.0, 17, "", "val", "Mild"],
]
IMAGES = ("a.png", "膝 b.png")
PIECES = (
    *(b"\0", b'"', b"\n", b"\r", b",", b";", b"\t", b"|", b"\\", b"/", b"..", b"\xff", b"-1"),
    *(b"9" * 30, b"1e999", b"nan", b"file", b"grade", b"XFD", b"<", b">", b'"0"', b"x" * 300),
    *(text.encode() for text in ("\ufeff", "\u2028", "\u0662", "\u00b2", "\u202e")),
)
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def mutate(data: bytes, rng: random.Random) -> bytes:
    """Overwrite, insert, repeat or drop a few short stretches."""
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), data[at - 20 : at], b""])
        data = data[:at] + piece + data[at + rng.choice([0, len(piece), rng.randrange(9)]) :]
    return data


def pack(members: dict[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    """A zip of the given files."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook_parts() -> dict[str, bytes]:
    """The files inside a sound workbook."""
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in ROWS:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(buffer)
    with zipfile.ZipFile(buffer) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name}


def damaged(rng: random.Random, parts: dict[str, bytes]) -> tuple[str, bytes]:
    """A file's suffix and content."""
    text = "\n".join(rng.choice(",,,;").join(map(str, row)) for row in ROWS).encode()
    members = {"t.csv": text, **dict.fromkeys(IMAGES, b"image")}
    part = rng.choice([*parts, *["xl/worksheets/sheet1.xml"] * 8])
    match rng.randrange(6):
        case 0 | 1:
            return ".csv", mutate(text, rng)
        case 2:
            return ".xlsx", pack(parts | {part: mutate(parts[part], rng)})
        case 3:
            return rng.choice([".xlsx", ".xls"]), mutate(pack(parts, rng.choice(METHODS)), rng)
        case 4:
            return ".zip", mutate(pack(members, rng.choice(METHODS)), rng)
        case _:
            names = (mutate(f"set/{n}/a.png".encode(), rng) for n in ("0", "1", "unlabelled"))
            return ".zip", pack({"x" + name.decode(errors="replace"): b"" for name in names})


def attempt(path: Path, rng: random.Random) -> None:
    """Read one input as a command would."""
    task, ungraded = rng.choice([None, "knee", "ordinal"]), rng.random() < 0.5
    if path.suffix == ".zip" or rng.random() < 0.2:
        shutil.rmtree(add_set("set", path, task=task, ungraded=ungraded).path)
    else:
        load_set(path, task=task, ungraded=ungraded)


def fuzz(folder: Path, seconds: float, seed: int, keep: Path) -> int:
    """Try inputs for so much CPU time, and return the number of distinct faults."""
    os.environ.update(KDA_DATA=str(folder / "data"), KDA_CACHE=str(folder / "cache"))
    for name in IMAGES:
        (folder / name).write_bytes(b"image")
    rng, parts = random.Random(seed), workbook_parts()
    outcomes: Counter[str] = Counter()
    faults: set[tuple[str, str, int | None]] = set()
    end = time.process_time() + seconds
    while time.process_time() < end:
        suffix, content = damaged(rng, parts)
        path = folder / f"input{suffix}"
        path.write_bytes(content)
        try:
            attempt(path, rng)
            outcomes["read"] += 1
        except DataError:
            outcomes["refused"] += 1
        except KeyboardInterrupt:
            break
        except BaseException as error:  # A panic in the workbook reader is no `Exception`.
            outcomes["failed"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (fault := (type(error).__name__, frame.filename, frame.lineno)) not in faults:
                faults.add(fault)
                keep.mkdir(parents=True, exist_ok=True)
                kept = shutil.copy(path, keep / f"{seed}-{len(faults)}{suffix}")
                print(f"{kept}: {error!r:.200} at {frame.filename}:{frame.lineno}")
    print(dict(outcomes))
    return len(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fuzz the readers of tables and zips.")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=Path("fuzz-faults"), metavar="FOLDER")
    options = parser.parse_args()
    logging.disable()
    warnings.filterwarnings("ignore", "Duplicate name")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(bool(fuzz(Path(scratch), options.seconds, options.seed, options.keep)))
