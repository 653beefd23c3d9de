"""Gathers what a page shows of a face: its pictures, and the parts of its score."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facesig.errors import ModelError, PhotoError
from facesig.faces.align import transform
from facesig.faces.lifting import lift
from facesig.gallery import Gallery
from facesig.matcher import PATCH_SCORE, BaseMatcher, Matcher
from facesig.media.decode import decode
from facesig.recipes import Extractor, Face, Patch, Recipe, Sighting
from facesig.reports.page import face_uri, image_uri
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.photos.extraction import extract_cached

_SAME_SIGNATURE = 0.99  # a photo extracted again differs only by rounding


@dataclass(frozen=True)
class Pictures:
    """A face's pictures, as `data:` URIs. Those that could not be made are None."""

    portrait: str | None = None
    aligned: str | None = None  # the aligned crop, from which the recipe cuts its patches
    texture: str | None = None
    mask: str | None = None
    visible_share: float = 0.0  # of the texture; the rest is turned away
    caption: str | None = None  # names any overlay in `aligned`, such as keypoints


@dataclass(frozen=True)
class PatchEvidence:
    name: str
    region: tuple[float, float, float, float]
    cosine: float | None  # None if the patch is hidden in either face
    vote_share: float = 0.0  # this patch's share of a fitted matcher's score


@dataclass(frozen=True)
class Evidence:
    """Why a pair of faces got its score."""

    patches: list[PatchEvidence]
    patch_score: float
    attribute_score: float
    both: list[str]
    neither: list[str]
    differing: list[str]
    has_votes: bool = False  # whether the matcher scores each patch itself


class FaceCropper:
    """Crops faces from photos. It caches the last photo, so ask for a photo's faces together."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor
        self._path: Path | None = None
        self._rgb = np.zeros((1, 1, 3), np.uint8)
        self._sightings: list[Sighting] | None = None

    def portrait(self, path: Path, face: Face, side: int = 208) -> str | None:
        if path != self._path:
            try:
                self._rgb, self._path, self._sightings = decode(path), path, None
            except PhotoError:  # moved since it was extracted, or a pipe
                return None
        return face_uri(self._rgb, face.box, side=side)

    def enrolled(
        self, gallery: Gallery, entries: Mapping[int, Signatures], cache: SignatureCache | None
    ) -> dict[int, str | None]:
        """Give a portrait, by id, of each gallery entry whose photo still exists and shows it."""
        records = gallery.entries(ids=list(entries))
        sources = {
            int(id_): source
            for id_, source in zip(records.ids, records.sources, strict=True)
            if source and os.path.isfile(source)  # noqa: PTH113 - Path.is_file may raise
        }
        photos = extract_cached(self._extractor, sources.values(), cache=cache)
        return {
            id_: self.portrait(photo.path, face)
            for id_, photo in zip(sources, photos, strict=True)
            for face in photo.faces
            if PATCH_SCORE.paired(face.signature, entries[id_])[0] > _SAME_SIGNATURE
        }

    def pictures(self, path: Path, face: Face) -> Pictures:
        portrait = self.portrait(path, face)
        sighting = self._sighting(face) if portrait else None
        if sighting is None:
            return Pictures(portrait)
        recipe = self._extractor.recipe
        aligned = image_uri((recipe.picture or Sighting.crop)(sighting))
        if not len(sighting.mesh):
            return Pictures(portrait, aligned)
        texture = lift(sighting.image, sighting.mesh)
        mask = image_uri(texture.visible.astype(np.uint8) * np.uint8(255))
        visible_share = float(texture.visible.mean())
        shown = zip(recipe.patches, face.signature.visible[0], strict=False)
        drawn = [recipe.captions.get(patch.name) for patch, visible in shown if visible]
        caption = ", ".join(filter(None, drawn))
        return Pictures(
            portrait, aligned, image_uri(texture.shaded()), mask, visible_share, caption
        )

    def _sighting(self, face: Face) -> Sighting | None:
        """Find the face again, since neither a Face nor the cache keeps its mesh."""
        if self._sightings is None:
            try:
                self._sightings = self._extractor.locate(self._rgb)
            except ModelError:  # every signature came from the cache, and the models are gone
                self._sightings = []
        for sighting in self._sightings:
            if np.allclose(
                transform(sighting.landmarks, sighting.to_photo), face.landmarks, atol=2
            ):
                return sighting
        return None


def explain_score(
    probe: Signatures, entry: Signatures, matcher: BaseMatcher, recipe: Recipe
) -> Evidence:
    """Split the score of two signatures into its patches and attributes.

    With a fitted matcher, this explains the patch score that confirmed its choice.
    """
    parts = (matcher.native or Matcher()).explain(probe, entry)
    own = matcher.patch_votes(probe, entry)
    terms = np.zeros(len(parts.shared)) if own is None else own
    vote_share = (terms / (terms.sum() or 1)).tolist()
    count = int(parts.shared.sum())
    patches = recipe.patches or [
        Patch(f"patch {number + 1}", (0, 0, 1, 1)) for number in range(len(parts.shared))
    ]
    shown = [
        PatchEvidence(patch.name, patch.region, float(share) * count if shared else None, part)
        for patch, share, shared, part in zip(
            patches, parts.patches, parts.shared, vote_share, strict=True
        )
    ]
    by_votes: list[list[str]] = [[], [], []]
    if probe.attributes is not None and entry.attributes is not None:
        votes = (probe.attributes[0] > 0).astype(int) + (entry.attributes[0] > 0)
        for name, vote in zip(recipe.attribute_names, votes, strict=False):
            by_votes[vote].append(name.replace("_", " ").lower())
    neither, differing, both = by_votes
    patch_score = float(parts.patches.sum())
    has_votes = own is not None
    return Evidence(
        shown, patch_score, parts.score - patch_score, both, neither, differing, has_votes
    )
