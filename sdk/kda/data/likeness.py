"""How alike two radiographs are, at three levels of cost.

All knees share an outline, so the outline only nominates and aligns a pair. The verdict rests
on fine bone texture, which two exposures do not share.
"""

import cv2
import numpy as np

from kda.edges import Plane, band, even

THUMBNAIL_SIZE = (200, 108)
OUTLINE_SIZE = (100, 54)
DESCRIPTOR_LENGTH = 12 * 24

# The largest shift that can be found, in an outline's pixels.
_SHIFT_X, _SHIFT_Y = 12, 10
_OUTLINE_FLOOR = 0.6
_TEXTURE_FLOOR = 0.68

_TAPER = cv2.createHanningWindow(OUTLINE_SIZE, cv2.CV_32F)
_ALIGNMENT_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-3)


def outline(thumbnail: Plane) -> Plane:
    """The edges of a thumbnail, at `OUTLINE_SIZE`."""
    small = cv2.resize(thumbnail.astype(np.float32), OUTLINE_SIZE, interpolation=cv2.INTER_AREA)
    return band(small, 0.7, 2, 4)


def descriptor(edges: Plane) -> Plane:
    """An outline's flattened amplitude spectrum, which shifts and mirroring barely change."""
    spectrum = np.abs(np.fft.rfft2(edges * _TAPER))[:, 1:25]
    rows = np.arange(12)
    folded = np.sqrt(spectrum[rows] + spectrum[-rows])
    flattened: Plane = folded / (cv2.blur(folded, (5, 5)) + 1e-9)
    return flattened.ravel()


def overlay(first: Plane, second: Plane) -> tuple[bool, tuple[int, int]] | None:
    """Whether to mirror the second outline, and where its centre fits the first, if anywhere."""
    centre = second[_SHIFT_Y:-_SHIFT_Y, _SHIFT_X:-_SHIFT_X]
    fits = []
    for mirrored in (False, True):
        scores = cv2.matchTemplate(first, _facing(centre, mirrored), cv2.TM_CCOEFF_NORMED)
        _, score, _, (x, y) = cv2.minMaxLoc(scores)
        fits.append((score, mirrored, (x, y)))
    score, mirrored, corner = max(fits)
    return (mirrored, corner) if score > _OUTLINE_FLOOR else None


def same_texture(first: Plane, second: Plane, mirrored: bool, corner: tuple[int, int]) -> bool:
    """Whether two thumbnails show one exposure, given the `overlay` of their outlines."""
    first = first.astype(np.float32)
    centre = _facing(second[2 * _SHIFT_Y : -2 * _SHIFT_Y, 2 * _SHIFT_X : -2 * _SHIFT_X], mirrored)
    warp: Plane = np.array([[1, 0, 2 * corner[0]], [0, 1, 2 * corner[1]]], np.float32)
    try:
        _, warp = cv2.findTransformECC(
            band(centre, 1.4, 4, 8), band(first, 1.4, 4, 8), warp, cv2.MOTION_AFFINE,
            _ALIGNMENT_STOP,
        )  # fmt: skip
    except cv2.error:  # It did not converge.
        return False
    aligned = cv2.warpAffine(
        first,
        warp,
        centre.shape[::-1],
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )
    one, other = _texture(aligned), _texture(centre)
    return bool(np.vdot(one, other) > _TEXTURE_FLOOR * np.linalg.norm(one) * np.linalg.norm(other))


def _facing(plane: Plane, mirrored: bool) -> Plane:
    return np.ascontiguousarray(plane[:, ::-1] if mirrored else plane, np.float32)


def _texture(plane: Plane) -> Plane:
    # The mixed derivative is blind to the long straight edges of shafts and collimators.
    return even(cv2.Sobel(cv2.GaussianBlur(plane, (0, 0), 0.9), -1, 1, 1), 3)
