"""How many CPUs this process may use, and an ordered map over them."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/cpu.max")
_OLDER_LIMIT = [Path(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us") for name in ("quota", "period")]

_crowded = ContextVar("crowded", default=False)


def usable_cpus() -> int:
    """Count the CPUs left by the process's affinity and by a container's limit."""
    count = os.process_cpu_count() or 1
    for files in ([_CONTAINER_LIMIT], _OLDER_LIMIT):  # cgroup v2, then v1
        with suppress(OSError, ValueError):  # no such file, or the quota is "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                return min(count, math.ceil(quota / period))
    return count


def crowded() -> bool:
    """Whether this is a thread of an `ordered_map` that has enough items to fill its CPUs."""
    return _crowded.get()


def ordered_map[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Map on threads, in order, reading only a few items ahead so that memory stays flat."""
    pending: deque[Future[R]] = deque()

    def work(item: T) -> R:
        _crowded.set(len(pending) > threads)
        return function(item)

    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
