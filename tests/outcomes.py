"""Runs one call against an original library and its adapter, and compares what happens."""

import warnings

import numpy as np


def outcome(call, library):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # overflow and NaN, which some cases are about
        try:
            return call(library)
        except Exception as error:
            return error


def assert_same(ours, theirs, tolerance=0):
    if isinstance(ours, Exception) and not isinstance(theirs, Exception):
        raise ours
    assert type(ours) is type(theirs), f"{ours!r} against {theirs!r}"
    if isinstance(theirs, tuple | list):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, tolerance)
    elif isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f":
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    elif not isinstance(theirs, Exception):
        assert ours == theirs


def assert_same_result(call, adapter, original, tolerance=0):
    assert_same(outcome(call, adapter), _expected(call, original, fails=False), tolerance)


def assert_same_error(call, adapter, original):
    assert_same(outcome(call, adapter), _expected(call, original, fails=True))


def _expected(call, original, fails):
    theirs = outcome(call, original)
    assert isinstance(theirs, Exception) == fails, f"the original gave {theirs!r}"
    return theirs
