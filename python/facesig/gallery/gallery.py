"""The searchable collection of signatures."""

import dataclasses
import operator
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from facesig._arrays import Ids, as_number
from facesig._files import StrPath
from facesig.calibration import Calibration
from facesig.decision.grouping import photo_keys
from facesig.decision.naming import Decision, one_face_a_name
from facesig.decision.offsets import Values
from facesig.decision.rule import decisive_matcher
from facesig.errors import GalleryError
from facesig.gallery import pairing, searching
from facesig.gallery.deciding import decide, margins, names, rule_for
from facesig.gallery.folder import is_sharded
from facesig.gallery.memory import MemoryStore
from facesig.gallery.pairing import Pairs
from facesig.gallery.records import Entries, Label, Objects, Problem, as_entries, as_ids, as_labels
from facesig.gallery.searching import Hits
from facesig.gallery.store import IdMode, Store, View
from facesig.matcher import BaseMatcher, Matcher, Scorer, as_matcher
from facesig.signatures import Signatures, Space, require_signatures

if TYPE_CHECKING:
    from facesig.gallery.archive import Archive

_DEFAULT_MATCHER = Matcher()


class Gallery:
    """Signatures with ids and labels, searched exactly. The first add fixes the recipe and shape.

    Any number of threads may search while others add and remove.

    >>> gallery = Gallery()
    >>> gallery.add(Signatures([[1, 0], [0, 1]]), labels=["Ada", "Bo"])
    array([0, 1])
    >>> gallery.identify(Signatures([[9, 1], [-1, -1]]), threshold=0.5)
    ['Ada', None]
    """

    def __init__(self) -> None:
        self._store: Store = MemoryStore()

    @classmethod
    def open(cls, path: StrPath, *, create: bool = False, timeout: float | None = None) -> Self:
        """Open the gallery in a folder. Every change is on disk when its call returns.

        Many processes may share it, and each sees the others' changes. It pickles as its path.
        If the gallery is sharded, this process does the work of all its shards.

        Args:
            path: the folder.
            create: make a new gallery if the folder is missing or empty.
            timeout: the most seconds that a change waits for its turn; by default, no limit.

        Raises:
            GalleryError: there is no gallery there, or it is damaged or of a newer format.
        """
        from facesig.gallery.disk.store import DiskStore  # SQLite is slow to import

        limit = None if timeout is None else as_number(timeout, "timeout", low=0)
        gallery = cls()
        if is_sharded(path):
            from facesig.gallery.sharded.store import ShardedStore

            gallery._store = ShardedStore.open(path, limit)
        else:
            gallery._store = DiskStore.open(path, create, limit)
        return gallery

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def __len__(self) -> int:
        with self._store.read() as view:
            return view.size

    def __repr__(self) -> str:
        kind = type(self).__name__
        try:
            return f"<{kind}: {len(self)} entries, recipe={self.recipe!r}>"
        except GalleryError as error:
            return f"<{kind}: {error}>"

    @property
    def path(self) -> Path | None:
        """Its folder; None for a gallery in memory."""
        return self._store.path

    @property
    def ids(self) -> Ids:
        """Every entry's id, in the order in which they were added."""
        with self._store.read() as view:
            return view.ids_at(view.slots())

    @property
    def labels(self) -> Objects:
        """Every entry's label, in the order of `ids`."""
        with self._store.read() as view:
            return view.labels(view.slots())

    @property
    def sources(self) -> Objects:
        """Where every entry came from, in the order of `ids`."""
        with self._store.read() as view:
            return view.origins(view.slots())[0]

    def readable_entries(self) -> Entries:
        """Do as `entries`, but leave out those whose id, label or source is damaged."""
        with self._store.read() as view:
            return view.entries(view.readable())

    def entries(self, *, ids: Any = None, labels: Any = None) -> Entries:
        """Give the records of all entries, or of those with some ids or labels, in one state."""
        with self._store.read() as view:
            only = _only(view, ids, labels)
            return view.entries(view.slots() if only is None else only)

    @property
    def space(self) -> Space | None:
        """The recipe and shape of the signatures; None until the first add."""
        with self._store.read() as view:
            return view.space

    @property
    def recipe(self) -> str | None:
        with self._store.read() as view:
            return view.space.recipe if view.space else None

    @property
    def calibration(self) -> Calibration | None:
        """The first that came with added signatures, unless another was set."""
        with self._store.read() as view:
            return view.calibration

    @calibration.setter
    def calibration(self, calibration: Calibration | None) -> None:
        if not isinstance(calibration, Calibration | None):
            raise TypeError(f"calibration must be a Calibration, not {type(calibration).__name__}")
        self._store.calibrate(calibration)

    def add(
        self,
        signatures: Signatures,
        *,
        labels: Any = None,
        ids: Any = None,
        sources: Any = None,
        digests: Any = None,
        replace: bool = False,
    ) -> Ids:
        """Add all of the signatures, or on an error none, and give their ids.

        Args:
            signatures: of the gallery's recipe and shape.
            labels: strings or integers: one for all, or one each.
            ids: your own, not negative and not in the gallery. Ours count up and are never reused.
            sources: where each came from, such as a photo's path.
            digests: the SHA-256 of each source, in hex, by which `enroll` knows a photo again.
            replace: let `ids` be in the gallery. Those entries are erased, with their labels and
                sources, in the same step, so that no reader sees them missing or doubled.
        """
        if replace and ids is None:
            raise ValueError("replace=True needs ids=, to say which entries are replaced")
        count = len(require_signatures(signatures, "signatures"))
        entries = as_entries(count, ids, labels, sources, digests)
        mode: IdMode = "replace" if replace else "fresh" if ids is None else "own"
        return self._store.add([signatures], entries, mode)

    def remove(self, ids: Any) -> int:
        """Remove those of the ids that are in the gallery, and give how many that was.

        On disk, it waits for running searches, and then erases the entries from every file.
        """
        return self._store.remove(as_ids(ids))

    def remove_damaged(self) -> int:
        """Repair what `check` lists. Erase the entries that can't be repaired, and count them."""
        return self._store.remove_damaged()

    def relabel(self, ids: Any, labels: Any) -> None:
        """Give entries one new label, or one each."""
        ids = as_ids(ids)
        self._store.relabel(ids, as_labels(labels, len(ids)))

    def exclusive(self) -> AbstractContextManager[object]:
        """Keep other writers out for a `with` block, so that what it reads stays true.

        Searches go on, and each change in the block is still committed by itself.
        """
        return self._store.exclusive()

    def check(self) -> list[Problem]:
        """Verify every checksum of a gallery on disk, and list the damage."""
        return self._store.check()

    def export(self, path: StrPath, *, force: bool = False) -> int:
        """Write one whole state to a `.npz`, list it in a `.csv` beside that, and give its size.

        Raises:
            FileExistsError: facesig did not write a file of either name, and there is no `force`.
        """
        from facesig.gallery.archive import export  # zipfile is slow to import

        with self._store.scan() as view:
            return export(view, path, force)

    def import_(
        self, source: "StrPath | Archive", *, labels: Any = None, new_ids: bool = False
    ) -> Ids:
        """Add all of an export, or on an error none of it, and give the ids.

        Args:
            source: a `.npz` from `export` or `Signatures.save`, a `.npy` matrix of embeddings, or
                a FAISS flat index.
            labels: in place of the file's.
            new_ids: number the entries as `add` does, and not as the file does.
        """
        from facesig.gallery.archive import Archive

        with nullcontext(source) if isinstance(source, Archive) else Archive(source) as archive:
            entries, own = archive.entries, archive.has_ids and not new_ids
            if labels is not None:
                entries = entries._replace(labels=as_labels(labels, len(entries.ids)))
            last_id = archive.last_id if own else -1
            return self._store.add(archive.batches(), entries, "own" if own else "fresh", last_id)

    def get(self, ids: Any) -> Signatures:
        """Give signatures that score as the added ones did: unit patches, and zeros if hidden."""
        with self._store.read() as view:
            return view.signatures(view.require(as_ids(ids)))

    def search(
        self,
        probes: Signatures,
        *,
        k: int = 10,
        matcher: Scorer | None = None,
        ids: Any = None,
        labels: Any = None,
    ) -> Hits:
        """Give each probe's `k` best entries; among equal scores, the lower id first.

        Args:
            probes: `q` signatures.
            k: how many; the result is `(q, k)`, padded with -inf, -1 and None.
            matcher: by default `Matcher()`.
            ids: search only the entries with these ids.
            labels: search only the entries with these labels.
        """
        k, matcher = _depth(k), _checked(probes, matcher)
        with self._store.read() as view:
            return searching.top(view, probes, k, matcher, _only(view, ids, labels))

    def rank(
        self,
        probes: Signatures,
        *,
        k: int = 5,
        matcher: Scorer | None = None,
        ids: Any = None,
        labels: Any = None,
    ) -> Hits:
        """Do as `search`, but give each person once, by their best entry.

        An entry without a label counts as a person of its own.
        """
        k, matcher = _depth(k), _checked(probes, matcher)
        with self._store.read() as view:
            return searching.top(view, probes, k, matcher, _only(view, ids, labels), by_person=True)

    def range_search(
        self,
        probes: Signatures,
        threshold: float,
        *,
        matcher: Scorer | None = None,
        ids: Any = None,
        labels: Any = None,
    ) -> list[Hits]:
        """Give, for each probe, every entry that scores at least `threshold`, best first."""
        matcher, floor = _checked(probes, matcher), as_number(threshold, "threshold")
        with self._store.read() as view:
            return searching.ranges(view, probes, floor, matcher, _only(view, ids, labels))

    def pairs(self, threshold: float, matcher: Scorer | None = None) -> Pairs:
        """Give every pair of entries that scores at least `threshold`, once, best first.

        The entry with the lower id is the probe, for a matcher to which that matters.
        """
        floor = as_number(threshold, "threshold")
        matcher = _DEFAULT_MATCHER if matcher is None else as_matcher(matcher)
        matcher.require_pairs("pairs")
        with self._store.scan() as view:
            return pairing.pairs(view, floor, matcher)

    def identify(
        self,
        probes: Signatures,
        *,
        threshold: float | None = None,
        matcher: Scorer | None = None,
        ids: Any = None,
        labels: Any = None,
    ) -> list[Label | None]:
        """Give each probe's label, or None for a stranger and where two people fit equally well.

        Without a `threshold`, the calibration gives one for each pair. With neither, this raises
        ValueError. With `ids` or `labels`, it answers as a gallery of those entries alone would.
        """
        matcher = _checked(probes, matcher)
        fixed = None if threshold is None else as_number(threshold, "threshold")
        with self._store.read() as view:
            only = _only(view, ids, labels)
            return names(view, probes, rule_for(view, probes, fixed, matcher, only), matcher, only)

    def decide(
        self,
        probes: Signatures,
        *,
        threshold: float | None = None,
        matcher: Scorer | None = None,
        ids: Any = None,
        labels: Any = None,
        strangers: float = 1,
        same_camera: float = 0,
        photos: Any = None,
    ) -> list[Decision]:
        """Do as `identify`, but also give the entry, score and threshold behind each answer.

        Args:
            strangers: keep to the false-match rate for this many together, as a long video needs.
            same_camera: how many of them may have been filmed by the camera of an entry.
            photos: a key for each probe's photo, such as its path. Within a photo, a name goes to
                the best face, and to another only if that matches clearly, as in a mirror.
        """
        matcher, keys = _checked(probes, matcher), photo_keys(photos, len(probes))
        fixed = None if threshold is None else as_number(threshold, "threshold")
        strangers = as_number(strangers, "strangers", low=1)
        same_camera = as_number(same_camera, "same_camera", low=0)
        with self._store.read() as view:
            only = _only(view, ids, labels)
            rule = rule_for(view, probes, fixed, matcher, only)
            rule = dataclasses.replace(rule, strangers=strangers, same_camera=same_camera)
            return one_face_a_name(decide(view, probes, rule, matcher, only), keys, rule)

    def margins(self, probes: Signatures, ids: Any, *, matcher: Scorer | None = None) -> Values:
        """Give `(q, len(ids))` scores less the thresholds that `decide` would hold them to."""
        matcher = decisive_matcher(_checked(probes, matcher))
        with self._store.read() as view:
            rule = rule_for(view, probes, None, matcher, None)
            return margins(view, probes, view.require(as_ids(ids)), rule, matcher)

    def calibrate(
        self, false_match_rate: float = 0.01, *, matchers: Iterable[Scorer] | None = None
    ) -> Calibration:
        """Fit thresholds to the gallery's own entries, and keep them. `identify` then needs none.

        An entry without a label counts as a person of its own.

        Args:
            false_match_rate: the share of strangers who may get a name.
            matchers: those to fit for; by default `patches`, `combined` and `probe-weighted`.

        Raises:
            ValueError: there are too few people for this rate. The message says how many it needs.
        """
        from facesig.gallery.calibrating import calibration_of

        with self._store.scan() as view:
            fitted = calibration_of(view, false_match_rate, matchers)
        self._store.calibrate(fitted)
        return fitted


def _depth(k: int) -> int:
    if (depth := operator.index(k)) < 1:  # a narrow NumPy integer would overflow later
        raise ValueError(f"k must be at least 1, not {k}")
    return depth


def _checked(probes: Signatures, matcher: Scorer | None) -> BaseMatcher:
    require_signatures(probes, "probes")
    return _DEFAULT_MATCHER if matcher is None else as_matcher(matcher)


def _only(view: View, ids: Any, labels: Any) -> Ids | None:
    """Give the ascending slots that pass both filters; None if there is no filter."""
    if ids is None and labels is None:
        return None
    if ids is None:
        return view.with_labels(as_labels(labels))
    slots = view.slots_of(as_ids(ids))
    if labels is not None:
        slots = np.intersect1d(slots, view.with_labels(as_labels(labels)), assume_unique=True)
    return slots
