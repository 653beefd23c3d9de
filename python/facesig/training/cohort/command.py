"""The command that fits a shipped calibration."""

from pathlib import Path
from typing import Annotated

import typer

from facesig.decision.fit import SMALLEST


def calibration(
    lfw: Annotated[Path, typer.Argument(help="All of LFW: a folder for each person.")],
    utkface: Annotated[Path, typer.Option(help="The folder of UTKFace's crops.")],
    exclude: Annotated[Path, typer.Option(help="A folder of LFW people to keep for tests.")],
    one_camera: Annotated[list[Path], typer.Option(help="People photographed in one place.")],
    out: Annotated[Path, typer.Option(help="The recipe's folder.")],
    work: Annotated[Path, typer.Option(help="Keeps the signatures, so that a second run resumes.")],
    fgnet: Annotated[Path | None, typer.Option(help="The folder of FG-NET's photos.")] = None,
    fiw: Annotated[
        Path | None, typer.Option(help="Families in the Wild: a folder for each family.")
    ] = None,
    level_on: Annotated[
        Path | None,
        typer.Option(help="Set the level on these people, for a recipe that one camera misleads."),
    ] = None,
    smallest: Annotated[
        int,
        typer.Option(min=1, help="A smaller gallery gets the thresholds of one of this size."),
    ] = SMALLEST,
    choice: Annotated[
        list[str] | None,
        typer.Option(help="Patches, as for --patches, that get thresholds of their own."),
    ] = None,
    every: Annotated[int, typer.Option(min=1, help="Take every Nth of the cohort.")] = 1,
) -> None:
    """Fit the offsets and the thresholds for the weights in --out."""
    from facesig.recipes import Extractor
    from facesig.recipes.trained import write_calibration
    from facesig.training.cohort.fit import fit_on_public_faces
    from facesig.workflows.cache import SignatureCache

    sets = lfw, utkface, fgnet, fiw, exclude, one_camera
    cache = SignatureCache(work / "signatures", megabytes=20_000)
    fitted = fit_on_public_faces(
        Extractor(out),
        cache,
        *sets,
        level_on=level_on,
        smallest=smallest,
        choices=choice or (),
        every=every,
    )
    write_calibration(out, fitted)
