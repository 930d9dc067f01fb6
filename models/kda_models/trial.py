"""What the target's labels say of an adapted model, beside the one that it started from."""

from dataclasses import dataclass

from kda.card import Decision
from kda.gain import helped
from kda_models.knees import Answers, Knees
from kda_models.runs import Members, Outcome


@dataclass(frozen=True)
class Trial:
    """Both models' answers for images that neither learned. `before` is None from ImageNet."""

    knees: Knees
    before: Answers | None
    after: Answers

    def helped(self, rule: Decision) -> bool | None:
        """Whether adapting helped; None with no model to compare with."""
        if self.before is None:
            return None
        before, after = rule.grades(self.before), rule.grades(self.after)
        return helped(self.knees.grades, before, after, self.after.shape[1], self.knees.ordinal)

    def record(self, outcome: Outcome, members: Members, rule: Decision) -> None:
        """Note the target's figures, and each image's answer from the model that is kept."""
        kept = self.after
        outcome.after["target"] = self.knees.score(self.after, rule)
        if self.before is not None:
            outcome.before["target"] = self.knees.score(self.before, rule)
            kept = self.before if outcome.helped is False else kept
        places = ((sample.path, sample.side) for sample in self.knees.samples)
        answers = dict(zip(places, kept.tolist(), strict=True))
        for member in members.sets["target"]:
            member.held_out = answers.get((member.path, member.side))
