"""What a model's images and classes are called, so that only a knee grader speaks of knees."""

from dataclasses import dataclass

from kda.card import GRADES, Task
from kda.results import Knee

MOST_COLUMNS = 12
"""With more classes, a table has no column for each."""


@dataclass(frozen=True)
class Terms:
    """The words for one task."""

    task: Task = "knee"
    classes: tuple[str, ...] = GRADES

    @property
    def knee(self) -> bool:
        """Whether the classes are KL grades."""
        return self.task == "knee"

    @property
    def ordinal(self) -> bool:
        """Whether they have an order."""
        return self.task != "classes"

    @property
    def item(self) -> str:
        """What is graded."""
        return "knee" if self.knee else "image"

    @property
    def kind(self) -> str:
        """What it is given."""
        return "grade" if self.ordinal else "class"

    @property
    def kinds(self) -> str:
        """The plural of `kind`."""
        return "grades" if self.ordinal else "classes"

    @property
    def names(self) -> list[str]:
        """Each class, for people. Except for knees, these are the user's text."""
        return [f"KL {grade}" for grade in range(len(GRADES))] if self.knee else list(self.classes)


def subject(knee: Knee) -> str:
    """Such as "left knee", "knee" or "image"."""
    item = Terms(knee.task).item
    return item if knee.side == "unknown" else f"{knee.side} {item}"


def answer(knee: Knee) -> str:
    """Such as "KL 3 (p = 0.62)", or "refused"."""
    if knee.grade is None or knee.probabilities is None:
        return "refused"
    name = f"KL {knee.grade}" if knee.task == "knee" else knee.label
    return f"{name} (p = {knee.probabilities[knee.grade]:.2f})"


def doubt(knee: Knee) -> str | None:
    """Such as "KL 1 to 2" or "cat or dog", if the knee has more than one candidate."""
    if not knee.candidates or len(knee.candidates) < 2:
        return None
    names = [knee.classes[one] for one in knee.candidates]
    if not knee.grade_range:
        return " or ".join(names) if len(names) <= 3 else f"any of {len(names)} classes"
    low, high = knee.grade_range
    return f"KL {low} to {high}" if knee.task == "knee" else f"{names[0]} to {names[-1]}"
