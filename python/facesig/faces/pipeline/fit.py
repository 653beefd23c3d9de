"""The stage that fits MediaPipe's mesh to each face, for its landmarks and its pose."""

from dataclasses import replace

import numpy as np

from facesig._arrays import Flags
from facesig.faces.align import as_complex, invert, window
from facesig.faces.mesh import five_points, poses
from facesig.faces.pipeline.records import Faces, moved_mesh
from facesig.faces.tuning import TUNED
from facesig.networks.engines.engine import Engine
from facesig.networks.engines.runner import pretrained_graph
from facesig.networks.graphs.graph import Builder
from facesig.networks.models import MESH

_SIZE = 192
_MARGIN = 1.5  # the crop's side over the face's, as the mesh was trained


class Mesher:
    def __init__(self, engine: Engine) -> None:
        add = Builder()
        outputs = add.inline(pretrained_graph(MESH), add("Mul", "pixels", 1 / 255))
        graph = add.graph(["pixels"], outputs).taking(3, _SIZE, _SIZE)
        self._engine, (self._network,) = engine, engine.load(graph)

    def fit(self, faces: Faces) -> Faces:
        """Fit the mesh to one or more faces, and take their landmarks and pose from it."""
        matrices = window(faces.centres, faces.sides * _MARGIN, _SIZE, faces.roll)
        windows = faces.windows(matrices, _SIZE, replicate=True)
        flat, presence = self._engine.run(self._network, windows)
        mesh = moved_mesh(flat.reshape(-1, 468, 3), invert(matrices))
        return replace(
            faces,
            mesh=mesh,
            presence=presence.ravel(),
            landmarks=five_points(mesh),
            pose=poses(mesh),
        )


def fits_well(faces: Faces) -> Flags:
    """Flag the faces whose mesh fits confidently, as it does if they are upright and unoccluded."""
    return np.asarray(_agrees(faces) & (faces.presence > TUNED.plain_presence))


def weigh_mesh(faces: Faces) -> Faces:
    """Confirm weak detections by the mesh, and distrust a low-confidence mesh on a profile.

    On a profile it may fit a frontal face to the cheek, so the detector's landmarks align better.
    """
    yaw, turn = faces.pose[:, 0], faces.turn
    vouched = _agrees(faces) & (
        (faces.presence > TUNED.mesh_presence) | (abs(yaw) > TUNED.profile_yaw)
    )
    profile = (faces.presence < TUNED.profile_presence) & (abs(turn) > TUNED.profile_turn)
    side, pose = np.sign(turn), faces.pose.copy()
    pose[:, 0] = np.where(profile, side * np.maximum(side * yaw, TUNED.profile_least_yaw), yaw)
    landmarks = np.where(profile[:, None, None], faces.points, faces.landmarks)
    return replace(faces, doubtful=faces.doubtful & ~vouched, landmarks=landmarks, pose=pose)


def _agrees(faces: Faces) -> Flags:
    apart = abs(as_complex(faces.landmarks) - as_complex(faces.points)).mean(axis=1)
    return np.asarray(apart < TUNED.mesh_agreement * faces.sides)
