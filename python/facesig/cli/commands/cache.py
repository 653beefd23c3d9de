"""`facesig cache`: show or clear the signature cache."""

from typing import Annotated

import typer

from facesig.cli import options, output

PANEL = "Set-up"


def command(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete every cached signature. Models are kept.")
    ] = False,
    format: options.Format = "table",
) -> None:
    """Show or clear the cache of signatures, which makes a second run over photos quick."""
    from facesig.workflows.cache import SignatureCache

    cache = SignatureCache()
    if clear:
        cache.clear()
    record = {
        "folder": cache.folder,
        "entries": len(cache),
        "megabytes": cache.size / 1e6,
        "limit_megabytes": cache.megabytes,
    }
    output.write_record(record, format)
