"""The score in float64 NumPy, short enough to check by eye, and signatures to try it on."""

import numpy as np

import facesig as fs


def unit(x):
    norm = np.linalg.norm(x, axis=-1, keepdims=True)
    return x / np.where(norm > 0, norm, 1)


def patch_score(probes, rows, probe_visible, row_visible):
    p = unit(np.where(probe_visible[..., None], probes, 0).astype(np.float64))
    g = unit(np.where(row_visible[..., None], rows, 0).astype(np.float64))
    total = p.reshape(len(p), -1) @ g.reshape(len(g), -1).T
    shared = probe_visible.astype(float) @ row_visible.T
    return np.where(shared > 0, total / np.maximum(shared, 1), -np.inf)


def attribute_score(a, b, w=None):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    w = np.broadcast_to(1.0 if w is None else w, a.shape)
    norms = np.sqrt((w * a * a).sum(axis=1))[:, None] * np.sqrt(w @ (b * b).T)
    return (w * a) @ b.T / np.where(norms > 0, norms, np.inf)


def score(probes, rows, matcher):
    total = patch_score(probes.features, rows.features, probes.visible, rows.visible)
    if probes.attributes is None:
        return total
    w = matcher.per_attribute
    if isinstance(w, str):
        w = abs(2 / (1 + np.exp(-probes.attributes.astype(np.float64))) - 1)
    return total + matcher.attribute_weight * attribute_score(probes.attributes, rows.attributes, w)


def random_signatures(rng, n, m=4, d=32, a=5, *, hidden=0.25, **others):
    return fs.Signatures(
        rng.standard_normal((n, m, d), np.float32),
        visible=rng.random((n, m)) >= hidden,
        attributes=2 * rng.standard_normal((n, a), np.float32) if a else None,
        **others,
    )


def matchers(rng, a):
    return [
        fs.Matcher(),
        fs.Matcher(attribute_weight=0),
        fs.Matcher(attribute_weight=2, per_attribute=rng.random(a) * (rng.random(a) > 0.2)),
        fs.Matcher(per_attribute="probe"),
    ]


def ranked(scores, ids, k):
    """What a search must give: the best k of a full score matrix, the lower id first in a tie."""
    scores = np.pad(scores, ((0, 0), (0, k)), constant_values=-np.inf)
    ids = np.where(scores == -np.inf, -1, np.pad(ids, (0, k)))
    order = np.lexsort((ids, -scores))[:, :k]
    return np.take_along_axis(scores, order, 1), np.take_along_axis(ids, order, 1)


def gallery_of(signatures, **columns):
    gallery = fs.Gallery()
    gallery.add(signatures, **columns)
    return gallery
