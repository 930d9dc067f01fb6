"""What the checks return."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Verdict = Literal["ok", "note", "fault"]


@dataclass(frozen=True)
class Finding:
    """One check.

    Attributes:
        status: A "fault" stops some grading, or makes it unsafe. A "note" does neither.
        text: For people, with the remedy if there is one.
        facts: For programs, as JSON values.
    """

    status: Verdict
    text: str
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkup:
    """Each check's finding, by its name."""

    checks: dict[str, Finding]

    @property
    def ok(self) -> bool:
        """Whether no check found a fault."""
        return all(one.status != "fault" for one in self.checks.values())

    def to_dict(self) -> dict[str, Any]:
        """As `kda doctor --json` prints it."""
        return {"ok": self.ok} | asdict(self)
