"""`facesig reshard`: change the number of a gallery's shards."""

from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery

PANEL = "Gallery"


def command(
    folder: _gallery.Folder,
    shards: Annotated[int, typer.Argument(metavar="N", min=1, help="How many it is to have.")],
    ray: _gallery.Ray = None,
    format: options.Format = "table",
) -> None:
    """Change the number of a sharded gallery's shards. It needs room for a second copy.

    Searches go on meanwhile. If it is interrupted, the gallery is as it was.
    """
    from facesig.gallery.sharded.store import ShardedStore

    if ray is None:
        ShardedStore.open(folder).reshard(shards)
    else:
        from facesig.distributed import ShardedGallery

        with ShardedGallery.open(folder, address=ray) as gallery:
            gallery.reshard(shards)
    if format == "table":
        output.note(f"{folder} has {_gallery.counted(shards, 'shard')}")
    else:
        output.write_record({"shards": shards}, format)
