"""facesig.compat.faiss against FAISS itself."""

import copy
import ctypes
import mmap
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest

import facesig as fs
import facesig.compat.faiss as ours
from facesig.compat import NotCoveredError
from outcomes import assert_same, assert_same_error, assert_same_result

FLATS = ["IndexFlatIP", "IndexFlatL2"]
MAPS = [None, "IndexIDMap", "IndexIDMap2"]
X = np.arange(12, dtype=np.float32).reshape(4, 3)
ODD = np.array([[np.nan, 0, 0], [np.inf, 0, 0], [1, 1, 1], [-np.inf, 0, 0], [3e38, 0, 0]], "f")


def build(library, flat="IndexFlatL2", wrapper=None, x=X, ids=(7, 7, -5, 9)):
    index = getattr(library, flat)(x.shape[1])
    if wrapper:
        index = getattr(library, wrapper)(index)
    add(index, x, np.array(ids) if wrapper else None)
    return index


def add(index, x, ids):
    return index.add(x) if ids is None else index.add_with_ids(x, ids)


def same(call, tolerance=1e-4):
    assert_same_result(call, ours, faiss, tolerance)


@pytest.mark.parametrize("flat", FLATS)
@pytest.mark.parametrize(("d", "queries"), [(7, 1), (64, 5), (130, 40)])
def test_search_of_vectors_of_many_lengths(rng, level, flat, d, queries):
    x = (rng.standard_normal((3000, d)) * rng.uniform(0.2, 3, (3000, 1))).astype(np.float32)
    q = rng.standard_normal((queries, d), np.float32)
    same(lambda f: build(f, flat, x=x).search(q, 5))


@pytest.mark.parametrize("flat", FLATS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-15, 0), (1e15, 0), (1, 1000)])
def test_search_is_exact_at_any_scale_and_far_from_the_origin(rng, flat, scale, offset):
    x, q = ((rng.standard_normal((n, 16)) * scale + offset).astype("f") for n in (2000, 3))
    wide = x.astype(float)
    exact = q @ wide.T if flat == "IndexFlatIP" else -((q[:, None] - wide) ** 2).sum(axis=2)
    distances, ids = build(ours, flat, x=x).search(q, 5)
    best = -np.sort(-exact)[:, :5]
    np.testing.assert_allclose(np.take_along_axis(exact, ids, 1), best, rtol=1e-6)
    np.testing.assert_allclose(abs(distances), abs(best), rtol=1e-5)


@pytest.mark.parametrize("flat", FLATS)
@pytest.mark.parametrize("wrapper", MAPS)
def test_a_random_history_of_adds_and_removals(rng, flat, wrapper):
    pair = [build(f, flat, wrapper, np.zeros((0, 9), "f"), ()) for f in (ours, faiss)]

    def both(call):
        assert_same_result(call, *pair, tolerance=1e-4)

    def step(x, ids, doomed, q):
        both(lambda index: add(index, x, ids if wrapper else None))
        both(lambda index: index.remove_ids(doomed))
        both(lambda index: (index.ntotal, index.search(q, 4)))
        both(lambda index: index.range_search(q, 4.0))
        if wrapper != "IndexIDMap":
            both(lambda index: index.search_and_reconstruct(q, 3))
        assert_same(ours.serialize_index(pair[0]), faiss.serialize_index(pair[1]))

    for turn in range(40):
        count = rng.choice([1, 3, 300])
        step(
            rng.standard_normal((count, 9)),
            rng.integers(0, 900, count),  # with repeats
            rng.integers(-5, 900, rng.choice([0, 2, 30, 400])),
            rng.standard_normal((3, 9), np.float32) + 0.2,
        )
        if turn == 25:
            both(lambda index: index.reset())


def test_rows_in_several_segments(rng):
    x = rng.standard_normal((140_000, 4), np.float32)

    def run(f):
        index = build(f, x=x)
        index.remove_ids(np.arange(0, len(x), 9))
        return index.search(x[-3:], 3), index.reconstruct_n(58_000, 1000)

    same(run)


def normalised(f, x):
    x = x.copy()
    return f.normalize_L2(x), x


def id_map(f):
    index = build(f, wrapper="IndexIDMap")
    index.remove_ids(np.array([-5]))
    return f.vector_to_array(index.id_map)


def followed_id_map(f):
    index = build(f, wrapper="IndexIDMap2")
    ids = index.id_map
    index.remove_ids(np.array([-5]))
    index.add_with_ids(X[:1], np.array([2**40]))
    return [ids.at(n) for n in range(ids.size())]


