"""Compare `Signatures.embeddings` with the full score: ./run bench embeddings DATA

Each of CFP's people is enrolled by one frontal photo, and probed with four others of each kind.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from _tables import print_table
from numpy.typing import NDArray

import facesig as fs
from facesig.evaluation import Condition
from facesig.media.decode import decode

MARGIN = 0.25  # CFP's crops are tight
FALSE_MATCH_RATE = 0.001
PROBES = {
    "frontal": ("frontal/0[2-5].jpg", None),
    "profile": ("profile/0[1-4].jpg", None),
    "lower face covered": ("frontal/0[2-5].jpg", "lower"),
    "eyes covered": ("frontal/0[2-5].jpg", "eyes"),
}


def signatures(
    extractor: fs.Extractor, paths: Sequence[Path], condition: Condition
) -> tuple[fs.Signatures, NDArray[np.str_]]:
    """Give the usable faces, and whose they are."""

    def pixels(path: Path) -> NDArray[np.uint8]:
        return condition.apply(decode(path), "/".join(path.parts[-3:]))

    photos = extractor.extract_many((partial(pixels, path) for path in paths), limit=1)
    found = [
        (face.signature, path.parts[-3])
        for path, photo in zip(paths, photos, strict=True)
        for face in photo.faces
        if not face.flaw
    ]
    return fs.Signatures.concat(face for face, _ in found), np.array([who for _, who in found])


def rows(images: Path) -> Iterator[list[str]]:
    extractor = fs.Extractor()
    first = sorted(images.glob("*/frontal/01.jpg"))
    gallery, enrolled = signatures(extractor, first, Condition(margin=MARGIN))
    for name, (pattern, part) in PROBES.items():
        paths = sorted(images.glob(f"*/{pattern}"))
        probes, people = signatures(extractor, paths, Condition(occlude=part, margin=MARGIN))
        same, row = people[:, None] == enrolled, [name]
        both = fs.Matcher().scores(probes, gallery), probes.embeddings @ gallery.embeddings.T
        for scores in both:
            ranked = (enrolled[scores.argmax(axis=1)] == people).sum()
            passed = (scores[same] > np.quantile(scores[~same], 1 - FALSE_MATCH_RATE)).sum()
            row += [f"{count / len(paths):.1%}" for count in (ranked, passed)]
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    head = ["probes", "full: rank-1", "verified", "embeddings: rank-1", "verified"]
    title = f"Verified: true pairs that pass where {FALSE_MATCH_RATE:.1%} of the others do"
    print_table(title, head, rows(parser.parse_args().data / "cfp/Data/Images"))
