"""FAISS's readers and writers, through which an index goes to any file-like object."""

import io
from collections.abc import Callable
from typing import Any

from facesig._blocks import slices
from facesig.compat.faiss._rules import Partial
from facesig.gallery.faiss_file import COUNT, FLAT_KINDS, HEADER, MAP_KINDS

_BLOCK = 1 << 20


class PyCallbackIOWriter(Partial):
    """Hands an index's bytes to a function, such as a file's `write`, `bs` at a time."""

    def __init__(self, callback: Callable[[bytes], object], bs: int = _BLOCK) -> None:
        self._callback, self.bs = callback, bs

    def _write(self, data: Any) -> None:
        view = memoryview(data)
        view = view.cast("B") if view.nbytes else view[:0]
        for block in slices(len(view), self.bs):
            self._callback(view[block].tobytes())


class PyCallbackIOReader(Partial):
    """Takes an index's bytes from a function, such as a file's `read`, `bs` at a time."""

    def __init__(self, callback: Callable[[int], bytes], bs: int = _BLOCK) -> None:
        self._callback, self.bs = callback, bs

    def _index(self) -> io.BytesIO:
        """Read exactly one index, since a pipe may stay open. Nothing is checked here."""
        file = io.BytesIO()
        header = self._take(HEADER.size, file)
        if mapped := header[:4] in MAP_KINDS:
            header = self._take(HEADER.size, file)
        if header[:4] in FLAT_KINDS.values():
            for item_size in (4, 8) if mapped else (4,):
                self._take(item_size * int.from_bytes(self._take(COUNT.size, file), "little"), file)
        file.seek(0)
        return file

    def _take(self, size: int, file: io.BytesIO) -> bytes:
        """Copy up to `size` bytes, and give the first few. A corrupt size allocates nothing."""
        start = file.tell()
        while (left := start + size - file.tell()) > 0:
            if not file.write(self._callback(min(left, self.bs))):
                break
        return file.getbuffer()[start : start + HEADER.size].tobytes()


class BufferedIOWriter(PyCallbackIOWriter):
    def __init__(self, writer: PyCallbackIOWriter, bsz: int = _BLOCK) -> None:
        super().__init__(writer._callback, writer.bs)


class BufferedIOReader(PyCallbackIOReader):
    def __init__(self, reader: PyCallbackIOReader, bsz: int = _BLOCK) -> None:
        super().__init__(reader._callback, reader.bs)
