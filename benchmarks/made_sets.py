"""Images and labelled sets of any size, made from the public ones, for timing only."""

import csv

import cv2
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from kda.data import load_set

_WARP_KNOTS = 8
_FORMATS = ".png", ".jpg", ".tif", ".bmp", ".dcm"
_SPLITS = ["train"] * 7 + ["val"] * 2 + ["test"]


def varied(image, random):
    """The image under an elastic warp and noise of its own, as floats from 0 to 255."""
    size = image.shape[::-1]
    grid = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)
    knots = random.normal(0, 5, (_WARP_KNOTS, _WARP_KNOTS, 2)).astype(np.float32)
    warp = grid + cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC)
    warped = cv2.remap(image, warp, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    return (warped + random.normal(0, 2, warped.shape)).clip(0, 255)


def write_dicom(path, grey, size, instance_uid):
    """Save 8-bit values as a 12-bit DX image of `size` (width, height)."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.SOPInstanceUID = instance_uid
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    dataset.Modality, dataset.PatientID = "DX", "BENCHMARK"
    dataset.WindowCenter, dataset.WindowWidth = 2048, 4096
    # The spacing undoes the stretch to `size`.
    dataset.PixelSpacing = [round(400 * grey.shape[i] / 1024 / size[1 - i], 5) for i in (0, 1)]
    pixels = cv2.resize(grey.astype(np.uint16) * 16, size)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12, generate_instance_uid=False)
    dataset.save_as(path, enforce_file_format=True)


def write_site(folder, count, *, seed=0, split=False):
    """Write `count` distinct knees in five formats, two to a patient, and return their table.

    Each is a `varied` training image of `mexp1`. Without `split`, kda must draw one.
    """
    random = np.random.default_rng(seed)
    samples = load_set("mexp1").select("train")
    folder.mkdir(parents=True)
    rows = []
    for number, at in enumerate(np.resize(random.permutation(len(samples)), count)):
        grey = cv2.imread(str(samples[at].path), cv2.IMREAD_GRAYSCALE)
        grey = varied(grey, random).astype(np.uint8)
        path = folder / f"{number:07}{_FORMATS[number % len(_FORMATS)]}"
        if path.suffix == ".dcm":
            write_dicom(path, grey, grey.shape[::-1], uid.generate_uid())
        else:
            cv2.imwrite(str(path), grey)
        patient = number // 2
        row = {"file": path.name, "KL": samples[at].grade, "patient": f"P{patient}"}
        row |= {"sex": "FM"[patient % 2], "age": 40 + patient % 45}
        row["reader 2"] = np.clip(samples[at].grade + random.integers(-1, 2), 0, 4)
        rows.append(row | ({"split": _SPLITS[patient % len(_SPLITS)]} if split else {}))
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return folder / "labels.csv"
