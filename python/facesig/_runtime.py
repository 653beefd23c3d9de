"""What the core is running on."""

from dataclasses import dataclass

from facesig import _core


@dataclass(frozen=True)
class Runtime:
    simd: str
    simd_levels: tuple[str, ...]
    threads: int


def runtime() -> Runtime:
    """Give the SIMD level in use, those that this CPU can run, and this thread's thread limit."""
    return Runtime(_core.simd(), tuple(_core.simd_levels()), _core.threads())
