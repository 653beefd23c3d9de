"""The pages of `identify` and `verify`: each face beside its match, and why they matched."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facesig._files import StrPath
from facesig.gallery import Gallery
from facesig.matcher import Scorer, as_matcher
from facesig.recipes import Extractor, Photo, main_face
from facesig.reports.evidence import Camera, Evidence, Pictures, weigh
from facesig.reports.page import write_page
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.identify import Finding, Verdict
from facesig.workflows.progress import Progress

MOST_CARDS = 500  # of each status; at about 30 kB a card, more would choke a browser


@dataclass(frozen=True)
class Card:
    """A face beside the entry that it was compared with."""

    heading: str
    status: str
    path: Path
    pictures: Pictures
    note: str = ""
    score: float | None = None
    threshold: float | None = None
    other: str | None = None
    other_portrait: str | None = None
    evidence: Evidence | None = None
    vote: float | None = None  # a fitted matcher's own score for its pick


class IdentifyReport:
    """Collects findings as they pass, then writes their page."""

    def __init__(
        self,
        gallery: Gallery,
        extractor: Extractor,
        matcher: Scorer,
        *,
        cache: SignatureCache | None = None,
    ) -> None:
        self._gallery, self._extractor = gallery, extractor
        self._matcher, self._cache = as_matcher(matcher), cache
        self._counts: Counter[str] = Counter()
        self._paths: set[Path] = set()
        self._pictured: list[tuple[Finding, Signatures | None]] = []
        self._listed: list[dict[str, object]] = []

    def collect(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        for finding in findings:
            self._counts[finding.status] += 1
            self._paths.add(finding.path)
            if finding.face and self._counts[finding.status] <= MOST_CARDS:
                self._pictured.append((finding, self._entry(finding)))
            else:
                self._listed.append(finding.to_row() | {"note": finding.note})
            yield finding

    def write(
        self,
        path: StrPath,
        *,
        about: str = "",
        notice: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        camera = Camera(self._extractor)
        entries = {f.decision.id: entry for f, entry in self._pictured if f.decision and entry}
        portraits = camera.enrolled(self._gallery, entries, self._cache)
        pictured = progress(self._pictured, "Drawing the report") if progress else self._pictured
        cards = [self._card(finding, entry, camera, portraits) for finding, entry in pictured]
        write_page(
            path,
            "identify.html",
            title="Who is in these photos",
            cards=cards,
            listed=self._listed,
            counts=self._counts,
            photos=len(self._paths),
            people=len(set(self._gallery.labels)),
            most_cards=MOST_CARDS,
            recipe=self._extractor.recipe.name,
            matcher=self._matcher.key,
            about=about,
            notice=notice,
        )

    def _entry(self, finding: Finding) -> Signatures | None:
        try:
            return self._gallery.get([finding.decision.id]) if finding.decision else None
        except ValueError:  # another process has removed it since the search
            return None

    def _card(
        self,
        finding: Finding,
        entry: Signatures | None,
        camera: Camera,
        portraits: dict[int, str | None],
    ) -> Card:
        face, decision = finding.face, finding.decision
        assert face is not None
        pictures = camera.pictures(finding.path, face)
        if decision is None:
            return Card("Unknown", finding.status, finding.path, pictures, finding.note)
        name = f"entry {decision.id}" if decision.nearest is None else str(decision.nearest)
        return Card(
            name if decision.match else "Unknown",
            finding.status,
            finding.path,
            pictures,
            finding.note,
            decision.score,
            decision.threshold if np.isfinite(decision.threshold) else None,
            "enrolled" if decision.match else f"nearest, but no match: {name}",
            portraits.get(decision.id),
            weigh(face.signature, entry, self._matcher, self._extractor.recipe) if entry else None,
            decision.vote,
        )


def write_verdict(
    path: StrPath, verdict: Verdict, a: Photo, b: Photo, extractor: Extractor, matcher: Scorer
) -> None:
    """Write the page of one comparison."""
    camera = Camera(extractor)
    heading, status = {
        True: ("The same person", "match"),
        False: ("Different people", "different"),
        None: ("Can't tell", "unclear"),
    }[verdict.same]
    first, second = (main_face(photo.faces, always=True) for photo in (a, b))
    matcher, evidence = as_matcher(matcher), None
    if first and second and verdict.same is not None:
        evidence = weigh(first.signature, second.signature, matcher, extractor.recipe)
    card = Card(
        heading,
        status,
        a.path,
        camera.pictures(a.path, first) if first else Pictures(),
        verdict.reason or "",
        verdict.score,
        verdict.threshold,
        b.path.name,
        camera.portrait(b.path, second) if second else None,
        evidence,
    )
    write_page(
        path,
        "verify.html",
        title="Is this the same person?",
        card=card,
        paths=(a.path, b.path),
        recipe=extractor.recipe.name,
        matcher=matcher.key,
    )
