"""Count who the vlad recipe names by default: ./run bench vlad_strangers FOLDER...

Each folder has a folder for each person. The recipe is trained on a few of the people. The gallery
holds either them or as many others, enrolled after the training, and everyone left is a stranger.
The last column, on ORL and IMM, is where `training.vlad.thresholds.LOWEST` comes from.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from _tables import print_table
from vlad_accuracy import Descriptors

from facesig import Extractor, Gallery, Signatures
from facesig.datasets import Sample, list_people, split_people
from facesig.matcher import only_patches
from facesig.media.decode import decode
from facesig.training.vlad import fit_recipe

MOST_STRANGERS = 40  # people


def trial(
    samples: Sequence[Sample], count: int, seed: int, memory: Descriptors, *, uneven: bool
) -> list[list[float]]:
    """Give, for both galleries: rightly named, misnamed, strangers named, and their top 1%."""
    order = np.random.default_rng(seed).permutation(sorted({one.person for one in samples}))
    later = order[count : count + max(2, min(count, (len(order) - count) // 2))]
    wanted = set(order[: count + len(later) + MOST_STRANGERS])
    samples = [sample for sample in samples if sample.person in wanted]
    people = np.array([sample.person for sample in samples])
    split = split_people(samples, name="", train_share=0.75, seed=seed)
    enrolled = np.isin(range(len(samples)), split.gallery)
    if uneven:
        firsts = np.flatnonzero(enrolled)[np.unique(people[enrolled], return_index=True)[1]]
        enrolled &= np.isin(people, [order[0], later[0]]) | np.isin(range(len(samples)), firsts)
    trained = np.isin(people, order[:count])
    photos = [partial(decode, samples[row].source) for row in np.flatnonzero(trained & enrolled)]
    labels = people[trained & enrolled].tolist()
    recipe = fit_recipe(photos, labels, crop=True, seed=seed, memory=memory)
    read = list(Extractor(recipe).extract_many((one.source for one in samples), limit=1))
    some = next(photo.faces[0].signature for photo in read if photo.faces)
    missed = only_patches(some, np.zeros(1, bool))
    signatures = Signatures.concat(p.faces[0].signature if p.faces else missed for p in read)
    figures = []
    for known in (trained, np.isin(people, later)):
        gallery, probes, strangers = Gallery(), known & ~enrolled, ~known & ~trained
        gallery.add(signatures[np.flatnonzero(known & enrolled)], labels=people[known & enrolled])
        names = np.array([name or "" for name in gallery.identify(signatures)])
        best = gallery.search(signatures[np.flatnonzero(strangers)], k=1).scores
        right, named = names == people, names != ""
        rates = right[probes].mean(), (named & ~right)[probes].mean(), named[strangers].mean()
        figures.append([*rates, np.quantile(best.clip(-1), 0.99)])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--people", type=int, nargs="+", default=[2, 5, 10, 25])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--uneven", action="store_true", help="all but one person have one photo")
    given, rows = parser.parse_args(), []
    for folder in given.folders:
        samples, memory = list_people(folder), Descriptors()
        for count in given.people:
            if count + 5 <= len({sample.person for sample in samples}):
                trials = [
                    trial(samples, count, seed, memory, uneven=given.uneven)
                    for seed in range(given.seeds)
                ]
                first, second = np.mean(trials, axis=0)
                rates = [f"{a:.1%} / {b:.1%}" for a, b in zip(first[:3], second[:3], strict=True)]
                rows.append([folder.name, count, *rates, f"{first[3]:.2f} / {second[3]:.2f}"])
    head = ["set", "people", "named rightly", "misnamed", "strangers named", "strangers' top 1%"]
    print_table("Trained on / enrolled later", head, rows)


if __name__ == "__main__":
    main()
