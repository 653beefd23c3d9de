"""The same gallery and the same enrolment, on a Ray cluster. See docs/scaling.md."""

from facesig.errors import needs_extra

with needs_extra("ray"):
    from facesig.distributed.errors import ClusterError
    from facesig.distributed.gallery import ShardedGallery
    from facesig.distributed.local import LocalNode

__all__ = ["ClusterError", "LocalNode", "ShardedGallery"]
