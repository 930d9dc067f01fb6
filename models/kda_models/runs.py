"""A run: the folder that holds one training's settings, log, split membership and weights."""

import datetime
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import BaseModel, PlainValidator

from kda import fingerprints
from kda.card import GRADES, Preprocessing, Task, Versioned
from kda.data import Sample
from kda.data.sets import Side, Split
from kda.errors import RunError
from kda.files import delete_scratch, exists, replacing, write_text
from kda_models import distributed
from kda_models.loop import CHECKPOINT, LOG, Record
from kda_models.material import Domain
from kda_models.progress import console
from kda_models.recipes import Recipe
from kda_models.weights import Trained

Figures = dict[str, float | None]
_AnyPath = Annotated[Path, PlainValidator(lambda text: Path(text))]  # it need not be valid UTF-8

FORMAT = 9
RUNS = Path("runs")
WIDE_STAGE = "surroundings"
_LATEST = RUNS / "latest.txt"
_keeping_latest = ContextVar("keeping_latest", default=False)


class SetIdentity(BaseModel):
    """A set's name, and a hash of its paths, labels and split."""

    name: str
    digest: str


class Settings(BaseModel):
    """All that decides a run's result.

    Attributes:
        sets: The labelled sets.
        pool: The target's images, if the method uses them without labels.
        labels: How many of the target's labels are drawn; None is all.
        surroundings: Whether the crops have the recipe's.
    """

    format: int = FORMAT
    method: str
    recipe: Recipe
    seed: int
    task: Task = "knee"
    classes: tuple[str, ...] = GRADES
    sets: dict[Domain, SetIdentity]
    pool: SetIdentity | None = None
    labels: int | None = None
    start: str | None
    teacher: str | None = None
    weights: str
    surroundings: bool = False

    @property
    def preprocessing(self) -> Preprocessing:
        """How this run's images are cut."""
        extent = self.recipe.surroundings if self.surroundings else 0
        return self.recipe.preprocessing.model_copy(update={"surroundings": extent})


class Member(BaseModel):
    """One labelled image of a run's sets.

    Attributes:
        refused: Why training left it out, if it did.
        held_out: In cross-validation, its probabilities from a model that had not learned it.
        fingerprint: Of the image that the run opened, in hexadecimal.
    """

    path: _AnyPath
    grade: int
    split: Split
    side: Side | None
    group: str
    refused: str | None = None
    held_out: list[float] | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, one: Sample, refused: str | None, image: bytes | None) -> Member:
        """All of a sample but what could identify its patient."""
        kept = {name: getattr(one, name) for name in ("path", "grade", "split", "side", "group")}
        plain = fingerprints.of_edges(image).hex() if image else None
        return cls(**kept, refused=refused, fingerprint=plain)

    def shows(self, image: bytes) -> bool:
        """Whether this fingerprint is of the image that the run opened, as far as is recorded."""
        return not self.fingerprint or fingerprints.is_among(image, bytes.fromhex(self.fingerprint))

    def is_still(self, now: Member) -> bool:
        """Whether the image and its patient are unchanged, as far as is recorded."""
        if not (self.fingerprint and now.fingerprint):
            return bool(self.refused) == bool(now.refused)
        return self.group == now.group and self.shows(bytes.fromhex(now.fingerprint))

    def sample(self) -> Sample:
        """The image as a labelled set gives it."""
        return Sample(self.path, self.grade, self.split, None, self.side, self.group)


class Members(BaseModel):
    """The split membership of each set, and the images used without labels.

    Attributes:
        pool_fingerprints: Of the usable ones among those, joined and in hexadecimal.
        pool_refused: The others, each with its reason.
        models: The SHA-256 of the weights of the starting run and the teacher, by their folders.
    """

    sets: dict[Domain, list[Member]]
    pool: list[_AnyPath] = []
    pool_fingerprints: str = ""
    pool_refused: list[tuple[_AnyPath, str]] = []
    models: dict[str, str] = {}


