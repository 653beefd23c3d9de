"""Each data set's layout, on the real sets and on broken copies."""

import numpy as np
import pytest

from facesig import datasets
from facesig.errors import FormatError
from made_up_sets import crowd, write, write_ijba_list, write_lfw


def people(dataset, rows):
    return np.array([dataset.samples[row].person for row in rows])


@pytest.mark.parametrize(
    ("read", "folder", "pairs", "folds"),
    [
        (datasets.read_lfw, "lfw", 1200, [600, 600]),
        (datasets.read_cfp, "cfp", 1400, [700, 700]),
        (lambda root: datasets.read_cfp(root, "FF"), "cfp", 1400, [700, 700]),
        (datasets.read_mfr2, "mfr2", 325, None),
    ],
)
def test_real_pair_lists(data, read, folder, pairs, folds):
    found = read(data / folder)
    assert len(found.same) == pairs
    assert (found.fold is None) if folds is None else np.bincount(found.fold).tolist() == folds
    assert ((people(found, found.probe) == people(found, found.reference)) == found.same).all()
    assert all(sample.source.is_file() for sample in found.samples)


def test_the_profile_is_the_probe(data):
    found = datasets.read_cfp(data / "cfp")
    assert all("profile" in found.samples[row].name for row in found.probe)
    assert all("frontal" in found.samples[row].name for row in found.reference)


def test_mfr2_counts_masks(data):
    found = datasets.read_mfr2(data / "mfr2")
    assert [found.conditions.count(f"{n} masked") for n in ("nobody", "one", "both")] == [
        28,
        128,
        169,
    ]


def test_pointing04(data):
    found = datasets.read_pose(data / "pointing04")
    assert (len(found.gallery), len(found.probes), len(found.poses)) == (15, 15 * 92, 93)
    assert found.samples[found.probes[1]].name.endswith("-60-90.jpg")
    assert found.poses[found.conditions[1]] == (-60, -90)


def test_celeba(data):
    found = datasets.read_celeba(data / "celeba")
    assert found.labels.shape == (800, 40)
    assert len({sample.person for sample in found.samples}) == 160
    train = datasets.read_celeba(data / "celeba", partition="train")
    assert train.samples[0].name == "000021.jpg"
    assert [train.names[at] for at in np.flatnonzero(train.labels[0])][:2] == [
        "Big_Nose",
        "Gray_Hair",
    ]


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        (3, "p001 1", "line 3: expected 'name number"),
        (5, "p001 1 two", "line 5: an image number must be a number, not 'two'"),
        (5, "p001 1 2.5", "line 5: an image number must be a whole number"),
        (7, "", "line 1: this promises 80 pairs, but 79 follow"),
        (1, "p001 1 2", "line 1: expected the number of folds"),
    ],
)
def test_a_malformed_pair_is_named(tmp_path, line, text, message):
    lines = write_lfw(tmp_path).read_text().splitlines()
    lines[line - 1] = text
    write(tmp_path / "pairs.txt", lines)
    with pytest.raises(FormatError, match=f"pairs.txt, {message}"):
        datasets.read_lfw(tmp_path)


SAVED_AS = {
    "windows": {"end": "\r\n", "encoding": "utf-8-sig"},
    "unicode text": {"end": "\r\n", "encoding": "utf-16"},
    "padded": {"end": ";;\r\n"},
    "old mac": {"end": "\r"},
}


@pytest.mark.parametrize("saved", SAVED_AS)
def test_a_pairs_list_reads_the_same_however_it_was_saved(tmp_path, saved):
    lines = write_lfw(tmp_path).read_text().replace("p003", "Zoë").splitlines()
    clean = datasets.read_lfw(write(tmp_path / "pairs.txt", lines))
    lines = [line.replace("\t", ";") for line in lines]
    other = datasets.read_lfw(write(tmp_path / "sheet.csv", [*lines, ""], **SAVED_AS[saved]))
    assert other.samples == clean.samples
    assert (other.probe == clean.probe).all()


