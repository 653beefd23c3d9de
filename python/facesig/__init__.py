"""Recognise faces, even half-hidden ones, and search large galleries of them exactly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from facesig import kernels
from facesig._runtime import Runtime, runtime
from facesig.calibration import Calibration
from facesig.errors import FacesigError, needs_extra
from facesig.gallery import Decision, Gallery, Hits, Pairs
from facesig.gallery.clustering import cluster
from facesig.matcher import Explanation, Matcher
from facesig.signatures import Signatures

if TYPE_CHECKING:
    from facesig.kernel_svd import KernelSVD as KernelSVD
    from facesig.recipes import Extractor as Extractor
    from facesig.recipes import Face as Face
    from facesig.recipes import Photo as Photo
    from facesig.recipes.vlad import VladEncoder as VladEncoder
    from facesig.workflows.find import Appearance as Appearance
    from facesig.workflows.find import Finder as Finder
    from facesig.workflows.find import find as find

__version__ = "0.3.0"  # pyproject.toml and CMakeLists.txt read it from here
# The names that need an extra are left out, so that `from facesig import *` needs NumPy alone.
__all__ = [
    "Calibration",
    "Decision",
    "Explanation",
    "FacesigError",
    "Gallery",
    "Hits",
    "Matcher",
    "Pairs",
    "Runtime",
    "Signatures",
    "cluster",
    "kernels",
    "runtime",
]
_NEEDING_EXTRAS = {
    "Extractor": ("recipes", "vision"),
    "Face": ("recipes", "vision"),
    "Photo": ("recipes", "vision"),
    "KernelSVD": ("kernel_svd", "boosting"),
    "VladEncoder": ("recipes.vlad", "boosting"),
    "find": ("workflows.find", "vision"),
    "Finder": ("workflows.find", "vision"),
    "Appearance": ("workflows.find", "vision"),
}


def __getattr__(name: str) -> Any:
    if name in ("distributed", "matchers"):
        return import_module(f"facesig.{name}")
    if name not in _NEEDING_EXTRAS:
        raise AttributeError(f"module 'facesig' has no attribute {name!r}")
    module, extra = _NEEDING_EXTRAS[name]
    with needs_extra(extra):
        return getattr(import_module(f"facesig.{module}"), name)
