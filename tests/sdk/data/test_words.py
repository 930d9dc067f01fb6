import pytest

from kda.data.words import parse_grade


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        ("0", 0), ("KL2", 2), ("3Moderate", 3), ("Grade 1", 1), ("Mild", 2), ("2.0", 2),
        ("2,00", 2), ("kl-4", 4), ("K-L grade 3", 3), ("4 (severe)", 4), ("grade_0", 0),
        ("Grade III", 3), ("\uff12", 2), (" 01 ", 1), ("Healthy", 0), ("0 - None", 0),
    ],
)  # fmt: skip
def test_a_grade_is_read_however_it_is_written(text, grade):
    assert parse_grade(text) == grade


@pytest.mark.parametrize(
    "text", ["5", "-1", "2.5", ".2", "10", ">2", "2+", "2?", "", "KL", "not severe", "TKR", "L"]
)
def test_anything_else_is_no_grade(text):
    with pytest.raises(ValueError, match="not a KL grade"):
        parse_grade(text)


@pytest.mark.parametrize("text", ["1Severe", "2-3", "2/3", "mild moderate", "2 none"])
def test_two_grades_in_one_are_refused(text):
    with pytest.raises(ValueError, match="names both"):
        parse_grade(text)
