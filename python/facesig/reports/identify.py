"""The pages of `identify` and `verify`: each face beside its match, and why they matched."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig.decision.naming import NOBODY
from facesig.gallery import Decision, Gallery
from facesig.matcher import Scorer, as_matcher
from facesig.recipes import Extractor, Photo, main_face
from facesig.reports.evidence import Evidence, FaceCropper, Pictures, explain_score
from facesig.reports.page import write_page
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.groups import Member, grouped
from facesig.workflows.identify import Finding, Verdict, by_person
from facesig.workflows.progress import Progress, silent

MOST_CARDS = 500  # of each status; at about 30 kB a card, more would choke a browser
_ALL_OPEN = 24  # cards; a page with more shows thumbnails, which open their cards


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


class Section(NamedTuple):
    """The faces under one heading: a known person's, a tie's, a stranger's, or the rest."""

    heading: str
    status: str
    findings: list[Finding]
    stranger: bool = False


class IdentifyReport:
    """Writes findings by person, the weakest matches first, and the unknown faces in groups."""

    def __init__(
        self,
        gallery: Gallery,
        extractor: Extractor,
        matcher: Scorer,
        *,
        threshold: float | None = None,
        cache: SignatureCache | None = None,
    ) -> None:
        self._gallery, self._extractor = gallery, extractor
        self._matcher, self._threshold, self._cache = as_matcher(matcher), threshold, cache

    def write(
        self,
        path: StrPath,
        findings: Sequence[Finding],
        *,
        about: str = "",
        notice: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        named, unknown = _named(findings), self._unknown(findings)
        # Sorted by photo, so that each is decoded once.
        pictured = sorted(
            (*_round_robin(named), *_round_robin(unknown)), key=lambda one: str(one.path)
        )
        cropper, entries = FaceCropper(self._extractor), [self._entry(one) for one in pictured]
        pairs = list(zip(pictured, entries, strict=True))
        by_id = {one.decision.id: entry for one, entry in pairs if one.decision and entry}
        portraits = cropper.enrolled(self._gallery, by_id, self._cache)
        folded, cards, thumbnails = len(pictured) > _ALL_OPEN, {}, {}
        for finding, entry in (progress or silent)(pairs, "Drawing the report"):
            cards[finding.face] = self._card(finding, entry, cropper, portraits)
            if folded and finding.face:
                thumbnails[finding.face] = cropper.portrait(finding.path, finding.face, side=72)
        ordered = [one for section in (*named, *unknown) for one in section.findings]
        write_page(
            path,
            "identify.html",
            title="Who is in these photos",
            sections=[*named, *unknown],
            cards=cards,
            thumbnails=thumbnails,
            weakest_open=len(named) <= _ALL_OPEN,
            listed=[one for one in ordered if one.face not in cards]
            + [one for one in findings if one.face is None],
            counts=Counter(finding.status for finding in findings),
            photos=len({finding.path for finding in findings}),
            people=len(set(self._gallery.labels) - {NOBODY}),
            recipe=self._extractor.recipe.name,
            matcher=self._matcher.key,
            about=about,
            notice=notice,
        )

    def _unknown(self, findings: Sequence[Finding]) -> list[Section]:
        """Give the ties by their two people, the strangers in groups, and then the rest."""
        faces, ties, nobody = {}, defaultdict(list), []
        for one in findings:
            if not one.face or one.status != "unknown":
                continue
            if one.decision and one.decision.rival is not None:
                ties[_either(one.decision)].append(one)
            elif one.decision and one.decision.nobody:
                nobody.append(one)
            else:
                faces[one.face] = one
        members = [Member(one.path, face) for face, one in faces.items()]
        try:
            groups, alone = grouped(members, self._gallery, self._threshold, name=False)
        except ValueError:  # the gallery has no calibration for the patch score
            groups, alone = [], members
        sections = [Section(people, "unknown", own) for people, own in sorted(ties.items())]
        sections += [
            Section(f"Stranger {g.number + 1}", "unknown", [faces[m.face] for m in g.members], True)
            for g in groups
        ]
        rest = sorted((faces[member.face] for member in alone), key=lambda one: -one.margin)
        sections.append(Section("Seen once, or too poor to tell", "unknown", rest))
        sections.append(Section("Tagged as nobody", "unknown", nobody))
        return [section for section in sections if section.findings]

    def _entry(self, finding: Finding) -> Signatures | None:
        try:
            return self._gallery.get([finding.decision.id]) if finding.decision else None
        except ValueError:  # another process has removed it since the search
            return None

    def _card(
        self,
        finding: Finding,
        entry: Signatures | None,
        cropper: FaceCropper,
        portraits: dict[int, str | None],
    ) -> Card:
        face, decision = finding.face, finding.decision
        assert face is not None
        pictures = cropper.pictures(finding.path, face)
        if decision is None:
            return Card("Unknown", finding.status, finding.path, pictures, finding.note)
        name = f"entry {decision.id}" if decision.nearest is None else str(decision.nearest)
        heading, status, caption = "Unknown", "unknown", f"nearest, but no match: {name}"
        if decision.match:
            heading, status, caption = name, "match", "enrolled"
        elif decision.rival is not None:
            heading, status, caption = _either(decision), "tie", name
        elif decision.nobody:
            heading, caption = "Nobody", "tagged as nobody"
        return Card(
            heading,
            status,
            finding.path,
            pictures,
            finding.note,
            decision.score,
            decision.threshold if np.isfinite(decision.threshold) else None,
            caption,
            portraits.get(decision.id),
            explain_score(face.signature, entry, self._matcher, self._extractor.recipe)
            if entry
            else None,
            decision.vote,
        )


def _either(tie: Decision) -> str:
    return " or ".join(sorted([str(tie.nearest), str(tie.rival)]))


def _named(findings: Sequence[Finding]) -> list[Section]:
    sections = [Section(str(label), "match", own) for label, own in by_person(findings).items()]
    nameless = [
        f for f in findings if f.status == "match" and f.decision and f.decision.label is None
    ]
    nameless.sort(key=lambda finding: finding.margin)
    return sections + [Section("Entries without a label", "match", nameless)] * bool(nameless)


def _round_robin(sections: Sequence[Section]) -> Iterator[Finding]:
    """Choose the faces that get cards: one from each section in turn, up to the limit."""
    turns = zip_longest(*(section.findings for section in sections))
    return islice(filter(None, chain.from_iterable(turns)), MOST_CARDS)


def write_verdict(
    path: StrPath, verdict: Verdict, a: Photo, b: Photo, extractor: Extractor, matcher: Scorer
) -> None:
    """Write the page of one comparison."""
    cropper = FaceCropper(extractor)
    heading, status = {
        True: ("The same person", "match"),
        False: ("Different people", "different"),
        None: ("Can't tell", "unclear"),
    }[verdict.same]
    first, second = (main_face(photo.faces, always=True) for photo in (a, b))
    matcher, evidence = as_matcher(matcher), None
    if first and second and verdict.same is not None:
        evidence = explain_score(first.signature, second.signature, matcher, extractor.recipe)
    card = Card(
        heading,
        status,
        a.path,
        cropper.pictures(a.path, first) if first else Pictures(),
        verdict.reason or "",
        verdict.score,
        verdict.threshold,
        b.path.name,
        cropper.portrait(b.path, second) if second else None,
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
