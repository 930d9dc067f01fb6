"""Time grading beside the plain script, and print ratios and peak memory. Needs an idle Linux.

    python benchmarks/grading.py FILMS                  # every row, in under three minutes
    python benchmarks/grading.py FILMS --provider cuda  # both sides on onnxruntime-gpu
    python benchmarks/grading.py FILMS --flat 50000     # only kda's memory over that many files

FILMS is a folder of whole knee films, which are enlarged to 2500 x 3000 16-bit DICOM. The set
`kneekl` must be present. The plain script decodes JPEG Lossless and JPEG-LS with the fastest
pydicom plugin installed, so first: pip install pylibjpeg pylibjpeg-libjpeg pyjpegls python-gdcm
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import pydicom
from node import FULL_SIZE, Film
from plain_script import plain_grader, resnet18, resnet18_weights
from pydicom import uid

import kda
from kda.data import load_set
from kda.files import cache_folder

# The peak that the system reports for a child can be its parent's, so each child states its own.
PEAK = """
import atexit, sys
from pathlib import Path
status = Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0]))
"""
KDA = "from kda_cli.app import main; main(['grade', *sys.argv[1:]])"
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


def compressed(path, syntax):
    """A lossless copy, with a detector's noise added, since smooth pixels decode too quickly."""
    dataset = pydicom.dcmread(path)
    noise = np.random.default_rng(0).integers(0, 16, dataset.pixel_array.shape, np.uint16)
    stream = ENCODERS[syntax](dataset.pixel_array + noise)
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


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def start(script, *arguments):
    # Both sides get compiled bytecode, as after a normal install.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache_folder() / "bytecode"}
    return subprocess.Popen(
        [sys.executable, "-c", PEAK + script, *map(str, arguments)],
        cwd=Path(__file__).parent,
        env=os.environ | bytecode,
        stdout=subprocess.PIPE,
        text=True,
    )


def run(*command):
    """Run a script to its end; return its seconds and its peak megabytes."""
    started = time.perf_counter()
    with start(*command) as process:
        printed = process.stdout.read()
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - started, int(printed.split()[-1]) / 1024


def show(name, target, times, peaks):
    fast, slow = (1000 * statistics.median(kept) for kept in times)
    print(
        f"{name:34} kda {fast:8.1f} ms {peaks[0]:4.0f} MB   plain {slow:8.1f} ms {peaks[1]:4.0f} MB"
        f"   {slow / fast:4.1f}x (target {target}x)",
        flush=True,
    )


class Rivals:
    """kda and the plain script. They alternate, so a change in the machine's speed hits both."""

    def __init__(self, model, provider, rounds):
        self._grader, self._rounds = kda.Grader(model, provider=provider), rounds
        self._plain = plain_grader(resnet18(), self._grader.provider)
        self._options = ["--provider", provider, *(["--model", model] if model else [])]

    def commands(self, path, plugin=""):
        plain = PLAIN, path, plugin, "plain_grader", resnet18(), self._grader.provider
        return (KDA, path, *self._options), plain

    def loaded(self, name, target, paths, plugin=""):
        """Each file with the model already open. The peaks are those of a process given one."""
        times = [[], []]
        functions = self._graded, lambda path: self._plain(path, plugin)
        for _ in range(self._rounds):
            for kept, function in zip(times, functions, strict=True):
                time.sleep(0.2)  # until the other's threads have stopped spinning
                kept.extend(seconds(function, path) for path in paths)
        show(name, target, times, [run(*one)[1] for one in self.commands(paths[0], plugin)])

    def _graded(self, path):
        if self._grader.grade(path).status != "graded":
            sys.exit(f"{path} got no grade, so its time would mean nothing.")


def by_command(name, target, commands, rounds):
    figures = np.array([[run(*command) for command in commands] for _ in range(rounds)])
    show(name, target, figures[..., 0].T, figures[..., 1].max(axis=0))


def flat(command, count):
    with start(*command) as process:
        for done, _ in enumerate(islice(process.stdout, count - 20), 1):
            if done % (count // 10) == 0 or done == count - 20:
                held = psutil.Process(process.pid).memory_info().rss / 2**20
                print(f"After {done:6,} files: {held:.0f} MB", flush=True)
        print(f"Peak: {int(process.stdout.read().split()[-1]) / 1024:.0f} MB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("films", type=Path)
    parser.add_argument("--model", type=lambda text: Path(text).resolve())
    parser.add_argument("--provider", default="cpu")
    parser.add_argument("--flat", type=int, metavar="FILES")
    parser.add_argument("--files", type=int, default=2000, help="in the mixed folder")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rivals = Rivals(options.model, options.provider, options.rounds)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        images = sorted(options.films.iterdir())[::27]
        films = [Film(folder / f"{n}.dcm", one, FULL_SIZE).path for n, one in enumerate(images)]
        crops = [sample.path for sample in load_set("kneekl").select("train")]
        mixed = mixed_folder(folder / "mixed", crops, films, options.flat or options.files)
        if options.flat:
            flat(rivals.commands(mixed)[0], options.flat)
            return

        rivals.loaded("2500 x 3000 DICOM", 6, films)
        rivals.loaded("As JPEG 2000", 3, [compressed(films[0], uid.JPEG2000Lossless)])
        for name, syntax in ("JPEG Lossless", uid.JPEGLosslessSV1), ("JPEG-LS", uid.JPEGLSLossless):
            path = compressed(films[0], syntax)
            if plugin := fastest_plugin(path, syntax):
                rivals.loaded(f"As {name} ({plugin})", 1.5, [path], plugin)
            else:
                print(f"As {name}: pydicom has no plugin for it; see --help.")
        rivals.loaded("PNG crop", 2, crops[:100])
        by_command(f"{options.files:,} mixed files, by command", 3, rivals.commands(mixed), 1)

        on_torch = PLAIN, films[0], "", "torch_grader", resnet18_weights()
        run(*on_torch)  # so that torch is compiled, and in the disk cache
        cold = rivals.commands(films[0])[0], on_torch
        by_command("Cold start, against torch", 4, cold, options.rounds)


if __name__ == "__main__":
    main()
