"""The squares in which the reports show faces."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from facesig.reports.page import face_uri


@pytest.mark.parametrize(
    "box", [(0, 60, 30, 140), (170, 60, 200, 140), (60, 0, 140, 30), (60, 170, 140, 200)]
)
def test_a_face_at_the_edge_holds_the_middle_of_its_picture(box):
    photo = np.zeros((200, 200, 3), np.uint8)
    photo[box[1] : box[3], box[0] : box[2]] = 255
    jpeg = base64.b64decode(face_uri(photo, box, side=100).partition(",")[2])
    assert min(Image.open(io.BytesIO(jpeg)).getpixel((50, 50))) > 200
