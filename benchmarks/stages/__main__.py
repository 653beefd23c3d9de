"""Ablate each retry and each tuned constant in turn: ./run bench stages ../shared/data

A row shows what changes without it: the people who are named rightly, by kind of photo; the faces
that are found; the wrong names; the faces among dogs; the pairs of strangers in old or poor photos
that pass for one person; and the networks' time. One that can't be disabled is changed a lot.
Each network's outputs are cached, so a row computes only what it changes.
"""

import argparse
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from _tables import print_table
from stages.photos import Case, cases

from facesig import Extractor, Gallery, Matcher, Signatures
from facesig._blocks import batches
from facesig.faces.boxes import same_face
from facesig.faces.pipeline.photos import Photos
from facesig.faces.tuning import TUNED
from facesig.media.picture import Picture
from facesig.networks.engines import engine
from facesig.networks.graphs.graph import Network

NEVER = math.inf
WITHOUT: dict[str, Any] = {
    "yunet_side": 640,
    "yunet_small_photo": NEVER,
    "yunet_rerun": 0,
    "tiles_always": 0,
    "tiles_finest": 0,
    "tiles_small_face": 0,
    "tile_margin": 24,
    "tile_candidate": 0.5,
    "enough_face": 0,
    "sideways_large": 32,
    "sideways_small": 32,
    "hint": TUNED.candidate,
    "hint_side": NEVER,
    "candidate": 0.7,
    "covered_sure": 0,
    "redetection_slack": -1,
    "sure": 0,
    "yunet_context": 2.4,
    "yunet_upright": 0.8,
    "yunet_rotation_gain": 0,
    "blazeface_context": 1.6,
    "last_resort": False,
    "largest_face": 112,
    "face_context": 0.8,
    "mesh_presence": NEVER,
    "plain_presence": -NEVER,
    "mesh_agreement": NEVER,
    "profile_yaw": NEVER,
    "profile_presence": -NEVER,
    "profile_turn": 0,
    "profile_least_yaw": 0,
    "animal_side": 0,
    "animal_turn": NEVER,
    "animal_presence": -NEVER,
    "animal_blazeface": NEVER,
    "realign_yaw": NEVER,
    "realign_error": NEVER,
    "realign_coverage": 0.25,
    "settled_error": NEVER,
    "most_passes": 3,
    "least_norm": 0,
    "distinct": -NEVER,
    "smallest_crop": 0,
    "least_sharpness": 0,
    "most_clipped": NEVER,
    "eyes_clipped": 0,
    "least_range": 0,
    "least_contrast": 0,
    "most_grain": NEVER,
    "dots_blur": 0.5,
    "negative_eyes": NEVER,
    "negative_presence": -NEVER,
}
KINDS = ("plain", "profile", "covered", "tilted", "old", "poor", "scenes")
COLUMNS = (*KINDS, "found", "wrong", "dogs", "pairs")


class Memory:
    """Caches the CPU networks' outputs, and adds up the time that each call took when first run."""

    def __init__(self) -> None:
        self.seconds, self._load = 0.0, engine.load_parts

    def __call__(self, *arguments: Any, **how: Any) -> list[Network]:
        return [self._remembering(network) for network in self._load(*arguments, **how)]

    def _remembering(self, network: Network) -> Network:
        known: dict[int, tuple[Any, float]] = {}

        def run(pixels: np.ndarray, *given: np.ndarray) -> Any:
            key = hash((pixels.shape, pixels[:, 1, ::3, ::3].tobytes(), *map(bytes, given)))
            if key not in known:
                start, outputs = time.thread_time(), network(pixels, *given)
                known[key] = outputs, time.thread_time() - start
            self.seconds += known[key][1]
            return known[key][0]

        return run


def counts(extractor: Extractor, photos: Sequence[Case]) -> Counter[str]:
    seen, tally = [], Counter[str]()
    for some in batches(photos, 32):
        batch = Photos([Picture.of(case.pixels) for case in some])
        found = extractor.run(lambda pipeline, batch=batch: pipeline.extract(batch, None))
        for case, faces in zip(some, found, strict=True):
            tally["dogs"] += sum(case.kind == "dogs" and not face.flaw for face in faces)
            for person, box in case.faces:
                face = next((face for face in faces if same_face(face.box, box)), None)
                tally["found"] += bool(face)
                seen += [(case.kind, person, face.signature)] if face and person else []
    kinds, people = (np.array([one[at] for one in seen]) for at in (0, 1))
    signatures, gallery = Signatures.concat(one[2] for one in seen), Gallery()
    gallery.add(signatures[kinds == "enrolled"], labels=people[kinds == "enrolled"].tolist())
    for kind, person, name in zip(kinds, people, gallery.identify(signatures), strict=True):
        tally[kind if name == person else "wrong"] += name is not None
    worn = np.isin(kinds, ("old", "poor"))
    some, strangers = signatures[worn], people[worn, None] < people[worn]
    needed = some.calibration.thresholds("combined", some.visible[:, None], some.visible, 1)
    tally["pairs"] = int((strangers & (Matcher().scores(some, some) >= needed)).sum())
    return tally


def rows(photos: Sequence[Case], wanted: dict[str, Any], memory: Memory) -> Iterator[list[str]]:
    extractor = Extractor(device="cpu")
    usual, seconds = counts(extractor, photos), memory.seconds
    totals = Counter(case.kind for case in photos for person, _ in case.faces if person)
    totals["found"] = sum(len(case.faces) for case in photos)
    cells = (
        f"{usual[name]} of {totals[name]}" if totals[name] else usual[name] for name in COLUMNS
    )
    yield ["*as shipped*", *map(str, cells), f"{seconds:.0f} s"]
    for name, value in wanted.items():
        memory.seconds = 0
        with patch.object(TUNED, name.partition("=")[0], value):
            without = counts(extractor, photos)
        changes = (f"{without[c] - usual[c]:+}" if without[c] != usual[c] else "" for c in COLUMNS)
        yield [f"`{name}`", *changes, f"{memory.seconds / seconds - 1:+.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("only", nargs="*", help="NAME to leave out, or NAME=VALUE to try a value")
    given = parser.parse_args()
    if missing := {field.name for field in fields(TUNED)} ^ WITHOUT.keys():
        parser.error(f"say how to leave out {', '.join(sorted(missing))}")
    only = {w: float(w.partition("=")[2]) if "=" in w else WITHOUT[w] for w in given.only}
    with patch.object(engine, "load_parts", memory := Memory()):
        found = rows(list(cases(given.data)), only or WITHOUT, memory)
        print_table("The change without each", ["", *COLUMNS, "time"], found)


if __name__ == "__main__":
    main()
