"""Putting a node together."""

import importlib.util
import logging
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Self

from pynetdicom import _config

from kda import allocator
from kda.errors import ExtraError, ModelError, UsageError
from kda.extras import install_command
from kda.files import delete_scratch
from kda.node import audit, couriers, models, outbox, retention, status
from kda.node.chores import Chores
from kda.node.grading import Grading
from kda.node.intake import Intake
from kda.node.messages import Setup
from kda.node.metrics import Counters
from kda.node.queue import Queue
from kda.node.receiver import Receiver
from kda.node.settings import Settings
from kda.node.state import State
from kda.node.status import Health, Status
from kda.node.supervisor import Supervisor
from kda.node.watcher import Watcher
from kda.node.web import make_app
from kda.node.web_server import WebServer
from kda.parallel import usable_cpus

_GRADING = "Grading"
_WATCHING = "Watching"
# Building the DICOM objects holds the interpreter's lock, so more threads only cost memory.
_MOST_THREADS = 4


class Node:
    """A running node, until `close` or the end of a `with` block.

    Starting one changes this process in two ways: pynetdicom's and pydicom's logs, which quote
    patients' details, are silenced, and glibc keeps one heap for all threads.

    Attributes:
        dicom_port: As bound, which matters if the setting is 0.
        http_port: Likewise.

    Raises:
        UsageError: A port, folder, token or certificate cannot be used.
        ModelError: The model fails its self-test.
    """

    def __init__(self, settings: Settings) -> None:
        if importlib.util.find_spec("highdicom") is None:
            raise ExtraError("serve", install_command("serve"), "highdicom")
        if settings.watch and not settings.watch.is_dir():
            raise UsageError(f"The folder to watch, {settings.watch}, does not exist.")
        _silence_libraries()
        allocator.share_one_heap()
        allocator.reuse_large_blocks()
        self.settings = settings
        self._chores = Chores(settings.max_backoff_seconds)
        self._watcher: Watcher | None = None
        with ExitStack() as parts:
            self._start(parts)
            self._parts = parts.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop. Whatever is unfinished stays queued for the next start."""
        self._parts.close()

    def wait(self) -> None:
        """Block the main thread until SIGINT or SIGTERM."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            threading.Event().wait()

    def health(self) -> Health:
        """Whether films can be taken and graded, and what needs attention."""
        faults = dict(self._chores.faults)
        problems = [f"{name.partition('#')[0]}: {text}" for name, text in sorted(faults.items())]
        if trouble := self._intake.trouble():
            problems.append(str(trouble))
        if self._watcher:
            problems += self._watcher.problems
        ok = not trouble and not any(name.startswith((_GRADING, _WATCHING)) for name in faults)
        return Health(ok, tuple(dict.fromkeys(problems)))

    def status(self) -> Status:
        """What the status page shows."""
        shadow = self.settings.send is None
        return status.snapshot(
            self._intake.state, self._grading.model, self.health(), shadow=shadow
        )

    def _start(self, parts: ExitStack) -> None:
        settings, counters = self.settings, Counters()
        state = parts.enter_context(closing(State(settings.state, own=True)))
        retention.sweep(state)
        if settings.out:
            settings.out.mkdir(parents=True, exist_ok=True)
            delete_scratch(settings.out)
        if settings.send:
            outbox.address_to(state, str(settings.send))
        targets = {outbox.OUT: settings.out, outbox.PACS: settings.send}
        queue = Queue(state, tuple(name for name, target in targets.items() if target))
        self._intake = intake = Intake(settings, state, queue, counters)
        app = make_app(intake, counters, self.health, self.status)

        threads = settings.threads or min(usable_cpus(), _MOST_THREADS)
        shared = settings.model_dump(include={"provider", "max_pixels"})
        # A PACS sends any picture, so no model's card may turn the locator off.
        locate = settings.locate is not False
        setup = Setup(threads=threads, locate=locate, max_bytes=settings.max_bytes, **shared)
        parts.callback(self._chores.join)
        supervisor = parts.enter_context(closing(Supervisor(setup, settings.grade_seconds)))
        _configure_model(settings, state, supervisor)
        self._grading = Grading(intake, supervisor, counters)
        steps = {f"{_GRADING}#{number}": self._grading.step for number in range(threads + 1)}
        steps |= self._other_steps(parts, state)
        parts.callback(self._chores.stopping.set)

        receiver = _listen("DICOM", settings.dicom_port, partial(Receiver, intake))
        self.dicom_port = parts.enter_context(closing(receiver)).port
        server = _listen("HTTP", settings.http_port, partial(WebServer, app, settings))
        self.http_port = parts.enter_context(closing(server)).port
        for name, step in steps.items():
            self._chores.start(name, step)

    def _other_steps(self, parts: ExitStack, state: State) -> dict[str, Callable[[], float]]:
        settings = self.settings
        steps: dict[str, Callable[[], float]] = {
            "Deleting old files": partial(retention.expire, state, settings)
        }
        if settings.out:
            steps["Writing results"] = partial(couriers.fill_folder, state, settings.out)
        if settings.send:
            sender = couriers.Sender(settings, state, settings.send)
            steps["Sending"] = parts.enter_context(closing(sender)).step
        if settings.watch:
            self._watcher = Watcher(self._intake, settings.watch)
            steps[_WATCHING] = self._watcher.step
        return steps


def _configure_model(settings: Settings, state: State, supervisor: Supervisor) -> None:
    model = settings.model and models.keep(state, settings.model)
    if models.is_configured(state, model):
        return
    try:
        loaded = supervisor.load(model)
    except ModelError as error:
        raise ModelError(str(error).replace(str(model), str(settings.model))) from None
    audit.record(state, "model configured", model=loaded.sha256)
    models.configure(state, model)


def _listen[Listener: (Receiver, WebServer)](
    name: str, port: int, bind: Callable[[], Listener]
) -> Listener:
    try:
        return bind()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UsageError(f"Cannot listen for {name} on port {port}: {reason}.") from error


def _silence_libraries() -> None:
    for library in ("pynetdicom", "pydicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module=rf"{library}\.")
    # These handlers format every PDU, even for a logger that is off.
    _config.LOG_HANDLER_LEVEL = "none"
