"""Write `0.2.0/`: a file of every stored format, and what that release answered about each.

    RELEASE/.venv/bin/python tests/released/make.py DATA

It needs facesig as of commit e127891 with the `all` extra, since it calls that release's private
writers. So update it only to pin the next release, in a folder of its own. The script that wrote
`0.1.0/` is this one as of e127891.

Nothing of a real person is stored: DATA, the public face sets, gives only what `photos.py` makes of
it. The large networks' weights repeat one short pattern, so they compress.
"""

import csv
import io
import json
import os
import platform
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # the tests' helpers

import cv2
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from safetensors.torch import save_file

import facesig as fs
import textured
from facesig.compat import faiss
from facesig.distributed import ShardedGallery
from facesig.evaluation.calibrating import save_recipe
from facesig.faces import landmarks
from facesig.faces.asm import ActiveShapeModel
from facesig.matchers import find_matcher
from facesig.networks.backbones import BACKBONES
from facesig.networks.weights import save_weights
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import LAYOUTS
from facesig.recipes.sface.network import pretrained
from facesig.recipes.trained import digest, write_record
from facesig.recipes.ur2d import dfd, dprfs
from facesig.recipes.ur2d.patch_networks import PatchNetworks
from facesig.training.asm import train_asm
from facesig.training.asm.examples import Example
from facesig.training.calibrate import fit_calibration
from facesig.training.components.saving import save_recipe as save_components
from facesig.training.sface.modules import Weights
from facesig.training.vlad import train_vlad
from facesig.workflows.recipe_source import remember
from released import photos, questions

RELEASE = Path(__file__).resolve().with_name("0.2.0")
SHAPES = {"sface": (8, 128, 40), "prfs": (64, 1024, 0), "components": (8, 64, 0)}
NAMES = ["Ada", "Zoë", "李雷"]
MATCHERS = ["xgboost", "xgboost:plain", "lightgbm", "lightgbm:plain", "subspace", "peculiarity"]


