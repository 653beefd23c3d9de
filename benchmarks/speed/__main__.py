"""Time facesig and its peers in turn, on the same data and threads."""

import argparse
import os
import re
import sys
from pathlib import Path

# Each library reads these when it loads, so they are set before any is imported.
HELD_TO_AVX2 = {
    "FACESIG_SIMD": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
}


def _shape(text: str) -> tuple[int, int, int]:
    if not (parts := re.fullmatch(r"(?:(\d+)x)?(\d+)(?:\+(\d+))?", text)):
        raise argparse.ArgumentTypeError("write [PATCHESx]NUMBERS[+ATTRIBUTES]")
    return int(parts[1] or 1), int(parts[2]), int(parts[3] or 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the groups whose names hold one of these")
    parser.add_argument("--avx2", action="store_true", help="hold facesig and its peers to AVX2")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each library gets")
    parser.add_argument("--real", type=Path, metavar="NPZ", help="`facesig extract` of Name/*.jpg")
    sweep = parser.add_argument_group("the group `sweep`")
    sweep.add_argument("--quick", action="store_true", help="a few small cells, in 20 seconds")
    sweep.add_argument("--seed", type=int, default=0, help="shift the sizes and the data")
    for axis in ("entries", "probes", "k"):
        sweep.add_argument(f"--{axis}", type=int, nargs="+", metavar="N", help="just these")
    sweep.add_argument("--shapes", type=_shape, nargs="+", help="such as 512 or 8x128+40")
    sweep.add_argument("--disk", action="store_true", help="keep our gallery on disk")
    sweep.add_argument("--worst", type=int, default=8, metavar="N", help="cells to give times of")
    sweep.add_argument("--chart", type=Path, metavar="SVG", help="draw the heat map")
    options = parser.parse_args()
    if options.avx2:
        os.environ.update(HELD_TO_AVX2)
    import facesig

    if facesig.runtime().simd.startswith("avx512"):
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"  # FAISS's copy does not know newer CPUs

    sys.path.append(str(Path(__file__).parents[1]))  # for `python benchmarks/speed`
    from speed.report import run

    run(options)


if __name__ == "__main__":
    main()
