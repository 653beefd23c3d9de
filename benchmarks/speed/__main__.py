"""Time facesig and its peers in turn, on the same data and threads."""

import argparse
import os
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the groups whose names hold one of these")
    parser.add_argument("--avx2", action="store_true", help="hold facesig and its peers to AVX2")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each library gets")
    parser.add_argument("--real", type=Path, metavar="NPZ", help="`facesig extract` of Name/*.jpg")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios")
    options = parser.parse_args()
    if options.avx2:
        os.environ.update(HELD_TO_AVX2)

    sys.path.append(str(Path(__file__).parents[1]))  # for `python benchmarks/speed`
    from speed.report import run

    run(options)


if __name__ == "__main__":
    main()