def main():
    if fs.__version__ != "0.1.0" or not hasattr(fs, "cluster"):  # it still called itself 0.1.0
        sys.exit("run this with the Python of an installation of commit e127891")
    data = Path(sys.argv[1]).resolve()
    platform.platform = platform.system  # results would name this machine's kernel
    os.environ["FACESIG_PRECISION"] = "float32"
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as copy:
        root = Path(scratch).resolve()
        with chdir(root):
            os.environ["FACESIG_CACHE"] = str(root / "cache")
            write_all()
            os.environ["FACESIG_CACHE"] = str(Path(copy, "new-cache"))  # for real signatures
            write_from_photos(data)
        pack(root)
        with chdir(questions.unpack(RELEASE, Path(copy))):
            photos.write_all(data)
            answers = {name: questions.ask(name) for name in questions.stored()}
    lines = [f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items()]
    (RELEASE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_all():
    for kind in (*questions.KINDS, "inputs"):
        Path(kind).mkdir()
    Image.fromarray(drawn_face(0)[0]).save("inputs/face.png")
    textured.write_people(Path("inputs/textures"), range(4), range(3))
    write_galleries()
    write_offsets()
    write_shipped()
    write_shape_model()
    write_recipes()
    write_matchers()
    write_results()
    write_indexes()
    write_commands()


def pack(root):
    """Archive the files without their owner, their times or the folder that they were made in."""
    with tarfile.open(RELEASE / "files.tar.xz", "w:xz", preset=2) as archive:
        for path in sorted(path for path in root.rglob("*") if not path.is_dir()):
            entry, content = tarfile.TarInfo(path.relative_to(root).as_posix()), b""
            if path.is_symlink():
                entry.type = tarfile.SYMTYPE
                entry.linkname = str(path.readlink()).replace(str(root), questions.ROOT)
            else:
                content = path.read_bytes()
            if path.name in questions.WITH_PATHS:
                content = content.replace(bytes(root), questions.ROOT.encode())
            assert root.name.encode() not in content, path
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def people(who, shape, *, take=0, recipe="synthetic-1", alike=0.0):
    """Give a signature of each person. Every third has a hidden patch."""
    patches, numbers, attributes = shape
    size = patches * numbers + attributes
    rows = np.array([np.random.default_rng([1, one]).normal(size=size) for one in who])
    rows += 0.4 * np.random.default_rng([2, take]).normal(size=rows.shape) + alike
    rows = np.round(rows * 8) / 8
    visible = np.ones((len(rows), patches), bool)
    visible[2::3, 0] = patches == 1
    return fs.Signatures(
        rows[:, : patches * numbers].reshape(-1, patches, numbers),
        visible=visible,
        attributes=rows[:, patches * numbers :] if attributes else None,
        recipe=recipe,
    )


def fitted(shape, before=None):
    """Fit to strangers who are a little alike, so that no gallery here adds to the thresholds."""
    strangers = people(range(1000, 1000 + (200 if shape[0] < 64 else 20)), shape, alike=0.3)
    labels = range(len(strangers))
    return fit_calibration(strangers.with_calibration(before), labels, false_match_rate=0.02)


def write_galleries():
    shape, labels = (4, 16, 4), [*NAMES, 7, *(f"p{n}" for n in range(4, 30))]
    calibration = fitted(shape)
    Path("calibrations/fitted.json").write_text(calibration.to_json())
    known = people(range(30), shape).with_calibration(calibration)
    known.save("signatures/fitted.npz")
    people([*range(6), *range(500, 506)], shape, take=1).save("inputs/fitted.npz")
    plain = people(range(12), (1, 32, 0), recipe=None)
    plain.save("signatures/plain.npz", extra={"labels": np.array([f"p{n}" for n in range(12)])})
    whole = fs.Gallery.open("galleries/fitted.gallery", create=True)
    sharded = ShardedGallery.open("galleries/fitted.sharded", create=True, shards=2, address=None)
    for gallery in whole, sharded:
        with gallery:
            sources, digests = (
                [f"known/{n}.jpg" for n in range(30)],
                [f"{n:064x}" for n in range(30)],
            )
            gallery.add(known, labels=labels, sources=sources, digests=digests)
            gallery.remove([5, 29])
            gallery.relabel([4], "renamed")
            if gallery is whole:
                gallery.export("galleries/fitted.npz")

    # A user's fit that started from the shipped thresholds, in a gallery of the shipped recipe.
    shipped, shape = fs.Extractor().recipe, SHAPES["sface"]
    own = fitted(shape, shipped.calibration)
    Path("calibrations/refitted.json").write_text(own.to_json())
    people([0, 1, 2, 500, 501], shape, take=1, recipe=shipped.name).save("inputs/refitted.npz")
    with fs.Gallery.open("galleries/refitted.gallery", create=True) as gallery:
        known = people(range(3), shape, recipe=shipped.name)
        gallery.add(known.with_calibration(shipped.calibration), labels=NAMES)
        gallery.calibration = own
        gallery.export("galleries/refitted.npz")


def write_shipped():
    """Three people and a stranger at right angles, whom any sound threshold tells apart."""
    rows = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 4)))[0].T
    for name, (patches, numbers, attributes) in SHAPES.items():
        recipe = fs.Extractor(name).recipe
        four = fs.Signatures(
            [np.resize(row, (patches, numbers)) for row in rows],
            attributes=rows[:, :attributes] if attributes else None,
            recipe=recipe.name,
        )
        four.save(f"inputs/{name}.npz")
        known = four[:3].with_calibration(recipe.calibration)
        known.save(f"shipped/{name}.signatures.npz")
        with fs.Gallery.open(f"shipped/{name}.gallery", create=True) as gallery:
            gallery.add(known, labels=NAMES)
            gallery.export(f"shipped/{name}.export.npz")


