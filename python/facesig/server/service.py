"""What the six routes do: finds faces, and searches and changes the gallery."""

import asyncio
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from facesig.errors import FacesigError, GalleryError
from facesig.gallery import Decision, Gallery
from facesig.recipes import Extractor, Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.enrolment import enrol_faces
from facesig.workflows.identify import verify
from facesig.workflows.people.forgetting import forget
from facesig.workflows.photos.main_face import usable_main_face
from facesig.workflows.tags import NOBODY
from facesig.workflows.tags.keys import typed_name

Reply = dict[str, Any]
_Result = TypeVar("_Result")

UNKNOWN = "unknown"  # the protocol's name for a stranger

_LEAST_MATCH = 0.8  # the highest of the clients' default cut-offs
_MOST_MISMATCH = 0.44  # just under the lowest of them
_MARGIN_SCALE = 0.25  # a usual margin of a true match, which gets a confidence of 0.95


class Refusal(FacesigError):
    """A well-formed request can't be fulfilled, such as for a photo that shows no face."""


def confidence(margin: float, *, match: bool) -> float:
    """Map a score's margin over its threshold to the protocol's scale. It is no probability.

    >>> confidence(0, match=True), confidence(0.25, match=True), confidence(-0.01, match=False)
    (0.8, 0.9523, 0.4224)
    """
    rise = math.tanh(margin / _MARGIN_SCALE)
    if match:
        return round(_LEAST_MATCH + (1 - _LEAST_MATCH) * max(rise, 0), 4)
    return round(_MOST_MISMATCH * (1 + min(rise, 0)), 4)


