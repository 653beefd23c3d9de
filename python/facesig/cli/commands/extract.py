"""`facesig extract`: save the signatures, and the aligned crops, of the faces in photos."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from facesig import _outputs
from facesig.cli import options, output
from facesig.errors import FacesigError

PANEL = "Recognise"

_COLUMNS = ("path", "status", "row", "box", "confidence", "yaw", "pitch", "roll", "reason")


def _archive(path: Path | None) -> Path | None:
    return options.writable_as(_outputs.SIGNATURES, path)


@options.with_extraction()
def command(
    photos: options.Photos,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", callback=_archive, help="Where to save the signatures."),
    ] = None,
    crops: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder for aligned crops, laid out as the photos."),
    ] = None,
    crop_size: Annotated[int, typer.Option(min=16, max=1024, help="A crop's side.")] = 112,
    main_only: Annotated[
        bool, typer.Option("--main-only", help="Take only the main face of each photo.")
    ] = False,
    no_detect: Annotated[
        bool, typer.Option("--no-detect", help="Take each image as the crop of one face.")
    ] = False,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Save the signatures of the faces in photos, or their aligned crops."""
    from facesig.recipes import Face
    from facesig.workflows.photos.extraction import extract_cached
    from facesig.workflows.photos.saving import CropFolder, save_faces

    if not (out or crops):
        raise typer.BadParameter("give --out FILE.npz, --crops DIR, or both")
    paths = options.found_photos(photos, exclude)
    extractor = extraction.extractor(detect=not no_detect)
    folder = crops and CropFolder(crops, photos, size=crop_size)
    extracted = extract_cached(
        extractor,
        paths,
        cache=extraction.cache(),
        limit=1 if main_only else None,
        progress=output.track,
    )
    found: list[tuple[Path, Face]] = []

    def rows() -> Iterator[dict[str, Any]]:
        for photo in extracted:
            if folder:
                folder.write(photo)
            row = dict.fromkeys((*_COLUMNS, "covered", "attributes")) | {"path": photo.path}
            if not photo.faces:
                status = "no-face" if photo.error is None else "unreadable"
                yield row | {"status": status, "reason": photo.error}
            for face in photo.faces:
                yield row | {
                    "status": "face",
                    "row": len(found),
                    "box": [round(edge) for edge in face.box],
                    "confidence": round(face.confidence, 3),
                    **{
                        axis: round(getattr(face.pose, axis), 1)
                        for axis in ("yaw", "pitch", "roll")
                    },
                    "reason": face.flaw,
                    "covered": face.covered,
                    "attributes": {name: round(p, 3) for name, p in face.probabilities.items()},
                }
                found.append((photo.path, face))

    output.write_rows(rows(), format, _COLUMNS)
    if not found:
        raise FacesigError("no face was found, so nothing was written")
    if out:
        save_faces(out, found)
    places = " and ".join(str(place) for place in (out, crops) if place)
    output.note(f"wrote {len(found)} face{'s' * (len(found) != 1)} to {places}")