def described(f, index):
    inner = f.downcast_index(index.index) if hasattr(index, "id_map") else None
    kinds = type(f.downcast_index(index)).__name__, type(inner).__name__
    return kinds, getattr(index, "own_fields", None), f.serialize_index(index)


def with_outputs(f):
    distances, ids = np.empty((4, 2), np.float32), np.empty((4, 2), np.int64)
    found = build(f).search(X * 0.9, 2, D=distances, I=ids)
    return found[0] is distances, found[1] is ids, distances, ids


RESULTS = {
    "attributes": lambda f: [
        getattr(build(f), name)
        for name in ("d", "ntotal", "is_trained", "metric_type", "metric_arg", "code_size")
    ],
    "constants": lambda f: [
        getattr(f, name)
        for name in dir(faiss)
        if name.startswith(("METRIC_", "IO_FLAG_MMAP")) or name in ("IO_FLAG_READ_ONLY", "Int8")
    ],
    "default metric": lambda f: f.IndexFlat(3).metric_type,
    "chosen metric": lambda f: f.IndexFlat(3, f.METRIC_INNER_PRODUCT).search(X, 1),
    "padding L2": lambda f: build(f).search(X[:1], 6),
    "padding IP": lambda f: build(f, "IndexFlatIP", "IndexIDMap").search(X[:1], 6),
    "empty index": lambda f: f.IndexIDMap(f.IndexFlatL2(3)).search(X, 2),
    "empty index, range": lambda f: f.IndexFlatL2(3).range_search(X, 1),
    "no queries": lambda f: build(f).search(X[:0], 2),
    "other dtypes and strides": lambda f: build(f, x=X[::-1].astype(int)).search(X.T.T[:1], 2),
    "outputs given": with_outputs,
    "train": lambda f: build(f).train(X),
    "assign": lambda f: build(f).assign(X * 0.9, 2),
    "range is strict, L2": lambda f: build(f).range_search(X, 27),
    "range is strict, IP": lambda f: build(f, "IndexFlatIP").range_search(X, 14),
    "range rounds to float32": lambda f: build(f).range_search(X, 27.0000001),
    "range of zero": lambda f: build(f).range_search(X, 0),
    "range of NaN": lambda f: build(f).range_search(X, np.nan),
    "NaN and infinity, IP": lambda f: build(f, "IndexFlatIP", x=ODD).search(ODD[[0, 2]] / 2, 5),
    "NaN and infinity, L2": lambda f: build(f, x=ODD).search(ODD, 5),
    "infinite range, IP": lambda f: build(f, "IndexFlatIP", x=ODD).range_search(ODD[2:3], -np.inf),
    "infinite range, L2": lambda f: build(f, x=ODD).range_search(X, np.inf),
    "reconstruct": lambda f: build(f, x=ODD).reconstruct(0),
    "reconstruct all": lambda f: build(f).reconstruct_n(),
    "reconstruct none": lambda f: build(f).reconstruct_n(9, 0),
    "reconstruct batch": lambda f: build(f).reconstruct_batch([3, 0, 3]),
    "reconstruct a repeated id": lambda f: build(f, wrapper="IndexIDMap2").reconstruct(7),
    "reconstruct a negative id": lambda f: build(f, wrapper="IndexIDMap2").reconstruct(-5),
    "reconstruct with padding": lambda f: build(f).search_and_reconstruct(X[:1], 5),
    "remove a repeated id": lambda f: build(f, wrapper="IndexIDMap").remove_ids(np.array([7])),
    "remove absent ids": lambda f: build(f).remove_ids(np.array([1, 1, -1, 99])),
    "id_map": id_map,
    "id_map follows the index": followed_id_map,
    "encode": lambda f: (build(f).sa_encode(ODD.T[:, :3]), build(f).sa_code_size()),
    "decode": lambda f: build(f).sa_decode(np.asfortranarray(ODD.view(np.uint8))),
    "add codes": lambda f: [
        (index.add_sa_codes(X.view(np.uint8), np.arange(4)), f.serialize_index(index))
        for index in (build(f), build(f, wrapper="IndexIDMap"))
    ],
    "no IVF part": lambda f: f.try_extract_index_ivf(build(f)),
    "downcast None": lambda f: f.downcast_index(None),
    "set a field to its value": lambda f: setattr(build(f), "is_trained", True),
    "numeric type": lambda f: build(f).search(X, 1, numeric_type=f.Float32),
    "pairwise of lists": lambda f: f.pairwise_distances(X.tolist(), (X * 0.9).tolist()),
    "pairwise of no rows": lambda f: [f.pairwise_distances(*xs) for xs in [(X, X[:0]), (X[:0], X)]],
    "pairwise of NaN, IP": lambda f: f.pairwise_distances(ODD, X + 1, f.METRIC_INNER_PRODUCT),
    "normalize": lambda f: normalised(f, np.vstack([X, ODD, 0 * X, 1e-30 * X])),
    "knn of lists": lambda f: f.knn((X * 0.9).tolist(), X.tolist(), 5),
    "knn of no rows": lambda f: f.knn(X, X[:0], 2),
    "knn of none": lambda f: f.knn(X, X, 0),
    "gpus": lambda f: f.get_num_gpus(),
}
ERRORS = {
    "d is a float": lambda f: f.IndexFlatL2(3.0),
    "add another d": lambda f: build(f).add(X[:, :2]),
    "add 1-D": lambda f: build(f).add(X[0]),
    "add a list": lambda f: build(f).add(X.tolist()),
    "add text": lambda f: build(f).add(np.array([["a", "b", "c"]])),
    "train another d": lambda f: build(f).train(X[:, :2]),
    "search another d": lambda f: build(f).search(X[:, :2], 1),
    "search 3-D": lambda f: build(f).search(X[None], 1),
    "k is 0": lambda f: build(f).search(X, 0),
    "k is negative": lambda f: build(f).search(X, -1),
    "k is a float": lambda f: build(f).search(X, 2.0),
    "output's shape": lambda f: build(f).search(X, 2, D=np.empty((1, 2), "f")),
    "output's dtype": lambda f: build(f).search(X, 2, D=np.empty((4, 2), "d")),
    "range of None": lambda f: build(f).range_search(X, None),
    "ids in a flat index": lambda f: build(f).add_with_ids(X, np.arange(4)),
    "no ids in a map": lambda f: build(f, wrapper="IndexIDMap").add(X),
    "too few ids": lambda f: build(f, wrapper="IndexIDMap").add_with_ids(X, np.arange(3)),
    "map of a full index": lambda f: f.IndexIDMap(build(f)),
    "map of a number": lambda f: f.IndexIDMap(3),
    "reconstruct past the end": lambda f: build(f).reconstruct(4),
    "reconstruct -1": lambda f: build(f).reconstruct(-1),
    "reconstruct too many": lambda f: build(f).reconstruct_n(3, 2),
    "reconstruct a negative count": lambda f: build(f).reconstruct_n(0, -2),
    "reconstruct in IndexIDMap": lambda f: build(f, wrapper="IndexIDMap").reconstruct(7),
    "reconstruct an absent id": lambda f: build(f, wrapper="IndexIDMap2").reconstruct(1),
    "remove a list": lambda f: build(f).remove_ids([1]),
    "remove 2-D": lambda f: build(f).remove_ids(np.array([[1]])),
    "id_map past the end": lambda f: build(f, wrapper="IndexIDMap").id_map.at(4),
    "an array for a vector": lambda f: f.vector_to_array(X),
    "id_map at -1": lambda f: build(f, wrapper="IndexIDMap").id_map.at(-1),
    "merge another class": lambda f: build(f).merge_from(build(f, "IndexFlatIP")),
    "merge another d": lambda f: build(f).merge_from(f.IndexFlatL2(2)),
    "merge a map": lambda f: build(f).merge_from(build(f, wrapper="IndexIDMap")),
    "merge into a map": lambda f: build(f, wrapper="IndexIDMap").merge_from(build(f)),
    "merge with ids into a flat index": lambda f: build(f).merge_from(build(f), 4),
    "merge a number": lambda f: build(f).merge_from(3),
    "clone a number": lambda f: f.clone_index(3),
    "downcast a number": lambda f: f.downcast_index(3),
    "encode another d": lambda f: build(f).sa_encode(X[:, :2]),
    "decode another size": lambda f: build(f).sa_decode(np.zeros((1, 8), np.uint8)),
    "decode int8": lambda f: build(f).sa_decode(X.view(np.int8)),
    "pairwise of another d": lambda f: f.pairwise_distances(X, X[:, :2]),
    "set nprobe": lambda f: setattr(build(f), "nprobe", 4),
    "normalize float64": lambda f: f.normalize_L2(X.astype(float)),
    "normalize strided": lambda f: f.normalize_L2(X[:, ::2]),
    "normalize 1-D": lambda f: f.normalize_L2(X[0].copy()),
    "knn of another d": lambda f: f.knn(X, X[:, :2], 1),
    "knn of 1-D": lambda f: f.knn(X[0], X, 1),
    "knn of a negative k": lambda f: f.knn(X, X, -1),
    "threads are a float": lambda f: f.omp_set_num_threads(1.0),
}


