"""The template protocols of IJB-A and IJB-C, from their own CSV files."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from facesig._files import StrPath
from facesig.datasets._lists import Place, normal, table, words
from facesig.datasets._paths import existing, find, set_name
from facesig.datasets.records import Pairs, Rows, Sample, Search, Template, Templates, as_rows
from facesig.errors import FormatError

_COLUMNS = {"file": ("filename",)}
_BOX = ("face_x", "face_y", "face_width", "face_height")


def read_ijba(root: StrPath) -> Templates:
    """Read every split of `IJB-A_11_sets` and of `IJB-A_1N_sets`. Either may be absent."""
    reader = _Reader(existing(root))
    for number, folder in _numbered_splits(reader.root, "IJB-A_11_sets"):
        templates = reader.templates(folder / f"verify_metadata_{number}.csv")
        reader.verify(f"split {number}", folder / f"verify_comparisons_{number}.csv", templates)
    for number, folder in _numbered_splits(reader.root, "IJB-A_1N_sets"):
        gallery = reader.templates(folder / f"search_gallery_{number}.csv")
        probes = reader.templates(folder / f"search_probe_{number}.csv")
        reader.search(f"split {number}", gallery, probes)
    if not reader.splits:
        raise FormatError(f"{root} has no IJB-A_11_sets/split1 or IJB-A_1N_sets/split1")
    return reader.finish("ijba")


def read_ijbc(root: StrPath) -> Templates:
    """Read the mixed probes, the galleries G1 and G2 and, if they are there, the 1:1 matches."""
    reader = _Reader(existing(root))
    mixed = "ijbc_1N_probe_mixed.csv"
    lists = find(reader.root, f"protocols/{mixed}", f"protocol/{mixed}", mixed).parent
    probes = reader.templates(lists / mixed)
    galleries = {g: reader.templates(lists / f"ijbc_1N_gallery_{g}.csv") for g in ("G1", "G2")}
    if (matches := lists / "ijbc_11_G1_G2_matches.csv").exists():
        reader.verify("1:1", matches, probes | galleries["G1"] | galleries["G2"])
    for name, gallery in galleries.items():
        reader.search(name, gallery, probes)
    return reader.finish("ijbc")


def _numbered_splits(root: Path, sets: str) -> list[tuple[int, Path]]:
    folders = [*root.glob(f"{sets}/split*"), *root.glob(f"*/{sets}/split*")]
    return sorted((int(path.name[5:]), path) for path in folders if path.name[5:].isdecimal())


class _Reader:
    """Collects the lists' images and templates, each only once even if several lists name it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.splits: list[Pairs | Search] = []
        folders = (root / "images", root / "CleanData")
        self._images = next((folder for folder in folders if folder.is_dir()), root)
        self._samples: list[Sample] = []
        self._sample_rows: dict[tuple[object, ...], int] = {}
        self._templates: dict[tuple[str, str, tuple[tuple[int, ...], ...]], int] = {}

    def templates(self, listing: Path) -> dict[int, int]:
        """Read a list of templates, and give our row for each of its ids."""
        people: dict[int, str] = {}
        media: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for place, row in table(listing, _COLUMNS, required=("template_id", "subject_id", "file")):
            template = place.integer(row["template_id"], "TEMPLATE_ID")
            row["subject_id"] = row["subject_id"].removesuffix(".0")  # as pandas writes integers
            if people.setdefault(template, row["subject_id"]) != row["subject_id"]:
                raise place.error(f"template {template} is of subject {people[template]} above")
            medium = row.get("media_id") or row.get("sighting_id") or row["file"]
            media[template][medium].append(self._sample(place, row))
        if not people:
            raise FormatError(f"{listing} lists no templates")
        return {
            template: self._templates.setdefault(
                (str(template), person, tuple(map(tuple, media[template].values()))),
                len(self._templates),
            )
            for template, person in people.items()
        }

    def verify(self, name: str, listing: Path, templates: Mapping[int, int]) -> None:
        sides = _comparisons(listing, templates)
        people = as_rows(np.unique([key[1] for key in self._templates], return_inverse=True)[1])
        reference, probe = sides[:, 0], sides[:, 1]
        same = people[probe] == people[reference]
        self.splits.append(
            Pairs(
                protocol="1:1", name=name, samples=(), probe=probe, reference=reference, same=same
            )
        )

    def search(self, name: str, gallery: Mapping[int, int], probes: Mapping[int, int]) -> None:
        enrolled, probed = as_rows(list(gallery.values())), as_rows(list(probes.values()))
        self.splits.append(
            Search(protocol="1:N", name=name, samples=(), gallery=enrolled, probes=probed)
        )

    def finish(self, protocol: str) -> Templates:
        return Templates(
            protocol=protocol,
            name=set_name(self.root),
            samples=tuple(self._samples),
            templates=tuple(Template(*key) for key in self._templates),
            splits=tuple(self.splits),
        )

    def _sample(self, place: Place, row: Mapping[str, str]) -> int:
        box = None
        if all(row.get(name, "").lower() not in ("", "nan") for name in _BOX):
            x, y, width, height = (place.finite(row[name], name.upper()) for name in _BOX)
            box = (x, y, x + width, y + height) if width > 0 and height > 0 else None
        name, person = normal(row["file"]), row["subject_id"]
        at = self._sample_rows.setdefault((name, person, box), len(self._samples))
        if at == len(self._samples):
            self._samples.append(Sample(name, person, self._images / name, box, str(place)))
        return at


def _comparisons(listing: Path, templates: Mapping[int, int]) -> Rows:
    """Give the `(n, 2)` template rows of a list of pairs of ids."""
    if next(words(listing), None) is None:
        raise FormatError(f"{listing} lists no pairs")
    # NumPy reads IJB-C's 15 million lines in seconds. What it refuses is read line by line.
    with suppress(ValueError, OverflowError):
        ids = np.loadtxt(listing, np.int32, delimiter=",", ndmin=2, encoding="utf-8-sig")
        known = as_rows(sorted(templates))
        if ids.shape[1] == 2 and np.isin(ids, known).all():
            rows = as_rows([templates[template] for template in known.tolist()])
            return np.stack([rows[known.searchsorted(side)] for side in ids.T], axis=1)
    sides = array("i")
    for place, row in words(listing):
        if len(row) != 2:
            raise place.error("expected two template ids")
        for word in row:
            if (template := place.integer(word, "a template id")) not in templates:
                raise place.error(f"no list holds template {template}")
            sides.append(templates[template])
    return as_rows(sides).reshape(-1, 2)
