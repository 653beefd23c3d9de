"""The pages of `evaluate`, `compare` and `calibrate`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from facesig._files import StrPath
from facesig.datasets import Sample
from facesig.errors import PhotoError
from facesig.evaluation import Comparison, Result
from facesig.evaluation.inputs.images import pixels
from facesig.reports import plots, wording
from facesig.reports.page import image_uri, write_page

if TYPE_CHECKING:
    from facesig.evaluation.calibrate import Calibrated

_MISTAKES = 6  # of each kind
_FAILURE_PICTURES = 16
_PICTURE_SIDE = 200


class _Picture(NamedTuple):
    uri: str | None
    caption: str
    name: str


def write_evaluation(result: Result, path: StrPath) -> None:
    """Write a result's figures, plots and worst errors. The page holds faces from the data set."""
    data = result.to_dict()
    failures = result.failures[:_FAILURE_PICTURES]
    write_page(
        path,
        "evaluate.html",
        title=f"{result.method} on {result.dataset.name}",
        result=result,
        say=wording,
        plots=list(_plots(result)),
        grid=_pose_grid(result),
        mistakes=_mistakes(result),
        failures=[_picture(result, f.sample, f.reason, f.probe) for f in failures if f.sample],
        conflicts=[
            [_picture(result, sample, sample.person, False) for sample in copies[:3]]
            for copies in result.conflicts[:_MISTAKES]
        ],
        record=json.dumps({key: data[key] for key in ("settings", "versions")}, indent=1),
    )


def write_comparison(comparison: Comparison, path: StrPath) -> None:
    """Write the table, the tests and the critical-difference diagram."""
    ranks, tests = comparison.mean_ranks, comparison.tests
    write_page(
        path,
        "compare.html",
        title=f"{len(comparison.methods)} methods compared",
        comparison=comparison,
        say=wording,
        diagram=tests
        and plots.svg_uri(
            plots.critical_difference, ranks, comparison.control, tests.critical_difference
        ),
    )


def write_calibration(calibrated: "Calibrated", path: StrPath) -> None:
    """Write the new thresholds, and how such thresholds did on people held out of their fit."""
    write_page(path, "calibrate.html", title="Calibration", found=calibrated, say=wording)


def _plots(result: Result) -> Iterator[tuple[str, str]]:
    for plot in plots.PLOTS:
        if plot.curve in result.curves:
            yield plot.title, plots.svg_uri(plot.draw, {result.method: result.curves[plot.curve]})
    if sweep := result.sweep:
        label = wording.metric_name(result.headline)
        yield "Attribute weight", plots.svg_uri(plots.sweep, (sweep.weights, sweep.values), label)


def _pose_grid(result: Result) -> dict[str, Any] | None:
    dataset = result.dataset
    if not dataset.poses:
        return None
    parts = result.by.get("pose", {})
    return {
        "tilts": sorted({tilt for tilt, _ in dataset.poses.values()}, reverse=True),
        "pans": sorted({pan for _, pan in dataset.poses.values()}),
        "cells": {angles: parts.get(name) for name, angles in dataset.poses.items()},
    }


def _mistakes(result: Result) -> dict[str, list[list[_Picture]]]:
    """Give the worst errors by kind, from the first split that has that kind."""
    dataset = result.dataset
    found: dict[str, list[list[_Picture]]] = {}
    for kind, items in chain.from_iterable(one.mistakes(_MISTAKES) for one in result.trials):
        if len(found.setdefault(kind, [])) < _MISTAKES:
            found[kind].append(
                [
                    _picture(result, dataset.samples[dataset.sample_of(item)], caption, probe)
                    for caption, item, probe in items
                ]
            )
    return found


def _picture(result: Result, sample: Sample, caption: str, probe: bool) -> _Picture:
    uri = None
    if sample.source is not None:
        with suppress(PhotoError):  # embeddings need no images
            rgb = pixels(sample, replace(result.condition, margin=0), probe=probe)
            uri = image_uri(rgb, longest=_PICTURE_SIDE)
    return _Picture(uri, caption, sample.name)
