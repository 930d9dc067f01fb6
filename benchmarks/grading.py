"""Time grading beside the plain script, and print ratios and peak memory. Needs an idle Linux.

    python benchmarks/grading.py FILMS                  # every row, in about five minutes
    python benchmarks/grading.py FILMS --provider cuda  # both sides on onnxruntime-gpu
    python benchmarks/grading.py FILMS --flat 50000     # only kda's memory over that many files

FILMS is a folder of whole knee films, which are enlarged to 2500 x 3000 16-bit DICOM. The set
`kneekl` must be present. The plain script decodes each compressed film with the fastest
pydicom plugin installed, so first: pip install pylibjpeg pylibjpeg-libjpeg pyjpegls python-gdcm
"""

import statistics
import sys
import tempfile
import time
from contextlib import suppress
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import pydicom
from measuring import KDA, parser_for, run, seconds, show, start
from node import FULL_SIZE, Film
from plain_script import plain_grader, resnet18, resnet18_weights
from pydicom import uid

import kda
from kda.data import load_set

PLAIN = """
import plain_script
given, plugin, maker, model, *provider = sys.argv[1:]
grade = getattr(plain_script, maker)(model, *provider)
for path in sorted(Path(given).iterdir()) if Path(given).is_dir() else [Path(given)]:
    print(path, grade(path, plugin))
"""
ENCODERS = {
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="J2K", reversible=True),
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
}


def noisy(pixels):
    """Add a detector's noise, since smooth pixels decode too quickly."""
    return pixels + np.random.default_rng(0).integers(0, 16, pixels.shape, np.uint16)


def compressed(path, syntax):
    """A lossless copy of the `noisy` film."""
    dataset = pydicom.dcmread(path)
    stream = ENCODERS[syntax](noisy(dataset.pixel_array))
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(stream)])
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    copy = path.with_suffix(f".{syntax.keyword}.dcm")
    dataset.save_as(copy)
    return copy


def fastest_plugin(path, syntax):
    times = {}
    for plugin in pydicom.pixels.get_decoder(syntax).available_plugins:
        decode = partial(pydicom.pixels.pixel_array, path, decoding_plugin=plugin)
        with suppress(RuntimeError):
            times[plugin] = min(seconds(decode), seconds(decode))
    return min(times, key=times.get, default=None)


def mixed_folder(folder, crops, films, count):
    """Nine crops to each film."""
    folder.mkdir()
    crops, films = cycle(crops), cycle(films)
    for number in range(count):
        path = next(films if number % 10 == 9 else crops)
        (folder / f"{number:06}{path.suffix}").symlink_to(path.resolve())
    return folder


