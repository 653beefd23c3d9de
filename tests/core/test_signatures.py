import pickle
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import facesig as fs
from facesig.errors import FormatError
from reference import random_signatures


def assert_same(a, b):
    assert a.space == b.space
    for column in ("features", "visible", "attributes"):
        assert_array_equal(getattr(a, column), getattr(b, column))


def test_any_array_is_read_alike(rng, tmp_path):
    x = rng.integers(-9, 9, (6, 3, 5))
    np.save(tmp_path / "x.npy", x.astype("f4"))
    unaligned = np.frombuffer(b"." + x.astype("f4").tobytes(), "f4", offset=1).reshape(x.shape)
    forms = [
        x.tolist(),
        *(x.astype(dtype) for dtype in ("i1", "f2", ">f4", "f8", np.longdouble)),
        np.asfortranarray(x, "f4"),
        x.astype("f4")[::-1, :, ::-1].copy()[::-1, :, ::-1],
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        unaligned,
    ]
    wanted = fs.kernels.patch_cosine(x, x)
    for form in forms:
        assert_array_equal(fs.Signatures(form).features, x)
        assert_array_equal(fs.kernels.patch_cosine(form, form), wanted)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(6.0, requires_grad=True).reshape(2, 3)
    for form in (x, x.bfloat16(), list(x), x.T.contiguous().T):
        assert fs.Signatures(form).features.tolist() == [[[0, 1, 2]], [[3, 4, 5]]]


def test_the_callers_buffer_stays_theirs():
    buffer = np.ones((1, 4), np.float32)
    signatures = fs.Signatures(buffer, attributes=buffer)
    buffer[:] = np.nan
    assert signatures.features.sum() == signatures.attributes.sum() == 4
    assert not signatures.features.flags.writeable


def test_indexing_and_joining(rng):
    some = random_signatures(rng, 6, recipe="r")
    assert_same(fs.Signatures.concat(list(some)), some)
    assert_same(some[-1], some[np.arange(6) == 5])
    assert_same(some[::-2], some[[5, 3, 1]])
    assert len(some[[]]) == 0
    with pytest.raises(IndexError):
        some[6]
    with pytest.raises(ValueError, match="recipe"):
        fs.Signatures.concat([some, random_signatures(rng, 1)])


@pytest.mark.parametrize("a", [0, 3])
def test_saving_and_pickling(rng, tmp_path, a):
    some = random_signatures(rng, 5, a=a, recipe="réc")
    some.save(tmp_path / "no suffix")
    assert_same(fs.Signatures.load(tmp_path / "no suffix"), some)
    assert_same(pickle.loads(pickle.dumps(some)), some)


def test_a_failed_save_leaves_the_old_file(rng, tmp_path, monkeypatch):
    some = random_signatures(rng, 5)
    some.save(tmp_path / "x.npz")
    monkeypatch.setattr(np, "savez", lambda file, **_: file.write(b"half") / 0)
    with pytest.raises(ZeroDivisionError):
        some[:1].save(tmp_path / "x.npz")
    assert_same(fs.Signatures.load(tmp_path / "x.npz"), some)
    assert len(list(tmp_path.iterdir())) == 1


def test_files_that_are_not_signatures(rng, tmp_path):
    random_signatures(rng, 5).save(tmp_path / "good.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:-40])
    np.savez(tmp_path / "other.npz", x=[1])
    np.savez(tmp_path / "pickled.npz", features=np.array([None]))
    np.savez(tmp_path / "newer.npz", format=2, features=[[1]])
    for name in ("cut", "other", "pickled", "newer"):
        with pytest.raises(FormatError, match=f"{name}.npz"):
            fs.Signatures.load(tmp_path / f"{name}.npz")


@pytest.mark.parametrize(
    ("features", "others", "message"),
    [
        ([[1], [np.nan]], {}, "row 1 has NaN"),
        ([[1], [1]], {"attributes": [[0], [np.inf]]}, "row 1 .* attributes"),
        ([[1]], {"attributes": [[1], [2]]}, "2 rows"),
        ([1, 2], {}, "for one vector"),
        ([[1], [1, 2]], {}, "one length"),
        ([[1j]], {}, "real numbers"),
        (np.ones((1, 65, 2)), {}, "limits are 64"),
        ([[1]], {"visible": [[0.5]]}, "True and False"),
        ([[1]], {"visible": [[1, 1]]}, "one flag a patch"),
    ],
)
def test_bad_arrays(features, others, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fs.Signatures(features, **others)


def test_damage_outside_the_checksums_is_noticed(rng, tmp_path):
    some, file = random_signatures(rng, 50, recipe="x"), tmp_path / "x.npz"
    some.save(file)
    whole = file.read_bytes()
    shape = whole.index(b"(50, 4, 32)")
    for at in [*range(shape, shape + 11), *range(whole.index(b"PK\1\2"), len(whole))]:
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        with suppress(FormatError):
            assert_same(fs.Signatures.load(file), some)


def test_embeddings_are_the_unit_mean_of_the_visible_unit_patches(rng):
    features = rng.normal(size=(5, 3, 8)) * [[1e-30], [1], [1e30]]
    visible = np.array([[1, 1, 1], [1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 0]], bool)
    features[~visible] = np.nan
    mean = np.nansum(features / np.linalg.norm(features, axis=2, keepdims=True), axis=1)
    mean[:4] /= np.linalg.norm(mean[:4], axis=1, keepdims=True)
    faces = fs.Signatures(features, visible=visible)
    assert faces.embeddings.dtype == np.float32
    np.testing.assert_allclose(faces.embeddings, mean, atol=1e-6)
    assert faces[:0].embeddings.shape == (0, 8)
