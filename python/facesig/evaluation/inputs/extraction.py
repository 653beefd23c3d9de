"""Gets the signatures of a data set's images, from a recipe or from a file of embeddings."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facesig.datasets import (
    Dataset,
    Embeddings,
    Sample,
    Scores,
)
from facesig.datasets.records import Rows, as_rows
from facesig.errors import FormatError, PhotoError
from facesig.evaluation.inputs.baseline import BASELINES
from facesig.evaluation.inputs.conditions import Condition, Pixels
from facesig.evaluation.inputs.images import pixels, prepared
from facesig.faces.align import SIZE
from facesig.media.decode import decode
from facesig.recipes import DEFAULT_RECIPE, Extractor, Photo, main_face
from facesig.signatures import Signatures, trusted
from facesig.workflows.cache import SignatureCache
from facesig.workflows.photos.extraction import Timing, extract_cached
from facesig.workflows.progress import Progress

_MISSING_SHOWN = 5


class ItemSignatures(NamedTuple):
    """Signatures, and each item's row in them as a probe and as a reference: -1 if it has none."""

    signatures: Signatures
    as_probe: Rows
    as_reference: Rows
    attribute_names: Sequence[str] = ()


class Failure(NamedTuple):
    """An image without a usable face. `probe` is False if it failed only as a reference."""

    name: str
    reason: str
    sample: Sample | None = None
    probe: bool = True


class Extraction(NamedTuple):
    """`seconds_per_image` is None if no image had to be extracted."""

    extracted: ItemSignatures
    failures: list[Failure]
    seconds_per_image: float | None = None


def extractor_for(dataset: Dataset, recipe: Any = None, **options: Any) -> Extractor:
    """Make the `Extractor` of a recipe or a baseline. Aligned crops skip detection."""
    if options.get("detect") is None:
        options["detect"] = not _is_aligned(dataset)
    if isinstance(recipe, str) and recipe in BASELINES:
        recipe = BASELINES[recipe](options["detect"])
    return Extractor(DEFAULT_RECIPE if recipe is None else recipe, **options)


def _is_aligned(dataset: Dataset) -> bool:
    source = dataset.samples[0].source if dataset.samples else None
    try:
        return isinstance(source, bytes) and decode(source).shape[:2] == (SIZE, SIZE)
    except PhotoError:
        return False


def from_scores(scores: Scores) -> Extraction:
    """List the failed pairs of a score file, which has no signatures and no images."""
    failures = []
    for row in np.flatnonzero(np.isnan(scores.scores)):
        names = [scores.samples[side[row]].name for side in (scores.probe, scores.reference)]
        failures.append(
            Failure(" against ".join(names) if names[0] else f"pair {row + 1}", "no score")
        )
    return Extraction(
        ItemSignatures(_SignatureBuffer(0).signatures(), as_rows([]), as_rows([])), failures
    )


def from_embeddings(samples: Sequence[Sample], embeddings: Embeddings) -> Extraction:
    usable = np.asarray(embeddings.signatures.visible.any(axis=1))
    found = embeddings.rows_of(samples)
    rows = as_rows([row if row is not None and usable[row] else -1 for row in found])
    failures = [
        Failure(sample.name, _no_vector(sample) if row is None else "no face", sample)
        for sample, row, kept in zip(samples, found, rows, strict=True)
        if kept < 0
    ]
    return Extraction(ItemSignatures(embeddings.signatures, rows, rows), failures)


def _no_vector(sample: Sample) -> str:
    return f"no vector; named in {sample.origin}" if sample.origin else "no vector"


