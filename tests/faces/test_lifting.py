"""The mean shape, the pose fit, texture lifting and the z-buffer, on faces of known geometry."""

import numpy as np
import pytest

from facesig.faces.lifting import geometry_image, lift
from facesig.faces.shape import mean_shape, place
from facesig.training.ur2d.mean_shape import derive_shape

NOSE_TIP = 4


def turn(yaw, roll=0):
    (cy, cr), (sy, sr) = np.cos(np.radians([yaw, roll])), np.sin(np.radians([yaw, roll]))
    return np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]]) @ [[cy, 0, -sy], [0, 1, 0], [sy, 0, cy]]


def posed(yaw=0, roll=0, scale=50, centre=(128, 128)):
    return scale * mean_shape().points @ turn(yaw, roll).T + (*centre, 0)


def ramp():
    """An image whose red is x and whose green is y."""
    y, x = np.indices((256, 256))
    return np.dstack([x, y, 0 * x]).astype(np.uint8)


def behind_something(mesh, points, gap):
    """Cast each point's ray at every triangle, and flag those with a surface `gap` in front."""
    corners = mesh[mean_shape().triangles]
    inverse = np.linalg.pinv(np.dstack([corners[..., :2], np.ones(corners.shape[:2])]))
    weights = np.c_[points[:, :2], np.ones(len(points))] @ inverse
    depth = np.einsum("tpk,tk->tp", weights, corners[..., 2])
    return ((weights.min(axis=2) >= 0) & (depth < points[:, 2] - gap)).any(axis=0)


def test_the_triangles_tile_the_unit_square_without_folding():
    shape = mean_shape()
    areas = np.linalg.det(shape.uv[shape.triangles[:, 1:]] - shape.uv[shape.triangles[:, :1]]) / 2
    assert (areas > 0).all()
    assert areas.sum() == pytest.approx(1, abs=1e-4)
    assert set(shape.triangles.ravel()) == set(range(468))


def test_the_uv_map_is_symmetric():
    surface = geometry_image(mean_shape().points, 64)
    assert np.abs(surface - surface[:, ::-1] * (-1, 1, 1)).mean() < 0.002


def test_pose_and_shape_are_recovered():
    found = place(posed(yaw=40, roll=-25, scale=31, centre=(7, 90)))
    np.testing.assert_allclose(found.rotation, turn(40, -25), atol=1e-5)
    np.testing.assert_allclose([found.scale, *found.shift], [31, 7, 90, 0], atol=1e-3)
    np.testing.assert_allclose(found.shape, mean_shape().points, atol=1e-4)


def test_a_mirrored_mesh_still_gets_a_rotation():
    assert np.linalg.det(place(posed() * (-1, 1, 1)).rotation) == pytest.approx(1)


def test_the_mean_shape_is_derived_from_noisy_meshes_in_any_pose(rng):
    meshes = [posed(*rng.uniform(-50, 50, 2)) + rng.normal(0, 0.2, (468, 3)) for _ in range(60)]
    derived = derive_shape(np.array(meshes))
    np.testing.assert_allclose(derived.points, mean_shape().points, atol=0.005)
    np.testing.assert_allclose(derived.uv, mean_shape().uv, atol=0.01)


@pytest.mark.parametrize(("yaw", "roll", "size"), [(0, 0, 192), (35, 20, 96), (-60, 180, 48)])
def test_each_texel_is_read_where_its_point_projects(yaw, roll, size):
    mesh = posed(yaw, roll)
    texture = lift(ramp(), mesh, size=size)
    assert np.abs(texture.pixels[..., :2] - geometry_image(mesh, size)[..., :2]).max() < 2.5
    column, row = (mean_shape().uv[NOSE_TIP] * size).astype(int)
    np.testing.assert_allclose(texture.pixels[row, column, :2], mesh[NOSE_TIP, :2], atol=4)


def test_a_frontal_face_is_visible_and_a_turned_one_hides_its_far_side():
    assert lift(ramp(), posed()).visible.mean() > 0.95
    facing_right = lift(ramp(), posed(yaw=55)).visible
    assert facing_right[:, :56].mean() > 0.95
    assert facing_right[:, 112:].mean() < 0.05


@pytest.mark.parametrize("yaw", [-70, 50])
def test_the_z_buffer_agrees_with_ray_casting(yaw):
    mesh = posed(yaw)
    points = geometry_image(mesh, 96)[::3, ::3].reshape(-1, 3)
    visible = lift(ramp(), mesh, size=96).visible[::3, ::3].ravel()
    assert visible[behind_something(mesh, points, gap=20)].mean() < 0.02
    assert visible[~behind_something(mesh, points, gap=0.5)].mean() > 0.9


def test_a_surface_that_faces_the_camera_is_hidden_by_one_in_front():
    mesh, uv = posed(), mean_shape().uv
    mesh[uv[:, 1] > 0.8] += (0, -100, -80)  # the chin now floats before the brow
    points = geometry_image(mesh, 96)[:24, ::3].reshape(-1, 3)
    covered = behind_something(mesh, points, gap=40)
    assert covered.sum() > 50
    assert lift(ramp(), mesh, size=96).visible[:24, ::3].ravel()[covered].mean() < 0.1


def test_the_frame_and_the_callers_mask_hide_texels():
    cut = lift(ramp(), posed(centre=(0, 128))).visible
    assert not cut[:, :60].any()
    assert cut[:, 68:].mean() > 0.9
    masked = lift(ramp(), posed(), hidden=ramp()[..., 1] > 128)
    assert masked.pixels[masked.visible][:, 1].max() <= 130
    assert masked.visible[:40].mean() > 0.9
    assert not lift(ramp(), posed(centre=(900, -900))).visible.any()


def test_a_large_face_is_averaged_not_aliased(rng):
    noise = rng.integers(0, 256, (900, 900, 3), np.uint8)
    assert lift(noise, posed(scale=250, centre=(450, 450)), size=64).pixels.std() < 12
