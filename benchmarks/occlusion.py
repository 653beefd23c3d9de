"""Verify masked faces, and count the covers found: ./run bench occlusion ALL_OF_LFW ../shared/data

Prints the figures of docs/occlusion.md. A photo in which no face is found counts against us.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from _tables import print_table
from strangers import MASKED, extract, lfw_people, mfr2

from facesig import Extractor
from facesig.datasets import read_celeba, read_lfw, read_mfr2
from facesig.evaluation import OPENCV, Condition, Experiment
from facesig.recipes import Photo
from facesig.workflows.cache import SignatureCache

FRONTAL = 25  # degrees of yaw
LOWER = 2  # the lower face's patch


def lower_hidden(photo: Photo) -> bool:
    """A face with every patch hidden has not been found to be masked: it has been refused."""
    return any(not f.signature.visible[0, LOWER] and not f.flaw for f in photo.faces)


def any_hidden(photo: Photo) -> bool:
    return not (photo.faces and photo.faces[0].signature.visible.all())


def frontal(photo: Photo) -> bool:
    return not photo.faces or abs(photo.faces[0].pose.yaw) <= FRONTAL


def share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})" if len(flags) else "none"


def masked_pairs(data: Path) -> Iterator[list[str]]:
    real, pairs = read_mfr2(data / "mfr2"), read_lfw(data / "lfw")
    both = Condition(occlude="lower", both_sides=True)
    extractors, cache = (Extractor(OPENCV), Extractor()), SignatureCache()
    for name, dataset, condition in (
        ("MFR2, real masks", real, Condition()),
        ("LFW, one painted", pairs, Condition(occlude="lower")),
        ("LFW, both painted", pairs, both),
    ):
        results = [
            Experiment(dataset, recipe=extractor, condition=condition, cache=cache).evaluate()
            for extractor in extractors
        ]
        errors = [[1 - r.metrics["accuracy"].value, r.metrics["eer"].value] for r in results]
        cells = (f"{a:.1%}, {b:.1%} ({b / a:.2f})" for a, b in zip(*errors, strict=True))
        yield [name, *cells, ", ".join(str(len(result.failures)) for result in results)]


def main(lfw: Path, data: Path) -> None:
    head = ["pairs", "errors in accuracy", "EER", "photos refused"]
    print_table("OpenCV, then sface, and their ratio", head, masked_pairs(data))
    bare, masked = mfr2(data)
    people = [sample for group in lfw_people(lfw, data) for sample in group]
    rows = []
    for name, photos, test in (
        ("MFR2, real masks", extract(masked), lower_hidden),
        ("LFW, painted lower half", extract(people, MASKED), lower_hidden),
        ("MFR2, no mask", list(filter(frontal, extract(bare))), any_hidden),
        ("LFW, frontal", list(filter(frontal, extract(people))), any_hidden),
    ):
        counted = "lower face hidden" if test is lower_hidden else "any patch hidden"
        rows.append([name, counted, share(list(map(test, photos)))])
    print_table("Covers found", ["photos", "counted", "found"], rows, text=2)

    celeba = read_celeba(data / "celeba", partition="validation")
    photos = extract(celeba.samples)
    kept, hidden = (np.array(list(map(test, photos))) for test in (frontal, any_hidden))
    cells = [["all", share(hidden[kept])]] + [
        [name, share(hidden[kept & has])]
        for name, has in zip(celeba.names, celeba.labels.T, strict=True)
    ]
    halves = zip(cells[:21], [*cells[21:], ["", ""]], strict=True)
    head = ["attribute", "any patch hidden"] * 2
    print_table("CelebA, frontal", head, (left + right for left, right in halves))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lfw", type=Path)
    parser.add_argument("data", type=Path)
    main(**vars(parser.parse_args()))
