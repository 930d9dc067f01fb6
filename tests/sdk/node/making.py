"""Films, models and parts of a node for the tests."""

import json
import uuid

import numpy as np
from pydicom import uid

from kda.card import METADATA_KEY
from kda.model import BUNDLED_GRADER
from kda.node.messages import SUFFIXES, Outcome
from kda.sealing import sealed
from kda.synthetic import draw_knee
from tests.dicom_files import dicom_dataset


def knee(seed=0):
    return draw_knee(seed % 5, "a", np.random.default_rng(seed))


def film(seed=0, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """A DX image of a drawn knee, to be graded with the locator off."""
    return dicom_dataset(knee(seed), syntax, **attributes)


def edited_model(path, **changes):
    """The bundled model with some keys of its card replaced."""
    import onnx

    model = onnx.load(BUNDLED_GRADER)
    entry = next(one for one in model.metadata_props if one.key == METADATA_KEY)
    entry.value = json.dumps(json.loads(entry.value) | changes)
    path.write_bytes(sealed(model.SerializeToString()))
    return path


def audit_log(state):
    files = sorted((state / "audit").iterdir())
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def reports(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def accept(intake, content=b"film"):
    with intake.begin("dicom") as upload:
        upload.write(content)
        return upload.commit()


def finish(intake, name, *, grades=(2,), scanner="", shifts=b"", model="m", aside=False):
    """Accept a film and commit a made-up result for it, with real DICOM files."""
    stem = uuid.uuid4().hex
    classes = (uid.EnhancedSRStorage, uid.SecondaryCaptureImageStorage)
    for suffix, sop_class in zip(SUFFIXES[1:], classes, strict=True):
        dataset = dicom_dataset(np.ones((2, 2), np.uint8), SOPClassUID=sop_class, StudyID=name)
        dataset.save_as(intake.state.results / f"{stem}{suffix}", enforce_file_format=True)
    (intake.state.results / f"{stem}.json").write_text("{}")
    knees = [{"grade": grade} for grade in grades]
    status = "graded" if grades else "refused"
    report = {"status": status, "model": {"sha256": model}, "knees": knees}
    outcome = Outcome(name=name, suffixes=SUFFIXES, report=report, scanner=scanner, shifts=shifts)
    accepted = accept(intake)
    intake.queue.finish(accepted, outcome, stem, aside=aside)
    return accepted
