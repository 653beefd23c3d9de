"""Keeps a gallery in a folder. docs/gallery-format.md describes the files and the writes."""

import os
import sys

from facesig.errors import GalleryError

if os.name != "posix" or sys.byteorder != "little":
    raise GalleryError(
        "a gallery on disk needs Linux or macOS (on Windows, WSL) and a little-endian CPU: "
        "here, use Gallery() in memory, with its export() and import_()"
    )
