"""Small labelled sets, made of random textures."""

import zipfile
from pathlib import Path

import cv2
import numpy as np
import pydicom


def texture(seed: int, size: tuple[int, int] = (120, 90)) -> np.ndarray:
    """Values in 0..1: one outline that every seed shares, under a texture of the seed's own."""
    width, height = size
    noise = np.random.default_rng(seed).normal(size=(height, width)).astype(np.float32)
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    bones = (np.abs(x) < 0.6) & (np.abs(y - 0.1 * np.cos(5 * x)) > 0.08)
    grain = cv2.GaussianBlur(noise, (0, 0), width / 150)
    shape = cv2.GaussianBlur(bones.astype(np.float32), (0, 0), 1.5)
    return (0.3 + 0.3 * shape + 0.05 * grain / grain.std()).clip(0, 1)


def save(path: Path, values: np.ndarray | int) -> Path:
    """Write values in 0..1, or the texture of a seed, as a PNG under any name."""
    values = texture(values) if isinstance(values, int) else values
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", (values * 255).astype(np.uint8))[1].tobytes())
    return path


def files(root: Path, *names: str) -> Path:
    """Write a distinct image for each name under `root`."""
    for seed, name in enumerate(names):
        save(root / name, seed)
    return root


def classes(root: Path, per_grade: int = 2) -> Path:
    """Write five class folders."""
    return files(root, *(f"{g}/knee{g}-{n}.png" for g in range(5) for n in range(per_grade)))


def zipped(archive: Path, members: Path | dict[str, bytes], inside: str = "") -> Path:
    """Zip a folder's files, or given contents, under the prefix `inside`."""
    if isinstance(members, Path):
        found = sorted(path for path in members.rglob("*") if path.is_file())
        members = {path.relative_to(members).as_posix(): path.read_bytes() for path in found}
    archive.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(archive, "w") as opened:
        for name, content in members.items():
            opened.writestr(inside + name, content)
    return archive


def mexp1_stand_in(root: Path) -> Path:
    """Empty files with mexp1's names, which is all that loading it may look at."""
    from kda.data.known import mexp1_rows

    for row in mexp1_rows().values():
        (root / row["path"]).parent.mkdir(parents=True, exist_ok=True)
        (root / row["path"]).touch()
    return root


def graded(labelled) -> dict[str, int]:
    """A set's grades by file name."""
    return {sample.path.name: sample.grade for sample in labelled.samples}


def parts(labelled) -> dict[str, str]:
    """A set's splits by file name."""
    return {sample.path.name: sample.split for sample in labelled.samples}


def dicom(path: Path, *, patient: str, study: str | None = None) -> Path:
    """Write a DICOM header with no pixels. Files with the same `study` share its UID."""
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.ComputedRadiographyImageStorage
    header.SOPInstanceUID = pydicom.uid.generate_uid()
    header.StudyInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[study or str(path)])
    header.PatientID = patient
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=True)
    return path
