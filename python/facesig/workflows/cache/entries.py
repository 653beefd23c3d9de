"""Turns a photo's faces into the bytes of a cache entry, and back.

An entry is a line of JSON, and then each face's features and attributes as float32. If the recipe
`verifies`, a tail follows, so that a whole cache can be searched without parsing any JSON: each
face's flags, the number of attributes, and a hash of the feature space.
"""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from facesig._arrays import Ids
from facesig.recipes import Face, Recipe
from facesig.signatures import Signatures, Space, trusted

NO_FACES = b"[]\n"

_MARK_BYTES, _COUNT_BYTES = 12, 4


def pack(faces: Sequence[Face], recipe: Recipe) -> bytes:
    header, numbers, tail = [], [], []
    for face in faces:
        signature = face.signature
        header.append([face.to_record(), signature.space[1:], signature.visible[0].tolist()])
        numbers.append(signature.features.astype("<f4").tobytes())
        if signature.attributes is not None:
            numbers.append(signature.attributes.astype("<f4").tobytes())
    if faces and recipe.verifies:
        space = faces[0].signature.space
        tail = [face.signature.visible.tobytes() for face in faces]
        tail += [space.attributes.to_bytes(_COUNT_BYTES), mark_of(space)]
    return b"".join([json.dumps(header).encode(), b"\n", *numbers, *tail])


def unpack(packed: bytes, recipe: Recipe) -> list[Face]:
    header, _, body = packed.partition(b"\n")
    numbers = np.frombuffer(body, "<f4", len(body) // 4)
    faces = []
    for record, (patches, width, attributes), visible in json.loads(header):
        middle, end = patches * width, patches * width + attributes
        signature = trusted(
            numbers[:middle].reshape(1, patches, width),
            np.array([visible]),
            numbers[None, middle:end] if attributes else None,
            recipe.name,
            recipe.calibration,
        )
        faces.append(Face.from_record(record, signature, recipe))
        numbers = numbers[end:]
    return faces


def mark_of(space: Space) -> bytes:
    """Give the bytes that end every entry whose patches can be searched in this space."""
    return hashlib.sha256(ascii(space[:3]).encode()).digest()[:_MARK_BYTES]


def patches_of(entries: Sequence[bytes], space: Space) -> tuple[Signatures, Ids]:
    """Give the faces in entries that end with the space's mark, and the entry of each.

    A face that was too poor to name has all its patches hidden. Here they are all visible.
    """
    recipe, patches, numbers, _ = space
    size, features, flags, owners = 4 * patches * numbers, [], [], []
    for number, entry in enumerate(entries):
        start, end = entry.index(b"\n") + 1, len(entry) - _MARK_BYTES - _COUNT_BYTES
        step = size + 4 * int.from_bytes(entry[end : end + _COUNT_BYTES])
        count = (end - start) // (step + patches)
        for at in range(start, start + count * step, step):
            features.append(entry[at : at + size])
            owners.append(number)
        flags.append(entry[end - count * patches : end])
    vectors = np.frombuffer(b"".join(features), "<f4").reshape(-1, patches, numbers)
    visible = np.frombuffer(b"".join(flags), np.bool_).reshape(-1, patches).copy()
    poor = np.flatnonzero(~visible.any(axis=1))
    visible[poor] = np.isfinite(vectors[poor]).all(axis=2)
    return trusted(vectors, visible, None, recipe, None), np.array(owners, np.int64)
