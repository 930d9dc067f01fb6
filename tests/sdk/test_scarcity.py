import numpy as np
import pytest

from kda.scarcity import training_offsets


def made_up(counts):
    """The counts that the offsets make the labels stand for."""
    return (np.array(counts) + 0.1) / np.exp(training_offsets(np.array(counts)))


def test_a_rare_grade_is_lifted_but_never_past_the_commonest():
    assert made_up([210, 174, 74, 10, 5]) == pytest.approx([210, 174, 74, 158, 210], abs=0.5)
    assert made_up([170, 110, 50, 0, 0]) == pytest.approx([170, 110, 50, 170, 170], abs=0.5)


@pytest.mark.parametrize("counts", [(2286, 1046, 1516, 757, 173), (11, 15, 6, 11, 7)])
def test_a_grade_that_is_not_both_rare_and_few_is_left_alone(counts):
    assert not training_offsets(np.array(counts)).any()
