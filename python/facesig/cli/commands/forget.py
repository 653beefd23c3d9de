"""`facesig forget`: erase people from a gallery and from the cache."""

from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.gallery import Gallery

PANEL = "Gallery"


def command(
    folder: _gallery.Folder,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME...", help="The people to erase; `nobody` for all faces so tagged."
        ),
    ] = None,
    ids: Annotated[
        list[int] | None,
        typer.Option(
            "--id", metavar="ID", help="Erase one entry, as `list --photos` numbers them."
        ),
    ] = None,
    damaged: Annotated[
        bool, typer.Option("--damaged", help="Repair or erase the entries that `check` lists.")
    ] = False,
    format: options.Format = "table",
) -> None:
    """Erase people's signatures, names and photo paths, and every cached photo that shows them.

    No photo is deleted. Exports, sorted folders and saved matchers stay too: delete or refit those.
    """
    from facesig.workflows.cache import SignatureCache
    from facesig.workflows.people.forgetting import forget

    if not (names or ids or damaged):
        raise typer.BadParameter("give a NAME, --id or --damaged")
    removed, purged = forget(
        Gallery.open(folder), names or [], ids or [], damaged=damaged, cache=SignatureCache()
    )
    if format == "table":
        erased = _gallery.counted(removed, "entry", "entries")
        output.note(f"erased {erased} from {folder}, and {purged:,} from the cache")
    else:
        output.write_record({"removed": removed, "purged": purged}, format)
