import numpy as np

import facesig as fs
from facesig.recipes.filming import filming
from facesig.training.calibrate import fit_calibration
from facesig.training.filming import fit_filming

MATCHER = fs.Matcher(attribute_weight=0)


def bursts(rng, *, camera, noise, people=120, each=6):
    """Each photo is its person, plus what the camera gives everybody, plus noise."""
    person = rng.normal(size=(people, 1, 128)) + camera * np.ones(128)
    photos = person + noise * rng.normal(size=(people, each, 128))
    return fs.Signatures(photos.reshape(-1, 128)), np.repeat(np.arange(people), each)


def test_the_factors_follow_the_camera_and_the_noise_that_pooling_removes(rng):
    photos = fit_calibration(*bursts(rng, camera=0, noise=0, people=900, each=1))
    plain, one_camera, noisy = (
        fit_filming([bursts(rng, camera=camera, noise=noise)], [MATCHER], photos)
        for camera, noise in ((0, 0.05), (0.5, 0.05), (0.7, 1))
    )
    assert plain.one_camera < 5
    assert one_camera.one_camera > 100
    assert plain.pooling < 1.5
    assert noisy.pooling > 2


def test_a_recipe_without_factors_of_its_own_takes_the_default_recipes():
    assert filming(None) == filming("my-model") == filming("sface-0123") != filming("components-ab")
