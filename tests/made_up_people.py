"""Signatures of made-up people: a centre for each, and noise for each photo."""

import numpy as np

import facesig as fs
from facesig.training.calibrate import fit_calibration


def photos(people, each, *, seed=0, shape=(4, 24), noise=0.5):
    """Give signatures and labels. A person's centre depends on their number alone."""
    centres = np.array([np.random.default_rng([1, who]).normal(size=shape) for who in people])
    features = centres.repeat(each, axis=0)
    features += noise * np.random.default_rng([2, seed]).normal(size=features.shape)
    labels = [f"p{who}" for who in people for _ in range(each)]
    return fs.Signatures(3 * features, recipe="made-up"), labels


def hiding(signatures, patches):
    """Hide some patches, and spoil their values."""
    features, visible = signatures.features.copy(), signatures.visible.copy()
    features[:, patches], visible[:, patches] = np.nan, False
    return fs.Signatures(features, visible=visible, recipe=signatures.recipe)


def gallery_of(signatures, labels, gallery=None):
    """Enrol signatures, with thresholds from 200 other people."""
    gallery = fs.Gallery() if gallery is None else gallery
    calibration = fit_calibration(*photos(range(5000, 5200), 1, seed=9))
    gallery.add(signatures.with_calibration(calibration), labels=labels)
    return gallery