class FaceService:
    """Answers requests on an event loop, and does their work on threads.

    It loads the models, and keeps nothing of a photo but the signatures that are registered.

    Args:
        threshold: the lowest score that is a match, in place of the calibrated one.
    """

    def __init__(
        self, gallery: Gallery, extractor: Extractor, threshold: float | None = None
    ) -> None:
        recipe = extractor.recipe
        if threshold is None and recipe.detector is None:
            raise FacesigError(
                "this recipe compares whole pictures, so any stranger at the same door could "
                "match: use one that finds faces, or give --threshold"
            )
        if threshold is None and not (gallery.calibration or recipe.calibration):
            raise FacesigError(
                "this recipe has no calibration, so there is no telling a stranger from a match: "
                "run `facesig calibrate`, or give --threshold"
            )
        extractor.load()
        self._gallery, self._extractor = gallery, extractor
        self._threshold, self._matcher = threshold, recipe.matcher()
        # A search uses every core by itself. Changes have their own thread, since they may wait.
        self._reader = ThreadPoolExecutor(1, "facesig-search")
        self._writer = ThreadPoolExecutor(1, "facesig-change")

    def close(self) -> None:
        """Finish the change that is being written, and drop the work that has not begun."""
        self._reader.shutdown(cancel_futures=True)
        self._writer.shutdown(cancel_futures=True)

    async def detect(self, image: bytes, min_confidence: float) -> Reply:
        found = [_prediction(face) for face in await self._faces(image)]
        return {"predictions": [one for one in found if one["confidence"] >= min_confidence]}

    async def recognize(self, image: bytes, min_confidence: float) -> Reply:
        faces = await self._faces(image)
        decisions = await self._on(self._reader, self._decide, faces) if faces else []
        pairs = zip(faces, decisions, strict=True)
        return {"predictions": [_named(face, made, min_confidence) for face, made in pairs]}

    async def register(self, new_userid: str, images: list[bytes]) -> Reply:
        if typed_name(new_userid.casefold()) in (UNKNOWN, NOBODY):
            raise Refusal(f"{new_userid!r} is reserved for faces with no name: use another")
        faces = [usable_main_face(photo) for photo in await self._extract(images)]
        photos = await self._on(self._writer, self._enrol, new_userid, faces)
        statuses = {photo["status"] for photo in photos}
        remarks = [
            f"photo {number} {photo['status']}: {photo['reason']}"
            for number, photo in enumerate(photos, 1)
            if photo["reason"]
        ]
        if statuses == {"skipped"}:
            raise Refusal("; ".join(remarks))
        outcome = "face added" if statuses - {"skipped", "unchanged"} else "face already added"
        return {"message": "; ".join([outcome, *remarks]), "photos": photos}

    async def names(self) -> Reply:
        return {"faces": await self._on(self._reader, self._names)}

    async def delete(self, userid: str) -> Reply:
        return {"removed": await self._on(self._writer, self._forget, userid)}

    async def match(self, image_pair: list[bytes]) -> Reply:
        first, second = await self._extract(image_pair)
        verdict = await asyncio.to_thread(
            verify, first, second, threshold=self._threshold, matcher=self._matcher
        )
        if verdict.score is None or verdict.threshold is None:
            raise Refusal(verdict.reason)
        similarity = confidence(verdict.score - verdict.threshold, match=bool(verdict.same))
        return {"similarity": similarity, "reason": verdict.reason}

    async def health(self) -> Reply:
        await self._on(self._reader, lambda: None)  # which reads the gallery
        return {"status": "ok"}

    async def _extract(self, images: Sequence[bytes]) -> list[Photo]:
        """Photos that are waiting at one time share a batch, whichever requests they came in."""
        photos = await asyncio.gather(
            *map(asyncio.wrap_future, map(self._extractor.submit, images))
        )
        return [photo._replace(path=f"photo {n}") for n, photo in enumerate(photos, 1)]

    async def _faces(self, image: bytes) -> list[Face]:
        (photo,) = await self._extract([image])
        if photo.error is not None:
            raise Refusal(photo.error)
        return [face for face in photo.faces if not face.blank]

    async def _on(self, thread: Executor, work: Callable[..., _Result], *given: Any) -> _Result:
        """Do some work with the gallery, unless a command has since filled it by another recipe."""

        def checked() -> _Result:
            space = self._gallery.space
            if space and space.recipe != self._extractor.recipe.name:
                raise GalleryError(f"the gallery is now of recipe {space.recipe!r}: serve it anew")
            return work(*given)

        return await asyncio.wrap_future(thread.submit(checked))

    def _decide(self, faces: Sequence[Face]) -> list[Decision]:
        return self._gallery.decide(
            Signatures.concat(face.signature for face in faces),
            threshold=self._threshold,
            matcher=self._matcher,
            photos=[0] * len(faces),
        )

    def _enrol(self, name: str, faces: Sequence[Face | str]) -> list[Reply]:
        """Give what became of each photo, which has a face or the reason why it has none."""
        usable = [face for face in faces if isinstance(face, Face)]
        verifies = self._extractor.recipe.verifies
        enrolled = iter(enrol_faces(self._gallery, name, usable, verifies=verifies))
        photos: list[Reply] = []
        for face in faces:
            if isinstance(face, str):
                photos.append({"status": "skipped", "reason": face, "also": None})
            else:
                made = next(enrolled)
                also = None if made.also is None else str(made.also)
                photos.append({"status": made.status, "reason": made.reason, "also": also})
        return photos

    def _names(self) -> list[str]:
        return sorted({str(label) for label in set(self._gallery.labels) - {None, NOBODY}})

    def _forget(self, name: str) -> int:
        """An absent name is no error: clients delete a person before they first register them."""
        with self._gallery.exclusive():
            if name not in self._names():
                return 0
            return forget(self._gallery, [name], cache=SignatureCache())[0]


def _prediction(face: Face) -> Reply:
    box = dict(zip(("x_min", "y_min", "x_max", "y_max"), map(round, face.box), strict=True))
    sureness = round(float(face.confidence), 4)
    return {"confidence": sureness, **box, "reason": face.flaw, "covered": list(face.covered)}


def _named(face: Face, made: Decision, min_confidence: float) -> Reply:
    sureness = confidence(made.score - made.threshold, match=True) if made.match else 0
    if not made.match:
        reason = face.flaw or (None if made.id < 0 else made.reason)
    elif made.label is None or str(made.label) == UNKNOWN:
        reason = "it matches an entry that has no name"
    elif sureness < min_confidence:
        reason = "its match is under min_confidence"
    else:
        return _prediction(face) | {"userid": str(made.label), "confidence": sureness}
    return _prediction(face) | {"userid": UNKNOWN, "confidence": 0, "reason": reason}
