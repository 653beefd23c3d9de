"""Makes a sorted folder's links and copies, each of which appears whole or not at all."""

import os
import shutil
import stat
from contextlib import suppress
from functools import cache as memoised
from pathlib import Path

from facesig.errors import FacesigError

_DRAFT = ".facesig-draft"
_OTHERS = {stat.S_IXGRP: stat.S_IRWXG, stat.S_IXOTH: stat.S_IRWXO}


class Placer:
    """Writes below one folder, which the caller has locked."""

    def __init__(self, top: Path) -> None:
        self._draft = top / _DRAFT
        self._draft.unlink(missing_ok=True)  # a run that was killed may have left one
        self._who_can_enter = memoised(_who_can_enter)

    def link(self, photo: Path, target: Path, *, replace: bool = False) -> None:
        made = self._draft if replace else target
        try:
            made.symlink_to(photo)
        except OSError as error:
            cause = f"{target} can't be made: {error.strerror}"
            raise FacesigError(f"{cause}. If this disk has no links, add --copy") from error
        if replace:
            made.replace(target)

    def copy(self, photo: Path, target: Path, *, replace: bool = False) -> None:
        """Copy a photo with its times, and for no more readers than the original has."""
        try:
            self._draft.touch(0o600, exist_ok=False)
            shutil.copyfile(photo, self._draft)
            facts = photo.stat()
            os.utime(self._draft, ns=(facts.st_atime_ns, facts.st_mtime_ns))
            with suppress(PermissionError):  # FAT has no modes
                self._draft.chmod(self._mode(photo, facts, target))
            if not replace and os.path.lexists(target):
                raise FacesigError(f"{target} has just been made by something else: run this again")
            self._draft.replace(target)
        except BaseException:
            self._draft.unlink(missing_ok=True)
            raise

    def _mode(self, photo: Path, facts: os.stat_result, target: Path) -> int:
        home = photo.resolve().parent if photo.is_symlink() else photo.parent
        # A photo may be private only because a folder above it is.
        newcomers = self._who_can_enter(target.parent) & ~self._who_can_enter(home)
        barred = sum(rights for entry, rights in _OTHERS.items() if newcomers & entry)
        if self._draft.stat().st_gid != facts.st_gid and not facts.st_mode & stat.S_IROTH:
            barred |= stat.S_IRWXG
        return facts.st_mode & 0o777 & ~barred


def _who_can_enter(folder: Path) -> int:
    """Give the execute bits that a folder and all those above it have."""
    bits, real = 0o111, folder.resolve()
    for one in (real, *real.parents):
        bits &= one.stat().st_mode
    return bits
