"""Size limits, checked before anything is decoded."""

from kda.errors import RefusalError

MAX_FILE_BYTES = 2**30
# A stitched long-leg film at 0.1 mm is about 4,300 x 13,000, or 56 million pixels.
MAX_PIXELS = 150_000_000
# Each costs a step of Python. A film has hundreds, and a 1 GiB PNG in the usual chunks 131,072.
MAX_PARTS = 200_000


def check_bytes(count: int) -> None:
    """Refuse an input of more than `MAX_FILE_BYTES`."""
    if count > MAX_FILE_BYTES:
        raise RefusalError(f"The file holds more than the limit of {MAX_FILE_BYTES:,} bytes.")


def check_parts(count: int, most: int = MAX_PARTS) -> None:
    """Refuse a file that is split into more attributes, chunks or segments than any real one."""
    if count > most:
        raise RefusalError("The file has far more parts than one image needs; export it again.")


def check_pixels(width: int, height: int) -> None:
    """Refuse an image with no pixels, or with more than `MAX_PIXELS`."""
    if width < 1 or height < 1:
        raise RefusalError("The image has no pixels.")
    if width * height > MAX_PIXELS:
        raise RefusalError(
            f"The image is {width} x {height}, above the limit of {MAX_PIXELS:,} pixels."
        )
