"""Searches videos and photos, one file after another, for the people in a gallery."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from facesig._arrays import Flags
from facesig._files import StrPath
from facesig.datasets.folders import find_photos
from facesig.gallery import Gallery, is_gallery
from facesig.matcher import Scorer, as_matcher
from facesig.media.pixels import Channels, check_channels
from facesig.recipes import Extractor, Photo
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.find.known import extractor_for, wanted
from facesig.workflows.find.matching import TrackMatcher
from facesig.workflows.find.reporting import Reporter
from facesig.workflows.find.results import Appearance, Searched, closer, ties
from facesig.workflows.find.stream import Stream
from facesig.workflows.find.videos import VideoSearch
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.photos.kinds import is_video
from facesig.workflows.progress import Progress

logger = logging.getLogger(__name__)


def find(known: Any, paths: StrPath | Iterable[StrPath], **options: Any) -> Iterator[Appearance]:
    """Give each appearance as soon as it is over. A damaged file is logged as a warning.

    It takes `Finder`'s arguments, and the videos, photos or folders to search.
    """

    def appearances(results: Iterable[Appearance | Searched]) -> Iterator[Appearance]:
        for result in results:
            if isinstance(result, Appearance):
                yield result
            elif result.error:
                logger.warning("%s: %s", result.path, result.error)

    return appearances(Finder(known, **options).search(paths))


class Finder:
    """Finds known people in videos and photos. Several threads may search with one.

    Args:
        known: a photo's path or RGB array, a `Gallery` or its path, a folder of `Name/*.jpg` or
            `Name.jpg`, or `Signatures` of one person.
        extractor: by default of the gallery's recipe, or else of the default one.
        matcher: by default `combined`. One that is fitted must have been, on this gallery.
        threshold: the lowest score that is a match, in place of the calibrated one.
        patches: `(m,)` flags, such as `patches_called` gives, to compare on those alone.
        cache: for photos. Nothing of a video is ever cached.
    """

    def __init__(
        self,
        known: Any,
        *,
        extractor: Extractor | None = None,
        matcher: Scorer | None = None,
        threshold: float | None = None,
        patches: Flags | None = None,
        cache: SignatureCache | None = None,
    ) -> None:
        if isinstance(known, Signatures):
            signatures, known = known, Gallery()
            known.add(signatures)
        elif isinstance(known, str | os.PathLike) and is_gallery(Path(known)):
            known = Gallery.open(known)
        stored = isinstance(known, Gallery)
        if stored and not len(known):
            raise ValueError("the gallery is empty, so there is nobody to search for")
        self.extractor = extractor or (extractor_for(known) if stored else Extractor())
        self.gallery: Gallery = known if stored else wanted(known, self.extractor, cache=cache)
        recipe, self._cache = self.extractor.recipe, cache
        if self.gallery.recipe != recipe.name:
            raise ValueError(
                f"the gallery is of recipe {self.gallery.recipe!r}, but the extractor is of "
                f"{recipe.name!r}: their signatures can't be compared"
            )
        if recipe.detector is None and threshold is None:
            raise ValueError(
                "this recipe compares whole pictures, so any stranger in the same room could "
                "match: use one that finds faces, such as `facesig train vlad` makes, or "
                "give a threshold of your own"
            )
        self.matcher = as_matcher(matcher or recipe.matcher())
        self._matching = TrackMatcher(
            self.gallery, recipe.calibration, self.matcher, threshold, patches
        )

    def search(
        self, paths: StrPath | Iterable[StrPath], *, progress: Progress | None = None
    ) -> Generator[Appearance | Searched, None, None]:
        """Give, lazily and file by file, each appearance and then a `Searched`.

        Raises:
            OSError: a path does not exist.
        """
        files = find_photos([paths] if isinstance(paths, str | os.PathLike) else paths, videos=True)
        return self._search([(path, is_video(path)) for path in files], progress)

    def watch(
        self,
        frames: Iterable[tuple[float, Any]],
        *,
        channels: Channels = "rgb",
        longest: float | None = None,
        name: StrPath = "stream",
        arrivals: bool = False,
        strangers: bool = False,
    ) -> Generator[Appearance, None, None]:
        """Give each appearance in a live stream as soon as it is over. Memory stays flat.

        If `frames` raises an error, those who are in view are given first.

        Args:
            frames: `(seconds, image)` pairs, of which five a second are used. The clock may have
                any origin, and may step back by under a second.
            channels: the arrays' order, "rgb" or OpenCV's "bgr".
            longest: seconds after which someone who stays in view is reported, and then anew.
            name: the appearances' `path`.
            arrivals: also give an appearance with `end=None`, once for each visit, as soon as the
                face is recognised.
            strangers: also give those who match nobody, with `label=None` and `match=False`.
        """
        check_channels(channels)
        if longest is not None and not longest > 0:
            raise ValueError(f"longest must be above 0 seconds, or None, not {longest}")
        reporter = Reporter(
            Path(name), self._matching, longest=longest, arrivals=arrivals, strangers=strangers
        )
        return self._watch(Stream(frames, channels), reporter)

    def _watch(self, stream: Stream, reporter: Reporter) -> Generator[Appearance, None, None]:
        with closing(VideoSearch(self.extractor, self._matching)) as videos:
            yield from videos.live(stream, reporter)
        if stream.failure:
            raise stream.failure

    def _search(
        self, files: Sequence[tuple[Path, bool]], progress: Progress | None
    ) -> Generator[Appearance | Searched, None, None]:
        photos = sum(not video for _, video in files)
        for video, group in groupby(files, lambda file: file[1]):
            paths = [path for path, _ in group]
            if video:
                with closing(VideoSearch(self.extractor, self._matching)) as videos:
                    yield from videos.files(paths, progress)
                continue
            read = extract_cached(self.extractor, paths, cache=self._cache, progress=progress)
            for photo in read:
                yield from self._photo(photo, photos)

    def _photo(self, photo: Photo, photos: int) -> Iterator[Appearance | Searched]:
        probes, closest = [face.signature for face in photo.faces], None
        decisions = self._matching.photo(Signatures.concat(probes), photos) if probes else []
        for face, made in zip(photo.faces, decisions, strict=True):
            if made.match:
                verdict = made.score, made.threshold, made.label
                yield Appearance(photo.path, None, None, *verdict, None, face.box, face.signature)
            else:
                closest = closer(closest, made)
        flaws = {face.flaw for face in photo.faces if face.flaw} | ties(decisions)
        yield Searched(photo.path, None, closest, photo.error, tuple(sorted(flaws)))
