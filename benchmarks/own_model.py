"""Measure what `:realign` gains for an ONNX embedder: ./run bench own_model DATA model.onnx:rgb

The searches are the accuracy benchmark's, among 100 people, with the probes of each CFP fold apart.
The way of realigning was chosen on the first fold's people.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from _tables import table
from accuracy import MARGIN, cfp_search, headline, percent

from facesig import Extractor, datasets
from facesig.datasets import Dataset
from facesig.evaluation import Condition, Experiment
from facesig.workflows.cache import SignatureCache

COVERED_PROBES = 3  # of each person

Trials = Iterator[tuple[str, Dataset, Condition]]


def searches(data: Path) -> Trials:
    listed = datasets.read_cfp(data / "cfp", "FP")
    assert listed.fold is not None
    fold_of = {
        listed.samples[row].source: fold
        for row, fold in zip(listed.probe, listed.fold, strict=True)
    }
    person_in = {Path(str(photo)).parts[-3]: fold for photo, fold in fold_of.items()}
    for part in (None, "lower", "eyes", "block"):
        search = (
            cfp_search(data, "frontal", COVERED_PROBES) if part else cfp_search(data, "profile")
        )
        for fold in sorted(set(person_in.values())):
            own = [person_in[search.samples[row].person] == fold for row in search.probes]
            some = replace(search, probes=search.probes[own])
            yield (
                f"{part or 'profiles'}, fold {fold + 1}",
                some,
                Condition(occlude=part, margin=MARGIN),
            )


def pairs(data: Path) -> Trials:
    yield "CFP-FP", datasets.read_cfp(data / "cfp", "FP"), Condition(margin=MARGIN)
    yield "MFR2", datasets.read_mfr2(data / "mfr2"), Condition()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("recipe", help="a file with its channel order, as in model.onnx:rgb")
    parser.add_argument("--pairs", action="store_true", help="CFP-FP and MFR2, and no searches")
    given = parser.parse_args()
    extractors = [Extractor(given.recipe), Extractor(f"{given.recipe}:realign")]
    rows = []
    for title, dataset, condition in (pairs if given.pairs else searches)(given.data):
        experiments = (
            Experiment(dataset, recipe=extractor, condition=condition, cache=SignatureCache())
            for extractor in extractors
        )
        plain, realigned = (headline(each.evaluate().to_dict()).value for each in experiments)
        fewer = percent((realigned - plain) / (1 - plain), 0) if plain < 1 else ""
        rows.append([title, percent(plain), percent(realigned), fewer])
    print(table(["per cent", "plain", "realigned", "fewer errors"], rows))


if __name__ == "__main__":
    main()
