"""The searchable collection of signatures, and the places where it is kept."""

from facesig.gallery.deciding import Decision
from facesig.gallery.gallery import Gallery
from facesig.gallery.searching import Hits

__all__ = ["Decision", "Gallery", "Hits"]
