"""Taking films from the queue, and committing what the grading process makes of them."""

import logging
import time
import uuid

from kda import marks
from kda.errors import KdaError
from kda.node import audit, editions, models, reports, retention, unfinished
from kda.node.disk import sync
from kda.node.intake import Intake
from kda.node.messages import Job, Loaded, Outcome
from kda.node.metrics import Counters
from kda.node.queue import Film
from kda.node.supervisor import Supervisor

_VANISHED = "Its file left the watched folder before the node could tell that it was whole."

_log = logging.getLogger(__name__)


class Grading:
    """Its `step` may run on several threads.

    Attributes:
        model: The model that was loaded last.
    """

    def __init__(self, intake: Intake, supervisor: Supervisor, counters: Counters) -> None:
        self._settings, self._state, self._queue = intake.settings, intake.state, intake.queue
        self._supervisor = supervisor
        self._counters = counters
        self.model = supervisor.load(models.current(self._state))

    def step(self) -> float:
        """Grade one film, if there is one. After an error the film is still queued."""
        self.model = self._supervisor.load(models.current(self._state))
        if film := self._queue.take(0.25):
            try:
                self._grade(film)
            finally:
                self._queue.give_back(film)
        return 0

    def _grade(self, film: Film, follows: str = "") -> None:
        path = models.current(self._state)
        model = self._supervisor.load(path)
        patience = film.received + self._settings.incomplete_seconds
        job = Job(
            film=self._state.films / film.id,
            sha256=film.sha256,
            label=film.label,
            replaced=self._queue.replaced(film),
            follows=follows,
            stem=self._state.results / uuid.uuid4().hex,
            patient=film.channel == "watch"
            and (time.time() < patience or self._queue.superseded(film)),
        )
        reply = self._supervisor.grade(path, job)
        if isinstance(reply.answer, Outcome):
            self._conclude(film, job, reply.answer, model)
        elif reply.answer == "own":
            self._drop(film, model, "own output")
        elif reply.answer == "incomplete" and self._queue.superseded(film):
            self._drop(film, model, "superseded")
        elif reply.answer == "incomplete":
            self._queue.postpone(film, patience)
        else:
            retention.delete_files(self._state, job.stem.name)
            if reply.fault != "film":
                raise KdaError(reply.text)
            self._set_aside(film, job, model, reply.text)

    def _conclude(self, film: Film, job: Job, outcome: Outcome, model: Loaded) -> None:
        """A copy that had to wait keeps its grade only if its file bears it out."""
        fate = "stands"
        if film.due and job.film.exists():
            fate = unfinished.fate(self._settings.watch, film, job.film)
        if fate == "stands":
            return self._settle(film, job, outcome, model)
        retention.delete_files(self._state, job.stem.name)
        if fate == "grown":
            return self._drop(film, model, "superseded")
        return self._set_aside(film, job, model, _VANISHED)

    def _settle(self, film: Film, job: Job, outcome: Outcome, model: Loaded) -> None:
        """Commit an outcome under the name that it has already, unless it undoes a correction."""
        name, latest = outcome.name, editions.latest(self._state, outcome.image)
        if latest and latest.content == outcome.content:
            name = latest.result
        elif not job.follows:
            if self._queue.known(outcome.exposure):
                name = outcome.exposure
            if latest and self._queue.known(name) and latest.yields_to(self._queue.arrival(film)):
                # A PACS would ignore the earlier objects, so new ones are made.
                retention.delete_files(self._state, job.stem.name)
                return self._grade(film, follows=f"{latest.result} {latest.last.time}")
        return self._commit(film, job, outcome.model_copy(update={"name": name}), model)

    def _drop(self, film: Film, model: Loaded, outcome: str) -> None:
        self._record(film, model, outcome)
        self._queue.drop(film)

    def _set_aside(self, film: Film, job: Job, model: Loaded, reason: str) -> None:
        _log.warning("Set the film %s aside. %s", film.id, reason)
        self._commit(film, job, _failure(job, model, reason), model, aside=True)

    def _commit(
        self, film: Film, job: Job, outcome: Outcome, model: Loaded, *, aside: bool = False
    ) -> None:
        status = "duplicate" if self._queue.known(outcome.name) else outcome.report["status"]
        # Before the commit, so that a kill can repeat a line but never lose one.
        self._record(film, model, "set aside" if aside else status, result=outcome.name)
        if not self._queue.finish(film, outcome, job.stem.name, aside=aside):
            retention.delete_files(self._state, job.stem.name)

    def _record(self, film: Film, model: Loaded, outcome: str, **more: str) -> None:
        audit.record(
            self._state,
            outcome,
            input=film.sha256,
            model=model.sha256,
            channel=film.channel,
            **more,
        )
        self._counters.films.labels(film.channel, outcome).inc()
        self._counters.seconds.observe(time.time() - film.received)


def _failure(job: Job, model: Loaded, text: str) -> Outcome:
    name = marks.digest(job.sha256, job.label, model.sha256, "set aside")
    result = {"status": "error", "reason": f"The film was set aside. {text}", "knees": []}
    report = reports.describe(name, job, result, model)
    sync(reports.save(report, job.stem), job.stem.parent)
    return Outcome(name=name, suffixes=(".json",), report=report)
