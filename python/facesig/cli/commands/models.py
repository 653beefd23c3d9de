"""`facesig models`: list the pretrained models, and fetch them."""

from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.errors import ModelError

PANEL = "Set-up"

_TABLE = ("name", "status", "licence", "file", "source")


def command(
    download: Annotated[
        bool, typer.Option("--download", help="Fetch the missing ones now, to work offline later.")
    ] = False,
    format: options.Format = "table",
) -> None:
    """List the pretrained models: where each comes from, its licence, and whether it is here."""
    from facesig.networks.models import MODELS

    rows, failed = [], False
    for model in MODELS.values():
        try:
            path = model.path() if download else model.find()
            status = "ready" if path else "missing"
        except ModelError as error:
            output.error(str(error))
            path, status, failed = None, "failed", True
        rows.append(
            {
                "name": model.name,
                "status": status,
                "licence": model.licence,
                "file": model.file,
                "source": str(model.source),
                "path": path,
                "sha256": model.sha256,
                "preprocessing": model.preprocessing,
            }
        )
    output.write_rows(rows, format, _TABLE if format == "table" else list(rows[0]))
    if format == "table":
        output.note(
            "facesig's own attribute head was trained on CelebA, whose terms are non-commercial. "
            "--no-attributes leaves it out."
        )
    if failed:
        raise typer.Exit(1)
