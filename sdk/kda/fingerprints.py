"""Fingerprints that match an image, even mirrored, negative or re-saved, without revealing it.

Each is the signs of 256 fixed random projections of a filtered 48 x 48 thumbnail. That of the edges
can match another film with the same collimation, and that of the texture does not. A card holds the
latter, and any of the former from before format 4, so both recipes are part of the model format.
"""

import functools
import hashlib
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from kda.edges import Plane
from kda.reading import Radiograph

SIZE = 32
_SIDE = 48
_MOST_DIFFERING_BITS = np.array([28, 28, 38, 38])
"""For each part of a `fingerprint`. Distinct KneeKL knees differ by 38 and by 50, or more."""
_BLANK = 0.05  # of the mean contrast between neighbours


def fingerprint(film: Radiograph) -> bytes:
    """Return four single fingerprints of `SIZE` bytes: each kind, and then its mirror image's."""
    small = film.overview((_SIDE, _SIDE))
    planes = _edges(small), _texture(small)
    views = np.stack([view.ravel() for plane in planes for view in (plane, plane[:, ::-1])])
    return np.packbits(np.einsum("ij,kj->ik", views, _projections()) > 0).tobytes()


def of_edges(image: bytes) -> bytes:
    """The single fingerprint by which a run knows a file again."""
    return image[:SIZE]


def of_texture(image: bytes) -> bytes:
    """The single fingerprint that tells a film from all others."""
    return image[2 * SIZE : 3 * SIZE]


def joined(*fingerprints: bytes) -> bytes:
    """Merge runs of single fingerprints into one, sorted so that their order reveals nothing."""
    return np.unique(_rows(b"".join(fingerprints)), axis=0).tobytes()


def is_among(image: bytes, stored: bytes) -> bool:
    """Whether the image with this `fingerprint` has a copy in a run of single fingerprints."""
    return bool(_matches(image, _rows(stored).T.copy()).any())


def same_images(one: bytes, other: bytes) -> bool:
    """Whether each image in either run of single fingerprints has a copy in the other."""
    ours, theirs = ({row.tobytes() for row in _rows(run)} for run in (one, other))
    return all(is_among(image, other) for image in ours - theirs) and all(
        is_among(image, one) for image in theirs - ours
    )


def copies(images: Sequence[bytes]) -> list[list[int]]:
    """For each of these fingerprints, the places of those that are the same image."""
    plain = _rows(b"".join(map(of_texture, images))).T.copy()
    return [np.flatnonzero(_matches(one, plain, first=2)).tolist() for one in images]


def _edges(small: Plane) -> Plane:
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 1.4)
    return _signs(detail, np.abs(detail).mean())


def _texture(small: Plane) -> Plane:
    """The mixed derivative, which is blind to level and upright edges, away from blank parts."""
    detail = cv2.Sobel(cv2.GaussianBlur(small, (0, 0), 0.8), -1, 1, 1)
    contrast = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    least = cv2.erode(contrast, np.ones((5, 5), np.uint8))
    weight = np.minimum(least / (_BLANK * contrast.mean() + 1e-12), 1) + 1e-6
    return np.asarray(weight * _signs(detail, np.average(np.abs(detail), weights=weight)))


def _signs(detail: Plane, usual: np.number) -> Plane:
    """Signs weigh faint anatomy as much as the markers that films share."""
    return np.asarray(np.tanh(detail / (usual * 0.5 + 1e-12)))


def _matches(image: bytes, columns: NDArray[np.uint64], first: int = 0) -> NDArray[np.bool_]:
    """Which columns match any of the image's parts, from the `first` on."""
    parts = _rows(image)[first:]
    differing = np.bitwise_count(parts[:, :, None] ^ columns).sum(axis=1, dtype=np.uint16)
    # A negative has every sign turned.
    fewest = np.minimum(differing, 8 * SIZE - differing)
    return np.asarray((fewest <= _MOST_DIFFERING_BITS[first:][: len(parts), None]).any(axis=0))


def _rows(fingerprints: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(fingerprints, "<u8").reshape(-1, SIZE // 8)


@functools.cache
def _projections() -> NDArray[np.float32]:
    # A hash gives the same bits in every NumPy release; a seeded generator need not.
    noise = hashlib.shake_256(b"kda fingerprints").digest(SIZE * _SIDE * _SIDE)
    bits = np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(8 * SIZE, -1)
    return (2.0 * bits - 1).astype(np.float32)
