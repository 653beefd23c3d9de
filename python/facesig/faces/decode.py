"""The public home of `decode`."""

from facesig.media.decode import decode

__all__ = ["decode"]
