import pytest

from kda.report import tables
from kda.report.columns import BLANK, RARE, subgroups
from tests.sdk.predictions import REFUSED, SEEN, evaluation, sample


def sizes(header, cells, *, knees_each=1, asked=False):
    samples = [
        sample(at, group=f"p{at // knees_each}", columns={header: cell})
        for at, cell in enumerate(cells)
    ]
    found = subgroups(samples, header, asked=asked)
    return found and {label: len(members) for label, members in found.items()}


@pytest.mark.parametrize(
    "header",
    ["sex", "PatientSex", "Patient's Age", "age_group", "Scanner ID", "StationName", "Ort"],
)
def test_ordinary_columns_are_shown(header):
    assert sizes(header, ["b", "a"] * 5) == {"a": 5, "b": 5}


@pytest.mark.parametrize(
    "header",
    ["PatientName", "study_id", "StudyUID", "DOB", "Accession", "group", "E-mail", "Notes"],
)
def test_private_headers_are_withheld(header):
    assert sizes(header, ["b", "a"] * 5) is None
    assert sizes(header, ["b", "a"] * 5, asked=True) == {"a": 5, "b": 5}


@pytest.mark.parametrize(
    "cells",
    [
        [f"Doe {at}" for at in range(40)],
        [str(at) for at in range(40)],
        [str(9000000 + at) for at in range(40)],
        ["1961-03-04"] * 40,
        ["jane@example.org"] * 40,
        ["/home/jane/films"] * 40,
        ["Fell on the stairs at home last winter, and has had pain in this knee ever since"] * 40,
    ],
    ids=["names", "serial", "numbers", "date", "mail", "path", "prose"],
)
def test_private_values_are_withheld_under_any_header(cells):
    assert sizes("x", cells) is None


def test_a_patient_with_many_films_is_still_one_patient():
    assert sizes("x", [f"Doe {at // 10}" for at in range(40)], knees_each=10) is None


def test_rare_values_are_pooled():
    assert sizes("x", ["a"] * 10 + ["Doe", "Roe", ""]) == {"a": 10, RARE: 2, BLANK: 1}


def test_measurements_fall_into_ranges():
    assert list(sizes("age", [str(age) for age in range(40, 81)] * 2).items()) == [
        ("under 50", 20),
        ("50 to under 60", 20),
        ("60 to under 70", 20),
        ("70 and over", 22),
    ]


def test_each_subgroup_has_its_own_figures():
    truth = [0, 1, 2, 3, 3] * 2 + [0, 0]
    answers = [0, 1, 2, 3, 3, 1, 2, 3, 4, 4, REFUSED, SEEN]
    columns = [{"scanner": name} for name in "aaaaabbbbbbb"]
    sides = ["left", "right"] * 6
    shown, withheld = tables.by_column(evaluation(truth, answers, columns=columns, side=sides), ())
    rows = [(row.label, row.n, row.missing, row.accuracy, row.bias) for row in shown["scanner"]]
    assert (rows, withheld) == ([("a", 5, 0, 1, 0), ("b", 5, 1, 0, 1)], [])
    assert [(row.label, row.n) for row in shown["Side"]] == [("left", 5), ("right", 5)]


def test_readers_are_paired_on_the_knees_that_both_graded():
    readers = [{"B": 1}, {"B": 2}, {}, {"B": 4}]
    found = tables.between_readers(evaluation([0, 1, 2, 3], [0, 1, 2, REFUSED], readers=readers))
    assert [(row.label, row.n, row.bias) for row in found] == [
        ("B against Reference", 2, 1),
        ("Model against Reference", 3, 0),
        ("Model against B", 2, -1),
    ]
    assert found[0].qwk == pytest.approx(1 / 3)
    assert tables.between_readers(evaluation([0], [0])) == []


def test_large_measurements_and_years_fall_into_quarters():
    doses = [str(100 * (at // 2)) for at in range(40)]
    assert sizes("Exposure", [*doses, "?", ""]) == {
        "under 480": 10,
        "480 to under 950": 10,
        "950 to under 1400": 8,
        "1400 and over": 12,
        RARE: 1,
        BLANK: 1,
    }
    years = sizes("Year", [str(2010 + at // 5) for at in range(60)])
    assert list(years) == [
        "under 2013",
        "2013 to under 2016",
        "2016 to under 2018",
        "2018 and over",
    ]
