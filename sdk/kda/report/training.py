"""What a page says about the run that made its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Stage:
    """The figures on one set's validation split, "before" or "after" training."""

    name: str
    when: str
    figures: Mapping[str, float | None]


@dataclass(frozen=True)
class Training:
    """A finished run.

    Attributes:
        log: One record for each epoch: `epoch`, `loss` and perhaps `qwk`, `accuracy`, `screening`.
        best_epoch: The one whose weights were kept.
        chosen_on: The set whose validation split the log follows; None if there was none.
        stages: The rows of the table of figures before and after.
        discarded: Adapting did not help, so the run's model is the one from before.
    """

    log: Sequence[Mapping[str, Any]]
    best_epoch: int
    chosen_on: str | None
    stages: Sequence[Stage]
    discarded: bool = False

    def has(self, figure: str) -> bool:
        """Whether any epoch has a value for a figure."""
        return any(record.get(figure) is not None for record in self.log)

    @property
    def screening(self) -> dict[int, Mapping[str, Sequence[float]]]:
        """By epoch: each grade's `difficulty`, and its `core`, `adapt` and `spill` counts."""
        return {one["epoch"]: one["screening"] for one in self.log if "screening" in one}
