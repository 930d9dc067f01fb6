import numpy as np
import pytest

from kda.data import check_set, load_set
from kda.data.overlap import apart_from
from tests.dicom_files import write_dicom
from tests.sdk.data.making import save, texture


def film(path, seed, patient):
    path.parent.mkdir(exist_ok=True)
    return write_dicom(path, (texture(seed) * 4095).astype(np.uint16), PatientID=patient)


@pytest.fixture
def site(tmp_path):
    rows = ["file,grade,split,patient"]
    for seed, split in enumerate(["train", "val", "test"]):
        film(tmp_path / f"site/{split}.dcm", seed, f"id-{split}")
        rows.append(f"{split}.dcm,1,{split},code-{split}")
    (tmp_path / "site/labels.csv").write_text("\n".join(rows))
    return load_set(tmp_path / "site/labels.csv")


def test_other_films_and_copies_of_held_out_patients_are_left_out(site, tmp_path, caplog):
    more = tmp_path / "more"
    clean = [
        film(more / "stranger.dcm", 10, "other"),
        film(more / "of-training.dcm", 11, "id-train"),
        save(more / "copy-of-training.png", 0),
        tmp_path / "site/train.dcm",
    ]
    leaks = [
        film(more / "later-visit.dcm", 12, "ID-TEST"),
        film(more / "as-the-table-has-it.dcm", 13, "code-val"),
        save(more / "mirrored.png", texture(2)[:, ::-1]),
        film(more / "renamed.dcm", 1, "alias"),
        film(more / "other-knee-of-renamed.dcm", 14, "alias"),
    ]
    assert apart_from(site.held_out, site, [*leaks, *site.held_out, *clean]) == clean
    assert "5 unlabelled image(s)" in caplog.text
    assert "id-test" not in caplog.text.lower()


def test_a_patient_is_known_by_both_the_files_name_and_its_header(tmp_path):
    rows = ["file,grade,split"]
    for seed, (name, patient, split) in enumerate(
        [("501R", "Ann", "train"), ("502R", "Ann", "test"), ("502L", "other", "test")]
    ):
        film(tmp_path / f"site/{name}.dcm", seed, patient)
        rows.append(f"{name}.dcm,1,{split}")
    table = tmp_path / "site/labels.csv"
    table.write_text("\n".join(rows))
    later = film(tmp_path / "more/IM1.dcm", 5, "other")

    site = load_set(table)

    assert len({sample.group for sample in site.samples}) == 1
    assert [error.kind for error in check_set(table).errors] == ["leak"]
    assert apart_from(site.held_out, site, [later]) == []


def test_a_side_that_the_tags_contradict_is_a_conflict(tmp_path):
    for seed, name in enumerate("ab"):
        pixels = (texture(seed) * 4095).astype(np.uint16)
        write_dicom(tmp_path / f"{name}.dcm", pixels, PatientID=name, ImageLaterality="R")
    (tmp_path / "labels.csv").write_text("file,grade,side\na,1,R\nb,1,L\n")

    (error,) = check_set(tmp_path / "labels.csv").errors

    assert (error.kind, error.files) == ("conflict", (tmp_path / "b.dcm",))


def test_a_table_of_unlabelled_images_names_their_patients(site, tmp_path, monkeypatch):
    from kda_models import training

    stranger, _ = (save(tmp_path / f"more/{seed}.png", seed) for seed in (10, 11))
    table = tmp_path / "more/list.csv"
    table.write_text("file,patient,grade\n10.png,code-new,\n11.png,code-test,\n")
    monkeypatch.setattr(training, "_launch", lambda _, ungraded, *__, **___: ungraded.pool)

    assert training.adapt(None, site, unlabelled=table) == (stranger,)


@pytest.mark.parametrize("method", ["joint", "adabn"])
def test_adapting_never_sees_a_copy_of_a_test_image(method, tiny_sets, tmp_path, monkeypatch):
    from kda_models import training

    more, copy = tmp_path / "more", tmp_path / "more/copy.png"
    fresh = {save(more / f"{seed}.png", seed) for seed in range(3)}
    copy.write_bytes(next(tiny_sets[1].glob("test/*/*.png")).read_bytes())
    monkeypatch.setattr(training, "_launch", lambda _, ungraded, *__, **___: set(ungraded.pool))

    pool = training.adapt(None, tiny_sets[1], method=method, unlabelled=more)

    assert {path for path in pool if path.parent == more} == fresh
