"""`facesig serve`: answer DeepStack's face requests from a gallery."""

import os
from contextlib import closing
from typing import Annotated

import typer

from facesig.cli import options
from facesig.cli.commands import _gallery
from facesig.gallery import Gallery, is_gallery

PANEL = "Recognise"


@options.with_extraction(without=["no_cache"])
def command(
    folder: _gallery.NewFolder,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="Where to listen. Any address but loopback needs a key in `FACESIG_API_KEY`.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 5000,
    threshold: options.Threshold = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Serve a gallery over HTTP, to Double Take, Home Assistant and DeepStack's other clients.

    A photo of a photo passes, so never open a lock with this alone.
    """
    from facesig.server import Access, FaceService, access, limits, serve
    from facesig.workflows.people.recipe_source import remember

    # Bad options are refused before a new folder is made.
    allowed = Access(host, os.environ.get(access.KEY_VARIABLE))
    with Gallery.open(folder) if is_gallery(folder) else Gallery() as known:
        extractor = _gallery.extractor_for(known, extraction)
    with Gallery.open(folder, create=True, timeout=limits.WRITE_SECONDS) as gallery:
        if extraction.recipe is not None:
            remember(folder, extraction.recipe)
        with closing(FaceService(gallery, extractor, threshold)) as service:
            serve(service, allowed, port)
