"""Occluders, side light and margins."""

import numpy as np
import pytest

from facesig.evaluation import Condition
from facesig.evaluation.inputs.conditions import add_margin, occlude, side_light
from facesig.evaluation.inputs.textures import texture
from facesig.faces.align import TEMPLATE


def covered(part, rng, side=112, points=TEMPLATE):
    """The pixels that come out the same over a black photo and a white one."""
    seed = rng.integers(1 << 30)
    dark, light = (
        occlude(
            np.full((side, side, 3), level, np.uint8), points, part, np.random.default_rng(seed)
        )
        for level in (0, 255)
    )
    return (np.abs(dark.astype(int) - light) < 128).all(axis=2)


@pytest.mark.parametrize(("part", "top", "bottom"), [("lower", 64, 112), ("eyes", 41, 63)])
def test_bands_lie_where_they_should(rng, part, top, bottom):
    expected = np.zeros((112, 112), bool)
    expected[top:bottom] = True
    assert (covered(part, rng) == expected).all()


def test_a_block_is_45_pixels_and_moves(rng):
    blocks = [covered("block", rng) for _ in range(5)]
    assert [block.sum() for block in blocks] == [45 * 45] * 5
    assert len({block.tobytes() for block in blocks}) == 5


def test_the_cover_follows_a_turned_and_larger_face(rng):
    sideways = 2 * TEMPLATE[:, ::-1] * [-1, 1] + [260, 20]  # the chin points left
    rows, columns = np.nonzero(covered("lower", rng, 300, sideways))
    assert [columns.min(), columns.max(), rows.min(), rows.max()] == pytest.approx(
        [37, 133, 19, 243], abs=1
    )


def test_textures_vary(rng):
    textures = np.array([texture(32, rng) for _ in range(30)])
    assert textures.mean(axis=(1, 2)).std(axis=0).min() > 30
    assert np.ptp(textures.std(axis=(1, 2)).mean(axis=1)) > 20


def test_side_light(rng):
    lit = side_light(np.full((112, 112, 3), 128, np.uint8), TEMPLATE, rng)
    shadow, glare = sorted(int(lit[56, x, 0]) for x in (20, 92))
    assert shadow < 35 < 180 < glare


def test_a_condition_is_repeatable_and_spares_the_gallery(rng):
    photo, lower = rng.integers(256, size=(80, 60, 3), dtype=np.uint8), Condition(occlude="lower")
    probe = lower.apply(photo, "a")
    assert (probe == lower.apply(photo, "a")).all()
    assert (probe != photo)[50:75].any(axis=2).mean() > 0.99  # though no face is found in it
    assert (probe != lower.apply(photo, "b")).any()
    assert (probe != Condition(occlude="lower", seed=1).apply(photo, "a")).any()
    assert (lower.apply(photo, "a", probe=False) == photo).all()
    assert (
        Condition(occlude="lower", both_sides=True).apply(photo, "a", probe=False) == probe
    ).all()
    assert (add_margin(photo, 0.25)[20:-20, 20:-20] == photo).all()
