"""Groups people who took part in no fit, and compares methods and peers on them."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from _tables import print_table
from cluster.methods import METHODS, Groups, graph
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.metrics.pairwise import cosine_distances
from strangers import FRAMED, aged, people_of, signatures

import facesig as fs
from facesig.cli.output import track
from facesig.datasets import Sample, list_people, read_utkface
from facesig.evaluation import OPENCV
from facesig.evaluation.clustering import grouping_metrics, pairwise
from facesig.training.cohort.photos import calibrates
from facesig.workflows.cache import SignatureCache
from facesig.workflows.photos.extraction import extract_cached

DRAWS, OFTEN, ONCE, CHILDREN = 2, 200, 1000, 400
LOOSE = 0.363  # OpenCV's threshold for one pair, at which an archive has many false links
Row = list[Any]


class Archive(NamedTuple):
    adults: list[Sample]
    children: list[Sample]

    @property
    def people(self) -> NDArray[np.str_]:
        return people_of([*self.adults, *self.children])

    def faces(self) -> fs.Signatures:
        return fs.Signatures.concat([signatures(self.adults), signatures(self.children, FRAMED)])

    def by_opencv(self) -> NDArray[np.float32]:
        """An image in which it finds no face gets zeros, which are near nothing."""
        extractor, cache = fs.Extractor(OPENCV), SignatureCache()
        framed = {"transform": lambda path, rgb: FRAMED.apply(rgb, path.name), "variant": "framed"}
        photos = (
            photo
            for some, how in ((self.adults, {}), (self.children, framed))
            for photo in extract_cached(
                extractor, [s.source for s in some], cache=cache, progress=track, **how
            )
        )
        return np.array([photo.faces[0].signature.features[0, 0] for photo in photos])


def archives(lfw: Path, utkface: Path, data: Path) -> Iterator[Archive]:
    """No adult is in two draws. The children are too few for that."""
    reserved, rng = {s.person for s in list_people(data / "lfw/lfw")}, np.random.default_rng(0)
    everybody = itertools.groupby(list_people(lfw), lambda sample: sample.person)
    people = [list(own) for person, own in everybody if not calibrates(person, reserved)]
    people = [people[at] for at in rng.permutation(len(people))]
    often = iter([own for own in people if 3 <= len(own) <= 20])
    once = iter([own for own in people if len(own) == 1])
    utk = read_utkface(utkface, digits="4567")
    young = np.flatnonzero(aged(utk, "0 to 2", "3 to 6"))
    for _ in range(DRAWS):
        adults = [*itertools.islice(often, OFTEN), *itertools.islice(once, ONCE)]
        children = [utk.samples[at] for at in rng.permutation(young)[:CHILDREN]]
        yield Archive([sample for own in adults for sample in own], children)


def row(name: str, groups: Groups, archive: Archive) -> Row:
    figures = grouping_metrics(groups, archive.people)
    keys = "pairwise_precision", "pairwise_recall", "pairwise_f", "bcubed_f"
    grouped = (groups >= 0) & (np.bincount(groups + 1)[groups + 1] > 1)
    children = grouped[len(archive.adults) :].mean()
    return [name, *(f"{figures[key].value:.4f}" for key in keys), f"{children:.1%}"]


def peers(archive: Archive) -> Iterator[tuple[str, Groups]]:
    """Give each one's best F, by settings that are chosen with the labels in hand."""
    distances = cosine_distances(archive.by_opencv()).astype(np.float64)
    grids = {
        DBSCAN: {"eps": np.arange(0.2, 0.6, 0.01).round(2).tolist(), "min_samples": (2, 3, 4, 5)},
        HDBSCAN: {
            "min_cluster_size": (2, 3, 4, 5),
            "min_samples": (1, 2, 3),
            "cluster_selection_method": ("eom", "leaf"),
            "max_cluster_size": (None, 25),
            "copy": (True,),
        },
    }
    for method, grid in grids.items():
        tried = (dict(zip(grid, one, strict=True)) for one in itertools.product(*grid.values()))
        found = [(s, method(metric="precomputed", **s).fit_predict(distances)) for s in tried]
        settings, groups = max(found, key=lambda one: pairwise(one[1], archive.people).f)
        shown = ", ".join(f"{key}={value}" for key, value in settings.items() if key != "copy")
        yield f"{method.__name__} on OpenCV's: {shown}", groups


def target_rows(archive: Archive) -> Iterator[Row]:
    ours = fs.cluster(archive.faces())
    shortfall = 1 - pairwise(ours, archive.people).f
    yield [*row("`fs.cluster`", ours, archive), ""]
    for name, groups in peers(archive):
        yield [
            *row(name, groups, archive),
            f"{shortfall / (1 - pairwise(groups, archive.people).f):.2f}",
        ]


def method_rows(drawn: Sequence[Archive], data: Path) -> Iterator[Row]:
    sets = [(f"draw {n}", a.faces(), a.people, None) for n, a in enumerate(drawn, 1)]
    adults = drawn[0].adults
    sets.append((f"its adults, at {LOOSE}", signatures(adults), people_of(adults), LOOSE))
    for name, samples in (
        ("MFR2, masked and bare", list_people(data / "mfr2")),
        ("Faces96, one camera", list_people(data / "faces96")[::4]),
        ("CFP, with profiles", list_people(data / "cfp/Data/Images")[700:]),
        ("Pointing'04, every pose", list_people(data / "pointing04")[::2]),
    ):
        sets.append((name, signatures(samples), people_of(samples), None))
    for name, faces, people, threshold in sets:
        pairs = graph(faces, threshold)
        found = [fs.cluster(faces, threshold), *(method(*pairs) for method in METHODS.values())]
        yield [name, *("{:.3f} / {:.3f}".format(*pairwise(groups, people)) for groups in found)]


def print_tables(lfw: Path, utkface: Path, data: Path) -> None:
    drawn = list(archives(lfw, utkface, data))
    head = ["method", "precision", "recall", "F", "BCubed F", "children in a group"]
    for number, archive in enumerate(drawn, 1):
        title = f"Draw {number}: {len(archive.people):,} faces"
        print_table(title, [*head, "our shortfall over theirs"], target_rows(archive))
    head = ["pairwise precision / recall", "`fs.cluster`", *METHODS]
    print_table("Methods on the same matching pairs", head, method_rows(drawn, data))