class Rivals:
    """kda and the plain script. They alternate, so a change in the machine's speed hits both."""

    def __init__(self, options, folder):
        self._options, self._folder = options, folder
        self._grader = kda.Grader(options.model, provider=options.provider)

    @cached_property
    def films(self):
        return [
            Film(self._folder / f"{number}.dcm", image, FULL_SIZE).path
            for number, image in enumerate(sorted(self._options.films.iterdir())[::9])
        ]

    @cached_property
    def crops(self):
        return [sample.path for sample in load_set("kneekl").select("train")]

    def loaded(self, name, target, paths, plugin="", *, typical=statistics.median, rounds=None):
        """Each file with the model already open. The peaks are those of a process given one."""
        plain = plain_grader(resnet18(), self._grader.provider)
        times = [[], []]
        functions = self._graded, lambda path: plain(path, plugin)
        for _ in range(rounds or self._options.rounds):
            for kept, function in zip(times, functions, strict=True):
                time.sleep(0.2)  # until the other's threads have stopped spinning
                kept.extend(seconds(function, path) for path in paths)
        slowest = paths[np.argmax(times[0]) % len(paths)]
        peaks = [run(*one).peak for one in (self._kda(slowest), self._plain(slowest, plugin))]
        show(name, target, [1000 * typical(kept) for kept in times], peaks)

    def encoded(self, name, target, syntax):
        """The mean of the films, as some are decoded twice, against pydicom's fastest plugin."""
        paths = [compressed(film, syntax) for film in self.films]
        if plugin := fastest_plugin(paths[0], syntax):
            name = f"As {name} ({plugin})"
            self.loaded(name, target, paths, plugin, typical=statistics.mean, rounds=1)
        else:
            print(f"As {name}: pydicom has no plugin for it; see --help.")

    def folder(self, target):
        count = self._options.files
        mixed = mixed_folder(self._folder / "mixed", self.crops, self.films, count)
        commands = self._kda(mixed), self._plain(mixed)
        by_command(f"{count:,} mixed files, by command", target, commands, 1)

    def cold(self, target):
        commands = (
            self._kda(self.films[0]),
            (PLAIN, self.films[0], "", "torch_grader", resnet18_weights()),
        )
        for command in commands:
            run(*command)  # so that both are compiled, and in the disk cache
        by_command("Cold start, against torch", target, commands, self._options.rounds)

    def flat(self, count):
        """Print kda's memory as it grades a large folder."""
        mixed = mixed_folder(self._folder / "mixed", self.crops, self.films, count)
        with start(*self._kda(mixed)) as process:
            for done, _ in enumerate(islice(process.stdout, count - 20), 1):
                if done % (count // 10) == 0 or done == count - 20:
                    held = psutil.Process(process.pid).memory_info().rss / 2**20
                    print(f"After {done:6,} files: {held:.0f} MB", flush=True)
            print(f"Peak: {int(process.stdout.read().split()[-1]) / 1024:.0f} MB")

    def _kda(self, path):
        model = ["--model", self._options.model] if self._options.model else []
        return KDA, "grade", path, "--provider", self._options.provider, *model

    def _plain(self, path, plugin=""):
        return PLAIN, path, plugin, "plain_grader", resnet18(), self._grader.provider

    def _graded(self, path):
        if self._grader.grade(path).status != "graded":
            sys.exit(f"{path} got no grade, so its time would mean nothing.")


def by_command(name, target, commands, rounds):
    sides = list(zip(*([run(*one) for one in commands] for _ in range(rounds)), strict=True))
    times = [statistics.median(cost.seconds for cost in side) for side in sides]
    show(name, target, [1000 * one for one in times], [max(c.peak for c in one) for one in sides])


ROWS = {
    "dicom": lambda rivals: rivals.loaded("2500 x 3000 DICOM", 6, rivals.films),
    "jpeg-2000": lambda rivals: rivals.encoded("JPEG 2000", 3, uid.JPEG2000Lossless),
    "jpeg-lossless": lambda rivals: rivals.encoded("JPEG Lossless", 1.5, uid.JPEGLosslessSV1),
    "jpeg-ls": lambda rivals: rivals.encoded("JPEG-LS", 1.5, uid.JPEGLSLossless),
    "crop": lambda rivals: rivals.loaded("PNG crop", 2, rivals.crops[:100]),
    "folder": lambda rivals: rivals.folder(3),
    "cold": lambda rivals: rivals.cold(4),
}


def add_options(parser):
    parser.add_argument("films", type=Path)
    parser.add_argument("--model", type=Path, help="to grade with")
    parser.add_argument("--provider", default="cpu", help="to grade on")
    parser.add_argument("--files", type=int, default=2000, help="in the mixed folder")
    parser.add_argument("--rounds", type=int, default=5, help="of each grading row")


def measure(options, rows):
    with tempfile.TemporaryDirectory() as scratch:
        rivals = Rivals(options, Path(scratch))
        for row in rows:
            row(rivals)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    add_options(parser)
    parser.add_argument("--flat", type=int, metavar="FILES")
    given = parser.parse_args()
    measure(given, [partial(Rivals.flat, count=given.flat)] if given.flat else ROWS.values())
