"""Fingerprints that match an image, even mirrored, negative or re-saved, without revealing it.

Each is the signs of 256 fixed random projections of a band-passed 48 x 48 thumbnail. Models store
them, so this recipe is part of the model format.
"""

import functools
import hashlib
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from kda.reading import Radiograph

SIZE = 32
_SIDE = 48
_MOST_DIFFERING_BITS = 28  # distinct KneeKL knees differ by 46 or more


def fingerprint(film: Radiograph) -> bytes:
    """Return the image's fingerprint, `SIZE` bytes, followed by that of its mirror image."""
    small = film.overview((_SIDE, _SIDE))
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 1.4)
    # Signs weigh faint anatomy as much as the film's edges and markers, which films share.
    signs = np.tanh(detail / (np.abs(detail).mean() * 0.5 + 1e-12))
    both = np.stack([signs.ravel(), signs[:, ::-1].ravel()])
    return np.packbits(np.einsum("ij,kj->ik", both, _projections()) > 0).tobytes()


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
    plain = _rows(b"".join(images))[::2].T.copy()
    return [np.flatnonzero(_matches(one, plain)).tolist() for one in images]


def _matches(image: bytes, columns: NDArray[np.uint64]) -> NDArray[np.bool_]:
    differing = np.bitwise_count(_rows(image)[:, :, None] ^ columns).sum(axis=1, dtype=np.uint16)
    # A negative has every sign turned.
    return np.asarray(
        np.minimum(differing, 8 * SIZE - differing).min(axis=0) <= _MOST_DIFFERING_BITS
    )


def _rows(fingerprints: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(fingerprints, "<u8").reshape(-1, SIZE // 8)


@functools.cache
def _projections() -> NDArray[np.float32]:
    # A hash gives the same bits in every NumPy release; a seeded generator need not.
    noise = hashlib.shake_256(b"kda fingerprints").digest(SIZE * _SIDE * _SIDE)
    bits = np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(8 * SIZE, -1)
    return (2.0 * bits - 1).astype(np.float32)
