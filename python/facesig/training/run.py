"""What training runs share: a folder that is never overwritten, and a test on unseen people."""

import atexit
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facesig import _outputs
from facesig.decision import reaches
from facesig.decision.fit import fit_calibration
from facesig.gallery import is_gallery
from facesig.matcher import PATCH_SCORE
from facesig.recipes.trained import CALIBRATION, write_calibration
from facesig.signatures import Signatures

_SCRATCH = ".facesig-unfinished"
_FALSE_MATCH_RATE = 0.01

logger = logging.getLogger(__name__)


def refuse_taken(out: Path, *records: str) -> None:
    """Refuse a folder that is a gallery, or that holds one of these files."""
    if is_gallery(out):
        raise FileExistsError(f"{out} is a gallery: train into another folder")
    for record in records:
        if (out / record).exists():
            raise FileExistsError(
                f"{out} already holds a trained {record}, which galleries may depend on: "
                "train into another folder, or delete that one"
            )


@contextmanager
def unfinished(out: Path, record: str, *weights: str) -> Iterator[Path]:
    """Give a private folder in `out` for faces and checkpoints. It is kept if the block fails.

    Args:
        record: the file that marks `out` as finished.
        weights: the other files that the block writes. Only an unfinished run's are replaced.
    """
    scratch = out / _SCRATCH
    refuse_taken(out, record, *(() if scratch.is_dir() else weights))
    _outputs.refuse_foreign(out / CALIBRATION, _outputs.CALIBRATION)
    out.mkdir(parents=True, exist_ok=True)
    scratch.mkdir(mode=0o700, exist_ok=True)
    try:
        yield scratch
    except BaseException:
        if not any((out / name).exists() for name in weights):
            with suppress(OSError):
                scratch.rmdir()  # only if there is nothing to resume
        raise
    try:
        shutil.rmtree(scratch)
    except PermissionError:  # Windows deletes no file that the caller's arrays still map
        atexit.register(shutil.rmtree, scratch.absolute(), ignore_errors=True)


def recognition(signatures: Signatures, people: NDArray[np.intp]) -> dict[str, float]:
    """Give rank-1 and the true match rate at 1% FMR, with each person's first photo enrolled."""
    enrolled = np.unique(people, return_index=True)[1]
    probes = np.setdiff1d(np.arange(len(people)), enrolled)
    scores = PATCH_SCORE.scores(signatures[probes], signatures[enrolled])
    same = people[probes, None] == people[enrolled]
    refused = np.quantile(scores[~same], 1 - _FALSE_MATCH_RATE, method="higher")
    threshold = float(np.nextafter(refused, np.float32(np.inf)))
    best_other = np.where(same, -np.inf, scores).max(axis=1)
    return {
        "rank1": float((scores[same] > best_other).mean()),
        "true_match_rate": float(reaches(scores[same], threshold).mean()),
    }


def calibrate_into(out: Path, signatures: Signatures, people: NDArray[np.intp]) -> bool:
    """Write thresholds from people that training never saw. Too few of them give none."""
    try:
        calibration = fit_calibration(signatures, people)
    except ValueError as error:
        logger.warning("%s has no thresholds until you run `facesig calibrate`: %s", out, error)
        (out / CALIBRATION).unlink(missing_ok=True)
        return False
    write_calibration(out, calibration)
    return True
