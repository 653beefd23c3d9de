"""`evaluate` on a few real photos."""

import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from cli_runner import run
from facesig import datasets
from facesig.errors import FormatError
from facesig.evaluation import Condition, evaluate
from facesig.workflows.cache import SignatureCache
from made_up_sets import write, write_ijba_list


@pytest.fixture
def folder(data, tmp_path):
    for person in (1, 2, 3):
        (tmp_path / f"people/s{person}").mkdir(parents=True)
        for photo in (1, 3):
            shutil.copy(data / f"orl/s{person}/{photo}.pgm", tmp_path / f"people/s{person}")
    return tmp_path / "people"


class Recorder:
    def __init__(self):
        self.crops = []

    def __call__(self, crops):
        self.crops += list(crops)
        return crops[:, ::8, ::8, 0].reshape(len(crops), -1) - 128.0


@pytest.mark.parametrize("recipe", ["sface", "opencv"])
def test_photos_without_a_face_are_errors_and_are_listed(folder, recipe):
    search, options = datasets.read_folder(folder), {"recipe": recipe, "cache": SignatureCache()}
    options["condition"] = Condition(margin=0.25)
    first, again = evaluate(search, **options), evaluate(search, **options)
    assert first.metrics["rank1"].value == again.metrics["rank1"].value == 1
    assert first.seconds_per_image > 0
    assert again.seconds_per_image is None
    blank, damaged = (search.samples[row] for row in search.probes[:2])
    Image.new("L", (92, 112), 90).save(blank.source)
    damaged.source.write_bytes(b"P5")
    found = evaluate(search, **options)
    assert found.metrics["rank1"].value == 1 / 3
    assert [failure.name for failure in found.failures] == [blank.name, damaged.name]


@pytest.mark.parametrize(("both_sides", "covered"), [(False, 3), (True, 6)])
def test_the_recipe_gets_covered_pixels(folder, both_sides, covered):
    recorder, condition = Recorder(), Condition(occlude="eyes", both_sides=both_sides, margin=0.25)
    evaluate(datasets.read_folder(folder), recipe=recorder, condition=condition)
    coloured = [np.ptp(crop, axis=2).any() for crop in recorder.crops]  # the photos are grey
    assert (len(coloured), sum(coloured)) == (6, covered)


def test_a_covered_photo_is_not_taken_from_the_clean_ones_cache(folder):
    search, cache = datasets.read_folder(folder), SignatureCache()
    mates = [
        evaluate(search, recipe="opencv", cache=cache, condition=Condition(margin=0.25, **how))
        .trials[0]
        .mate
        for how in ({}, {"occlude": "block"}, {"occlude": "block", "seed": 1})
    ]
    assert len({scores.tobytes() for scores in mates}) == 3


def test_a_missing_image_is_named_with_its_line(folder):
    listing = write(folder / "list.csv", ["path,person", "s1/1.pgm,a", "s1/3.pgm,a", "s2/9.pgm,b"])
    with pytest.raises(FormatError, match=r"list\.csv, line 4: there is no image .*9\.pgm"):
        evaluate(datasets.read_folder(listing))


def test_aligned_crops_in_a_bin_reach_the_model_unchanged(tmp_path, rng):
    crops, images = rng.integers(256, size=(4, 112, 112, 3), dtype=np.uint8), []
    for crop in crops:
        Image.fromarray(crop).save(tmp_path / "crop.png")
        images.append((tmp_path / "crop.png").read_bytes())
    (tmp_path / "pairs.bin").write_bytes(pickle.dumps((images, [True, False])))
    evaluate(datasets.read_bin(tmp_path / "pairs.bin"), recipe=(recorder := Recorder()))
    np.testing.assert_array_equal(recorder.crops, crops)


def test_ijba_takes_the_face_in_each_box(folder, tmp_path):
    """Each photo shows all three people, so only the boxes can tell them apart."""
    root = tmp_path / "IJB-A"
    (root / "img").mkdir(parents=True)
    for photo in (1, 3):
        faces = [np.pad(Image.open(folder / f"s{person}/{photo}.pgm"), 30) for person in (1, 2, 3)]
        Image.fromarray(np.hstack(faces)).save(root / f"img/{photo}.png")
    gallery, probes = (
        [
            (10 * photo + p, p, f"img/{photo}.png", photo, (30 + 152 * p, 30, 92, 112))
            for p in range(3)
        ]
        for photo in (1, 3)
    )
    write_ijba_list(root / "IJB-A_1N_sets/split1/search_gallery_1.csv", gallery[:2])
    write_ijba_list(root / "IJB-A_1N_sets/split1/search_probe_1.csv", probes)
    write_ijba_list(root / "IJB-A_11_sets/split1/verify_metadata_1.csv", gallery + probes)
    pairs = [f"{10 + a},{30 + b}" for a in range(3) for b in range(3)]
    write(root / "IJB-A_11_sets/split1/verify_comparisons_1.csv", pairs)
    (found,) = run(
        "evaluate", "ijba", root, "--format", "json", "--report", tmp_path / "a.html"
    ).rows
    assert (found["rank1"], found["auc"], found["failed"], found["stranger_probes"]) == (1, 1, 0, 1)
