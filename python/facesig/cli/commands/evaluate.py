"""`facesig evaluate`: measures a recipe, a model's embeddings or a score file on a benchmark."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args

import typer

from facesig import _outputs
from facesig._names import warn_if_hiding
from facesig.cli import options, output

if TYPE_CHECKING:
    from facesig.datasets import Dataset, Pairs

PANEL = "Research"

Protocol = Literal[
    "lfw",
    "cfp-fp",
    "cfp-ff",
    "mfr2",
    "pose",
    "folder",
    "celeba",
    "bin",
    "ijba",
    "ijbc",
    "utkface",
    "scores",
    "cluster",
]
# The protocols that each layout option belongs to.
_LAYOUT_OPTIONS = {
    "pairs": ("lfw", "mfr2"),
    "poses": ("pose",),
    "frontal": ("pose",),
    "train_share": ("folder",),
    "enrol": ("folder", "utkface"),
    "digits": ("utkface",),
    "strangers": ("folder",),
    "by_time": ("folder",),
    "partition": ("celeba",),
}
_PAIR_LISTS = ("lfw", "cfp-fp", "cfp-ff", "mfr2", "bin")
_FIT_OPTIONS = {"size": "vlad", "denoise": "vlad", "crop": "vlad", "landmarks": "components"}
_ON_PHOTOS = (
    "--no-fit --recipe --attributes --no-attributes --no-detect --occlude --side-light --margin"
)
# The options that can't be used with a protocol, or with another option.
_EXCLUSIONS = {
    "--crop": "--no-detect",
    "--embeddings": _ON_PHOTOS,
    **dict.fromkeys(("scores", "--from-scores"), f"--embeddings --matcher --sweep {_ON_PHOTOS}"),
    "celeba": "--matcher --sweep --scores --threshold --no-attributes",
    "utkface": "--sweep --scores",
    "cluster": "--matcher --sweep --groups --both-sides --scores --report",
    "--enrol": "--train-share",
    "--attributes": "--no-attributes",
}

_layout = partial(typer.Option, rich_help_panel="The data set")
_harder = partial(typer.Option, rich_help_panel="Conditions")
_fitted = partial(typer.Option, rich_help_panel="Fitting")
_saved = partial(typer.Option, rich_help_panel="Output")


def _share(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("it must be between 0 and 1")
    return value


def _json_file(path: Path | None) -> Path | None:
    return options.writable_as(_outputs.RESULT, path)


def _score_file(path: Path | None) -> Path | None:
    return options.writable_as(_outputs.SCORES, path)


@options.with_extraction()
def command(
    context: typer.Context,
    protocol: Annotated[
        Protocol,
        typer.Argument(
            metavar="PROTOCOL",
            help=f"The set's layout: {', '.join(get_args(Protocol))}.",
        ),
    ],
    root: Annotated[Path, typer.Argument(help="The data set's folder as downloaded, or its file.")],
    embeddings: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Your own model's vectors, by image path."),
    ] = None,
    from_scores: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Another system's scores, a line for each listed pair."),
    ] = None,
    matcher: options.MatcherName = None,
    threshold: options.Threshold = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Also try attribute weights from 0 to 1.")
    ] = False,
    groups: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Split the error rates by these groups.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes splits, occluders and resampling.")] = 0,
    no_detect: Annotated[
        bool, typer.Option("--no-detect", help="Take each image as a crop of one face.")
    ] = False,
    pairs: Annotated[
        Path | None, _layout(metavar="FILE", help="lfw, mfr2: another list of pairs.")
    ] = None,
    poses: Annotated[
        Path | None, _layout(metavar="FILE.csv", help="pose: a list of path, person and pose.")
    ] = None,
    frontal: Annotated[
        str | None, _layout(metavar="POSE", help="pose: the pose to enrol, if not 0 or frontal.")
    ] = None,
    train_share: Annotated[
        float | None,
        _layout(callback=_share, help="folder: the share of photos enrolled; by default 0.5."),
    ] = None,
    enrol: Annotated[
        int | None,
        _layout(
            "--enrol",
            "--enroll",
            min=1,
            help="folder: photos enrolled a person. utkface: people; by default 500.",
        ),
    ] = None,
    strangers: Annotated[
        float | None,
        _layout(min=0, max=0.99, help="folder: the share of people held out of the gallery."),
    ] = None,
    by_time: Annotated[
        bool,
        _layout("--by-time", help="folder: enrol each person's first frames, not random ones."),
    ] = False,
    digits: Annotated[
        str | None,
        _layout(
            metavar="HEX",
            help="utkface: take the files whose SHA-256 begins with one of these. By default 4 to "
            "f, since the shipped thresholds were fitted on the others.",
        ),
    ] = None,
    partition: Annotated[
        Literal["train", "validation", "test"] | None,
        _layout(help="celeba: by default test, or else validation."),
    ] = None,
    size: Annotated[
        int | None, _fitted(min=2, max=4096, help="vlad: the vector's size; by default 200.")
    ] = None,
    denoise: Annotated[
        bool, _fitted("--denoise", help="vlad: denoise each image by kernel SVD first.")
    ] = False,
    crop: Annotated[
        bool, _fitted("--crop", help="vlad: describe the face alone, not the whole image.")
    ] = False,
    landmarks: Annotated[
        str | None,
        _fitted(metavar="NAME_OR_DIR", help="components: asm, mesh or a trained ASM's folder."),
    ] = None,
    no_fit: Annotated[
        bool, _fitted("--no-fit", help="components: keep the shipped weights as they are.")
    ] = False,
    occlude: Annotated[
        Literal["lower", "eyes", "block"] | None, _harder(help="Cover this part of each probe.")
    ] = None,
    side_light: Annotated[
        bool, _harder("--side-light", help="Light each probe harshly from one side.")
    ] = False,
    both_sides: Annotated[
        bool, _harder("--both-sides", help="Cover or light the gallery's photos too.")
    ] = False,
    margin: Annotated[
        float | None,
        _harder(
            min=0,
            max=1,
            help="Pad every photo by this share a side, for tight crops. utkface gets 0.25.",
        ),
    ] = None,
    format: options.Format = "table",
    report: options.Report = None,
    out: Annotated[
        Path | None,
        _saved(metavar="FILE.json", callback=_json_file, help="Save the result for compare."),
    ] = None,
    scores: Annotated[
        Path | None,
        _saved(metavar="FILE.csv", callback=_score_file, help="Save every score, in bob's format."),
    ] = None,
    name: Annotated[str | None, _saved(help="What compare calls this method.")] = None,
    set_name: Annotated[str | None, _saved(help="What compare calls this data set.")] = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Measure accuracy on a benchmark, with confidence intervals.

    `--recipe opencv` runs OpenCV's whole-face pipeline, as a baseline. Under the folder and pose
    protocols, the recipes vlad and components and any matcher that learns are fitted on the
    gallery's photos alone.
    """
    given = {key: v for key, v in context.params.items() if v is not None and v is not False}
    _refuse_unused(protocol, given)
    inputs = {path.resolve() for path in (root, groups, pairs, poses, from_scores) if path}
    outputs = [path.resolve() for path in (out, scores, report) if path]
    if inputs & set(outputs) or len(set(outputs)) < len(outputs):
        raise typer.BadParameter("each output needs a file of its own, and none may be an input")

    from facesig.cli.figures import print_result
    from facesig.datasets import read_scores
    from facesig.evaluation import Condition, evaluate, write_scores
    from facesig.evaluation.inputs.extraction import extractor_for
    from facesig.evaluation.inputs.untrained import Untrained, is_fitted_on
    from facesig.evaluation.protocols import protocol_for
    from facesig.evaluation.run import matcher_for

    if report:  # a missing extra should stop the run before it starts
        from facesig.reports.evaluation import write_evaluation
    dataset = _read(protocol, root, seed, {k: given[k] for k in _LAYOUT_OPTIONS if k in given})
    if from_scores:
        dataset = read_scores(from_scores, pairs=cast("Pairs", dataset))
    if margin is None:
        margin = 0 if embeddings or no_detect else dataset.margin
    extractor: Any = None
    recipe, attributes = extraction.recipe, extraction.attributes
    fitting = {key: given[key] for key in _FIT_OPTIONS if key in given}
    how: dict[str, Any] = {
        "device": extraction.device,
        "attributes": attributes or not extraction.no_attributes,
    }
    try:
        if matcher not in (None, "accuracy-weighted"):
            matcher_for(protocol_for(dataset), str(matcher), None, seed)
        if is_fitted_on(dataset, recipe) and not no_fit:
            warn_if_hiding(str(recipe), "recipe.json")
            extractor = Untrained(str(recipe), detect=not no_detect, seed=seed, **how, **fitting)
        elif not (protocol == "scores" or from_scores or embeddings):
            extractor = extractor_for(dataset, recipe, detect=False if no_detect else None, **how)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    condition = Condition(
        occlude=occlude, side_light=side_light, both_sides=both_sides, margin=margin, seed=seed
    )
    cache = extraction.cache() if extractor else None
    settings = {**dataset.settings, "root": str(root), "attributes": attributes and str(attributes)}
    dataset = replace(dataset, name=set_name or dataset.name, settings=settings)
    if protocol == "cluster":
        from facesig.cli.figures import print_grouping
        from facesig.evaluation.clustering import evaluate_grouping

        how = {"condition": condition, "threshold": threshold, "seed": seed, "cache": cache}
        grouping = evaluate_grouping(
            dataset, embeddings or extractor, name=name, progress=output.track, **how
        )
        if out:
            grouping.save(out)
        print_grouping(grouping, format)
        return
    result = evaluate(
        dataset,
        recipe=extractor,
        embeddings=embeddings,
        matcher=matcher or "combined",
        condition=condition,
        threshold=threshold,
        groups=groups,
        sweep=sweep,
        seed=seed,
        name=name,
        cache=cache,
        progress=output.track,
    )
    if out:
        result.save(out)
    print_result(result, format)
    if scores:
        write_scores(result, scores)
    if report:
        write_evaluation(result, report)


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _refuse_unused(protocol: Protocol, given: dict[str, Any]) -> None:
    """Refuse an option that this run would silently ignore."""
    for key, protocols in _LAYOUT_OPTIONS.items():
        if key in given and protocol not in protocols:
            raise typer.BadParameter(f"{_flag(key)} is for {' and '.join(protocols)}")
    fits = protocol in ("folder", "pose") and "no_fit" not in given
    for key, recipe in _FIT_OPTIONS.items():
        if key in given and not (fits and given.get("recipe") == recipe):
            raise typer.BadParameter(
                f"{_flag(key)} is for fitting --recipe {recipe}, under the folder or "
                "the pose protocol; a trained folder keeps the settings that it was trained with"
            )
    if "from_scores" in given and protocol not in _PAIR_LISTS:
        raise typer.BadParameter(f"--from-scores is for {', '.join(_PAIR_LISTS)}")
    present = {protocol, *map(_flag, given)} - ({"--margin"} if given.get("margin") == 0 else set())
    for cause, excluded in _EXCLUSIONS.items():
        if cause in present and (flag := next(filter(present.__contains__, excluded.split()), "")):
            cause = "a score file" if cause.endswith("scores") else cause
            raise typer.BadParameter(f"{flag} can't be used with {cause}")
    if "--both-sides" in present and not present & {"--occlude", "--side-light"}:
        raise typer.BadParameter("--both-sides needs --occlude or --side-light")


def _read(protocol: Protocol, root: Path, seed: int, layout: dict[str, Any]) -> "Dataset":
    from facesig import datasets

    if protocol in ("cfp-fp", "cfp-ff"):
        return datasets.read_cfp(root, "FP" if protocol == "cfp-fp" else "FF")
    if protocol == "cluster":
        from facesig.evaluation.clustering import read_archive

        return read_archive(root)
    if protocol in ("folder", "utkface"):
        layout = {"seed": seed, **layout}
    dataset: Dataset = getattr(datasets, f"read_{protocol}")(root, **layout)
    return dataset
