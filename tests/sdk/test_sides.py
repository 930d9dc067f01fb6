from types import SimpleNamespace

import numpy as np
import pytest

from kda.errors import RefusalError
from kda.locator import Joint
from kda.reading import read
from kda.sides import knees_meant, sides_of
from tests.dicom_files import dicom_dataset


def joint(x, y=50, cut_off=0, size=40):
    return Joint(x, y, size=size, score=1, prosthesis=0, inverted=0, cut_off=cut_off)


ONE, TWO, UNKNOWN = [joint(20)], [joint(20), joint(80)], ["unknown", "unknown"]


@pytest.mark.parametrize(
    ("tags", "joints", "sides"),
    [
        ({}, ONE, ["unknown"]),
        ({"ImageLaterality": "L"}, ONE, ["left"]),
        ({"Laterality": "R"}, ONE, ["right"]),
        ({"ImageLaterality": "B"}, ONE, ["unknown"]),
        ({"ImageLaterality": "L", "Laterality": "R"}, ONE, ["unknown"]),
        ({}, TWO, ["right", "left"]),
        ({"ImageLaterality": "B", "PatientOrientation": ["L", "F"]}, TWO, ["right", "left"]),
        ({"PatientOrientation": ["R", "F"]}, TWO, ["left", "right"]),
        ({"PatientOrientation": ["R", "H"]}, TWO, UNKNOWN),
        ({"PatientOrientation": ["R", "H"], "Laterality": "L"}, ONE, ["left"]),
        ({"ImageLaterality": "L"}, TWO, UNKNOWN),
        ({"ImageLaterality": "L", "Laterality": "R"}, TWO, UNKNOWN),
        ({"ImageLaterality": "L"}, [joint(5, cut_off=1), joint(60)], ["right", "left"]),
        ({"ImageLaterality": "R"}, [joint(5, cut_off=1), joint(60)], UNKNOWN),
        ({}, [joint(48, y=20), joint(52, y=80)], UNKNOWN),
        ({}, [joint(10, size=12), joint(60)], UNKNOWN),
        ({}, [joint(40), joint(90, size=12)], UNKNOWN),
        ({}, [joint(20, size=48), joint(80)], ["right", "left"]),
    ],
)
def test_sides_follow_tags_and_place(tags, joints, sides):
    film = read(dicom_dataset(np.eye(100, dtype=np.uint8) * 255, **tags))
    assert sides_of(film, joints) == sides


def test_a_label_means_its_side_or_any_gradable_knee():
    right, left, lone = (SimpleNamespace(side=s, reason=None) for s in ("right", "left", "unknown"))
    replaced = SimpleNamespace(side="left", reason="A prosthesis.")

    assert knees_meant([right, left], "left") == [left]
    assert knees_meant([right, left], None) == [right, left]
    assert knees_meant([right, replaced], None) == [right]
    assert knees_meant([lone], "left") == [lone]
    with pytest.raises(RefusalError, match="prosthesis"):
        knees_meant([right, replaced], "left")
    for knees, paired in (([right], False), ([lone, lone], False), ([lone], True)):
        with pytest.raises(RefusalError, match="side"):
            knees_meant(knees, "left", paired=paired)
