from kda.gain import helped

TRUTH = [0, 1, 2, 3, 4, 0]
ONE_FAR_MISS = [4, 1, 2, 3, 4, 0]
TWO_NEAR_MISSES = [1, 2, 2, 3, 4, 0]


def test_grades_are_judged_by_qwk_and_classes_by_accuracy():
    assert helped(TRUTH, ONE_FAR_MISS, TWO_NEAR_MISSES, 5, True)
    assert not helped(TRUTH, TWO_NEAR_MISSES, ONE_FAR_MISS, 5, True)
    assert helped(TRUTH, TWO_NEAR_MISSES, ONE_FAR_MISS, 5, False)


def test_a_tie_or_no_evidence_is_no_help():
    assert not helped(TRUTH, ONE_FAR_MISS, ONE_FAR_MISS, 5, True)
    assert not helped([], [], [], 5, True)
    assert not helped([2, 2], [1, 3], [2, 2], 5, True)
