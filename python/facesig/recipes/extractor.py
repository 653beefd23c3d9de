"""Turns photos into faces with signatures, by any recipe."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from facesig import runtime
from facesig._files import StrPath
from facesig._threads import fork_safe, one_torch_thread, ordered_map
from facesig.errors import PhotoError
from facesig.faces.align import transform
from facesig.faces.boxes import Detection
from facesig.faces.given import guesses
from facesig.faces.locate import Locator
from facesig.faces.sighting import Sighting
from facesig.media.pixels import Channels, check_channels, hidden_pixels, picture_of
from facesig.networks.devices import check_device, pick_device
from facesig.recipes.batching import BATCH, Batcher
from facesig.recipes.face import Face, Photo
from facesig.recipes.options import with_attributes
from facesig.recipes.registry import DEFAULT_RECIPE, find_recipe
from facesig.signatures import Signatures

_VERSION = 11  # raise it when detection, the mesh or the quality test changes: caches depend on it
_MOST_WORKERS = 16  # each may hold a decoded photo of 150 MB
_HIDDEN = "too hidden or unclear"
_NO_FACE = "not plainly a face"

_Located = tuple[Any, list[Sighting], str | None]  # a photo, its faces, and why it can't be read


class Extractor:
    """Finds the faces in photos and makes their signatures. One serves many threads.

    Args:
        recipe: a name, a trained folder, an ArcFace `.onnx` file, a `Recipe`, a torch module or a
            function of aligned crops.
        device: "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:N" or "mps".
        attributes: False leaves them out. A folder gives a fine-tuned network's instead.
        detect: False takes each image as a crop of one face.

    Models are fetched and loaded at the first use, or by `load`.
    """

    def __init__(
        self,
        recipe: Any = DEFAULT_RECIPE,
        *,
        device: str = "auto",
        attributes: bool | StrPath = True,
        detect: bool = True,
    ) -> None:
        self.recipe = with_attributes(find_recipe(recipe), attributes)
        self.device = check_device(device)
        self.detect = detect
        self._start()

    def _start(self) -> None:
        self._lock = threading.RLock()
        self._locator: Locator | None = None
        self._encoder: Batcher | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"recipe": self.recipe, "device": self.device, "detect": self.detect}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start()

    def __repr__(self) -> str:
        return f"Extractor({self.recipe.name!r}, device={self.device!r})"

    @property
    def cache_key(self) -> str | None:
        """A string that changes whenever the faces could. None if the recipe has no version."""
        if self.recipe.version is None:
            return None
        return f"{self.recipe.name}/{self.recipe.version}/detect={self.detect}/{_VERSION}"

    def load(self) -> None:
        """Fetch and load the models now. Raises ModelError if that can't be done."""
        self._loaded_encoder()
        self._loaded_locator()

    def locate(self, photo: Any, *, mask: Any = None, limit: int | None = None) -> list[Sighting]:
        """Find the faces as `extract` does, the doubtful ones too, but make no signatures."""
        _check_limit(limit)
        return list(islice(self._sightings(photo, mask), limit))

    def spot(self, photo: Any) -> list[Detection]:
        """Give what may be faces, at the cost of the detector alone."""
        return self._loaded_locator().spot(picture_of(photo))

    def sight(self, photo: Any, candidate: Detection) -> Sighting | None:
        """Locate one of `spot`'s candidates, for `sign`. None if it is no face after all."""
        return self._loaded_locator().sight(picture_of(photo), candidate)

    def extract(
        self,
        image: Any = None,
        boxes: Any = None,
        landmarks: Any = None,
        channels: Channels = "rgb",
        *,
        mask: Any = None,
        limit: int | None = None,
        photo: Any = None,
    ) -> list[Face]:
        """Give a photo's faces, the main one first. Raises PhotoError if it can't be read.

        With `boxes` or `landmarks`, give one face for each, in their order. Its own box and
        landmarks are refined, and if there is no face in that place, it has a `flaw`.

        Args:
            image: a path, a file's bytes, a Pillow image or a `(height, width, 3)` array.
            boxes: `(n, 4)` x1, y1, x2, y2 from another detector. They may be loose.
            landmarks: `(n, 5, 2)` eyes, nose and mouth corners, the image's left first.
            channels: an array's order, "rgb" or OpenCV's "bgr".
            mask: `(height, width)` flags, True where you know that something hides a face.
            limit: the most faces to give; 1 spends no time on bystanders.
            photo: another name for `image`.
        """
        if image is not None and photo is not None:
            raise TypeError("give the image once: `photo` is another name for it")
        _check_limit(limit)
        picture = picture_of(photo if image is None else image, channels)
        if boxes is None and landmarks is None:
            located = None, self._candidates(picture, mask, limit), None
            return fork_safe(partial(self._finish, limit=limit), [located])[0].faces
        given = guesses(boxes, landmarks, picture.shape)[:limit]
        sightings = self._loaded_locator().at(picture, given, hidden_pixels(mask, picture))
        return [face for face in fork_safe(partial(self._encode, keep=True), sightings) if face]

    def sign(self, sightings: Sequence[Sighting]) -> list[Face | None]:
        """Finish what `locate` found, in any photos. A doubtful one that is no face gives None."""
        return fork_safe(self._encode, sightings)

    def extract_many(
        self, photos: Iterable[Any], *, limit: int | None = None, channels: Channels = "rgb"
    ) -> Iterator[Photo]:
        """Give a `Photo` for each path or array, lazily and in order, using every core.

        A photo that can't be read has an `error`, and the rest go on. An item may also be a
        function that makes the array: it is called on a worker thread.
        """
        if isinstance(photos, str | bytes | os.PathLike):
            raise TypeError("extract_many takes a list of photos: for one photo, call extract")
        _check_limit(limit)
        check_channels(channels)
        return self._many(iter(photos), limit, channels)

    def _many(
        self, photos: Iterator[Any], limit: int | None, channels: Channels
    ) -> Iterator[Photo]:
        if not (first := list(islice(photos, 1))):
            return
        self.load()
        photos, workers = chain(first, photos), min(runtime().threads, _MOST_WORKERS)
        read = partial(self._read, limit=limit, channels=channels)
        finish = partial(self._finish, limit=limit)
        on_cpu = self._loaded_encoder().device == "cpu"
        if on_cpu and self.recipe.concurrent:
            # A photo to a core is faster than a layer over all cores, and no batch alters a result.
            set_up = one_torch_thread if self.recipe.uses_torch else None
            yield from ordered_map(lambda p: finish([read(p)])[0], photos, workers, set_up)
            return
        # The workers decode and detect the whole of the next batch while a GPU runs this one.
        located = ordered_map(read, photos, workers, ahead=0 if on_cpu else BATCH)
        while batch := list(islice(located, BATCH)):
            yield from fork_safe(finish, batch)

    def _read(self, photo: Any, limit: int | None, channels: Channels) -> _Located:
        try:
            picture = picture_of(photo() if callable(photo) else photo, channels)
            return photo, self._candidates(picture, None, limit), None
        except PhotoError as error:
            return photo, [], str(error)

    def _sightings(self, photo: Any, mask: Any) -> Iterator[Sighting]:
        picture = picture_of(photo)
        return self._loaded_locator().sightings(picture, hidden_pixels(mask, picture))

    def _candidates(self, photo: Any, mask: Any, limit: int | None) -> list[Sighting]:
        """Give enough sightings to have `limit` faces even if the doubtful ones are dropped."""
        found = []
        for sighting in self._sightings(photo, mask):
            if sighting.doubtful and sighting.flaw:  # no signature could make it a face
                continue
            found.append(sighting)
            if sum(not (one.doubtful or one.maybe_animal) for one in found) == limit:
                break
        return found

    def _finish(self, batch: Sequence[_Located], limit: int | None) -> list[Photo]:
        faces = iter(self._encode([one for _, found, _ in batch for one in found]))
        photos = []
        for path, found, error in batch:
            kept = [face for face in islice(faces, len(found)) if face]
            photos.append(Photo(path, kept[:limit], error))
        return photos

    def _encode(self, sightings: Sequence[Sighting], *, keep: bool = False) -> list[Face | None]:
        """Give None for what is no face after all, or with `keep`, a face with a flaw."""
        faces: list[Face | None] = []
        encoded = self._loaded_encoder()(sightings) if sightings else ()
        for one, (made, covered, distinct) in zip(sightings, encoded, strict=True):
            flaw = one.flaw or (None if made.visible.any() else self.recipe.blank or _HIDDEN)
            if one.is_face(flaw, covered, distinct):
                faces.append(self._face(one, made, flaw, covered or ()))
            else:
                faces.append(self._face(one, made, flaw or _NO_FACE, ()) if keep else None)
        return faces

    def _face(
        self, sighting: Sighting, made: Signatures, flaw: str | None, covered: tuple[str, ...]
    ) -> Face:
        signature = Signatures(
            made.features,
            visible=made.visible & (flaw is None),
            attributes=made.attributes,
            recipe=self.recipe.name,
            calibration=self.recipe.calibration,
        )
        corners = np.clip(np.reshape(sighting.box, (2, 2)), 0, sighting.image.shape[1::-1])
        edges = transform(corners - 0.5, sighting.to_photo) + 0.5  # matrices map pixel centres
        x1, y1, x2, y2 = (round(max(edge, 0.0), 1) for edge in edges.ravel().tolist())
        return Face(
            (x1, y1, x2, y2),
            sighting.confidence,
            transform(sighting.landmarks, sighting.to_photo),
            sighting.pose,
            signature,
            sighting.prominence,
            flaw,
            covered,
            self.recipe.attribute_names,
            flaw is not None and flaw == self.recipe.blank,
        )

    def _loaded_locator(self) -> Locator:
        if self._locator is None:
            with self._lock:
                self._locator = self._locator or Locator(self.recipe.detector, detect=self.detect)
        return self._locator

    def _loaded_encoder(self) -> Batcher:
        if self._encoder is None:
            with self._lock:
                if self._encoder is None:
                    device = pick_device(self.device) if self.recipe.uses_torch else "cpu"
                    self._encoder = fork_safe(partial(Batcher, self.recipe), device)
        return self._encoder


def _check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, or None for every face, not {limit}")