def drawn_face(seed):
    """Give a cartoon of 112 x 112 pixels, and its 68 points."""
    rng = np.random.default_rng(seed)
    points = landmarks.mean_points() * rng.normal(35, 1.5, 2) + rng.normal(0, 0.4, (68, 2))
    points += 56, 51
    image = np.full((448, 448, 3), (70, 90, 110), np.uint8)
    large = np.rint(4 * points).astype(np.int32)
    cv2.ellipse(image, (224, 204), (int(large[16, 0]) - 224, 150), 0, 180, 360, (215, 170, 145), -1)
    cv2.fillConvexPoly(image, cv2.convexHull(large), (215, 170, 145))
    for part in (large[17:22], large[22:27]):
        cv2.polylines(image, [part], False, (60, 40, 30), 12)
    for part in (large[27:31], large[31:36]):
        cv2.polylines(image, [part], False, (160, 110, 90), 7)
    for eye in (large[36:42], large[42:48]):
        cv2.fillPoly(image, [eye], (235, 235, 235))
        cv2.polylines(image, [eye], True, (60, 40, 30), 4)
        cv2.circle(image, eye.mean(axis=0).astype(int).tolist(), 13, (40, 30, 20), -1)
    cv2.fillPoly(image, [large[48:60]], (160, 70, 70))
    small = cv2.resize(image, (112, 112), interpolation=cv2.INTER_AREA)
    noisy = (small + rng.normal(0, 3, (112, 112, 1))).clip(0, 255).astype(np.uint8)
    return noisy, points.astype(np.float32)


def write_shape_model():
    own = [54, 48, 45, 42, 39, 36, 30, 19, 24, 8]  # a user's scheme of points
    faces = map(drawn_face, range(1, 21))
    examples = [Example.cut(image, points[own], points) for image, points in faces]
    train_asm(examples, samples=100).save("shape-models/drawn")


def pattern(shape, seed):
    numbers = np.random.default_rng(seed).normal(size=251)
    return np.resize(np.round(numbers * 16) / 16, shape).astype(np.float32)


def patterned(network):
    """Replace every weight, at a scale that keeps the activations near 1."""
    for seed, (name, weights) in enumerate(network.named_parameters()):
        values = torch.from_numpy(pattern(weights.shape, seed))
        if weights.ndim > 1:
            weights.data = values * (2 / weights[0].numel()) ** 0.5
        else:
            weights.data = values / 16 + name.endswith("weight")
    return network


