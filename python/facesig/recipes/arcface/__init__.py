"""The user's own ONNX embedder, such as ArcFace, AdaFace or EdgeFace."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from facesig.errors import FormatError, GalleryError, ModelError
from facesig.recipes import sface
from facesig.recipes.arcface.embedder import Embedder, inspect
from facesig.recipes.arcface.encoder import load
from facesig.recipes.arcface.options import Options, spelt
from facesig.recipes.recipe import Recipe
from facesig.recipes.sface.regions import PATCHES
from facesig.recipes.trained import CALIBRATION, RECORD, write_record

_USUAL_FILE = "w600k_r50.onnx"
_FILE_IN_FOLDER = "model.onnx"
# The channel order of published files, by the start of their sha256.
_KNOWN = {
    "4c06341c33c2": "rgb",  # InsightFace's w600k_r50
    "9cc6e4a75f0e": "rgb",  # w600k_mbf
    "4ab1d6435d63": "rgb",  # glintr100
    "a7933ea53301": "rgb",  # AuraFace v1, whose file is also called glintr100
    "fb143eea0783": "rgb",  # SFace
}
_NAME = re.compile(
    r"arcface-(?P<digest>\w+)(-(?P<channels>rgb|bgr))?(-range(?P<range>.+?))?(-whole)?"
    r"(-(?P<realign>realign)-\w+)?"
)


def recipe(source: Path | None = None, *words: str) -> Recipe:
    """Give the recipe of an ONNX file, or of a folder with `model.onnx` and `recipe.json`.

    `words` are the options that followed its name. It has no calibration: thresholds depend on the
    weights, so `facesig calibrate` must find them.
    """
    if source is None:
        source, words = _usual_file(), ("rgb",)
    embedder, recorded = _open(source)
    options = _complete(source, embedder, recorded | Options.parse(words))
    if (source / CALIBRATION).is_file():
        _check_calibration(source, embedder, options, recorded)
    head = sface.recipe() if options.realign else None
    return Recipe(
        name=_name(embedder, options, recorded),
        load=partial(load, embedder, options),
        version=f"3-{head.version}" if head else "3",
        patches=PATCHES if embedder.cells else PATCHES[:1],
        models=head.models if head else (),
        concurrent=True,
        takes_arrays=True,
        verifies=True,
    )


def copy(source: Path, words: Sequence[str], folder: Path) -> None:
    """Put a network into a folder that is about to be calibrated. It keeps its recipe string."""
    embedder, recorded = _open(source)
    options = _complete(source, embedder, recorded | Options.parse(words))
    if source.resolve() != folder.resolve():
        shutil.copyfile(embedder.path, folder / _FILE_IN_FOLDER)
        for part in embedder.side_files:
            (folder / part).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(embedder.path.parent / part, folder / part)
    options = options._replace(channels=_named_channels(embedder, options, recorded))
    write_record(folder / RECORD, {"recipe": "arcface", **options.record()})


def enrolled_options(source: Path, words: Sequence[str], enrolled: str) -> Sequence[str]:
    """Complete a network's options with those that made the signatures of recipe `enrolled`.

    Raises:
        GalleryError: an earlier release made those signatures, and misread the network.
    """
    embedder, recorded = _open(source)
    if not (parts := _NAME.fullmatch(enrolled)) or parts["digest"] != embedder.digest:
        return words
    given = recorded | Options.parse(words)
    theirs = Options.parse(filter(None, parts.group("channels", "range", "realign")))
    channels = theirs.channels or _default_channels(embedder)
    options = Options(
        given.channels or channels,
        given.range or theirs.range,
        given.realign or (None if words or source.is_dir() else theirs.realign),
    )
    complete = _complete(source, embedder, options)
    as_released = enrolled in (f"arcface-{embedder.digest}{end}" for end in ("", "-rgb", "-bgr"))
    if as_released and _was_misread(embedder, complete):
        fault = (
            "left out its last layers"
            if complete.range == embedder.released_range
            else f"gave it pixels in {spelt(embedder.released_range)}"
        )
        raise GalleryError(
            f"these signatures are wrong: the facesig that made them misread {embedder.path}, and "
            f"{fault}. Enrol the photos again, into a new gallery: `facesig enroll NEW_GALLERY "
            f"PHOTOS --recipe {_spelling(embedder, options)}`"
        )
    return options.words()


def _open(source: Path) -> tuple[Embedder, Options]:
    """Give the network, and the options that its folder records."""
    recorded = Options.read(source / RECORD) if source.is_dir() else Options()
    if not (path := source / _FILE_IN_FOLDER if source.is_dir() else source).is_file():
        raise ModelError(f"there is no file {path}")
    return inspect(path), recorded


def _complete(source: Path, embedder: Embedder, options: Options) -> Options:
    """Fill in the channel order and the range, or ask for them. Neither is ever guessed."""
    default = _default_channels(embedder)
    known = default if (source / CALIBRATION).is_file() else _KNOWN.get(embedder.digest)
    if not (channels := options.channels or known):
        raise ValueError(
            f"{embedder.path} does not say the order of its channels: give the recipe as "
            f"'{source}:rgb' (InsightFace, EdgeFace, CVLface) or '{source}:bgr' (AdaFace's first "
            f"repository). If you have signatures of recipe 'arcface-{embedder.digest}', give "
            f"{default}"
        )
    if not (span := options.range or embedder.range):
        raise ValueError(
            f"{embedder.path} scales its input in a way that doesn't show what range of pixels it "
            f"takes: give the recipe as '{source}:{channels}:0..255', or with 0..1 or -1..1"
        )
    return options._replace(channels=channels, range=span)


def _check_calibration(
    folder: Path, embedder: Embedder, options: Options, recorded: Options
) -> None:
    """Refuse thresholds that were fitted on other signatures than these options give."""
    again = f"Calibrate again into a new folder, with --recipe {_spelling(embedder, options)}"
    if not recorded.range and _was_misread(embedder, options):  # releases up to 0.2.0 noted none
        raise FormatError(f"{folder} was calibrated by a facesig that misread its network. {again}")
    fitted = recorded.channels or _default_channels(embedder), bool(recorded.realign)
    if (options.channels, bool(options.realign)) != fitted:
        raise ValueError(f"{folder} was calibrated with other options. {again}")


def _spelling(embedder: Embedder, options: Options) -> str:
    return ":".join([str(embedder.path), *options.words()])


def _name(embedder: Embedder, options: Options, recorded: Options) -> str:
    """Name the feature space. It is the released name wherever the signatures are the same."""
    assert options.range
    parts = (
        f"arcface-{embedder.digest}",
        _named_channels(embedder, options, recorded),
        options.range != embedder.released_range and f"range{spelt(options.range)}",
        embedder.cells != embedder.released_cells and "whole",
        options.realign and sface.recipe().name.replace("sface", "realign"),
    )
    return "-".join(str(part) for part in parts if part)


def _was_misread(embedder: Embedder, options: Options) -> bool:
    return (options.range, embedder.cells) != (embedder.released_range, embedder.released_cells)


def _named_channels(embedder: Embedder, options: Options, recorded: Options) -> str | None:
    named = recorded.channels or options.channels != _default_channels(embedder)
    return options.channels if named else None


def _default_channels(embedder: Embedder) -> str:
    """Give the order of a name or a calibrated folder that states none: 0.1.0's guess."""
    return "bgr" if embedder.outputs == 2 else "rgb"


def _usual_file() -> Path:
    folder = os.environ.get("FACESIG_MODELS")
    if folder and (path := Path(folder).expanduser() / _USUAL_FILE).is_file():
        return path
    raise ValueError(
        "arcface runs a network of your own: give its .onnx file as the recipe, "
        f"or put {_USUAL_FILE} in the folder that FACESIG_MODELS names"
    )
