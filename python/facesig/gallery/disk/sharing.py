"""Lets many threads and processes read a gallery's folder while one of them writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facesig._files import StrPath, sync_folder
from facesig.errors import GalleryError
from facesig.gallery.disk import catalogue
from facesig.gallery.disk.locks import Lock
from facesig.gallery.folder import CATALOGUE, MANIFEST, is_gallery

# What an interrupted creation, a fresh volume or a file manager leaves in an empty folder.
_IGNORED_FILES = {
    catalogue.DRAFT,
    f"{MANIFEST}.new",
    "write.lock",
    "write.gate",
    "lost+found",
    ".DS_Store",
}
_NESTED_WAIT = 10  # seconds; the writer ahead may be waiting for the search that we are in


class FolderStore(ABC):
    """A store in a folder. It holds no lock between calls, so it may be forked and copied."""

    def __init__(self, folder: Path, timeout: float | None) -> None:
        self._folder, self._timeout = folder, timeout
        self._closed = False
        self._writing = Lock(folder, "write")
        self._searching = Lock(folder, "search")
        # Long reads have their own, so that searches go on while a removal waits for an export.
        self._scanning = Lock(folder, "scan")

    @property
    def path(self) -> Path:
        return self._folder

    @abstractmethod
    def _initialise(self) -> None:
        """Make the empty folder a gallery, wholly or not at all."""

    def _find(self, path: StrPath, create: bool) -> None:
        """Make sure that the folder, which the caller named `path`, is a gallery's."""
        folder = self._folder
        with self._reporting_errors("open"):
            if create and not is_gallery(folder):
                self._create()
            if not folder.exists():
                raise GalleryError(f"there is no gallery at {path}: it does not exist")
            if folder.is_dir():
                next(folder.iterdir(), None)  # say so if it can't be read
            if not is_gallery(folder):
                raise GalleryError(f"{path} is not a gallery: it has no {CATALOGUE}")

    def _create(self) -> None:
        folder = self._folder
        if folder.exists() and not folder.is_dir():
            raise GalleryError(f"{folder} is a file, but a gallery is a folder")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if {path.name for path in folder.iterdir()} - _IGNORED_FILES and not is_gallery(folder):
            raise GalleryError(f"{folder} is not a gallery, and is not empty: name a new folder")
        with self._writing.hold(alone=True, timeout=self._timeout):
            if not is_gallery(folder):
                folder.chmod(0o700)
                self._initialise()
                sync_folder(folder)
                sync_folder(folder.parent)
                # Make every lock's files now, before a backup run by root could come to own some.
                with self._without_readers():
                    pass

    def _require_open(self) -> None:
        if self._closed:
            raise GalleryError(f"the gallery {self._folder} is closed: open it again")

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        timeout = _NESTED_WAIT if self._searching.shared else self._timeout
        notice = f"waiting for another writer of {self._folder}"
        with self._writing.hold(alone=True, timeout=timeout, notice=notice):
            yield

    @contextmanager
    def _without_readers(self) -> Iterator[None]:
        """Wait for all who are reading, and keep new readers out."""
        if self._searching.shared:
            raise GalleryError(f"{self._folder} can't be changed from within a search of it")
        notice = f"waiting for an export or a check of {self._folder}"
        with (
            self._scanning.hold(alone=True, timeout=self._timeout, notice=notice),
            self._searching.hold(alone=True, timeout=self._timeout),
        ):
            yield

    @contextmanager
    def _reporting_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            missing = isinstance(error, FileNotFoundError) and error.filename
            if missing and (path := Path(missing)).parent == self._folder:
                raise catalogue.damaged(self._folder, f"{path.name} is missing") from error
            reason = error.strerror or error
            raise GalleryError(f"can't {verb} the gallery {self._folder}: {reason}") from error