def write_recipes():
    def folder(name, shape=None):
        (path := Path("recipes", name)).mkdir()
        if shape:
            (path / "calibration.json").write_text(fitted(shape).to_json())
        return path

    out, weights = folder("sface", SHAPES["sface"]), patterned(Weights(pretrained()[0]))
    for layer in weights.occlusion.votes, weights.occlusion.hidden:
        layer.weight.data.zero_()  # or a rounding could decide what is covered
    weights.occlusion.hidden.bias.data.fill_(-10)
    state = {
        name: v.half().contiguous() if v.ndim else v for name, v in weights.state_dict().items()
    }
    save_file(state, out / "weights.safetensors")
    accuracy = {f"attribute {n}": 0.5 + n / 100 for n in range(40)}
    record = {"recipe": "sface", "weights": digest(out / "weights.safetensors"), "photos": 0}
    write_record(out / "recipe.json", record | {"accuracy": accuracy})

    for name, lifted in (("prfs", True), ("prfs-unlifted", False)):
        out, filters = folder(name, SHAPES["prfs"]), pattern((dfd.PLACES, 81, 20), 0)
        dfd.Descriptor(
            filters - filters.mean(axis=1, keepdims=True),
            pattern((dfd.PLACES, 20, dfd.WORDS), 1) / 20**0.5,
            np.full((dfd.PLACES, dfd.NUMBERS), 1 / 64, np.float32),
            np.zeros(dfd.PLACES, np.float32),
            pattern((dfd.PLACES, 2, dfd.NUMBERS), 2) / 32,
        ).save(out / "dfd.npz")
        write_record(out / "recipe.json", {"recipe": "prfs", "lifted": lifted, "calibrated": True})

    out = folder("dprfs", (8, 512, 0))
    networks = PatchNetworks(list(dprfs.CORNERS.values()), size=32, width=2)
    save_weights(patterned(networks), out / dprfs.WEIGHTS)
    write_record(out / "recipe.json", {"recipe": "dprfs", "size": 32, "width": 2})

    model = ActiveShapeModel.load("shape-models/drawn")
    for name, layout, details in (
        ("components", "components", {"landmarks": "asm"}),
        (
            "components-own-asm",
            "components",
            {"landmarks": "own asm", "shape_model": model.version},
        ),
        ("components-whole-face", "whole face", {"landmarks": "mesh"}),
    ):
        out = folder(name, SHAPES["components"] if layout == "components" else None)
        save_components(out, patterned(Networks(LAYOUTS[layout])), details)
    model.save("recipes/components-own-asm")

    for name, options in (("vlad", {}), ("vlad-denoised", {"denoise": True})):
        train_vlad(
            "inputs/textures", f"recipes/{name}", crop=False, side=96, words=2, size=8, **options
        )
    for person in range(4):
        Path(f"drawn/p{person}").mkdir(parents=True)
        for take in range(2):
            face = Image.fromarray(drawn_face(10 * person + take)[0]).resize((224, 224))
            face.save(f"drawn/p{person}/{take}.png")
    train_vlad("drawn", "recipes/vlad-cropped", crop=True, side=96, words=2, size=8)
    shutil.rmtree("drawn")

    # What `facesig calibrate --out` makes of a built-in recipe, and of a network's file.
    for name, shape in SHAPES.items():
        save_recipe(name, fitted(shape), f"recipes/{name}-calibrated")
    write_network("inputs/network.onnx")
    save_recipe("inputs/network.onnx:bgr", fitted((8, 16, 0)), "recipes/arcface")
    save_recipe("sface-plain", fitted((8, 128, 0)), "recipes/sface-plain-calibrated")

    (out := Path("attribute-networks/resnet18")).mkdir()
    save_weights(patterned(BACKBONES["resnet18"](6)), out / "attributes.safetensors")
    record = {"network": "resnet18", "size": 32, "accuracy": dict(list(accuracy.items())[:6])}
    write_record(out / "attributes.json", record)


def write_network(path):
    """Write the smallest network of ArcFace's shape: a map of 7 x 7 cells, then a full layer."""
    weights = {"kernel": pattern((4, 3, 16, 16), 0) / 28, "full": pattern((16, 196), 1) / 14}
    nodes = [
        helper.make_node(
            "Conv", ["input", "kernel"], ["map"], kernel_shape=[16, 16], strides=[16, 16]
        ),
        helper.make_node("Relu", ["map"], ["cells"]),
        helper.make_node("Flatten", ["cells"], ["flat"]),
        helper.make_node("Gemm", ["flat", "full"], ["output"], transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["n", 3, 112, 112])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["n", 16])],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 11)]), path
    )


def write_matchers():
    known = fs.Signatures.concat(people(range(3), (4, 16, 4), take=2 + take) for take in range(5))
    with fs.Gallery.open("inputs/three.gallery", create=True) as gallery:
        gallery.add(known, labels=NAMES * 5)
        for name in MATCHERS:
            find_matcher(name).fit_gallery(gallery).save(f"matchers/{name.replace(':', '-')}")


def write_results():
    paths = [f"p{person}/{take}.png" for person in range(12) for take in range(4)]
    for path in map(Path("inputs/set").joinpath, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.as_posix())  # with --embeddings, the images are not decoded
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(12, 16)).repeat(4, axis=0)
    Path("results/two-methods").mkdir()
    for name, noise, scores in (("sharp", 0.8, "sharp.csv"), ("noisy", 1.6, "noisy.txt")):
        vectors = centres + noise * rng.normal(size=centres.shape)
        np.savez(f"inputs/{name}.npz", paths=paths, embeddings=vectors)
        words = f"--name {name} --out results/two-methods/{name}.json --scores scores/{scores}"
        questions.rows(f"evaluate folder inputs/set --embeddings inputs/{name}.npz {words}")
    shutil.copytree("results/two-methods", "pairings/two-methods")
    words = "--embeddings inputs/sharp.npz --threshold 0.5 --out groupings/sharp.json"
    questions.rows(f"evaluate cluster inputs/set {words}")


