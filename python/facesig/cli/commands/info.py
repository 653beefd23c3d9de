"""`facesig info`: show what this installation runs on."""

import os
import platform
from importlib import metadata

import facesig
from facesig.cli import options, output

PANEL = "Set-up"

_PACKAGES = (
    "numpy",
    "onnxruntime",
    "torch",
    "opencv-python-headless",
    "pillow",
    "pillow-heif",
    "scipy",
)


def command(format: options.Format = "table") -> None:
    """Show the versions, SIMD level, threads, device and folders in use."""
    from facesig.networks.devices import pick_device
    from facesig.networks.models import download_folder
    from facesig.recipes import recipe_names
    from facesig.workflows.cache import SignatureCache

    runtime = facesig.runtime()
    versions = {name: _version(name) for name in _PACKAGES}
    record = {
        "version": facesig.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "simd": runtime.simd,
        "simd_levels": runtime.simd_levels,
        "threads": runtime.threads,
        "device": pick_device("auto"),
        "recipes": list(recipe_names()),
        "models": os.environ.get("FACESIG_MODELS") or download_folder(),
        "cache": SignatureCache().folder,
        "packages": versions,
    }
    output.write_record(record, format)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
