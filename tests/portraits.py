"""Pictures of made-up people, and a stand-in recipe whose signature is a picture's pixels."""

import numpy as np
from PIL import Image, PngImagePlugin

import facesig as fs
from facesig.recipes import Encoded, Extractor, Recipe

# One person's pictures score about 0.9, and two people's about 0.
CALIBRATION = fs.Calibration((1,), {"patches": ((0.5,),), "combined": ((0.5,),)})


def pixels(person, shot):
    face = np.random.default_rng([1, person]).normal(size=(16, 16, 3))
    noise = np.random.default_rng([2, person, shot]).normal(size=face.shape)
    return (128 + 30 * face + 10 * noise).clip(0, 255).astype(np.uint8)


def draw(path, person, shot=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(person, shot)).save(path)
    return path


def caption(path, text):
    """Edit a picture's metadata, and none of its pixels."""
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Title", text)
    Image.fromarray(np.array(Image.open(path))).save(path, pnginfo=notes)


def features(image):
    return image.ravel()[None, :256].astype(np.float32) - 128


class Portraits:
    """Makes extractors, and counts the faces that they encode."""

    def __init__(self):
        self.encoded = 0

    def encode(self, faces):
        self.encoded += len(faces)
        return Encoded(np.array([features(face.image) for face in faces]))

    def extractor(self, name="pixels", **options):
        options = {"calibration": CALIBRATION, "verifies": True} | options
        recipe = Recipe(
            name, lambda _: self.encode, "1", detector=None, uses_torch=False, **options
        )
        return Extractor(recipe)
