import cv2
import numpy as np
import pytest

from kda.fingerprints import copies, fingerprint, is_among, joined, of_texture
from kda.reading import read


def noisy_border(knee):
    film = np.random.default_rng(0).normal(235, 6, (284, 284)).clip(0, 255).astype(np.uint8)
    film[30:-30, 30:-30] = knee
    return film


FRAMINGS = {
    "plain": lambda knee: knee,
    "thin": lambda knee: np.pad(knee, 8),
    "black": lambda knee: np.pad(knee, 30),
    "white": lambda knee: np.pad(knee, 60, constant_values=255),
    "noisy": noisy_border,
    "pair": lambda knee: np.pad(np.hstack([np.pad(knee, 20), np.pad(knee[:, ::-1], 20)]), 90),
}
COPIES = {
    "mirrored": np.fliplr,
    "negative": np.invert,
    "16 bits": lambda film: film.astype(np.uint16) * 16,
    "JPEG": lambda film: cv2.imdecode(cv2.imencode(".jpg", film)[1], cv2.IMREAD_GRAYSCALE),
    "enlarged": lambda film: cv2.resize(film, None, fx=3, fy=3),
}


@pytest.fixture(scope="module")
def knees(real_data):
    paths = sorted((real_data / "kneekl").glob("**/test/*/*L.png"))[::8]
    assert len(paths) > 100
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]


@pytest.mark.parametrize("framed", FRAMINGS.values(), ids=FRAMINGS)
def test_films_that_share_only_their_framing_do_not_match(knees, framed):
    images = [fingerprint(read(framed(knee))) for knee in knees]
    assert copies(images) == [[at] for at in range(len(images))]
    stored = joined(*map(of_texture, images[::2]))
    assert not any(is_among(image, stored) for image in images[1::2])


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize("framed", FRAMINGS.values(), ids=FRAMINGS)
def test_a_copy_matches_however_the_film_is_framed(knees, framed, copied):
    for film in map(framed, knees[::20]):
        image, copy = fingerprint(read(film)), fingerprint(read(copied(film)))
        assert is_among(copy, of_texture(image))
        assert copies([image, copy]) == [[0, 1], [0, 1]]
