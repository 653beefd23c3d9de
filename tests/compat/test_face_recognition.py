"""facesig.compat.face_recognition against face_recognition itself, bit for bit."""

import inspect

import numpy as np
import pytest

import facesig as fs
import facesig.compat.face_recognition as ours
from originals import load_face_recognition
from outcomes import assert_same_error, assert_same_result

ROWS = np.random.default_rng(0).normal(0, 0.04, (50, 128))
ONE = ROWS[0] + 0.02


@pytest.fixture(scope="module")
def original():
    return load_face_recognition()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_length_gives_the_same_bits(original, rng, dtype):
    for d in [*range(140), 255, 257, 512, 1000, 4099]:
        rows = rng.standard_normal((9, d)).astype(dtype)
        assert_same_result(lambda f, x=rows: f.face_distance(x[1:], x[0]), ours, original)


def test_enough_rows_for_threads(original, rng):
    rows = rng.standard_normal((30_001, 128))
    assert_same_result(lambda f: f.face_distance(rows, ONE), ours, original)


def test_a_distance_equal_to_the_tolerance_matches(original):
    for row, distance in enumerate(original.face_distance(ROWS, ONE)):
        assert ours.compare_faces(ROWS, ONE, distance)[row]
        assert not ours.compare_faces(ROWS, ONE, tolerance=np.nextafter(distance, 0))[row]


RESULTS = {
    "array": (ROWS, ONE),
    "list of arrays": (list(ROWS), ONE),
    "tuple of arrays": (tuple(ROWS), ONE),
    "list of lists": (ROWS.tolist(), ONE),
    "one as a list": (ROWS, ONE.tolist()),
    "empty list": ([], ONE),
    "empty array": (ROWS[:0].astype(np.float32), None),
    "mixed dtypes": (ROWS.astype(np.float32), ONE),
    "float16": (ROWS.astype(np.float16), ONE.astype(np.float16)),
    "integers": (np.arange(6).reshape(2, 3), np.ones(3, int)),
    "big-endian": (ROWS.astype(">f8"), ONE.astype(">f8")),
    "unaligned": (np.frombuffer(b"-" + ROWS.tobytes(), offset=1).reshape(50, 128), ONE),
    "reversed": (ROWS[::-1, ::-1], ONE),
    "one reversed": (ROWS, ONE[::-1]),
    "column order": (np.asfortranarray(ROWS), ONE),
    "row against row": (ROWS, ROWS[::-1]),
    "one as a row": (ROWS, ONE[None]),
    "one as a number": (ROWS, 0.5),
    "3-D": (ROWS[:, None], ONE),
    "masked": (np.ma.masked_greater(ROWS, 0.05), ONE),
    "NaN and infinity": (np.array([[np.nan, 0], [np.inf, 0], [1e200, 0], [0, 0]]), np.zeros(2)),
}
ERRORS = {
    "two lists": (ROWS.tolist(), ONE.tolist()),
    "one encoding, not a list": (ONE, ONE),
    "another length": (ROWS, ONE[:64]),
    "ragged": ([ONE, ONE[:64]], ONE),
    "no face found": (list(ROWS), None),
    "None among them": ([ONE, None], ONE),
    "None": (None, ONE),
    "a generator": (iter(ROWS), ONE),
    "text": (["a"], ONE),
}


@pytest.mark.parametrize("function", ["face_distance", "compare_faces"])
@pytest.mark.parametrize("case", RESULTS)
def test_inputs_give_the_same_result(original, function, case):
    assert_same_result(lambda f: getattr(f, function)(*RESULTS[case]), ours, original)


@pytest.mark.parametrize("case", ERRORS)
def test_bad_inputs_raise_the_same_type(original, case):
    assert_same_error(lambda f: f.compare_faces(*ERRORS[case]), ours, original)


@pytest.mark.parametrize("function", ours.__all__)
def test_the_arguments_have_the_same_names_and_defaults(original, function):
    mine, theirs = (inspect.signature(getattr(f, function)).parameters for f in (ours, original))
    assert [(n, p.default) for n, p in mine.items()] == [(n, p.default) for n, p in theirs.items()]


def test_the_rest_says_that_it_is_not_covered():
    with pytest.raises(fs.FacesigError, match="not covered"):
        ours.face_encodings(np.zeros((8, 8, 3)))
