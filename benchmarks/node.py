"""Measure the edge node on loopback: its speed, and that kills and an outage lose nothing.

python benchmarks/node.py                        # both parts
python benchmarks/node.py speed --speed-films 32
python benchmarks/node.py soak --films 80 --kills 2

Needs DCMTK's storescu, the dev and train extras, 2 GB of temporary disk, and whole knee films in
`--images`. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import psutil
from made_sets import write_dicom
from plain_script import plain_grader, resnet18
from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt

from kda.files import data_folder

HOST = "127.0.0.1"
SENDERS = 8
BATCH = 5
FULL_SIZE = (2500, 3000)
SMALL_SIZE = (1000, 1200)
MEMORY_LIMIT = 500
SPEED_TARGET = 2
UID_ROOT = "2.25.1"


def film_uid(number: int) -> str:
    """All of one length, so that a file can be given another in place."""
    return f"{UID_ROOT}{number:030d}"


class Film:
    """A 16-bit DX file that is sent many times, under a new UID each time."""

    def __init__(self, path: Path, image: Path, size: tuple[int, int]) -> None:
        grey = cv2.imread(str(image), cv2.IMREAD_GRAYSCALE)
        write_dicom(path, grey, size, film_uid(0))
        self.path = path

    def become(self, number: int) -> str:
        """Take the UID of this number, and return the path."""
        with self.path.open("rb+") as file:
            head = file.read(1024)
            old = head[head.index(f"{UID_ROOT}0000".encode()) :][: len(film_uid(0))]
            file.seek(0)
            file.write(head.replace(old, film_uid(number).encode()))
        return str(self.path)


class Senders:
    """Eight storescu at once. Each resends only the films that were not acknowledged."""

    def __init__(self, folder: Path, images: list[Path], sizes: list[tuple[int, int]]) -> None:
        # pynetdicom installs a storescu of its own.
        places = [one for one in os.get_exec_path() if one != sysconfig.get_path("scripts")]
        self._program = shutil.which("storescu", path=os.pathsep.join(places))
        if not self._program:
            sys.exit("This needs storescu, from DCMTK.")
        films = [
            Film(folder / f"{number}.dcm", images[number % len(images)], sizes[number % len(sizes)])
            for number in range(SENDERS * BATCH)
        ]
        self._films = [films[start : start + BATCH] for start in range(0, len(films), BATCH)]
        self.acknowledged: list[int] = []

    @contextmanager
    def sending(self, port: int, numbers: range, deadline: float) -> Iterator[None]:
        """Send in the background; leaving the block waits for the end."""
        self.acknowledged, self._deadline = [], deadline
        with ThreadPoolExecutor(SENDERS) as pool:
            jobs: list[Future[None]] = [
                pool.submit(self._send, port, films, list(numbers[index::SENDERS]))
                for index, films in enumerate(self._films)
            ]
            try:
                yield
            except BaseException:
                self._deadline = 0
                raise
            for job in jobs:
                job.result()

    def _send(self, port: int, films: list[Film], numbers: list[int]) -> None:
        while numbers and time.monotonic() < self._deadline:
            # A resend must be the same film: a UID reused with other pixels is rightly a new one.
            files = [films[number // SENDERS % BATCH].become(number) for number in numbers[:BATCH]]
            command = [str(self._program), "-v", "-R", "-aec", "KDA", HOST, str(port), *files]
            run = subprocess.run(command, capture_output=True, text=True, timeout=120)
            # storescu stops at the first failure, so the successes are the first files.
            stored = (run.stdout + run.stderr).count("Received Store Response (Success)")
            self.acknowledged += numbers[:stored]
            del numbers[:stored]
            if stored < len(files):
                time.sleep(1)


class Archive:
    """A PACS that keeps only which objects it got for which film."""

    def __init__(self) -> None:
        self.port = free_port()
        self.objects: dict[str, dict[str, str]] = defaultdict(dict)
        self.transfers = 0
        self._ae = AE("PACS")
        self._ae.maximum_pdu_size = 0
        for sop_class in (uid.EnhancedSRStorage, uid.SecondaryCaptureImageStorage):
            self._ae.add_supported_context(sop_class, uid.ExplicitVRLittleEndian)

    def start(self) -> None:
        """Listen."""
        handlers = [(evt.EVT_C_STORE, self._store)]
        self._ae.start_server((HOST, self.port), block=False, evt_handlers=handlers)

    def stop(self) -> None:
        """Abort everything, and stop listening."""
        self._ae.shutdown()

    def _store(self, event: evt.Event) -> int:
        dataset = event.dataset
        if dataset.Modality == "SR":
            series = dataset.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
            source = series[0].ReferencedSOPSequence[0]
        else:
            source = dataset.SourceImageSequence[0]
        self.objects[source.ReferencedSOPInstanceUID][dataset.SOPInstanceUID] = dataset.Modality
        self.transfers += 1
        return 0


class Server:
    """A receiver in a process of its own."""

    def __init__(self, command: list[str], port: int) -> None:
        self._command, self._port = command, port

    def __enter__(self) -> Server:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        """Start it, and wait until it listens."""
        self.process = psutil.Popen(self._command, stderr=subprocess.DEVNULL)
        if not wait_until(self._listens, time.monotonic() + 120):
            self.kill()
            sys.exit(f"This did not start: {' '.join(self._command)}")

    def kill(self) -> None:
        """As `kill -9`."""
        self.process.kill()
        self.process.wait()

    def megabytes(self) -> float:
        """The resident memory of it and its children; 0 while it is down."""
        with suppress(psutil.Error):
            family = [self.process, *self.process.children()]
            return sum(one.memory_info().rss for one in family) / 1e6
        return 0

    def cpu_seconds(self) -> float:
        """The CPU time of it and its children."""
        return sum(sum(one.cpu_times()[:2]) for one in [self.process, *self.process.children()])

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self._port)) == 0


def free_port() -> int:
    """A port that is free, and below those that outgoing connections take while it is closed."""
    for port in random.sample(range(20_000, 32_000), 100):
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    sys.exit("There is no free port.")


def wait_until(condition: Callable[[], object], deadline: float) -> bool:
    """Whether the condition came true in time."""
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def kda_node(folder: Path, port: int, **settings: object) -> Server:
    """`kda serve` with default settings, except that it keeps little on disk."""
    settings |= {"state": "state", "dicom_port": port, "http_port": 0, "max_queue": 32}
    settings |= {"keep_films_days": 0}
    config = folder / "node.toml"
    config.write_text("".join(f"{key} = {json.dumps(one)}\n" for key, one in settings.items()))
    return Server([sys.executable, "-m", "kda_cli", "serve", "--config", str(config)], port)


def plain_receiver(port: int, model: Path, pdu: int) -> None:
    """The plain script in a C-STORE handler. It stores nothing and writes no result."""
    grade = plain_grader(model)

    def store(event: evt.Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        grade(dataset)
        return 0

    ae = AE("KDA")
    ae.supported_contexts = AllStoragePresentationContexts
    ae.maximum_pdu_size = pdu
    ae.start_server((HOST, port), evt_handlers=[(evt.EVT_C_STORE, store)])


def rate(
    name: str, server: Server, port: int, senders: Senders, films: int, done: Callable[[], int]
) -> float:
    """Films a second, from the first byte to the last result, after a warm-up."""
    with server:
        total = 0
        for count in (SENDERS, films):
            start, cpu = time.monotonic(), server.cpu_seconds()
            with senders.sending(port, range(total, total + count), start + 300):
                total += count
            finished = wait_until(lambda total=total: done() >= total, start + 300)
            if len(senders.acknowledged) < count or not finished:
                sys.exit(f"{name} did not finish.")
        speed, cpu = films / (time.monotonic() - start), (server.cpu_seconds() - cpu) / films
        print(f"{name:<40}{speed:6.1f} films/s {1000 * cpu:5.0f} CPU ms a film", flush=True)
    return speed


def speed(folder: Path, images: list[Path], films: int) -> bool:
    """Compare the node, writing all its results, with the plain script."""
    print(f"{films} films of {FULL_SIZE[0]} x {FULL_SIZE[1]} from {SENDERS} senders")
    senders, port = Senders(folder, images, [FULL_SIZE]), free_port()
    plain = [sys.executable, __file__, "plain", "--port", str(port), "--model", str(resnet18())]
    bare, tuned = (
        rate(name, Server([*plain, *more], port), port, senders, films // 2, lambda: sys.maxsize)
        for name, more in (
            ("Plain script, bare pynetdicom", []),
            ("Plain script, with no limit on a PDU", ["--pdu", "0"]),
        )
    )
    out = folder / "out"
    node = kda_node(folder, port, out=str(out))
    ours = rate("kda serve", node, port, senders, films, lambda: len(list(out.glob("*.json"))))
    statuses = Counter(json.loads(path.read_text())["status"] for path in out.glob("*.json"))
    print(f"Results, with the warm-up: {dict(statuses)}")
    print(f"Ratio: {ours / bare:.2f} (target {SPEED_TARGET}); to the second: {ours / tuned:.2f}")
    return ours / bare >= SPEED_TARGET


def soak(folder: Path, images: list[Path], films: int, kills: int, full_every: int) -> bool:
    """Kill the node at random moments, take the PACS away for a while, and count the results."""
    sizes = [FULL_SIZE] + [SMALL_SIZE] * (full_every - 1)
    print(f"{films} films from {SENDERS} senders, 1 in {full_every} at full size; {kills} kills")
    senders, port, archive = Senders(folder, images, sizes), free_port(), Archive()
    # Delivered results expire at once, but outlast a restart, so that a resend is recognised.
    settings = {"max_backoff_seconds": 2, "keep_results_days": 15 / 86_400}
    node = kda_node(folder, port, send=f"PACS@{HOST}:{archive.port}", **settings)
    chance = random.Random(0)

    def kill() -> None:
        time.sleep(chance.uniform(0, 0.2))
        node.kill()
        node.start()

    # The last third has no kill, so that a leak has time to show.
    events = [(0.66 * (number + 1) / kills, kill) for number in range(kills)]
    events += [(0.3, archive.stop), (0.4, archive.start)]
    memory: list[tuple[float, float]] = []
    over = threading.Event()

    def watch_memory() -> None:
        while not over.wait(0.2):
            memory.append((len(senders.acknowledged) / films, node.megabytes()))

    def delivered() -> bool:
        return sum(len(found) >= 2 for found in list(archive.objects.values())) >= films

    archive.start()
    start = time.monotonic()
    deadline = start + 120 + 0.25 * films
    with node:
        threading.Thread(target=watch_memory, daemon=True).start()
        with senders.sending(port, range(films), deadline):
            for share, action in sorted(events, key=lambda event: event[0]):
                wait_until(lambda share=share: len(senders.acknowledged) >= share * films, deadline)
                action()
        wait_until(delivered, deadline)
        time.sleep(1)
        over.set()
    archive.stop()
    print(f"Took {time.monotonic() - start:.0f} s")
    return _verdict(films, senders.acknowledged, archive, memory)


def _verdict(
    films: int, acknowledged: list[int], archive: Archive, memory: list[tuple[float, float]]
) -> bool:
    kinds = [Counter(archive.objects[film_uid(number)].values()) for number in acknowledged]
    lost = sum(len(found) < 2 for found in kinds)
    doubled = sum(max(found.values(), default=0) > 1 for found in kinds)
    again = archive.transfers - sum(map(len, archive.objects.values()))
    print(f"Acknowledged {len(acknowledged)}, lost {lost}, doubled {doubled}")
    print(f"Objects sent again under the same UID, after a kill or the outage: {again}")
    peak, early, late = (
        max((size for share, size in memory if low <= share <= high), default=0)
        for low, high in ((0, 1), (0.7, 0.85), (0.85, 1))
    )
    print(f"Peak memory of both processes: {peak:.0f} MB (limit {MEMORY_LIMIT})")
    print(f"After the last kill: {early:.0f} MB up to 85% of the films, then {late:.0f} MB")
    return len(acknowledged) == films and not lost and not doubled and peak < MEMORY_LIMIT


def main() -> None:
    """Run the parts that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["speed", "soak", "plain"])
    parser.add_argument("--images", type=Path, default=data_folder() / "films" / "frontal")
    parser.add_argument("--speed-films", type=int, default=120)
    parser.add_argument("--films", type=int, default=2000, help="for the soak")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--full-every", type=int, default=5, help="1 sends only full-size films")
    for name, kind, default in (("--port", int, 0), ("--model", Path, None), ("--pdu", int, 16382)):
        parser.add_argument(name, type=kind, default=default, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part == "plain":
        return plain_receiver(options.port, options.model, options.pdu)
    _config.LOG_HANDLER_LEVEL = "none"
    if not (images := sorted(options.images.glob("*.*"))):
        sys.exit(f"There are no films in {options.images}; name a folder with --images.")
    parts = {
        "speed": (speed, options.speed_films),
        "soak": (soak, options.films, options.kills, options.full_every),
    }
    passed = True
    for name, (part, *arguments) in parts.items():
        if options.part in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                passed &= part(Path(folder), images, *arguments)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
