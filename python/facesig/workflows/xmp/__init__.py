"""Exchanges names with photo managers, as the Metadata Working Group's XMP face regions."""

from facesig.workflows.xmp.reading import read_tags
from facesig.workflows.xmp.writing import write_sidecars

__all__ = ["read_tags", "write_sidecars"]