@pytest.mark.parametrize("case", RESULTS)
def test_edge_cases_give_the_same_result(case):
    same(RESULTS[case], tolerance=1e-5)


@pytest.mark.parametrize("case", ERRORS)
def test_bad_calls_raise_the_same_type(case):
    assert_same_error(ERRORS[case], ours, faiss)


@pytest.mark.parametrize("flat", FLATS)
def test_odd_rows_among_enough_to_be_screened(rng, level, flat):
    x = rng.standard_normal((2000, 3), np.float32)
    x[[5, 700, 701, 1500, 1999]] = ODD
    q = np.array([[0.5, 0.1, 0.2], [np.nan, 1, 1]], np.float32)
    same(lambda f: build(f, flat, x=x).search(q, 6))


@pytest.mark.parametrize("metric", [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT])
@pytest.mark.parametrize(("queries", "rows"), [(3, 63), (3, 64), (3, 100), (9, 2001), (300, 900)])
def test_knn(rng, metric, queries, rows):
    q, x = rng.standard_normal((queries, 12)), rng.standard_normal((rows, 12), np.float32)
    x.flags.writeable = False
    same(lambda f: f.knn(q, x, 3, metric=metric))


@pytest.mark.parametrize("metric", [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT])
@pytest.mark.parametrize(("queries", "rows", "d"), [(1, 70, 5), (9, 301, 130), (400, 90, 64)])
def test_pairwise_distances(rng, metric, queries, rows, d):
    q, x = rng.standard_normal((queries, d)), rng.standard_normal((rows, d), np.float32)
    same(lambda f: f.pairwise_distances(q, x, metric))


