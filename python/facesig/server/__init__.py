"""Serves a gallery over HTTP, in DeepStack's protocol."""

from facesig.errors import needs_extra

with needs_extra("server"):
    from facesig.server.access import Access
    from facesig.server.listener import serve
    from facesig.server.service import FaceService

__all__ = ["Access", "FaceService", "serve"]
