"""Tags say who the user said that a face is. The names file, sorted folders and XMP carry them."""

from facesig.decision.naming import NOBODY
from facesig.workflows.tags.applying import apply_tags
from facesig.workflows.tags.keys import FaceKey, Tag, face_keys, picture_digests

__all__ = ["NOBODY", "FaceKey", "Tag", "apply_tags", "face_keys", "picture_digests"]
