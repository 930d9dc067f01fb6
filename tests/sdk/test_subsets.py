from dataclasses import replace
from pathlib import Path

import pytest

from kda import UsageError
from kda.data import Sample, load_set
from kda.data.sets import paired_films
from kda.subsets import draw_labels
from tests.sdk.data.making import files

SAMPLES = [Sample(Path(f"{at}.png"), at % 5, "train", None, None, f"g{at}") for at in range(100)]


def test_a_draw_depends_on_its_seed_and_on_no_grade():
    drawn = draw_labels(SAMPLES, 20, 3)
    regraded = draw_labels([replace(one, grade=0) for one in SAMPLES], 20, 3)
    assert [one.path for one in drawn] == [one.path for one in regraded]
    assert len(set(drawn)) == 20
    assert drawn != draw_labels(SAMPLES, 20, 4)
    assert set(drawn) < set(draw_labels(SAMPLES, 50, 3))


@pytest.mark.parametrize(("count", "seed"), [(0, 0), (101, 0), (5, -1)])
def test_an_impossible_draw_is_refused(count, seed):
    with pytest.raises(UsageError):
        draw_labels(SAMPLES, count, seed)


def test_a_drawn_label_still_knows_that_its_film_has_another(tmp_path):
    files(tmp_path, "a.png", "b.png")
    (tmp_path / "t.csv").write_text("file,KL,side\na,0,L\na,4,R\nb,1,L\n")
    samples = load_set(tmp_path / "t.csv").samples
    assert [paired_films([one]) for one in samples] == [{tmp_path / "a.png"}] * 2 + [set()]
