"""The searchable collection of signatures, and the places where it is kept."""

from facesig.decision.naming import Decision
from facesig.gallery.folder import is_gallery
from facesig.gallery.gallery import Gallery
from facesig.gallery.pairing import Pairs
from facesig.gallery.records import Entries, Problem
from facesig.gallery.searching import Hits

__all__ = ["Decision", "Entries", "Gallery", "Hits", "Pairs", "Problem", "is_gallery"]
