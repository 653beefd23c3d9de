"""The rows that call `facesig.kernels`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import pairwise
from speed.race import Row
from speed.search_rows import Shape, random_raw

from facesig import kernels

tensor = torch.from_numpy


def normal(seed: int, *shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def attribute_cosine() -> Iterator[Row]:
    rows = normal(0, 2_000_000, 40)
    squares = rows * rows  # the peers get these for free

    def row(count: int, target: float) -> Row:
        probes = normal(1, count, 40)
        weights = np.abs(np.tanh(probes / 2))
        scaled = weights * probes / np.sqrt((weights * probes * probes).sum(axis=1, keepdims=True))
        step = len(rows) if count == 1 else 8192  # blocks keep the norms in the cache

        def peer(library: Any, wrap: Any, _: int) -> Any:
            out = wrap(np.empty((count, len(rows)), np.float32))
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                norms = wrap(weights) @ wrap(squares[part]).T
                products = wrap(scaled) @ wrap(rows[part]).T
                library.divide(products, library.sqrt(norms, out=norms), out=out[:, part])
            return out

        return Row(
            f"attribute_cosine, 2M x 40, {count} probe{'s' * (count > 1)}",
            lambda _: kernels.attribute_cosine(probes, rows, weights),
            {"NumPy": partial(peer, np, np.asarray), "torch": partial(peer, torch, tensor)},
            target,
            bytes_moved=rows.nbytes + 4 * count * len(rows),
            float_ops=4 * rows.size * count,
        )

    yield row(1, 2)
    yield row(64, 1.6)


def patch_cosine() -> Iterator[Row]:
    (p, pv, _), (g, gv, _) = random_raw(0, 256, Shape(8, 128)), random_raw(1, 20_000, Shape(8, 128))

    def numpy_unit(x: Any, flags: Any) -> Any:
        return x * (flags / np.sqrt(np.einsum("nmd,nmd->nm", x, x)))[..., None]

    def torch_unit(x: Any, flags: Any) -> Any:
        return x * (flags / torch.linalg.vector_norm(x, dim=2))[..., None]

    def peer(unit: Callable[[Any, Any], Any], wrap: Any, _: int) -> Any:
        left_flags, right_flags = wrap(pv.astype(np.float32)), wrap(gv.astype(np.float32))
        left = unit(wrap(p), left_flags).reshape(len(p), -1)
        scores = left @ unit(wrap(g), right_flags).reshape(len(g), -1).T
        with np.errstate(invalid="ignore"):
            scores /= left_flags @ right_flags.T
        return scores

    def agree(ours: Any, theirs: Any) -> None:
        theirs = np.nan_to_num(np.asarray(theirs), nan=-np.inf)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)

    yield Row(
        "patch_cosine, 256 x 20k of 8 x 128",
        lambda _: kernels.patch_cosine(p, g, pv, gv),
        {
            "NumPy": partial(peer, numpy_unit, np.asarray),
            "torch": partial(peer, torch_unit, tensor),
        },
        1.2,
        agree,
        float_ops=2 * len(p) * g.size,
    )


def vlad() -> Iterator[Row]:
    data, words = normal(0, 2000, 300, 61), normal(1, 64, 61)
    sets, halves = list(data), (words * words).sum(axis=1) / 2
    index = faiss.IndexFlatL2(61)
    index.add(words)

    def by_numpy(x: Any) -> Any:
        ranks = x @ words.T
        ranks -= halves
        return ranks.argmax(axis=1)

    def with_numpy(assign: Callable[[Any], Any], _: int) -> Any:
        out = np.empty((len(data), words.size), np.float32)
        for start in range(0, len(data), 40):  # blocks that stay in the cache
            x = data[start : start + 40]
            nearest = assign(x.reshape(-1, 61))
            members = np.zeros((len(nearest), 64), np.float32)
            members[np.arange(len(nearest)), nearest] = 1
            members = members.reshape(len(x), -1, 64).transpose(0, 2, 1)
            sums = members @ x - (members @ np.ones((300, 1), np.float32)) * words
            sums = np.copysign(np.sqrt(np.abs(sums)), sums).reshape(len(x), -1)
            out[start : start + 40] = sums / np.sqrt(np.einsum("nd,nd->n", sums, sums))[:, None]
        return out

    def with_torch(_: int) -> Any:
        out, centres = torch.empty(len(data), words.size), tensor(words)
        for start in range(0, len(data), 100):
            x = tensor(data[start : start + 100]).reshape(-1, 61)
            nearest = torch.addmm(tensor(-halves), x, centres.T).max(dim=1).indices
            cells = nearest + torch.arange(100).repeat_interleave(300) * 64
            sums = torch.zeros(6400, 61).index_add_(0, cells, x - centres[nearest]).view(100, -1)
            out[start : start + 100] = torch.nn.functional.normalize(
                sums.abs().sqrt().copysign(sums)
            )
        return out

    def agree(ours: Any, theirs: Any) -> None:
        # float32 gives the odd descriptor that lies between two words to the other one.
        wrong = np.abs(ours - np.asarray(theirs)).max(axis=1) > 1e-3
        np.testing.assert_array_less(wrong.mean(), 0.01)

    yield Row(
        "vlad, 2,000 sets of 300 x 61, 64 words",
        lambda _: kernels.vlad(sets, words),
        {
            "NumPy": partial(with_numpy, by_numpy),
            "torch": with_torch,
            "FAISS": partial(with_numpy, lambda x: index.assign(x, 1)[:, 0]),
        },
        4,
        agree,
        float_ops=2 * data.size * len(words),
    )


def gram_rbf() -> Iterator[Row]:
    x, gamma = normal(0, 6000, 128), 1 / 128

    def peer(exp: Any, wrap: Any, _: int) -> Any:
        # Two more columns make the one product give the whole exponent.
        norms, ones = -gamma * (x * x).sum(axis=1, keepdims=True), np.ones((len(x), 1), np.float32)
        out = wrap(np.hstack([2 * gamma * x, norms, ones])) @ wrap(np.hstack([x, ones, norms])).T
        return exp(out, out=out)

    yield Row(
        "gram rbf, 6,000 x 128",
        lambda _: kernels.gram(x),
        {
            "NumPy": partial(peer, np.exp, np.asarray),
            "scikit-learn": lambda _: pairwise.rbf_kernel(x),
            "torch": partial(peer, torch.exp, tensor),
        },
        1.5,
        float_ops=len(x) * x.size,
    )


def gram_distances() -> Iterator[Row]:
    x = np.abs(normal(0, 2000, 128))
    x /= x.sum(axis=1, keepdims=True)
    t, pairs = tensor(x), len(x) * x.size / 2

    def torch_chi2(_: int) -> Any:
        out = torch.empty(len(t), len(t))
        for start in range(0, len(t), 4):  # the upper triangle, in blocks that stay in the cache
            a, b = t[start : start + 4, None], t[start:]
            block = (a - b).square_().div_(a + b).sum(dim=2).neg_().exp_()
            out[start : start + 4, start:], out[start:, start : start + 4] = block, block.T
        return out

    yield Row(
        "gram chi2, 2,000 x 128",
        lambda _: kernels.gram(x, kernel="chi2"),
        {"scikit-learn": lambda _: pairwise.chi2_kernel(x), "torch": torch_chi2},
        12,
        float_ops=6 * pairs,  # three vector instructions and a division, which is left out
    )

    def agree(ours: Any, theirs: Any) -> None:
        # pdist gives only the upper triangle, and is not charged for filling in the rest.
        ours = ours[np.triu_indices(len(x), 1)] if theirs.ndim == 1 else ours
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)

    yield Row(
        "gram laplacian, 2,000 x 128",
        lambda _: kernels.gram(x, kernel="laplacian"),
        {
            "scikit-learn": lambda _: pairwise.laplacian_kernel(x),
            "torch cdist": lambda _: torch.cdist(t, t, p=1).mul_(-1 / 128).exp_(),
            "torch pdist": lambda _: torch.pdist(t, p=1).mul_(-1 / 128).exp_(),
        },
        6,
        agree,
        float_ops=4 * pairs,
    )
