"""Selectors and search parameters, against FAISS's own."""

import faiss
import numpy as np
import pytest

import facesig.compat.faiss as ours
from outcomes import assert_same_error, assert_same_result

SOME = np.random.default_rng(0).permutation(2000)[:150]
BITS = np.packbits(np.random.default_rng(1).random(1000) < 0.3, bitorder="little")
X = np.arange(12, dtype=np.float32).reshape(4, 3)

SELECTORS = {
    "none": lambda f: None,
    "all": lambda f: f.IDSelectorAll(),
    "range": lambda f: f.IDSelectorRange(-3, 70),
    "range past the end": lambda f: f.IDSelectorRange(600, 10**12, True),
    "batch": lambda f: f.IDSelectorBatch([*SOME, *SOME[:9], -7, 2**40]),
    "batch of none": lambda f: f.IDSelectorBatch([]),
    "batch by pointer": lambda f: f.IDSelectorBatch(40, f.swig_ptr(SOME)),
    "array": lambda f: f.IDSelectorArray(SOME[SOME < 500]),
    "array of fewer than k": lambda f: f.IDSelectorArray(np.array([9, 4], np.int32)),
    "bitmap": lambda f: f.IDSelectorBitmap(BITS),
    "bitmap by pointer": lambda f: f.IDSelectorBitmap(20, f.swig_ptr(BITS)),
    "callback": lambda f: f.PyCallbackIDSelector(lambda id_: id_ % 7 == 3),
    "not": lambda f: f.IDSelectorNot(f.IDSelectorBitmap(BITS)),
    "and": lambda f: f.IDSelectorAnd(f.IDSelectorBatch(SOME), f.IDSelectorRange(100, 900)),
    "or": lambda f: f.IDSelectorOr(f.IDSelectorArray(SOME), f.IDSelectorBitmap(BITS)),
    "xor": lambda f: f.IDSelectorXOr(f.IDSelectorRange(0, 500), f.IDSelectorBitmap(BITS)),
}


def flat(f, x=X):
    index = f.IndexFlatL2(x.shape[1])
    index.add(x)
    return index


@pytest.mark.parametrize("name", SELECTORS)
@pytest.mark.parametrize("metric", [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT])
@pytest.mark.parametrize("description", ["Flat", "IDMap2,Flat"])
def test_search_and_removal(rng, name, metric, description):
    x, q = (rng.standard_normal((n, 12), np.float32) for n in (1200, 30))
    ids = rng.permutation(1500)[:1200] - (0 if name == "callback" else 100)  # FAISS would abort

    def run(f):
        index = f.index_factory(12, description, metric)
        index.add(x) if description == "Flat" else index.add_with_ids(x, ids)
        sel = SELECTORS[name](f)
        params, found = f.SearchParameters(sel=sel), []
        for doomed in (np.arange(0), np.arange(5, 900, 11)):  # a flat index then renumbers
            index.remove_ids(doomed)
            found += [
                index.search(q, 5, params=params),
                index.search(q[:1], 5, params=params),
                index.range_search(q, 8.0, params=params),
            ]
        removed = None if sel is None else index.remove_ids(sel)
        return found, removed, f.serialize_index(index)[37:]

    assert_same_result(run, ours, faiss, 1e-4)


@pytest.mark.parametrize("name", [name for name in SELECTORS if name not in ("none", "callback")])
def test_is_member(name):
    def members(f):
        sel = SELECTORS[name](f)
        return [sel.is_member(id_) for id_ in [*range(-9, 1010, 3), 2**40, -(2**63)]]

    assert_same_result(members, ours, faiss)


def changed_between_searches(f):
    index, found = flat(f), []
    ids, bits = np.array([1]), np.array([1], np.uint8)
    span = f.IDSelectorRange(0, 1)
    others = f.IDSelectorArray(ids), f.IDSelectorBatch(ids), f.IDSelectorBitmap(bits)
    params = f.SearchParameters()
    for sel in (span, *others, f.IDSelectorNot(others[2]), f.IDSelectorOr(span, others[0])):
        params.sel = sel
        for step in (1, 2):
            ids[0], bits[0], span.imax = step, 1 << step, step
            found.append(index.search(X[:1], 4, params=params))
    index.add(X * 0.5)
    span.imax = 6
    return found, index.search(X[:1], 4, params=params)


def map_and_inner(f):
    inner = f.IndexFlatL2(3)
    index = f.IndexIDMap2(inner)
    index.add_with_ids(X, np.array([3, 2, 1, 0]))
    params = f.SearchParameters(sel=f.IDSelectorRange(0, 1))
    return [one.search_and_reconstruct(X, 2, params=params) for one in (index, inner)]


def ids_that_share_their_low_bits(f):
    index, ids = f.index_factory(3, "IDMap,Flat"), np.arange(-500, 500) << 40
    index.add_with_ids(X.repeat(250, 0), ids)
    return index.remove_ids(f.IDSelectorBatch(ids[::9])), f.vector_to_array(index.id_map)


@pytest.mark.parametrize(
    "call", [changed_between_searches, map_and_inner, ids_that_share_their_low_bits]
)
def test_same_result(call):
    assert_same_result(call, ours, faiss, 1e-5)


ERRORS = {
    "a selector for params": lambda f: flat(f).search(X, 1, params=f.IDSelectorAll()),
    "a number for sel": lambda f: f.SearchParameters(sel=3),
    "another index's parameter": lambda f: f.SearchParameters(nprobe=3),
    "sel by position": lambda f: f.SearchParameters(f.IDSelectorAll()),
    "not of a number": lambda f: f.IDSelectorNot(3),
    "range of floats": lambda f: f.IDSelectorRange(1.0, 3),
    "batch of a set": lambda f: f.IDSelectorBatch({1, 2}),
    "pointer to int32": lambda f: f.IDSelectorBatch(2, f.swig_ptr(np.arange(4, dtype=np.int32))),
    "negative count": lambda f: f.IDSelectorArray(-1, f.swig_ptr(SOME)),
    "bitmap of flags": lambda f: f.IDSelectorBitmap(np.array([True])),
    "bitmap of a list": lambda f: f.IDSelectorBitmap([5]),
    "pointer to a strided array": lambda f: f.swig_ptr(SOME[::2]),
}


@pytest.mark.parametrize("case", ERRORS)
def test_bad_calls_raise_the_same_type(case):
    assert_same_error(ERRORS[case], ours, faiss)


@pytest.mark.parametrize(
    ("sel", "expected"),
    [
        (ours.IDSelectorRange(3, 1), []),  # FAISS crashes on these two
        (ours.IDSelectorRange(9, 11), []),
        (ours.IDSelectorArray([2, -1, 1, 1, 99]), [1, 2]),  # it stops at -1, and repeats repeats
    ],
)
def test_a_selector_is_always_a_set(sel, expected):
    ids = flat(ours).search(X[:1], 4, params=ours.SearchParameters(sel=sel))[1]
    assert ids[ids >= 0].tolist() == expected


def test_a_count_past_the_array_is_refused():
    with pytest.raises(ValueError, match="has 150 ids"):
        ours.IDSelectorBatch(151, ours.swig_ptr(SOME))
