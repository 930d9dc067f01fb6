"""From a radiograph to the network's inputs. Training and grading both come through here."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from kda.card import Preprocessing
from kda.errors import ImageError, RefusalError
from kda.legibility import JointLine, illegible
from kda.locator import Joint, Locator
from kda.reading import Radiograph
from kda.reading.resampling import resize
from kda.sides import Side, side_of_one, sides_of
from kda.skyline import limb_ends_below
from kda.windows import Box, Window, cut, turned, unmasked, without_margins

SMALLEST_FRAME = 80
"""In pixels. A healthy joint space is then only about four pixels high."""
_LEAST_FILL = 0.3  # of a picture, by its knees' frames; 99.5% of mexp1's crops have more


@dataclass(frozen=True)
class Crop:
    """One knee on a film.

    Attributes:
        side: Which knee it is.
        box: Its frame, as far as that is inside the image.
        pixels: The network's input, bone bright; None if the knee is refused.
        window: The part of the image that `pixels` shows, without any surroundings.
        reason: Why it is refused.
        certain: The locator has no doubt that this is a knee to grade.
        turn: The degrees by which `pixels` were turned anticlockwise, to level the joint.
    """

    side: Side
    box: Box
    pixels: NDArray[np.uint8] | None
    window: Window
    reason: str | None = None
    certain: bool = False
    turn: float = 0


def knee_crops(
    film: Radiograph, preprocessing: Preprocessing, locator: Locator | None
) -> list[Crop]:
    """Return a film's one or two knees from left to right. With no locator the film is the knee.

    Raises:
        RefusalError: The film shows no frontal knee, or more than two.
        ImageError: The model takes colour, and the film was read without it.
    """
    if locator is None or preprocessing.colour:
        whole = Window(0, 0, film.width, film.height)
        return [_crop(film, preprocessing, whole, side_of_one(film), None)]
    joints = locator.find(film)
    if not joints:
        raise RefusalError(
            "No frontal knee joint was found: this is not a knee, not an upright frontal view, "
            "or the joint is replaced or out of the picture."
        )
    if len(joints) > 2:
        raise RefusalError(f"The image shows {len(joints)} knees; send one film at a time.")
    return [
        _crop(film, preprocessing, joint.frame(film.aspect), side, joint)
        for joint, side in zip(joints, sides_of(film, joints), strict=True)
    ]


def require_crop(film: Radiograph, locator: Locator) -> None:
    """Refuse a whole film, which a network that takes it for one joint would call severe."""
    boxes = [joint.frame(film.aspect).inside(film) for joint in locator.find(film)]
    filled = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in boxes)
    if 0 < filled < _LEAST_FILL * film.width * film.height:
        raise RefusalError(
            "This is a whole film, and the model was fitted without the locator; ask for --locate, "
            "or for --no-locate if it learned from such films."
        )


def _crop(
    film: Radiograph, preprocessing: Preprocessing, frame: Window, side: Side, joint: Joint | None
) -> Crop:
    box = frame.inside(film)
    size = preprocessing.width, preprocessing.height
    if preprocessing.colour:
        if film.rgb is None:
            raise ImageError("This model takes colour, so read the image with colour=True.")
        return Crop(side, box, np.array(resize(film.rgb, size), order="C"), frame)
    if reason := _refusal(film, frame, joint):
        return Crop(side, box, None, frame, reason)
    height = frame.y1 - frame.y0
    top, bottom = (frame.y0 + share * height for share in (preprocessing.top, preprocessing.bottom))
    band = frame._replace(y0=top, y1=bottom)
    pixels, window = cut(film, band, size, stretch=preprocessing.stretch)
    clear = unmasked(pixels, window) if joint else window
    if clear != window:
        # Networks know a film that ends near the joint, but take a mask's edge for disease.
        rest = clear.inside(film)
        pixels, window = cut(film, band, size, stretch=preprocessing.stretch, box=rest)
    if pixels.min() == pixels.max():
        return Crop(side, box, None, frame, "The image is blank where the joint should be.")
    turn = 0.0
    if joint:
        line = JointLine.of(film, joint)
        if reason := illegible(film, joint, line, clear, pixels):
            return Crop(side, box, None, frame, reason)
        turn = line.turn
    if preprocessing.surroundings:
        pixels = np.stack([pixels, _surroundings(film, frame, preprocessing)], axis=-1)
    pixels = 255 - pixels if joint and joint.inverted > 0.5 else pixels
    return Crop(side, box, turned(pixels, turn), window, None, bool(joint and joint.certain), turn)


def _surroundings(
    film: Radiograph, frame: Window, preprocessing: Preprocessing
) -> NDArray[np.uint8]:
    """Its window has the input's shape, since a whole film squeezed in looks like a worse knee.

    Blank margins and masks are left out, or padding or collimation would change the grade.
    """
    width = preprocessing.surroundings * (frame.x1 - frame.x0)
    height = width * preprocessing.height / preprocessing.width / film.aspect
    x, y = (frame.x0 + frame.x1) / 2, (frame.y0 + frame.y1) / 2
    box = Window.around(x, y, width, height).inside(film)
    size = preprocessing.width, preprocessing.height
    view = partial(cut, film, size=size, rough=True, stretch=preprocessing.stretch)
    pixels, window = view(without_margins(film, box, size))
    clear = unmasked(pixels, window)
    return pixels if clear == window else view(clear)[0]


def _refusal(film: Radiograph, frame: Window, joint: Joint | None) -> str | None:
    if joint and joint.prosthesis > 0.3:
        return "The knee has a prosthesis."
    if joint and limb_ends_below(film, joint):
        return "This is a skyline view of the kneecap, not a frontal view."
    if joint and joint.cut_off > 0.5:
        return "The joint is cut off by the edge of the image, or by something drawn over it."
    any_picture = film.rgb is not None and joint is None
    if not any_picture and film.false_colour:
        return "The image is in false colour, or its channels are different pictures; send it grey."
    if not any_picture and min(frame.x1 - frame.x0, frame.y1 - frame.y0) < SMALLEST_FRAME:
        return f"The joint is too small to read: under {SMALLEST_FRAME} pixels across."
    return None