class Outcome(BaseModel):
    """How a finished run went.

    Attributes:
        start: What it started from.
        epochs: How many it trained.
        best_epoch: The one whose weights it kept.
        before: Figures on each set's validation split, if it started from a grading model.
        after: The same for the weights that it trained.
        refused: How many training and validation images of each set it left out.
        folds: If not 0, the target's figures come from cross-validation in so many folds.
        helped: Whether the target's labels showed a gain; None if that was not judged. With
            False, the run's model is its starting model.
    """

    start: str
    epochs: int
    best_epoch: int
    before: dict[Domain, Figures]
    after: dict[Domain, Figures]
    refused: dict[Domain, int]
    folds: int = 0
    helped: bool | None = None


@dataclass(frozen=True)
class Run:
    """A run's folder. Reading what it lacks raises `RunError`."""

    folder: Path

    @classmethod
    def open(cls, run: Run | str | os.PathLike[str] | None = None) -> Run:
        """Open a finished run; with None, the one last started from the working directory."""
        if run is None:
            if not _LATEST.is_file():
                raise RunError("No run was started here; name one, or make one with `kda adapt`.")
            run = os.fsdecode(_LATEST.read_bytes())
        found = run if isinstance(run, Run) else cls(Path(run))
        if found.folder.is_file():
            raise RunError(f"{found.folder} is a file; name the folder of the run that made it.")
        if found._read("settings.json", Versioned).format > FORMAT:
            raise RunError(f"{found.folder} was made by a newer kda; upgrade kda to open it.")
        if not found.finished:
            raise RunError(
                f"{found.folder} is unfinished; wait for its command, or repeat that if it stopped."
            )
        return found

    @classmethod
    def place(cls, asked: Settings, out: str | os.PathLike[str] | None) -> tuple[Run, Settings]:
        """Choose the folder: `out`, else an unfinished run with these settings, else a new one.

        Returns:
            The run, and the settings to train with. A run from an earlier release keeps its own.
        """
        for run in map(cls, [Path(out)] if out else sorted(RUNS.glob("*/"), reverse=True)):
            if not run.finished and run._has(asked):
                return run, run.settings
        name = f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{asked.method}-{secrets.token_hex(2)}"
        run = cls(Path(out or RUNS / name))
        run.check_free(asked)
        return run, asked

    @property
    def finished(self) -> bool:
        """Whether training has ended. A finished run is never trained again."""
        return exists(self.folder / "outcome.json")

    @property
    def settings(self) -> Settings:
        """What was asked for."""
        return self._read("settings.json", Settings)

    @property
    def members(self) -> dict[Domain, list[Member]]:
        """Which image was in which split."""
        return self._read("members.json", Members).sets

    @property
    def pool(self) -> list[Path]:
        """The images that it used without labels."""
        return self._read("members.json", Members).pool

    @property
    def pool_fingerprints(self) -> bytes:
        """Of the usable ones among those, as far as they are recorded."""
        return bytes.fromhex(self._read("members.json", Members).pool_fingerprints)

    @property
    def outcome(self) -> Outcome:
        """How it went."""
        return self._read("outcome.json", Outcome)

    @property
    def method(self) -> str:
        """What made its model, as the card states it."""
        return "unadapted" if self.outcome.helped is False else self.settings.method

    @property
    def log(self) -> list[Record]:
        """One record for each epoch."""
        try:
            return [json.loads(line) for line in (self.folder / LOG).read_bytes().splitlines()]
        except (OSError, ValueError) as error:
            raise RunError(f"The {LOG} of {self.folder} is missing or damaged.") from error

    @property
    def seconds(self) -> float:
        """How long its epochs took, with those of any second network."""
        wide = Run(self.folder / WIDE_STAGE)
        log = self.log + (wide.log if wide.folder.exists() else [])
        return sum(record["seconds"] for record in log)

    @property
    def weights(self) -> Path:
        """The file of the weights that it kept."""
        return self.folder / "model.safetensors"

    def trained(self) -> Trained:
        """Load the weights that it kept."""
        return Trained.load(self.weights)

    def check_free(self, settings: Settings) -> None:
        """Make sure that the folder is new, or holds an unfinished run with these settings."""
        if self.finished:
            raise RunError(f"{self.folder} holds a finished run; choose another --out.")
        if any(self.folder.glob("[!.]*")) and not self._has(settings):
            raise RunError(
                f"{self.folder} holds other files, or a run with other settings or data; "
                "choose another --out."
            )

    @contextmanager
    def claimed(self, settings: Settings) -> Iterator[None]:
        """Hold the folder for training, against every other process."""
        if not distributed.is_leader():
            yield
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / ".lock", timeout=0):
                self.check_free(settings)
                if not self._has(settings):
                    self._write("settings.json", settings)
                yield
        except Timeout as error:
            raise RunError(f"Another process is training {self.folder}.") from error

    def mark_latest(self) -> None:
        """Make this the run that `open` finds by default, unless `latest_kept` is in force."""
        if _keeping_latest.get():
            return
        try:
            with replacing(_LATEST) as scratch:
                scratch.write_bytes(os.fsencode(self.folder))
        except OSError:
            console.print(f"Cannot write {_LATEST}, so name this run when you export it.")

    def record_members(self, members: Members) -> None:
        """Store the split membership. A run that resumes must find all of it unchanged."""
        begun = exists(self.folder / "members.json")
        earlier = self._read("members.json", Members) if begun else Members(sets={})
        then, now = (bytes.fromhex(one.pool_fingerprints) for one in (earlier, members))
        if then and not fingerprints.same_images(then, now):
            raise RunError(
                f"An unlabelled image has changed since {self.folder} began; "
                "restore it, or delete that folder to train anew."
            )
        for folder, digest in earlier.models.items():
            if members.models.get(folder) != digest:
                raise RunError(
                    f"The model in {folder} has changed since {self.folder} began; "
                    f"restore it, or delete {self.folder} to train anew."
                )
        for domain, stored in earlier.sets.items():
            for old, new in zip(stored, members.sets[domain], strict=False):
                if not old.is_still(new):
                    raise RunError(
                        f"{new.path} or its patient has changed since {self.folder} began; "
                        "restore it, or delete that folder to train anew."
                    )
        self._write("members.json", members)

    def record_folds(self, folds: list[int]) -> None:
        """Store each label's fold. Networks of another deal would grade what they had learned."""
        path, text = self.folder / "folds.json", json.dumps(folds)
        if not (exists(path) and path.read_bytes() == text.encode()):
            for checkpoint in list(self.folder.glob(f"fold-*/**/{CHECKPOINT}")):
                checkpoint.unlink()
            write_text(path, text)

    def finish(self, trained: Trained, members: Members, outcome: Outcome) -> None:
        """Store the result, and drop the state that only resuming needs."""
        trained.save(self.weights)
        # An earlier release may have begun the run, and would misread what this one has stored.
        self._write("settings.json", self.settings.model_copy(update={"format": FORMAT}))
        self._write("members.json", members)
        self._write("outcome.json", outcome)
        delete_scratch(self.folder)
        for path in list(self.folder.rglob(CHECKPOINT)):
            path.unlink(missing_ok=True)

    def _has(self, settings: Settings) -> bool:
        try:
            stored = self.settings
        except RunError:
            return False
        if stored.format < FORMAT:
            return _asked_for(stored) == _asked_for(settings)
        return stored == settings

    def _read[Stored: BaseModel](self, name: str, kind: type[Stored]) -> Stored:
        try:
            return kind.model_validate(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError) as error:
            raise RunError(
                f"{self.folder} is not a kda run: its {name} is missing or damaged."
            ) from error

    def _write(self, name: str, content: BaseModel) -> None:
        write_text(
            self.folder / name, json.dumps(content.model_dump(), indent=1, default=str) + "\n"
        )


@contextmanager
def latest_kept() -> Iterator[None]:
    """Runs started in this block are kda's own, and do not become the user's latest."""
    token = _keeping_latest.set(True)
    try:
        yield
    finally:
        _keeping_latest.reset(token)


def _asked_for(settings: Settings) -> tuple[object, ...]:
    """What a command chose, apart from the defaults of its release."""
    recipe = settings.recipe
    named = recipe.name, recipe.architecture, recipe.preprocessing, recipe.contrast
    return (
        settings.model_dump(exclude={"format", "recipe", "surroundings"}),
        named,
        recipe.from_scratch,
    )