@pytest.mark.parametrize("saved", SAVED_AS)
def test_a_pose_list_reads_the_same_however_it_was_saved(tmp_path, saved):
    rows = ["a/1.jpg,Zoë Ann,0", "a/2.jpg,Zoë Ann,-22.5", "b/1.jpg,Bo,0", "b/2.jpg,Bo,45"]
    clean = datasets.read_pose(write(tmp_path / "a.csv", ["path,person,pose", *rows]))
    rows = [
        row.replace(",", "; ").replace("/", "\\").replace("22.5", "22,5").replace(" A", "\xa0A")
        for row in rows
    ]
    sheet = ["My poses", "", 'File;"Subject";Pose', *rows, ";;"]
    other = datasets.read_pose(write(tmp_path / "b.csv", sheet, **SAVED_AS[saved]))
    assert (other.samples, other.poses) == (clean.samples, clean.poses)
    assert clean.poses[clean.conditions[0]] == (0, -22.5)


def test_numbered_poses_need_the_frontal_one_named(tmp_path):
    rows = [f"{who}{pose}.png,{who},{pose}" for who in "ab" for pose in (4, 11)]
    listing = write(tmp_path / "poses.csv", ["path,person,pose", *rows])
    with pytest.raises(FormatError, match="Name the frontal one"):
        datasets.read_pose(listing)
    found = datasets.read_pose(tmp_path, frontal="11")
    assert (found.gallery.tolist(), found.conditions) == ([1, 3], ("4", "4"))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["path,person,pose", "a.jpg,,0"], "line 2: the person is missing"),
        (["path,person,pose", "a.jpg,A,0", "a.jpg,A,30"], "line 3: a.jpg is listed on line 2 too"),
        (["path,person,pose", "a.jpg,Lee, Ann,0"], "line 2: there are 4 values, but 3 columns"),
        (["path,person,pose", 'a.jpg,"A,0'], "line 2: this is not CSV"),
        (["path,person,pose", "a.jpg,A,0", "b.jpg,A,n/a"], "line 3: the pose, in degrees"),
        (["a.jpg,A,0"], "line 1: expected a CSV header that names the columns path, person, pose"),
    ],
)
def test_a_malformed_row_is_named(tmp_path, lines, message):
    with pytest.raises(FormatError, match=message):
        datasets.read_pose(write(tmp_path / "poses.csv", lines))


def test_a_split_is_by_person_and_fixed_by_its_seed():
    samples, _ = crowd(people=10, photos=8)

    def split(samples=samples, **options):
        found = datasets.split_people(samples, name="x", **options)
        return found, {found.samples[row].name for row in found.gallery}

    found, enrolled = split(train_share=0.75)
    assert np.unique(people(found, found.gallery), return_counts=True)[1].tolist() == [6] * 10
    assert sorted([*found.gallery, *found.probes]) == list(range(80))
    assert split(samples[::-1], train_share=0.75)[1] == enrolled
    assert split(train_share=0.75, seed=1)[1] != enrolled
    assert len(split(train_share=0.99)[0].probes) == 10
    found, _ = split(enrol=1, strangers=0.3)
    assert (len(found.gallery), len(found.probes)) == (7, 73)


def test_a_folder_leaves_out_what_is_not_a_photo(tmp_path):
    for name in ("Ann/1.JPG", "Ann/old/2.png", "Ann/._1.JPG", "Ann/a.txt", "__MACOSX/Ann/1.jpg"):
        write(tmp_path / name, [])
    (tmp_path / "Ann/up").symlink_to(tmp_path)
    assert [s.name for s in datasets.list_people(tmp_path)] == ["Ann/1.JPG", "Ann/old/2.png"]


def test_ijba_templates_keep_media_and_boxes(tmp_path):
    box, split = (10, 20, 30, 40), tmp_path / "IJB-A_11_sets/split1"
    rows = [
        (5, 1, "frame/a1.png", 7, box),
        (5, 1, "img/b.jpg", 8, box),
        (5, 1, "frame/a2.png", 7, box),
    ]
    write_ijba_list(split / "verify_metadata_1.csv", [*rows, (9, 2, "img/b.jpg", 8, (0, 0, 5, 5))])
    write(split / "verify_comparisons_1.csv", ["5,9", "5,5"], end="\r\n")
    found = datasets.read_ijba(tmp_path)
    assert [template.media for template in found.templates] == [((0, 2), (1,)), ((3,),)]
    assert found.samples[0].box == (10, 20, 40, 60)
    assert found.splits[0].same.tolist() == [False, True]
    write(split / "verify_comparisons_1.csv", ["5,9", "", "5,6"])
    with pytest.raises(FormatError, match=r"comparisons_1\.csv, line 3: no list holds template 6"):
        datasets.read_ijba(tmp_path)
