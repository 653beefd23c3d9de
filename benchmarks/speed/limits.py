"""Measures this machine's memory bandwidth and peak arithmetic, at the SIMD level in use."""

import ctypes
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from speed.race import Row

import facesig as fs

HERE = Path(__file__).resolve().parent
AVX2 = "-mavx2 -mfma -mpopcnt"
AVX512 = f"-DFACESIG_AVX512 {AVX2} -mavx512f -mavx512bw -mavx512dq -mavx512vl"
FLAGS = {
    "scalar": "",
    "avx2": f"-DFACESIG_AVX2 {AVX2}",
    "avx512": AVX512,
    "avx512-vnni": f"{AVX512} -DFACESIG_DOT -mavx512vnni",
    "neon": "-DFACESIG_NEON",
    "neon-dot": "-DFACESIG_NEON -DFACESIG_DOT -march=armv8.2-a+dotprod",
}


@dataclass(frozen=True)
class Limits:
    """Each is a rate a second."""

    bytes_read: float
    float_ops: float
    int8_ops: float

    def least_time(self, row: Row) -> tuple[float, str]:
        return max(
            (row.bytes_moved / self.bytes_read, "memory"),
            (row.float_ops / self.float_ops, "float32"),
            (row.int8_ops / self.int8_ops, "int8"),
        )


def measure() -> Limits:
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/limits.so"
        flags = f"-std=c++17 -O3 -fopenmp -shared -fPIC {FLAGS[fs.runtime().simd]}".split()
        include = f"-I{HERE.parents[1] / 'cpp'}"
        command = ["c++", *flags, "-DFACESIG_LEVEL=limits", include, HERE / "limits.cpp"]
        subprocess.run([*command, "-o", built], check=True)
        loops = ctypes.CDLL(built)
    data = np.ones(1 << 27, np.float32)
    arguments = (ctypes.c_void_p(data.ctypes.data), ctypes.c_size_t(data.size))
    rates = []
    for loop in (loops.read_rate, loops.float_rate, loops.int8_rate):
        loop.restype = ctypes.c_double
        rates.append(max(loop(*arguments) for _ in range(10)))
    return Limits(*rates)
