"""A recipe and a matcher that facesig knows nothing of, written as its users would write them."""

from dataclasses import replace

import numpy as np

from facesig.matchers import FittedMatcher
from facesig.recipes import Encoded, Patch, Recipe

HALVES = Patch("top half", (0, 0, 1, 0.5)), Patch("bottom half", (0, 0.5, 1, 1))


def recipe(source):
    return Recipe("toy-1", _load, "1", HALVES, detector=None, uses_torch=False, blank="no colour")


def fit_recipe(photos, labels, **settings):
    return replace(recipe(None), name=f"toy-{len(photos)}-photos-of-{len(set(labels))}")


def _load(device):
    def encode(faces):
        halves = [np.array_split(face.image, 2) for face in faces]
        colours = np.array([[half.mean(axis=(0, 1)) for half in two] for two in halves])
        return Encoded(colours, colours.any(axis=2))

    return encode


class Centred(FittedMatcher):
    """Scores by distance, and gives all of a report's votes to the top half."""

    name = "centred"

    def _fit(self, signatures, people):
        return {"spread": np.array(signatures.features.std())}

    def _scores(self, state, probes, signatures):
        gaps = probes.features[:, None] - signatures.features
        return -np.square(gaps / state["spread"]).sum(axis=(2, 3))

    def patch_votes(self, probe, entry):
        return np.array([1.0, 0.0])
