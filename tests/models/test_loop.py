import pytest
import torch

from kda_models.loop import best_epoch, fit
from kda_models.schedule import Schedule


class Climb:
    """Raises one weight by the learning rate each epoch, and reports the scores it is given."""

    steps = 1
    criterion = "qwk"

    def __init__(self, scores):
        self.network = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(self.network.weight)
        self.scores = iter(scores)

    def losses(self, epoch):
        yield -self.network.weight.sum()

    def validate(self, network):
        return {"qwk": next(self.scores)}


@pytest.mark.parametrize(
    ("scores", "epochs", "best"),
    [([0.1, 0.5, 0.4, 0.3, 0.9], 4, 2), ([0.1, 0.2, 0.1, 0.3, 0.4], 5, 5), ([0.5] * 5, 3, 3)],
)
def test_patience_stops_training_and_the_best_epoch_is_kept(scores, epochs, best, tmp_path):
    task = Climb(scores)
    schedule = Schedule(epochs=5, learning_rate=1, patience=2)

    log = fit(task.network, task, schedule, folder=tmp_path, seed=0)

    assert (len(log), best_epoch(log)) == (epochs, best)
    assert task.network.weight.item() == pytest.approx(best)


def test_an_annealed_rate_warms_up_then_falls_to_nothing():
    schedule = Schedule(epochs=1, learning_rate=2, anneal=True)
    rates = [schedule.rate(progress) for progress in (0, 0.1, 0.55, 1)]
    assert rates == pytest.approx([0.08, 2, 1, 0])


def test_a_schedule_may_keep_its_last_epoch_whatever_validation_says(tmp_path):
    task = Climb([0.9, 0.5, 0.1])
    schedule = Schedule(epochs=3, learning_rate=1, keep_last=True)

    log = fit(task.network, task, schedule, folder=tmp_path, seed=0)

    assert best_epoch(log) == 3
    assert task.network.weight.item() == pytest.approx(3)
