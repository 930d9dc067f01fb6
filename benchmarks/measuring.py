"""What the speed benchmarks share: timing a script in a process of its own, and a row's form."""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from kda.files import cache_folder

# The peak that the system reports for a child can be its parent's, so each child states its own.
PEAK = """
import atexit, sys
from pathlib import Path
status = Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0]))
"""
KDA = "from kda_cli.app import main; main(sys.argv[1:])"

_HERE = Path(__file__).resolve().parent
# Every side gets compiled bytecode, as after a normal install.
_ENVIRONMENT = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(cache_folder().resolve() / "bytecode"),
    "PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE), os.environ.get("PYTHONPATH")])),
}


class Cost(NamedTuple):
    """A process's wall and CPU seconds, its peak megabytes, and the lines that it printed."""

    seconds: float
    cpu_seconds: float
    peak: float
    lines: list[str]


def parser_for(description):
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def start(script, *arguments, environment=(), **options):
    """Start Python on a script that may import the benchmarks. `options` are for `Popen`."""
    return subprocess.Popen(
        [sys.executable, "-c", PEAK + script, *map(str, arguments)],
        env=os.environ | _ENVIRONMENT | dict(environment),
        text=True,
        **{"stdout": subprocess.PIPE} | options,
    )


def run(*command, **options):
    """Run a script to its end. If it fails, show what it said and stop."""
    started, cpu = time.perf_counter(), _children_cpu()
    with start(*command, stderr=subprocess.PIPE, **options) as process:
        printed, said = process.communicate()
    took = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{printed[-2000:]}{said}A timed process ended with code {process.returncode}.")
    *lines, peak = printed.splitlines()
    return Cost(took, _children_cpu() - cpu, int(peak) / 1024, lines)


def show(name, target, figures, peaks, unit="ms", *, at_least=False):
    """Print kda's figure beside its baseline's. Either is a time, or a rate such as images/s."""
    ours, theirs = (
        f"{figure:8.1f} {unit:8} {peak:5.0f} MB"
        for figure, peak in zip(figures, peaks, strict=True)
    )
    ratio = figures[0] / figures[1] if unit.endswith("/s") else figures[1] / figures[0]
    bound = "more than " if at_least else ""
    print(
        f"{name:32} kda {ours}   baseline {theirs}   {bound}{ratio:.2f}x (target {target}x)",
        flush=True,
    )


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
