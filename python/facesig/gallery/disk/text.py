"""Turns labels and origins into the JSON of the text file, and back."""

import json
from collections.abc import Iterable, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from facesig.gallery.disk.columns import SPAN, Array
from facesig.gallery.records import Label, Objects

_quoted = json.JSONEncoder(ensure_ascii=False).encode


def label_bytes(label: Label | None) -> bytes:
    if isinstance(label, str):  # it may hold the undecodable bytes of a file's name
        return _quoted(label).encode(errors="surrogatepass")
    return b"null" if label is None else b"%d" % label


def origin_bytes(source: str | None, digest: str | None) -> bytes:
    return b"[%b,%b]" % (label_bytes(source), label_bytes(digest))


def spans_of(pieces: Sequence[bytes], start: int) -> Array:
    """Give the spans of pieces that are written one after another from `start`."""
    sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
    spans = np.empty(len(pieces), SPAN)
    spans["start"], spans["size"] = start + sizes.cumsum() - sizes, sizes
    spans["checksum"] = list(map(crc32, pieces))
    return spans


def pieces_at(text: memoryview, spans: Array) -> list[bytes]:
    """Give the bytes of each span, and none for one that fails its checksum."""
    return [
        piece if crc32(piece := text[start : start + size].tobytes()) == checksum else b""
        for start, size, checksum in spans.tolist()
    ]


def parse(pieces: Iterable[bytes]) -> list[Any]:
    values: list[Any] = json.loads((b"[%b]" % b",".join(pieces)).decode(errors="surrogatepass"))
    return values


def objects(values: Iterable[Any]) -> Objects:
    return np.fromiter(values, object)
