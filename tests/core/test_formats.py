import numpy as np
import pytest

import facesig as fs
from facesig._formats import Format


def test_every_version_up_to_ours_is_read():
    ours = Format(3)
    assert ours.read(ours.stamped({}), "file") == 3
    assert ours.read({"format": np.array(2)}, "file") == 2
    assert ours.read({}, "file") == 1
    with pytest.raises(fs.FacesigError, match=r"file has format version 4.*upgrade facesig"):
        ours.read({"format": 4}, "file")


@pytest.mark.parametrize("damage", [0, -1, 1.5, None, True, "new", np.array([1, 2])])
def test_what_is_no_version_is_damage(damage):
    with pytest.raises(ValueError, match="whole number"):
        Format(3).read({"format": damage}, "file")
