"""The results of the four jobs, brought to the one form that pages show."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.colours import label_colour
from mrfseg.io.geometry import Geometry
from mrfseg.io.scan import Scan
from mrfseg.report.view import View

_MOST_ROWS = 30
_MOST_MEANS = 3
_LEVELS = 16  # Of each of red, green and blue, between which colours count as unlike.


class Doubt(NamedTuple):
    """An uncertainty map: a slice of it from 0 to 1, and what its ends mean."""

    at: Callable[[View, int], np.ndarray]
    meaning: str
    ends: tuple[str, str]


class Row(NamedTuple):
    code: int
    colour: str
    name: str
    cells: dict[str, str]


@dataclass
class Findings:
    labels: np.ndarray
    bands: Sequence[np.ndarray]
    counts: dict[int, int]
    """Pixels by label, in the order of the table."""
    facts: dict[str, object]
    doubt: Doubt
    noun: str = "Classes"
    names: dict[int, str] = field(default_factory=dict)
    means: dict[int, np.ndarray] = field(default_factory=dict)
    model: Any = None
    gain: np.ndarray | None = None
    energies: Sequence[float] = ()
    converged: bool = True
    notes: Sequence[str] = ()
    spacing: tuple[float, ...] | None = None
    band_names: Sequence[str] | None = None
    geometry: Geometry = field(default_factory=Geometry)
    strides: tuple[int, int] = (1, 1)
    """How far the arrays are already thinned: between slices, and within one."""
    areas: dict[int, float] = field(default_factory=dict)
    """By label, where pixels differ in size."""

    def view(self, side: int) -> View:
        return View(self.bands, self.labels, self.geometry, side, self.band_names, self.strides)

    def table(self, most: int = _MOST_ROWS) -> dict[str, Any]:
        spacing, total = self.geometry.spacing, sum(self.counts.values()) or 1
        size = "Area" if self.labels.ndim == 2 else "Volume"
        if unit := self.geometry.unit:
            size += f" ({unit}{'²³'[self.labels.ndim - 2]})"
        rows = []
        for code, pixels in list(self.counts.items())[:most]:
            cells = {"Pixels": f"{pixels:,}", "Share": f"{pixels / total:.1%}"}
            if spacing:
                cells[size] = _number(self.areas.get(code, pixels * math.prod(spacing)))
            if (means := self.means.get(code)) is not None:
                shown = ", ".join(_number(mean).replace(",", "") for mean in means[:_MOST_MEANS])
                cells["Mean"] = shown + ", ..." * (len(means) > _MOST_MEANS)
            rows.append(Row(code, colour(code), self.names.get(code, ""), cells))
        return {"rows": rows, "hidden": len(self.counts) - len(rows)}


def findings(
    result: Any, scan: Scan | None = None, names: Mapping[int, str] | None = None
) -> Findings:
    # By name: importing every job to test for its type would slow each of the others.
    if read := _READERS.get(type(result).__name__):
        found = read(result)
    elif scan:
        from mrfseg.report.overview import overview

        found = overview(result, scan.geometry.axes)
    else:
        raise InputError("a result that is worked out tile by tile is too large to be drawn")
    found.names |= names or {}
    axes = "ZYX"[-found.labels.ndim :]
    steps = dict(zip(axes, found.spacing or (), strict=False))
    found.geometry = scan.geometry if scan else Geometry(found.labels.shape, axes, steps=steps)
    if found.geometry.pixel_area:
        shown = list(found.counts)[:_MOST_ROWS]
        found.areas = dict(zip(shown, found.geometry.sizes(result.labels, shown), strict=True))
    if scan and len(scan.band_names or ()) == len(found.bands):
        found.band_names = scan.band_names
    if masked := math.prod(found.geometry.shape) - sum(found.counts.values()):
        found.facts["Masked"] = f"{masked:,} pixels"
    return found


def colour(code: int) -> str:
    return "#" + bytes(label_colour(code)).hex()


def of_segmentation(result: Any) -> Findings:
    codes, scene = result.classes.tolist(), result.scene
    beta = {} if result.beta is None else {"Beta": f"{result.beta:.3g}"}
    return Findings(
        result.labels,
        scene.bands,
        dict(zip(codes, result.counts.tolist(), strict=True)),
        {"Method": result.method, **beta, "Variance": result.variance},
        Doubt(
            lambda view, place: 2 * view.cut(result.uncertainty, place),
            "The model's probability that a pixel is not of its likeliest class.",
            ("0", "50% or more"),
        ),
        names=dict(result.model.class_names),
        means=dict(zip(codes, result.measurements.means, strict=True)),
        model=result.model,
        gain=result.bias_field,
        energies=result.energies,
        converged=result.converged,
        notes=result.notes,
        spacing=scene.spacing,
        band_names=scene.band_names,
    )


def _regions(result: Any) -> Findings:
    def misfit(view: View, place: int) -> np.ndarray:
        codes = view.cut(result.labels, place)
        colours = np.atleast_3d(np.asarray(view.image(place))) / 255
        sizes = np.maximum(np.bincount(codes.ravel()), 1)
        gaps = (
            plane - (np.bincount(codes.ravel(), plane.ravel()) / sizes)[codes]
            for plane in np.moveaxis(colours, -1, 0)
        )
        return 2 * np.sqrt(sum(gap**2 for gap in gaps) / colours.shape[-1]) * (codes > 0)

    largest = np.argsort(-result.sizes, kind="stable")
    return Findings(
        result.labels,
        result._planes,
        dict(zip((largest + 1).tolist(), result.sizes[largest].tolist(), strict=True)),
        {"Method": result.method, "Regions": f"{result.count:,}"},
        Doubt(
            misfit,
            "How far a pixel's colour lies from its region's mean. This is not a probability.",
            ("0", "half the range"),
        ),
        noun="Regions",
        means=dict(enumerate(result.means, 1)),
        energies=result.energies,
        converged=result.converged,
    )


def _cutout(result: Any) -> Findings:
    def ambiguity(view: View, place: int) -> np.ndarray:
        codes = view.cut(result.labels, place)
        levels = np.asarray(view.image(place).convert("RGB")) // (256 // _LEVELS)
        shades = levels @ [_LEVELS**2, _LEVELS, 1] * (codes > 0)
        pairs = result.classes.searchsorted(codes) * _LEVELS**3 + shades
        return 1 - np.bincount(pairs.ravel())[pairs] / np.bincount(shades.ravel())[shades]

    return Findings(
        result.labels,
        result._planes,
        _counts(result),
        {"Objects": len(result.classes) - 1, "Background": f"label {result.background}"},
        Doubt(
            ambiguity,
            "The share of like-coloured pixels that got another label. Add strokes where it is "
            "bright and wrong.",
            ("0", "100%"),
        ),
        names={result.background: "background"},
    )


def _refinement(result: Any) -> Findings:
    def overruled(view: View, place: int) -> np.ndarray:
        codes = view.cut(result.labels, place)
        planes = zip(result.classes, result._probabilities, strict=True)
        return np.sum([(1 - view.cut(p, place)) * (codes == code) for code, p in planes], axis=0)

    return Findings(
        result.labels,
        result._planes or [result._probabilities.max(axis=0)],
        _counts(result),
        {"Beta": f"{result.beta:.3g}", "Changed": f"{result.changed:,} pixels"},
        Doubt(overruled, "The classifier's probability against the final label.", ("0", "100%")),
        notes=[] if result._planes else ["With no image, the largest probability stands for it."],
    )


def _counts(result: Any) -> dict[int, int]:
    return {code: int(np.count_nonzero(result.labels == code)) for code in result.classes.tolist()}


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


_READERS = {
    "Segmentation": of_segmentation,
    "Regions": _regions,
    "Cutout": _cutout,
    "Refinement": _refinement,
}
