"""The cache of extracted faces."""

from facesig.workflows.cache.database import SignatureCache

__all__ = ["SignatureCache"]
