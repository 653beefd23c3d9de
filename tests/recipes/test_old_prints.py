"""Faded, very dark and halftone prints get their own names, and strangers in them get none."""

import cv2
import numpy as np
import pytest

from facesig import Extractor, Gallery, Matcher, Signatures
from facesig.media.decode import decode


def faded(photo, rng):
    return (
        photo.mean(axis=2, keepdims=True) * 0.15 + rng.normal(195, 1.5, (250, 250, 1)) + (9, 0, -20)
    )


def dark(photo, rng):
    return photo * 0.06 + rng.normal(1, 0.6, photo.shape)


def halftone(photo, rng):
    y, x = np.indices((750, 750)) * 2 * np.pi / 11.3
    screen = 128 + 63 * (np.cos(x + y) + np.cos(x - y))
    white = cv2.resize(photo, (750, 750)).mean(axis=2) > screen
    return cv2.GaussianBlur(30 + 200.0 * white, (0, 0), 0.8)


@pytest.fixture(scope="module")
def extractor():
    return Extractor()


@pytest.fixture(scope="module")
def people(data):
    folders = sorted((data / "lfw/lfw").iterdir())[100:]
    return [own[:2] for folder in folders if len(own := sorted(folder.iterdir())) > 1][:16]


def signatures(extractor, photos):
    found = extractor.extract_many(photos, limit=1)
    return Signatures.concat(photo.faces[0].signature for photo in found)


@pytest.mark.parametrize("age", [faded, dark, halftone])
def test_people_are_named_and_strangers_are_not(extractor, people, rng, age):
    aged = (age(decode(second), rng).round().clip(0, 255).astype(np.uint8) for _, second in people)
    prints, gallery = signatures(extractor, aged), Gallery()
    gallery.add(signatures(extractor, [first for first, _ in people[:8]]), labels=list("abcdefgh"))
    names = gallery.identify(prints)
    assert all(name in (right, None) for name, right in zip(names, "abcdefgh", strict=False))
    assert names[:8].count(None) <= 4 and names[8:] == [None] * 8
    assert Matcher().paired(prints[:8], gallery.get(gallery.ids)).mean() > 0.55  # 0.7 when new
    album = Gallery()  # of prints that have aged alike
    album.add(prints[:8], labels=list("abcdefgh"))
    assert album.identify(prints[8:]) == [None] * 8
