"""Tells a photo's format from its first bytes, without loading any decoder."""

import re

HEAD = 4096  # bytes that are enough to tell
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".jp2", ".pgm", ".ppm", ".pnm"}
)

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftypavi[fs]",
    "HEIC": rb"....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1)",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "PPM": rb"P[1-6f]",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
    "RAW": rb"IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|FOVb|\0MRM|....ftypcrx ",
}
_ANY = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)


def format_of(head: bytes) -> str | None:
    """Name the format of a file that begins so, or give None if it is no photo's."""
    name = found.lastgroup if (found := _ANY.match(head)) else None
    if name == "HEIC" and b"avif" in head[8 : int.from_bytes(head[:4])]:
        return "AVIF"  # they share a container, whose first box lists what it holds
    return name


def is_photo(head: bytes) -> bool:
    """Whether a file's first bytes are a photo's, even if of a kind that `decode` refuses."""
    return format_of(head) is not None
