import io
import warnings

import numpy as np
import pytest
from PIL import ExifTags, Image

from facesig.media import picture as module
from facesig.media.decode import PhotoFile
from facesig.media.picture import Picture


def with_spot(size, spot, orientation=1, format="JPEG"):
    """A black photo with a white square, whose centre is at `spot` as the file stores it."""
    image, exif, file = Image.new("RGB", size), Image.Exif(), io.BytesIO()
    image.paste("white", (spot[0] - 20, spot[1] - 20, spot[0] + 21, spot[1] + 21))
    exif[ExifTags.Base.Orientation] = orientation
    image.save(file, format, exif=exif.tobytes())
    return file.getvalue()


@pytest.fixture
def reductions(monkeypatch):
    """Those at which photos get decoded."""
    made, decode = [], PhotoFile.decode
    monkeypatch.setattr(PhotoFile, "decode", lambda file, r: made.append(r) or decode(file, r))
    return made


def spot_in(image, matrix):
    weights = image[..., 1] * (image[..., 1] > 30)
    rows, columns = np.indices(weights.shape)
    centre = [np.average(axis, weights=weights) for axis in (columns, rows)]
    return np.linalg.solve(matrix[:, :2], centre - matrix[:, 2])


@pytest.mark.parametrize(
    ("orientation", "shape", "spot"),
    [
        (1, (401, 2703), (900, 100)),
        (2, (401, 2703), (1802, 100)),
        (4, (401, 2703), (900, 300)),
        (6, (2703, 401), (300, 900)),
        (7, (2703, 401), (300, 1802)),
        (8, (2703, 401), (100, 1802)),
    ],
)
def test_every_scale_leads_back_to_the_photos_own_pixels(orientation, shape, spot):
    picture = Picture.open(with_spot((2703, 401), (900, 100), orientation))
    window = spot[0] - 77, spot[1] - 61, spot[0] + 80, spot[1] + 80
    assert picture.shape == picture.pixels.shape[:2] == shape
    for scale in (1, 0.5, 0.3, 0.125):
        assert spot_in(*picture.whole(scale)) == pytest.approx(spot, abs=1.5)
        assert spot_in(*picture.part(window, scale, scale)) == pytest.approx(spot, abs=1.5)


def test_a_large_jpeg_is_decoded_in_full_only_for_a_small_face(reductions):
    picture = Picture.open(with_spot((3000, 400), (900, 100)))
    picture.whole(0.25)
    assert picture.part((0, 0, 400, 400), 1, 0.5)[0].shape == (200, 200, 3)
    assert reductions == [2]
    for _ in range(2):
        assert picture.part((0, 0, 400, 400), 1, 0.6)[0].shape == (400, 400, 3)
    assert reductions == [2, 1]


def test_a_huge_heic_is_kept_at_half_size(monkeypatch):
    pytest.importorskip("pillow_heif").register_heif_opener()
    monkeypatch.setattr(module, "MAX_PIXELS", 10_000)
    picture = Picture.open(with_spot((300, 200), (90, 60), format="HEIF"))
    part, matrix = picture.part((0, 0, 200, 200), 1, 1)
    assert (picture.shape, part.shape) == ((200, 300), (100, 100, 3))
    assert spot_in(part, matrix) == pytest.approx((90, 60), abs=1)


def test_a_phones_200_megapixels_are_never_decoded_in_full(reductions):
    file = io.BytesIO()
    Image.new("L", (16320, 12240), 90).save(file, "JPEG")
    with warnings.catch_warnings(action="error"):
        picture = Picture.open(file.getvalue())
        part, _ = picture.part((16000, 12000, 16320, 12240), 1, 1)
    assert (picture.shape, part.shape, reductions) == ((12240, 16320), (120, 160, 3), [4, 2])
    assert (part == 90).all()
