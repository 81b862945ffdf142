"""What each job's result has to show."""

from collections.abc import Mapping
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs.cutout.job import Cutout
from mrfseg.jobs.inputs import stays_unread
from mrfseg.jobs.objects.result import Objects
from mrfseg.jobs.refine.job import Refinement
from mrfseg.jobs.regions.job import Regions
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.report.findings import Findings, Uncertainty
from mrfseg.report.view import View

_LEVELS = 16  # Of each of red, green and blue, between which colours count as unlike.


def findings(
    result: Any, scan: Scan | None = None, names: Mapping[int, str] | None = None
) -> Findings:
    """Gather what a page shows. Only the command, which gives the `scan`, can show tiles."""
    if not stays_unread(result.labels):
        found = _read(result, scan)
    elif scan:
        from mrfseg.report.overview import overview

        found = overview(result, _read(result, scan))
    else:
        raise InputError("a result that is worked out tile by tile is too large to be drawn")
    return replace(found, names=found.names | dict(names or {}))


@singledispatch
def _read(result: Any, scan: Scan | None) -> Findings:
    return Findings.of(result)


@_read.register
def _segmentation(result: Segmentation, scan: Scan | None) -> Findings:
    beta = {} if result.beta is None else {"Beta": f"{result.beta:.3g}"}
    return Findings.of(
        result,
        facts={"Method": result.method, **beta, "Variance": result.variance},
        doubt=Uncertainty(
            lambda view: result.uncertainty_at(view.index),
            "The model's probability that a pixel is not of its likeliest class.",
            top=50,
        ),
        model=result.model,
        corrected=()
        if result.corrected is None
        else _bands(result.corrected, result.scene.channel_axis),
        energies=result.energies,
        converged=result.converged,
    )


def _bands(image: np.ndarray, channel_axis: int | None) -> list[np.ndarray]:
    return [image] if channel_axis is None else list(np.moveaxis(image, channel_axis, 0))


@_read.register
def _objects(result: Objects, scan: Scan | None) -> Findings:
    small = {"Smaller ones left out": f"{result.left_out:,}"} if result.left_out else {}
    found = Findings.of(
        result,
        facts={"Objects": f"{result.count:,}", **small},
        noun="Objects",
        diameters=(result.table["equivalent_diameter"], result.table["touches_edge"]),
    )
    if any(column.startswith("mean") for column in result.table):
        return found
    # Without an image, the scene holds only the classes' codes.
    return replace(
        found, measurements=found.measurements._replace(means=np.zeros((result.count, 0)))
    )


@_read.register
def _regions(result: Regions, scan: Scan | None) -> Findings:
    def misfit(view: View) -> np.ndarray:
        codes, colours = view.cut(result.labels), view.colours() / np.float32(255)
        sizes = np.maximum(np.bincount(codes.ravel()), 1)
        gaps = (
            plane - (np.bincount(codes.ravel(), plane.ravel()) / sizes)[codes]
            for plane in np.moveaxis(colours, -1, 0)
        )
        return np.sqrt(sum(gap**2 for gap in gaps) / 3) * (codes > 0)

    return Findings.of(
        result,
        facts={"Method": result.method, "Regions": f"{result.count:,}"},
        doubt=Uncertainty(
            misfit,
            "How far a pixel's colour lies from its region's mean. This is not a probability.",
            "likeness to its region",
            top=50,
        ),
        noun="Regions",
        energies=result.energies,
        converged=result.converged,
    )


@_read.register
def _cutout(result: Cutout, scan: Scan | None) -> Findings:
    def ambiguity(view: View) -> np.ndarray:
        codes, levels = view.cut(result.labels), view.colours() // (256 // _LEVELS)
        shades = levels @ [_LEVELS**2, _LEVELS, 1] * (codes > 0)
        pairs = result.classes.searchsorted(codes) * _LEVELS**3 + shades
        return 1 - np.bincount(pairs.ravel())[pairs] / np.bincount(shades.ravel())[shades]

    return Findings.of(
        result,
        facts={"Objects": len(result.classes) - 1, "Background": f"label {result.background}"},
        doubt=Uncertainty(
            ambiguity,
            "The share of like-coloured pixels that got another label. Add strokes where it is "
            "bright and wrong.",
            "like colours with this label",
        ),
        names={result.background: "background"},
    )


@_read.register
def _refinement(result: Refinement, scan: Scan | None) -> Findings:
    stride = {"Stride": f"{result.stride:.3g} pixels"} if result.stride > 1 else {}
    found = Findings.of(
        result,
        facts={"Beta": f"{result.beta:.3g}", **stride, "Changed": f"{result.changed:,} pixels"},
        doubt=Uncertainty(
            lambda view: view.cut(result.uncertainty),
            "The probability that a pixel's label is wrong, given its neighbours' labels.",
            top=50,
        ),
    )
    if result.scene.bands or stays_unread(result.labels):
        return found
    note = "With no image, the probability of each pixel's label stands for it."
    return replace(found, bands=[1 - result.uncertainty], notes=[*found.notes, note])
