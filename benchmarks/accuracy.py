"""Measure every recipe and matcher on the public sets, for docs/accuracy.md and docs/ur2d.md.

    ./run bench accuracy ../shared/data --dprfs DIR --attributes DIR

Each image is extracted once a recipe, through the signature cache, so a stopped run resumes.
"""

import argparse
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from _tables import table

from facesig import Extractor, datasets
from facesig.cli.output import track
from facesig.datasets import Dataset, Sample, Search
from facesig.evaluation import OPENCV, Condition, Estimate, Experiment, compare
from facesig.workflows.cache import SignatureCache

MARGIN = 0.25  # CFP's and ORL's crops are so tight that OpenCV would miss faces
ESSEX_PHOTOS = 6  # of each person's 20 video frames, evenly spaced
LIFTED = ("prfs", "dprfs")
LIFTED_PROBES = 3  # of each CFP person's nine frontal probes, to save time
POSE, TUNING = "Pointing'04", "CFP profiles"
COVERED = ("CFP clean", "lower", "eyes", "block", "side light")
GROUPS = {"Male": ("female", "male"), "Young": ("not young", "young")}
PAPERS = {
    "VLAD paper, XGBoost": {"Faces95": "92.1", "Faces96": "90.0", "Grimace": "93.3"},
    "VLAD paper, LightGBM": {"Faces95": "94.0", "Faces96": "93.7", "Grimace": "96.3"},
    "Peculiarity paper": {"ORL": "91.6"},
    "UR2D paper, PRFS, on UHDB31": {POSE: "86"},
    "UR2D paper, DPRFS, on UHDB31": {POSE: "95"},
}

Record = dict[str, Any]  # a result's JSON
Row = dict[str, Record]  # by set
Records = Mapping[tuple[str, str], Row]  # by recipe and matcher