def from_photos(
    dataset: Dataset,
    extractor: Extractor,
    condition: Condition,
    cache: SignatureCache | None,
    progress: Progress | None,
) -> Extraction:
    """Extract the main face of each sample, twice if the condition alters only the probes."""
    samples, (probes, references) = dataset.samples, map(np.unique, dataset.roles())
    require_files(samples)
    alike = condition.variant(probe=True) == condition.variant(probe=False)
    roles = {True: np.union1d(probes, references)} if alike else {True: probes, False: references}
    wanted = [(item, probe) for probe in roles for item in roles[probe].tolist()]
    timing = Timing()
    extract = partial(
        _extract, extractor=extractor, condition=condition, cache=cache, timing=timing
    )
    photos: Iterator[tuple[int, bool, Photo]] = (
        (item, probe, photo)
        for probe, items in _batches(samples, wanted)
        for item, photo in zip(items, extract([samples[at] for at in items], probe), strict=True)
    )
    if progress:
        photos = progress(photos, "Reading photos", total=len(wanted))
    rows = {probe: np.full(len(samples), -1, np.int32) for probe in roles}
    buffer, failures = _SignatureBuffer(len(wanted)), []
    for item, probe, photo in photos:
        face = main_face(photo.faces, always=True)
        if face is None or face.flaw:
            reason = photo.error or (face.flaw if face else None) or "no face"
            failures.append(Failure(samples[item].name, reason, samples[item], probe))
        else:
            rows[probe][item] = buffer.add(face.signature)
    extracted = ItemSignatures(
        buffer.signatures(),
        rows[True],
        rows.get(False, rows[True]),
        extractor.recipe.attribute_names,
    )
    return Extraction(
        extracted, failures, timing.seconds / timing.photos if timing.photos else None
    )


def _batches(
    samples: Sequence[Sample], wanted: Iterable[tuple[int, bool]]
) -> Iterator[tuple[bool, list[int]]]:
    """Split the samples into calls of `_extract` that each hold a file only once.

    One call applies one transform to a file, so a second box in it needs another call.
    """
    calls: dict[tuple[bool, bool, int], list[int]] = defaultdict(list)
    seen: dict[tuple[bool, object], int] = defaultdict(int)
    for item, probe in wanted:
        source = samples[item].source
        calls[probe, isinstance(source, Path), seen[probe, source]].append(item)
        seen[probe, source] += 1
    return ((probe, items) for (probe, _, _), items in calls.items())


def _extract(
    samples: Sequence[Sample],
    probe: bool,
    extractor: Extractor,
    condition: Condition,
    cache: SignatureCache | None,
    timing: Timing,
) -> Iterator[Photo]:
    by_path = {sample.source: sample for sample in samples if isinstance(sample.source, Path)}
    read = partial(pixels, condition=condition, probe=probe, detect=extractor.detect)
    variant = condition.variant(probe=probe)
    if boxes := [(sample.name, sample.box) for sample in samples if sample.box]:
        variant += f",boxes={hashlib.sha256(ascii(boxes).encode()).hexdigest()}"

    def transform(path: Path, rgb: Pixels) -> Pixels:
        return prepared(by_path[path], rgb, condition, probe, extractor.detect)

    return extract_cached(
        extractor,
        [s.source if isinstance(s.source, Path) else partial(read, s) for s in samples],
        cache=cache,
        limit=1,
        transform=transform if variant else None,
        variant=variant,
        timing=timing,
    )


def require_files(samples: Sequence[Sample]) -> None:
    missing = [
        sample
        for sample in samples
        if not (sample.source.is_file() if isinstance(sample.source, Path) else True)
    ]
    if missing:
        lines = [f"{s.origin or s.name}: there is no image {s.source!s}" for s in missing]
        more = len(lines) - _MISSING_SHOWN
        lines[_MISSING_SHOWN:] = [f"and {more} more images are missing"] if more > 0 else []
        raise FormatError("\n".join(lines))


class _SignatureBuffer:
    """Gathers signatures in place. Joining them at the end would take twice the memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._count = capacity, 0
        self._first: Signatures | None = None
        self._arrays: list[Any] = []

    def add(self, one: Signatures) -> int:
        parts = [a for a in (one.features, one.visible, one.attributes) if a is not None]
        if self._first is None:
            self._first = one
            self._arrays = [np.empty((self._capacity, *a.shape[1:]), a.dtype) for a in parts]
        self._first.space.check(one.space, "some signatures", "the first")
        for array, part in zip(self._arrays, parts, strict=True):
            array[self._count] = part[0]
        self._count += 1
        return self._count - 1

    def signatures(self) -> Signatures:
        if self._first is None:
            return Signatures(np.empty((0, 1)))
        features, visible, *logits = (array[: self._count] for array in self._arrays)
        attributes = logits[0] if logits else None
        return trusted(features, visible, attributes, self._first.recipe, self._first.calibration)
