"""The one training loop. A task says what to minimise; the loop steps, validates and resumes."""

import copy
import datetime
import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from timm.utils.model_ema import ModelEmaV3
from torch import Tensor, nn

from kda.errors import RunError
from kda.files import write_text
from kda_models import checkpoints, distributed
from kda_models.device import compute_type
from kda_models.progress import console, progress_bar
from kda_models.schedule import Schedule

Record = dict[str, Any]

CHECKPOINT = "checkpoint.safetensors"
LOG = "log.jsonl"


class CollapseError(RunError):
    """Training went wrong, and left no usable model."""


@dataclass(frozen=True)
class Epoch:
    """One epoch's place in its run, and its randomness.

    Attributes:
        number: From 0.
        count: How many the schedule has.
        generator: For draws on the training device.
        average: The moving average of the network, or the network if the schedule keeps none.
        coarse: As `Schedule.is_coarse`.
    """

    number: int
    count: int
    generator: torch.Generator
    average: Any
    coarse: bool = False

    @cached_property
    def rng(self) -> np.random.Generator:
        """For draws on the host."""
        return np.random.default_rng(self.generator.initial_seed())


class Task(Protocol):
    """What the loop trains. It keeps nothing between epochs, so a resumed run is the same run."""

    @property
    def steps(self) -> int:
        """About how many losses an epoch yields."""

    @property
    def criterion(self) -> str | None:
        """The figure whose highest value chooses the epoch. With None the last one is kept."""

    def losses(self, epoch: Epoch) -> Iterator[Tensor]:
        """Yield one epoch's losses. The loop steps on each before it asks for the next."""

    def validate(self, network: Any) -> Record:
        """Return figures for the log."""


def fit(
    network: nn.Module,
    task: Task,
    schedule: Schedule,
    *,
    folder: Path,
    seed: int,
    extras: nn.Module | None = None,
) -> list[Record]:
    """Train `network` and leave it with the weights of the best epoch, the later one on a tie.

    The whole state is saved to `folder` after each epoch, and taken up from there if present.
    `extras` are further layers that learn beside the network and are then dropped.

    Returns:
        One record per epoch, as in the folder's `log.jsonl`.
    """
    trainer = _Trainer(network, extras or nn.Module(), schedule, task.steps)
    log: list[Record] = []
    if distributed.by_leader((folder / CHECKPOINT).exists):
        with distributed.leaders_file(folder / CHECKPOINT) as checkpoint:
            log = trainer.restore(checkpoint)
    if log:
        console.print(f"Resuming after epoch {len(log)}.")
    with progress_bar() as bar:
        line = bar.add_task(
            "Training", total=schedule.epochs * task.steps, completed=len(log) * task.steps
        )
        while len(log) < schedule.epochs and not _stalled(log, schedule.patience):
            started = time.monotonic()
            generator = _seeded(seed, len(log), trainer.device)
            losses: list[Tensor] = []
            coarse = schedule.is_coarse(len(log))
            epoch = Epoch(len(log), schedule.epochs, generator, trainer.judged, coarse)
            for loss in task.losses(epoch):
                trainer.step(loss, len(log) * task.steps + len(losses))
                losses.append(loss.detach())
                bar.advance(line)
            mean_loss = torch.stack(losses).mean().item()
            if not math.isfinite(mean_loss):
                raise CollapseError("Training diverged: its loss is not a number. Lower the rate.")
            distributed.average([*network.buffers(), *trainer.judged.buffers()])
            figures = task.validate(trainer.judged.eval())
            score = figures[task.criterion] if task.criterion else None
            best = schedule.keep_last or score is None or all(score >= one["score"] for one in log)
            if best:
                trainer.best = copy.deepcopy(trainer.judged.state_dict())
            log.append(
                {"epoch": len(log) + 1, "score": score, "best": best, **figures}
                | {"loss": mean_loss, "seconds": round(time.monotonic() - started, 2)}
            )
            distributed.by_leader(lambda: trainer.save(folder / CHECKPOINT, log))
            write_log(folder, log)
            console.print(_summary(log[-1], schedule.epochs, task.criterion))
    write_log(folder, log)
    network.load_state_dict(trainer.best)
    network.eval()
    return log