def benchmarks(data: Path, probes: int | None) -> Iterator[tuple[str, Dataset, Condition]]:
    clean, padded = Condition(), Condition(margin=MARGIN)
    yield "LFW", datasets.read_lfw(data / "lfw"), clean
    yield "CFP-FF", datasets.read_cfp(data / "cfp", "FF"), padded
    yield "CFP-FP", datasets.read_cfp(data / "cfp", "FP"), padded
    yield "MFR2", datasets.read_mfr2(data / "mfr2"), clean
    frontal = cfp_search(data, "frontal", probes)
    yield "CFP clean", frontal, padded
    for part in ("lower", "eyes", "block"):
        yield part, frontal, Condition(occlude=part, margin=MARGIN)
    yield "side light", frontal, Condition(side_light=True, margin=MARGIN)
    yield TUNING, cfp_search(data, "profile"), padded
    yield POSE, datasets.read_pose(data / "pointing04"), clean
    yield "ORL", datasets.read_folder(data / "orl"), padded
    for name in ("Faces95", "Faces96", "Grimace"):
        some: list[Sample] = []
        for _, own in itertools.groupby(
            datasets.list_people(data / name.lower()), lambda s: s.person
        ):
            photos = sorted(own, key=lambda sample: (len(sample.name), sample.name))
            some += photos[:: max(1, len(photos) // ESSEX_PHOTOS)][:ESSEX_PHOTOS]
        yield name, datasets.split_people(some, name=name), clean


def cfp_search(data: Path, view: str, most: int | None = None) -> Search:
    """Enrol each person's first frontal photo, and probe with their other photos of one view."""
    photos = datasets.list_people(data / "cfp/Data/Images")
    gallery = [photo for photo in photos if photo.name.endswith("frontal/01.jpg")]
    probes = [photo for photo in photos if view in photo.name and photo not in gallery]
    probes = [photo for photo in probes if not most or int(Path(photo.name).stem) <= most + 1]
    rows = np.arange(len(gallery) + len(probes), dtype=np.int32)
    return Search(
        protocol="folder",
        name=f"cfp {view}",
        samples=(*gallery, *probes),
        gallery=rows[: len(gallery)],
        probes=rows[len(gallery) :],
    )


def measure(data: Path, name: str, recipe: Any, attributes: Path | None) -> dict[str, Row]:
    """Give one recipe's results by matcher, then by set."""
    plain = Extractor(recipe)
    with_attributes = Extractor(recipe, attributes=attributes) if attributes else plain
    rows: dict[str, Row] = {}
    for title, dataset, condition in benchmarks(data, LIFTED_PROBES if name in LIFTED else None):
        print(f"{name} on {title}", file=sys.stderr, flush=True)
        extractor = with_attributes if title in (POSE, TUNING) else plain
        experiment = Experiment(
            dataset, recipe=extractor, condition=condition, cache=SignatureCache(), progress=track
        )
        for matcher in plain.recipe.matchers() if extractor.recipe.attribute_names else ["patches"]:
            sweep = title in (POSE, TUNING) and matcher == "combined"
            result = experiment.evaluate(matcher=matcher, sweep=sweep, name=matcher)
            rows.setdefault(matcher, {})[title] = result.to_dict()
    return rows


def kept(path: Path | None, make: Callable[[], Any]) -> Any:
    """Give what an earlier run left at `path`; or make it, and leave it there."""
    if path and path.exists():
        return json.loads(path.read_bytes())
    made = make()
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(made))
    return made


def percent(value: float, digits: int = 1) -> str:
    return f"{100 * value:.{digits}f}"


def spread(figure: Estimate, digits: int = 1) -> str:
    return "{} ({} to {})".format(*(percent(value, digits) for value in figure))


def headline(record: Record) -> Estimate:
    key = record["outcomes"]["metric"]  # accuracy for every list of pairs, as the papers give it
    return Estimate(record[key], *record["intervals"][key])


def main_table(records: Records) -> str:
    names = list(first := next(iter(records.values())))
    rows = [["*trials*", *(f"*{first[name]['outcomes']['trials']:,}*" for name in names)]]
    for (recipe, matcher), row in records.items():
        label = "OpenCV" if recipe == "opencv" else f"`{recipe}` {matcher}"
        rows.append([label, *(percent(headline(row[n]).value) if n in row else "" for n in names)])
        if (recipe, matcher) == ("sface", "combined"):
            ends = (headline(row[name])[1:] for name in names)
            rows.append(["*its interval*", *(f"*{percent(a)}-{percent(b)}*" for a, b in ends)])
    rows += [[paper, *(row.get(name, "") for name in names)] for paper, row in PAPERS.items()]
    return table(["", *names], rows)


def failed_table(records: Records) -> str:
    rows = {recipe: row for (recipe, matcher), row in records.items() if matcher == "patches"}
    names = list(next(iter(rows.values())))
    return table(["", *names], ([r, *(row[n]["failed"] for n in names)] for r, row in rows.items()))


def occlusion_table(records: Records) -> str:
    rows = []
    for name in (*COVERED, TUNING):
        pair = [records[method][name] for method in (("opencv", "patches"), ("sface", "combined"))]
        theirs, ours = (sum(record["outcomes"]["errors_by_person"]) for record in pair)
        p = compare(pair).paired[0].p
        named = (percent(pair[1][key]) for key in ("named", "misnamed"))
        rows.append([name, theirs, ours, f"{ours / max(theirs, 1):.2f}", f"{p:.2g}", *named])
    errors = "OpenCV's errors", "`sface`'s errors", "ratio", "p by person"
    return table(["probes", *errors, "named", "misnamed"], rows)


def pose_table(records: Records) -> str:
    pans, rows = range(0, 91, 15), []
    for (recipe, matcher), row in records.items():
        parts = row[POSE]["by"]["pose"]
        tilt, pan = np.abs([list(map(int, re.findall(r"[+-]\d+", name))) for name in parts]).T
        rates = np.array([part["rank1"] for part in parts.values()])
        level = [rates[(tilt <= 30) & (pan == angle)].mean() for angle in pans]
        steep = [rates[tilt == angle].mean() for angle in (60, 90)]
        label = "OpenCV" if recipe == "opencv" else f"`{recipe}` {matcher}"
        rows.append([label, *map(percent, level + steep)])
    return table(["", *(f"pan {pan}°" for pan in pans), "tilt 60°", "tilt 90°"], rows)


def sweep_table(records: Records) -> str:
    rows, weights = [], []
    for (recipe, matcher), row in records.items():
        if matcher == "combined":
            weights, values = row[POSE]["sweep"]["weights"], row[POSE]["sweep"]["values"]
            chosen = int(np.argmax(row[TUNING]["sweep"]["values"]))
            cells = [
                f"**{percent(v)}**" if at == chosen else percent(v) for at, v in enumerate(values)
            ]
            rows.append([f"`{recipe}`", *cells])
    return table(["attribute weight", *(f"{weight:g}" for weight in weights)], rows)


def significance_table(records: Records) -> str:
    rows = []
    for recipe in (recipe for recipe, matcher in records if matcher == "combined"):
        results = [row[POSE] for (other, _), row in records.items() if other == recipe]
        found = compare(results, control="patches", alpha=0.1, by_condition=True)
        assert found.tests is not None
        tests, ranks = found.tests, found.mean_ranks
        for test in found.paired:
            rows.append(
                [
                    f"`{recipe}`",
                    test.method,
                    f"{100 * test.difference:+.1f}",
                    f"{ranks[test.method]:.2f} against {ranks['patches']:.2f}",
                    f"{tests.f:.2f} ({tests.f_critical:.2f})",
                    f"{tests.critical_difference:.2f}",
                    "yes" if test.method in found.differing else "no",
                    f"{test.p:.2g}",
                ]
            )
    header = ["recipe", "matcher", "points", "mean rank", "F (critical)", "CD", "differs"]
    return table([*header, "p by person"], rows, text=2)


def celeba_tables(data: Path) -> dict[str, str]:
    """Give the shipped head's accuracy, and error rates by group over all pairs of images."""
    celeba = datasets.read_celeba(data / "celeba", partition="validation")
    cache, recipes = SignatureCache(), {"OpenCV": Extractor(OPENCV), "`sface`": Extractor()}
    head = Experiment(celeba, recipe=recipes["`sface`"], cache=cache, progress=track).evaluate()
    groups = {
        name: [labels[yes] for yes in celeba.labels[:, celeba.names.index(name)].tolist()]
        for name, labels in GROUPS.items()
    }
    pairs, rows = datasets.all_pairs(celeba.samples, name="celeba"), []
    for recipe in recipes:
        experiment = Experiment(pairs, recipe=recipes[recipe], cache=cache, progress=track)
        threshold = experiment.evaluate().thresholds["tar_at_far_0.001"]
        result = experiment.evaluate(threshold=threshold, groups=groups)
        parts = {"all": (len(pairs.same), result.metrics)}
        parts |= {group: result.groups[way][group] for way in GROUPS for group in GROUPS[way]}
        for group, (count, rates) in parts.items():
            rows.append(
                [recipe, group, f"{count:,}", spread(rates["fnmr"]), spread(rates["fmr"], 3)]
            )
    figures = [spread(head.metrics["accuracy"]), percent(head.metrics["majority"].value)]
    return {
        "attributes": table(
            ["images", "without a face", "accuracy", "always the commoner answer"],
            [[len(celeba.samples), len(head.failures), *figures]],
            text=0,
        ),
        "groups": table(["", "group", "pairs", "false non-match", "false match"], rows, text=2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds lfw, cfp and the others")
    parser.add_argument("--dprfs", type=Path, help="from `facesig train dprfs`")
    parser.add_argument("--attributes", type=Path, help="from `facesig train attributes`")
    parser.add_argument("--results", type=Path, help="keep each recipe's JSON here, and reuse it")
    arguments = parser.parse_args()
    data, results = arguments.data, arguments.results
    recipes = {"opencv": OPENCV, "sface": "sface", "prfs": "prfs", "dprfs": arguments.dprfs}
    records = {}
    for name, recipe in recipes.items():
        if recipe:
            attributes = arguments.attributes if name in LIFTED else None
            make = partial(measure, data, name, recipe, attributes)
            rows = kept(results and results / f"{name}.json", make)
            records |= {(name, matcher): row for matcher, row in rows.items()}
    tables = {
        "main": main_table(records),
        "failed": failed_table(records),
        "occlusion": occlusion_table(records),
        "pose": pose_table(records),
        "sweep": sweep_table(records),
        "significance": significance_table(records),
        **kept(results and results / "celeba.json", partial(celeba_tables, data)),
    }
    for name, text in tables.items():
        print(f"## {name}\n\n{text}\n")


if __name__ == "__main__":
    main()
