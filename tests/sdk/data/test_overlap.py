import numpy as np
import pytest

from kda.data import load_set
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


@pytest.mark.parametrize("method", ["joint", "adabn"])
def test_adapting_never_sees_a_copy_of_a_test_image(method, tiny_sets, tmp_path, monkeypatch):
    from kda_models import training

    more, copy = tmp_path / "more", tmp_path / "more/copy.png"
    fresh = {save(more / f"{seed}.png", seed) for seed in range(3)}
    copy.write_bytes(next(tiny_sets[1].glob("test/*/*.png")).read_bytes())
    monkeypatch.setattr(training, "_launch", lambda _, ungraded, *__, **___: set(ungraded.pool))

    pool = training.adapt(None, tiny_sets[1], method=method, unlabelled=more)

    assert {path for path in pool if path.parent == more} == fresh
