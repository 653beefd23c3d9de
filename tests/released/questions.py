"""What is asked of each stored file, through documented names alone.

`make.py` asks a release and records its answers, and the tests ask today's code. Recorded answers
are never changed, so a new question needs a new kind of file. Paths start at the folder that
`unpack` filled.
"""

import os
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np

import facesig as fs
from cli_runner import run
from facesig.compat import faiss
from facesig.evaluation import compare
from facesig.faces.asm import ActiveShapeModel
from facesig.matchers import load_matcher

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/files.tar.xz"))
ROOT = "{root}"  # stands for that folder, in links and in the files that hold an absolute path
WITH_PATHS = ("recipe-source.json", ".facesig-sorted.json", "names.csv")
SIZES = (1, 42, 10**6)


def unpack(release, folder):
    with tarfile.open(release / "files.tar.xz") as archive:
        for entry in archive:
            (path := folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
            if entry.issym():
                path.symlink_to(entry.linkname.replace(ROOT, str(folder)))
                continue
            content = archive.extractfile(entry).read()
            if path.name in WITH_PATHS:
                content = content.replace(ROOT.encode(), os.fsencode(folder))
            path.write_bytes(content)
    return folder


def stored():
    """List what can be asked about. An export's CSV is asked about with the export."""
    paths = [path for kind in KINDS for path in sorted(Path(kind).iterdir())]
    return [p.as_posix() for p in paths if p.suffix != ".csv" or not p.with_suffix(".npz").exists()]


def ask(name):
    return KINDS[name.partition("/")[0]](Path(name))


def rows(line):
    result = run(*line.split(), "--format", "json")
    assert result.code == 0, result.err
    return result.rows


def numbers(values, most=200):
    """Give an even sample of an array, as JSON can hold it."""
    flat = np.ravel(values).astype(float)
    return [float(f"{value:.6g}") for value in flat[:: len(flat) // most | 1]]


def content(signatures):
    return {
        "recipe": signatures.recipe,
        "shape": list(signatures.features.shape),
        "visible": np.packbits(signatures.visible).tobytes().hex(),
        "features": numbers(signatures.features * signatures.visible[..., None]),
        "attributes": None if signatures.attributes is None else numbers(signatures.attributes),
    }


def thresholds(calibration, patches, matchers=("patches", "combined")):
    """Ask for bare, partly hidden and disjoint pairs, in galleries of several sizes."""
    if calibration is None:
        return None
    at = np.arange(patches)
    seen = [at >= 0, at > 0, at == 0, at < patches / 2]
    return {
        matcher: numbers(
            [calibration.thresholds(matcher, a, b, n) for a in seen for b in seen for n in SIZES]
        )
        for matcher in matchers
    }


def opened(path):
    if path.is_dir():
        return fs.Gallery.open(path)
    gallery = fs.Gallery()
    gallery.import_(path)
    return gallery


def probes_for(path):
    return fs.Signatures.load(f"inputs/{path.name.partition('.')[0]}.npz")


def decisions(gallery, probes, **options):
    return [
        {"label": made.label, "id": made.id, "score": made.score, "threshold": made.threshold}
        for made in gallery.decide(probes, **options)
    ]


def ask_gallery(path):
    """A gallery or an export, whose thresholds its user fitted."""
    probes = probes_for(path)
    with opened(path) as gallery:
        entries, hits = gallery.entries(), gallery.search(probes, k=3)
        answer = {
            **{key: getattr(entries, key).tolist() for key in ("ids", "labels", "sources")},
            "digests": entries.digests.tolist(),
            "content": content(gallery.get(entries.ids)),
            "hits": {"ids": hits.ids.tolist(), "scores": numbers(hits.scores)},
            "thresholds": thresholds(gallery.calibration, probes.visible.shape[1]),
            "decisions": decisions(gallery, probes),
            "next id": gallery.add(probes[0]).tolist(),
            "damage": gallery.check(),
        }
    if path.is_file():
        rows(f"import imported/{path.stem} {path} --labels {path.with_suffix('.csv')}")
        with fs.Gallery.open(f"imported/{path.stem}") as gallery:
            answer["labels in the CSV"] = gallery.labels.tolist()
    return answer


def ask_shipped(path):
    """A file with shipped thresholds. Their values are free to change, but not a clear answer."""
    probes = probes_for(path)
    if path.name.endswith("signatures.npz"):
        gallery = fs.Gallery()
        gallery.add(fs.Signatures.load(path), labels=["a", "b", "c"])
    else:
        gallery = opened(path)
    with gallery:
        return {
            "content": content(gallery.get(gallery.ids)),
            "extractor": fs.Extractor(gallery.recipe).recipe.name,
            "names": gallery.identify(probes),
        }


def ask_signatures(path):
    signatures = fs.Signatures.load(path)
    answer = {"content": content(signatures)}
    if path.stem == "fitted":
        answer["thresholds"] = thresholds(signatures.calibration, 4)
    gallery = fs.Gallery()
    gallery.import_(path)
    return answer | {"imported labels": gallery.labels.tolist()}


def ask_calibration(path):
    calibration = fs.Calibration.from_json(path.read_text())
    patches = probes_for(path).visible.shape[1]
    return thresholds(calibration, patches, ("patches", "combined", "probe-weighted"))


def ask_recipe(path):
    extractor = fs.Extractor(path, device="cpu", detect=False)
    signature = extractor.extract("inputs/face.png")[0].signature
    assert signature.visible.any(), "hidden patches would leave nothing to compare"
    answer = content(signature)
    return answer | {
        "features": {"direction": answer["features"]},
        "attributes": answer["attributes"] and {"direction": answer["attributes"]},
        "patches": [patch.name for patch in extractor.recipe.patches],
        "thresholds": thresholds(signature.calibration, signature.visible.shape[1], ["patches"]),
    }


def ask_attribute_network(path):
    extractor = fs.Extractor("recipes/prfs", attributes=path, device="cpu", detect=False)
    logits = extractor.extract("inputs/face.png")[0].logits
    return {"names": list(logits), "logits": {"direction": numbers(list(logits.values()))}}


def ask_shape_model(path):
    fit = ActiveShapeModel.load(path).fit("inputs/face.png", box=(16, 20, 96, 112))
    return {"points": {"pixels": numbers(fit.points)}, "shape": {"pixels": numbers(fit.shape)}}


def ask_matcher(path):
    matcher, probes = load_matcher(path), fs.Signatures.load("inputs/fitted.npz")
    with fs.Gallery.open("inputs/three.gallery") as gallery:
        return {
            "scores": numbers(matcher.scores(probes, gallery.get(gallery.ids))),
            "names": gallery.identify(probes, matcher=matcher, threshold=0.5),
        }


def ask_results(path):
    files = sorted(path.iterdir())
    (test,) = compare(files).paired
    tables = {metric: compare(files, metric=metric).table for metric in ("rank1", "eer")}
    return {
        "paired": {key: getattr(test, key) for key in ("difference", "gained", "lost", "p")},
        **{
            metric: {method: cell.value for row in table.values() for method, cell in row.items()}
            for metric, table in tables.items()
        },
    }


def ask_pairing(path):
    """Results of format 2 can be tested by any metric, against each other and against a new run."""
    again = "evaluate folder inputs/set --embeddings inputs/sharp.npz --name again"
    found = compare([*sorted(path.iterdir()), *rows(again)], metric=["rank1", "eer", "auc"])
    return {
        "tests": {f"{t.method} {t.metric}": [t.difference, *t.interval, t.p] for t in found.paired},
        "unpaired": found.unpaired,
        "curves": sorted(found.curves),
    }


def ask_scores(path):
    (result,) = rows(f"evaluate scores {path}")
    return {key: result[key] for key in ("rank1", "auc", "eer")}


def ask_index(path):
    distances, ids = faiss.read_index(str(path)).search(np.eye(8, dtype=np.float32), 3)
    return {"ids": ids.tolist(), "distances": numbers(distances)}


def nearest(line):
    """Identify a photo of each texture, at a threshold that any score passes."""
    photos = " ".join(f"inputs/textures/p{person}/0.png" for person in range(4))
    return [row["label"] for row in rows(f"identify {line} {photos} --threshold=-1")]


def ask_noted(path):
    """A gallery or a matcher that notes where its trained recipe is, so needs no --recipe."""
    return nearest(str(path) if path.suffix else f"inputs/textures --matcher {path}")


def ask_cache(path):
    """Entries may go stale, but an old cache must never spoil an answer."""
    with mock.patch.dict(os.environ, FACESIG_CACHE=str(path.resolve())):
        return nearest("noted/vlad.gallery")


def ask_offsets(path):
    """A calibration of format 2 with an offset model, on its own and inside other files."""
    if path.suffix == ".json":
        calibration = fs.Calibration.from_json(path.read_text())
    else:
        with opened(path) as gallery:
            calibration = gallery.calibration
    known, gallery = fs.Signatures.load("inputs/crowded.npz"), fs.Gallery()
    gallery.add(known.with_calibration(calibration), labels=range(len(known)))
    arrays = ("axes", "hidden", "output", "curve")
    return {
        "thresholds": thresholds(calibration, known.visible.shape[1]),
        "fields": [calibration.one_camera, calibration.smallest, calibration.offsets.faces],
        "usual": {matcher: list(scores) for matcher, scores in calibration.usual.items()},
        "model": {name: numbers(getattr(calibration.offsets, name), 20) for name in arrays},
        "names": gallery.identify(known),
    }


def ask_grouping(path):
    return {name: row["sharp"].value for name, row in compare([path]).table.items()}


def ask_named(path):
    """A names file or a sorted folder, in which a user has named some groups of `album/`."""
    gallery, copied = f"gallery-of-{path.name}", path.name == "copies"
    if copied:  # the archive holds no photo, so links stand for them
        for link in list(path.glob("*/*.pgm")):
            photo = link.resolve()
            link.unlink()
            shutil.copy(photo, link)
    place = path / "names.csv" if path.name.startswith("file") else path
    rows(f"enroll {gallery} {place}")
    answer = {"names": [row["label"] for row in rows(f"identify {gallery} later")]}
    with fs.Gallery.open(gallery) as enrolled:
        answer["entries"] = sorted(enrolled.labels.tolist())
    if place.is_dir():
        rows(f"cluster album --gallery {gallery} --sort-into {path}" + " --copy" * copied)
        answer["sorted again"] = sorted(file.as_posix() for file in path.glob("*/*.pgm"))
    return answer


def ask_enrolled(path):
    """A gallery of faces that the release extracted must know the faces that are extracted now."""
    with fs.Gallery.open(path) as gallery:
        extractor = fs.Extractor(gallery.recipe, device="cpu")
        same, retaken = (
            fs.Signatures.concat(extractor.extract(photo)[0].signature for photo in sorted(photos))
            for photos in (Path("blends").iterdir(), Path("retaken").iterdir())
        )
        known = gallery.get(gallery.ids)
        scores = fs.Matcher(attribute_weight=0).paired(same[: len(known)], known)
        assert np.median(scores) > 0.95, "a plain face has lost its mirrored crop, and no more"
        return {"over 0.9": (scores > 0.9).tolist(), "names": gallery.identify(retaken)}


KINDS = {
    "galleries": ask_gallery,
    "shipped": ask_shipped,
    "signatures": ask_signatures,
    "calibrations": ask_calibration,
    "offsets": ask_offsets,
    "recipes": ask_recipe,
    "attribute-networks": ask_attribute_network,
    "shape-models": ask_shape_model,
    "matchers": ask_matcher,
    "results": ask_results,
    "pairings": ask_pairing,
    "groupings": ask_grouping,
    "scores": ask_scores,
    "indexes": ask_index,
    "noted": ask_noted,
    "caches": ask_cache,
    "named": ask_named,
    "enrolled": ask_enrolled,
}
WITH_PHOTOS = ("named/", "enrolled/")  # these need `photos.write_all` first
