"""Strangers who share an extreme exposure must not match each other."""

import cv2
import numpy as np
import pytest

import facesig as fs
from facesig.media.decode import decode


@pytest.mark.parametrize("added", [175, 235])
def test_a_face_that_is_washed_out_is_not_retouched_into_a_usable_one(data, added):
    photos = [decode(min(person.iterdir())) for person in sorted((data / "lfw/lfw").iterdir())[:12]]
    washed = [cv2.add(photo, (added,) * 3) for photo in photos]
    for photo, found in zip(washed, fs.Extractor().extract_many(washed, limit=1), strict=True):
        if found.faces and (photo[105:165, 100:150].min(axis=2) == 255).mean() > 0.8:
            assert found.faces[0].flaw


@pytest.mark.parametrize("gain", [1 / 14, 5])
def test_strangers_stay_strangers(data, gain):
    extractor = fs.Extractor()
    people = sorted((data / "lfw/lfw").iterdir())[:14]
    photos = [(decode(min(person.iterdir())) * float(gain)).clip(0, 255) for person in people]
    faces = [face for rgb in photos for face in extractor.extract(rgb.astype(np.uint8), limit=1)]
    found = fs.Signatures.concat(face.signature for face in faces)
    needed = found.calibration.thresholds("combined", found.visible[:, None], found.visible, 1)
    same = fs.Matcher().scores(found, found) >= needed
    assert not np.triu(same, 1).any()
    usable = sum(face.flaw is None for face in faces)
    assert usable >= 8 if gain < 1 else usable < len(faces)
