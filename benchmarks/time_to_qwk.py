"""Time from a process's start to the first epoch that reaches the knee paper's validation QWK.

    python benchmarks/time_to_qwk.py           # the plain loop may take 40 minutes
    python benchmarks/time_to_qwk.py --cap 10  # or only ten times as long as kda did

kda runs `kda adapt --source kneekl --target mexp1` with an empty cache, so it decodes both sets,
and starts from the bundled model. The baseline is plain_paper.py, which starts from ImageNet
weights as the paper does. Both use CUDA where it is present. The peaks leave out the GPU's memory
and the plain loop's workers.
"""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from measuring import KDA, parser_for, show, start

TARGET = 10
MOST_SECONDS = 40 * 60
PLAIN = "import plain_paper; plain_paper.adapt(*sys.argv[1:])"


class Attempt(NamedTuple):
    """How long a run went on, its peak megabytes, and each epoch's validation QWK."""

    seconds: float
    peak: float
    scores: list[float]

    @property
    def best(self):
        return max(self.scores, default=-math.inf)

    def __str__(self):
        reached = f"a best QWK of {self.best:.3f} in {len(self.scores)} epochs"
        return f"{reached if self.scores else 'no whole epoch'} after {self.seconds:.0f} s"


def attempt(command, log, goal, cap):
    """Run a command until its `log` shows the goal, it ends, or `cap` seconds have passed."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as said:
        started, so_far = time.perf_counter(), Attempt(0, 0, [])
        process = start(
            *command,
            environment={"KDA_CACHE": cache},
            cwd=cache,
            stdout=said,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            while process.poll() is None and so_far.best < goal and so_far.seconds < cap:
                held = psutil.Process(process.pid).memory_info().rss / 2**20
                time.sleep(0.1)
                so_far = Attempt(time.perf_counter() - started, max(so_far.peak, held), scores(log))
            if process.returncode:
                said.seek(0)
                sys.exit(said.read())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with its workers
            process.wait()
    return so_far


def scores(log):
    whole_lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [json.loads(line)["qwk"] for line in whole_lines]


def add_options(parser):
    def place(text):
        return Path(text).resolve() if Path(text).exists() else text

    parser.add_argument("--source", type=place, default="kneekl", help="to adapt from")
    parser.add_argument("--target", type=place, default="mexp1", help="to adapt to")
    parser.add_argument("--qwk", type=float, default=0.856, help="to reach")
    parser.add_argument(
        "--cap", type=float, default=math.inf, metavar="N", help="stop at N times kda's time"
    )
    parser.add_argument("--weights", type=place, default="imagenet", help="for the plain loop")


def measure(options):
    name, sets = f"Time to {options.qwk} validation QWK", (options.source, options.target)
    with tempfile.TemporaryDirectory() as scratch:
        run, log = Path(scratch, "run"), Path(scratch, "plain.jsonl")
        adapt = KDA, "adapt", "--source", sets[0], "--target", sets[1], "--out", run
        ours = attempt(adapt, run / "log.jsonl", options.qwk, MOST_SECONDS)
        if ours.best < options.qwk:
            print(f"{name}: kda missed it, with {ours}.")
            return
        cap = min(MOST_SECONDS, options.cap * ours.seconds)
        theirs = attempt((PLAIN, *sets, options.weights, log), log, options.qwk, cap)
    times, peaks = (ours.seconds, theirs.seconds), (ours.peak, theirs.peak)
    show(name, TARGET, times, peaks, "s", at_least=theirs.best < options.qwk)
    print(f"    kda had {ours}; the plain loop had {theirs}.", flush=True)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    add_options(parser)
    measure(parser.parse_args())
