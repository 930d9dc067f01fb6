import pytest

from kda.data import add_set, check_set, load_set
from kda.data.splits import sharing
from tests.sdk.data.making import files, parts


def site(root, layout, count=60):
    """Image `n` is of patient `n // 2`, whose two knees differ in grade."""
    folders = (
        layout.format(
            grade=n % 5, patient=n // 2, side=("left", "right")[n % 2], third=n % 3, batch=n // 6
        )
        for n in range(count)
    )
    return files(root, *(f"{folder}/k{n}.png" for n, folder in enumerate(folders)))


def together(labelled):
    samples = sorted(labelled.samples, key=lambda one: int(one.path.stem[1:]))
    assert len({(one.group, one.split) for one in samples}) == len({one.group for one in samples})
    return sharing(one.group for one in samples)


@pytest.mark.parametrize(
    "layout",
    [
        "{grade}/patient{patient}",
        "{grade}/{patient}",
        "{grade}/P{patient}_{side}",
        "{grade}/p{patient}/{side}",
        "{grade}/p{patient}/2024-01-{batch}",
        "{grade}/{side}/p{patient}",
        "{grade}/Vendor{third}/p{patient}",
        "{grade}/batch {batch}/p{patient}",
        "KL{grade}/KL{grade}/p{patient}",
    ],
)
def test_a_patients_subfolders_stay_together(tmp_path, caplog, layout):
    labelled = load_set(site(tmp_path, layout))
    assert together(labelled) == [[n, n + 1] for n in range(0, 60, 2)]
    assert set(parts(labelled).values()) == {"train", "val", "test"}
    assert not caplog.text


@pytest.mark.parametrize("count", [15, 60])
@pytest.mark.parametrize(
    ("inner", "warns"),
    [
        ("{side}", False),
        ("images", False),
        ("batch_{batch}", False),
        ("{grade}", False),
        ("Vendor{third}", True),
    ],
)
def test_other_subfolders_join_nothing(tmp_path, caplog, count, inner, warns):
    labelled = load_set(site(tmp_path, "{grade}/" + inner, count))
    assert together(labelled) == [[n] for n in range(count)]
    assert (f"{count} image(s) of {tmp_path.name} lie in subfolders" in caplog.text) == warns


def test_a_whole_class_is_not_kept_in_one_split(tmp_path):
    names = [f"0/k{n}.png" for n in range(50)] + [f"4/borrowed/k{n}.png" for n in range(50, 60)]
    labelled = load_set(files(tmp_path, *names))
    assert {one.split for one in labelled.samples if one.grade == 4} == {"train", "val", "test"}


@pytest.mark.parametrize("layout", ["2/p{patient}", "{grade}/p{patient}"])
def test_a_copy_stored_from_a_table_is_split_alike(tmp_path, layout):
    labelled = load_set(site(tmp_path, layout, 20))
    rows = "".join(f"{one.path.name},{one.grade}\n" for one in labelled.samples)
    (tmp_path / "t.csv").write_text(f"file,grade\n{rows}")
    add_set("copy", tmp_path)
    assert parts(load_set("copy")) == parts(labelled)
    assert len(together(load_set("copy"))) == 10


def test_a_table_of_patients_outranks_subfolders(tmp_path):
    rows = "".join(f"k{n},p{n}\n" for n in range(20))
    (site(tmp_path, "{grade}/p{patient}", 20) / "t.csv").write_text(f"file,patient\n{rows}")
    assert len(together(load_set(tmp_path))) == 20


def test_carving_keeps_subfolders_whole_and_the_test_split_apart(tmp_path):
    site(tmp_path, "train/{grade}/p{patient}")
    (tmp_path / "test/0/p0").mkdir(parents=True)
    (tmp_path / "train/4/p29/k59.png").rename(tmp_path / "test/0/p0/k59.png")
    labelled = load_set(tmp_path)
    assert together(labelled) == [*([n, n + 1] for n in range(0, 58, 2)), [58], [59]]
    assert [one.path.name for one in labelled.select("test")] == ["k59.png"]
    assert check_set(tmp_path).ok


@pytest.mark.parametrize(
    ("inner", "parted"),
    [("p{patient}", 60), ("p{patient}{side}x", 0), ("{side}", 0), ("{grade}", 0)],
)
def test_subfolders_that_recur_in_a_sets_own_splits_get_a_warning(tmp_path, inner, parted):
    site(tmp_path, "{side}/{grade}/" + inner)
    (tmp_path / "left").rename(tmp_path / "train")
    (tmp_path / "right").rename(tmp_path / "val")
    report = check_set(tmp_path)
    assert report.ok
    assert sum(len(one.files) for one in report.warnings if one.kind == "leak") == parted