@pytest.mark.parametrize("metric", [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT])
@pytest.mark.parametrize("description", ["Flat", "IDMap,Flat", "IDMap2,Flat", "Flat,IDMap2"])
def test_the_factory(description, metric):
    def made(f):
        index = f.index_factory(3, description, metric)
        add(index, X, None if description == "Flat" else np.arange(4) * 3)
        return described(f, index), described(f, f.clone_index(index)), index.search(X * 0.9, 2)

    same(made)


@pytest.mark.parametrize("flat", FLATS)
@pytest.mark.parametrize("wrapper", MAPS)
def test_merging_and_cloning(rng, flat, wrapper):
    x, ids = rng.standard_normal((900, 5), np.float32), rng.permutation(900)

    def run(f):
        index, other = (build(f, flat, wrapper, x[at], ids[at]) for at in (np.s_[:99], np.s_[99:]))
        for one in (index, other):
            one.remove_ids(np.arange(0, 900, 13))
        twin = f.clone_index(other)
        index.merge_from(other, 1000 if wrapper else 0)
        found = index.search(x[-9:], 3)
        rebuilt = None if wrapper == "IndexIDMap" else index.reconstruct(int(found[1][0, 0]))
        for one in (other, twin):
            add(one, x[:2], ids[:2] if wrapper else None)
        return found, rebuilt, [described(f, one) for one in (index, other, twin)]

    same(run)


def test_a_merge_with_itself_loses_nothing():
    index = build(ours)
    with pytest.raises(RuntimeError, match="itself"):
        index.merge_from(index)  # FAISS empties it
    assert index.ntotal == 4


