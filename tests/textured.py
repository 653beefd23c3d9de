"""Made-up people for the vlad recipe: each is a texture, and a photo is a noisy window on it."""

import cv2
import numpy as np
from PIL import Image

QUICK = {"side": 96, "words": 8, "size": 64}


def photo(person, take):
    texture = cv2.GaussianBlur(np.random.default_rng(person).normal(size=(104, 104)), (0, 0), 3)
    rng = np.random.default_rng([person, take])
    top, left = rng.integers(8, size=2)
    window = 128 + 40 * texture[top : top + 96, left : left + 96] / texture.std()
    return (window + rng.normal(0, 3, window.shape)).clip(0, 255).astype(np.uint8)


def photos(people, takes):
    pairs = [(person, take) for person in people for take in takes]
    return [photo(*pair) for pair in pairs], [f"p{person}" for person, _ in pairs]


def write_people(root, people, takes):
    for person in people:
        (root / f"p{person}").mkdir(parents=True, exist_ok=True)
        for take in takes:
            Image.fromarray(photo(person, take)).save(root / f"p{person}" / f"{take}.png")
    return root
