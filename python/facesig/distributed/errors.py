"""The error for trouble with Ray itself. A shard that is away is a GalleryError."""

from facesig.errors import FacesigError


class ClusterError(FacesigError):
    """A Ray cluster can't be started, reached or used."""