def test_the_version_is_no_newer_than_the_faiss_that_these_tests_compare_with():
    def release(f):
        return [int(part) for part in f.__version__.split(".")[:3]]

    assert [1, 7, 4] <= release(ours) <= release(faiss)  # selectors in a search need 1.7.4


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_knn_reads_nothing_past_the_callers_rows(rng, level):
    size = 16 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.float32)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    for rows, d, queries in [(1, 1, 1), (63, 7, 3), (65, 33, 40), (301, 17, 100)]:
        x = memory[size // 4 - rows * d : size // 4].reshape(rows, d)
        x[:], q = rng.standard_normal(x.shape), rng.standard_normal((queries, d))
        assert_same(ours.knn(q, x, 3), faiss.knn(q, x.copy(), 3), 1e-4)


def test_equal_distances_come_in_the_order_added():
    assert build(ours, x=np.ones((900, 3))).search(X[:1], 3)[1].tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("wrapper", MAPS)
@pytest.mark.parametrize(
    "clone", [lambda index: pickle.loads(pickle.dumps(index)), copy.copy, copy.deepcopy]
)
def test_a_copy_is_whole_and_independent(wrapper, clone):
    index = build(ours, "IndexFlatIP", wrapper)
    twin, expected = clone(index), index.search(X, 4)
    index.reset()
    assert type(twin) is type(index)
    assert_same(twin.search(X, 4), expected)
    add(twin, X, np.arange(4) if wrapper else None)
    assert (twin.index if wrapper else twin).ntotal == 8


def test_the_inner_index_is_shared_with_its_map():
    inner = ours.IndexFlatL2(3)
    index = ours.IndexIDMap2(inner)
    index.add_with_ids(X, np.array([10, 20, 30, 40]))
    assert inner.search(X[2:3], 1)[1] == 2
    inner.add(X)  # FAISS would now read ids past the end of its list
    with pytest.raises(RuntimeError, match="no ids"):
        index.search(X, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ours.IndexIVFFlat(ours.IndexFlatL2(3), 3, 4),
        lambda: ours.IndexHNSWFlat(3, 32),
        lambda: ours.index_factory(3, "IVF4,Flat"),
        lambda: ours.IndexFlat(3, ours.METRIC_L1),
        lambda: ours.knn(X, X, 1, ours.METRIC_Linf),
        lambda: ours.IndexIDMap(ours.IndexIDMap(ours.IndexFlatL2(3))),
        lambda: ours.index_factory(3, "IDMap,HNSW8"),
        lambda: ours.index_factory(3, "Flat", ours.METRIC_L1),
        lambda: ours.pairwise_distances(X, X, ours.METRIC_L1),
        lambda: ours.IndexFlatL2(),
        lambda: ours.SearchParametersIVF(nprobe=3),
        lambda: build(ours).add(X, ours.Float16),
        lambda: setattr(build(ours), "metric_type", ours.METRIC_INNER_PRODUCT),
        lambda: setattr(build(ours, wrapper="IndexIDMap"), "id_map", np.arange(4)),
    ],
)
def test_the_rest_of_faiss_says_that_it_is_not_covered(call):
    with pytest.raises(fs.FacesigError, match="not covered"):
        call()


OWNERS = {
    "faiss": lambda f: f,
    "flat": build,
    "map": lambda f: build(f, wrapper="IndexIDMap2"),
    "id_map": lambda f: build(f, wrapper="IndexIDMap2").id_map,
    "batch": lambda f: f.IDSelectorBatch([1]),
    "params": lambda f: f.SearchParameters(),
}


@pytest.mark.parametrize("owner", OWNERS.values(), ids=OWNERS)
def test_every_name_of_faiss_is_there_or_says_that_it_is_not_covered(owner):
    mine = owner(ours)
    missing = [name for name in dir(owner(faiss)) if not hasattr(mine, name)]
    assert missing
    for name in missing:
        with pytest.raises(NotCoveredError, match=name):
            getattr(mine, name)


def test_callers_can_look_for_features():
    assert not hasattr(ours, "StandardGpuResources")
    assert getattr(build(ours), "nprobe", None) is None


def test_the_thread_limit_reaches_the_core():
    def limited():
        ours.omp_set_num_threads(1)
        return ours.omp_get_max_threads(), fs.runtime().threads

    with ThreadPoolExecutor(1) as pool:  # the limit is a thread's own
        assert pool.submit(limited).result() == (1, 1)


def test_searches_are_right_while_another_thread_changes_the_index(rng):
    x = rng.standard_normal((1500, 16), np.float32)
    index = build(ours, "IndexFlatL2", "IndexIDMap2", x[:500], np.arange(500))

    def change():
        for _ in range(60):
            index.add_with_ids(x[500:], np.arange(500, 1500))
            index.remove_ids(np.arange(500, 1500))

    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            distances, ids = index.search(x[:4], 3)
            exact = ((x[:4, None] - x[ids]) ** 2).sum(axis=2)
            np.testing.assert_allclose(distances, exact, rtol=1e-5)
            np.testing.assert_array_equal(index.reconstruct(499), x[499])
        changing.result()