def write_offsets():
    """A fifth of these people are crowded together, which gives them offsets."""
    shape = (4, 16, 4)
    usual, crowded = people(range(240), shape), people(range(240, 300), shape, take=1, alike=1.0)
    known = fs.Signatures.concat([usual, crowded])
    known[232:248].save("inputs/crowded.npz")
    with fs.Gallery() as gallery:
        gallery.add(known, labels=range(300))
        gallery.calibrate()
        calibration = gallery.calibration
    assert calibration.offsets.curve[1].max() > 0.05
    Path("offsets/fitted.json").write_text(calibration.to_json())
    with fs.Gallery.open("offsets/fitted.gallery", create=True) as gallery:
        gallery.add(known[:3].with_calibration(calibration))
        gallery.export("offsets/export.npz")


def write_indexes():
    vectors = people(range(20), (1, 8, 0)).features[:, 0]
    flat, mapped = faiss.IndexFlatL2(8), faiss.IndexIDMap2(faiss.IndexFlatIP(8))
    flat.add(vectors)
    mapped.add_with_ids(vectors, np.arange(100, 120))
    faiss.write_index(flat, "indexes/flat.index")
    faiss.write_index(mapped, "indexes/mapped.index")


def write_commands():
    """Write what only commands use: the notes of a recipe's place, and the signature cache."""
    extractor = fs.Extractor("recipes/vlad")
    with fs.Gallery.open("noted/vlad.gallery", create=True) as gallery:
        for photo in sorted(Path("inputs/textures").glob("*/[01].png")):
            gallery.add(extractor.extract(photo)[0].signature, labels=photo.parent.name)
    remember(Path("noted/vlad.gallery"), "recipes/vlad")
    questions.rows("train matcher noted/vlad.gallery --matcher subspace --out noted/matcher")
    questions.rows(
        "extract inputs/textures/p0 --recipe recipes/vlad --out signatures/extracted.npz"
    )
    Path("cache").rename("caches/vlad")


def write_from_photos(data):
    photos.write_all(data)
    write_named()
    write_enrolled(data)
    for folder in ("album", "later", "blends", "retaken"):
        shutil.rmtree(folder)


def write_named():
    """Group the album, and name all but ORL's person 3 as a user would."""
    (names := Path("named/file/names.csv")).parent.mkdir()
    found = questions.rows(f"cluster album --names {names} --sort-into named/links")
    questions.rows("cluster album --sort-into named/copies --copy")
    typed = {}
    for row in found:
        person = photos.ALBUM[int(Path(row["path"]).stem) - 1][row["box"][0] > 150]
        typed[row["group"]] = {1: "Ada", 2: "Zoë", 3: "", 4: "李雷"}[person]
    header, *lines = csv.reader(names.read_text("utf-8-sig").splitlines())
    with names.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header, *([n, typed[int(n)], *rest] for n, _, *rest in lines)])
    for copy in list(Path("named/copies").glob("*/*.pgm")):
        copy.unlink()
        copy.symlink_to(Path("album", f"{copy.name[0]}.pgm").resolve())
    for top in Path("named/links"), Path("named/copies"):
        for group, name in typed.items():
            if name:
                (top / f"group-{group}").rename(top / name)


def write_enrolled(data):
    """Enrol six of the blends. The other two are strangers."""
    for name in ("sface", "components"):
        extractor = fs.Extractor(name)
        with fs.Gallery.open(f"enrolled/{name}.gallery", create=True) as gallery:
            for person in range(6):
                face = extractor.extract(f"blends/{person}.png")[0]
                gallery.add(face.signature, labels=f"blend {person}")
            for person in range(6):
                for folder in photos.contributors(data, person):
                    for face in extractor.extract(folder / "frontal/01.jpg"):
                        assert gallery.identify(face.signature) == [None], "it must be nobody"


if __name__ == "__main__":
    main()
