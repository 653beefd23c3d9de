"""Run `facesig evaluate ijbc` on made-up lists of IJB-C's size, and give its peak memory."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PEOPLE, PROBES, REFERENCES_A_PROBE = 3531, 19_593, 800
PATCHES, NUMBERS = 8, 128


def write_lists(root: Path) -> int:
    """Write one image a template, and give the signatures' size in bytes."""
    rng = np.random.default_rng(0)
    subjects = np.r_[:PEOPLE, np.arange(PROBES) % PEOPLE]
    parts = {
        "gallery_G1": range(0, PEOPLE, 2),
        "gallery_G2": range(1, PEOPLE, 2),
        "probe_mixed": range(PEOPLE, len(subjects)),
    }
    for name, templates in parts.items():
        lines = "".join(f"{t},{subjects[t]},img/{t}.jpg\n" for t in templates)
        (root / f"ijbc_1N_{name}.csv").write_text(f"TEMPLATE_ID,SUBJECT_ID,FILENAME\n{lines}")
    with (root / "ijbc_11_G1_G2_matches.csv").open("w") as file:
        for probe in parts["probe_mixed"]:
            steps = np.r_[0, 1 + rng.choice(PEOPLE - 1, REFERENCES_A_PROBE - 1, replace=False)]
            file.writelines(f"{r},{probe}\n" for r in ((subjects[probe] + steps) % PEOPLE).tolist())
    vectors = 2.3 * rng.standard_normal((len(subjects), PATCHES, NUMBERS), np.float32)
    vectors += rng.standard_normal((PEOPLE, PATCHES, NUMBERS), np.float32)[subjects]
    np.savez(
        root / "vectors.npz",
        paths=[f"img/{t}.jpg" for t in range(len(subjects))],
        embeddings=vectors,
    )
    return vectors.nbytes


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as root:
        size = write_lists(Path(root))
        command = [sys.executable, "-m", "facesig", "evaluate", "ijbc", root, "--format", "json"]
        result = json.loads(
            subprocess.check_output([*command, "--embeddings", f"{root}/vectors.npz"])
        )
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{result['genuine_pairs'] + result['impostor_pairs']:,} pairs, and both 1:N searches")
    print(f"TAR at FAR 1e-6: {result['tar_at_far_1e-06']:.4f}")
    print(f"peak memory {peak / 1e9:.2f} GB, of which signatures {size / 1e9:.2f} GB")
    print(f"{used.ru_utime + used.ru_stime:.0f} s of CPU")


if __name__ == "__main__":
    main()