def best_epoch(log: list[Record]) -> int:
    """The epoch whose weights are kept; 0 stands for the starting weights."""
    return max((record["epoch"] for record in log if record["best"]), default=0)


def _stalled(log: list[Record], patience: int | None) -> bool:
    if patience is None or not log or log[0]["score"] is None:
        return False
    first_best: int = max(log, key=lambda record: record["score"])["epoch"]
    return len(log) - first_best >= patience


def write_log(folder: Path, log: list[Record]) -> None:
    """Store one line of JSON for each epoch."""
    if distributed.is_leader():
        write_text(folder / LOG, "".join(json.dumps(record) + "\n" for record in log))


def _summary(record: Record, epochs: int, criterion: str | None) -> str:
    left = datetime.timedelta(seconds=round((epochs - record["epoch"]) * record["seconds"]))
    score = f"validation {criterion} {record['score']:.3f}, " if criterion else ""
    return f"Epoch {record['epoch']}/{epochs}: loss {record['loss']:.3f}, {score}up to {left} left"


def _seeded(seed: int, epoch: int, device: torch.device) -> torch.Generator:
    """Derive an epoch's randomness, dropout's included, from the seed and the epoch alone."""
    for_dropout, for_task = np.random.SeedSequence([seed, epoch]).generate_state(2).tolist()
    torch.manual_seed(for_dropout)
    return torch.Generator(device).manual_seed(for_task)


class _Trainer:
    """Everything that changes while a network trains."""

    def __init__(
        self, network: nn.Module, extras: nn.Module, schedule: Schedule, steps_per_epoch: int
    ) -> None:
        distributed.share_batch_norm(network)
        self.device = next(network.parameters()).device
        self._network = network
        self._extras = extras.to(self.device)
        self._schedule = schedule
        self._total_steps = max(schedule.epochs * steps_per_epoch, 1)
        self._weights = dict([*network.named_parameters(), *extras.named_parameters("extras")])
        self._optimiser = schedule.optimiser(self._weights)
        self._scaler = torch.GradScaler(
            self.device.type, enabled=compute_type(self.device) == torch.float16
        )
        span = schedule.average * self._total_steps
        self._average = ModelEmaV3(network, 1 - 1 / span) if span > 1 else None
        self.judged: nn.Module = self._average.module if self._average else network
        self.best = copy.deepcopy(network.state_dict())

    def step(self, loss: Tensor, number: int) -> None:
        for group in self._optimiser.param_groups:
            group["lr"] = group["share"] * self._schedule.rate(number / self._total_steps)
        self._scaler.scale(loss).backward()
        distributed.average(weight.grad for weight in self._weights.values())
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad(set_to_none=True)
        if self._average:
            self._average.update(self._network)

    def save(self, path: Path, log: list[Record]) -> None:
        moments = self._optimiser.state_dict()["state"]
        groups = {"network": self._network.state_dict(), "best": self.best}
        groups["extras"] = self._extras.state_dict()
        groups |= {f"adam{index}": state for index, state in moments.items()}
        if self._average:
            groups["average"] = self.judged.state_dict()
        checkpoints.save(path, groups, {"log": log, "scaler": self._scaler.state_dict()})

    def restore(self, path: Path) -> list[Record]:
        try:
            groups, note = checkpoints.load(path)
        except RunError as error:
            raise RunError(f"{path} is damaged; delete it to train this run anew.") from error
        self._network.load_state_dict(groups.pop("network"))
        self._extras.load_state_dict(groups.pop("extras", {}))
        self.best = groups.pop("best")
        if self._average:
            self.judged.load_state_dict(groups.pop("average"))
        moments = {int(name.removeprefix("adam")): state for name, state in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        # Fused steps walk raw memory, so moments must be laid out like their channels-last weights.
        for weight, state in self._optimiser.state.items():
            for name in state.keys() - {"step"}:
                state[name] = torch.empty_like(weight).copy_(state[name])
        if note["scaler"]:
            self._scaler.load_state_dict(note["scaler"])
        log: list[Record] = note["log"]
        return log
