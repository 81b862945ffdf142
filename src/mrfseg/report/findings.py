"""The results of the four jobs, brought to the one form that pages show."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.colours import colours_among
from mrfseg.io.geometry import Geometry
from mrfseg.io.scan import Scan
from mrfseg.report.legend import Key, legend
from mrfseg.report.view import View

_MOST_ROWS = 30
_MOST_MEANS = 12
_LEVELS = 16  # Of each of red, green and blue, between which colours count as unlike.


class Doubt(NamedTuple):
    """A map of uncertainty."""

    at: Callable[[View], np.ndarray]
    """Gives the shown pixels' values, from 0 to 1."""
    meaning: str
    opposite: str = "probability"
    """What the readout calls 1 less that value."""
    top: int = 100
    """The percentage that is drawn brightest."""


class Row(NamedTuple):
    key: Key
    cells: dict[str, str]


class Table(NamedTuple):
    rows: list[Row]
    hidden: int
    """How many labels there was no room for."""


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
    strides: tuple[int, ...] = ()
    """How far the arrays are already thinned, along each axis."""
    areas: dict[int, float] = field(default_factory=dict)
    """By label, where pixels differ in size."""
    strokes: Scan | None = None
    box: tuple[slice, ...] | None = None

    @cached_property
    def keys(self) -> dict[int, Key]:
        """For the labels that a table has room for."""
        painted = colours_among(self.names) | (self.strokes.class_colours if self.strokes else {})
        return legend(list(self.counts)[:_MOST_ROWS], self.names, painted)

    def view(self) -> View:
        return View.of(self.bands, self.labels, self.geometry, self.band_names, self.strides)

    def table(self) -> Table:
        spacing, total = self.geometry.spacing, sum(self.counts.values()) or 1
        size = "Area" if self.labels.ndim == 2 else "Volume"
        if unit := self.geometry.unit:
            size += f" ({unit}{'²³'[self.labels.ndim - 2]})"
        rows = []
        for code, key in self.keys.items():
            pixels = self.counts[code]
            cells = {"Pixels": f"{pixels:,}", "Share": f"{pixels / total:.1%}"}
            if spacing:
                cells[size] = _number(self.areas.get(code, pixels * math.prod(spacing)))
            means = self.means.get(code, ())
            for band, mean in enumerate(means[:_MOST_MEANS]):
                name = self.band_names[band] if self.band_names else f"band {band + 1}"
                cells[f"Mean of {name}" if len(means) > 1 else "Mean"] = _number(mean)
            rows.append(Row(key, cells))
        return Table(rows, len(self.counts) - len(rows))


def findings(
    result: Any, scan: Scan | None = None, names: Mapping[int, str] | None = None
) -> Findings:
    # By name: importing every job to test for its type would slow each of the others.
    if read := _READERS.get(type(result).__name__):
        found = read(result)
    elif scan:
        from mrfseg.report.overview import overview

        found = overview(result)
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


def of_segmentation(result: Any) -> Findings:
    codes, scene = result.classes.tolist(), result.scene
    beta = {} if result.beta is None else {"Beta": f"{result.beta:.3g}"}
    return Findings(
        result.labels,
        scene.bands,
        dict(zip(codes, result.counts.tolist(), strict=True)),
        {"Method": result.method, **beta, "Variance": result.variance},
        Doubt(
            lambda view: view.cut(result.uncertainty),
            "The model's probability that a pixel is not of its likeliest class.",
            top=50,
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
    def misfit(view: View) -> np.ndarray:
        codes, colours = view.cut(result.labels), view.colours() / np.float32(255)
        sizes = np.maximum(np.bincount(codes.ravel()), 1)
        gaps = (
            plane - (np.bincount(codes.ravel(), plane.ravel()) / sizes)[codes]
            for plane in np.moveaxis(colours, -1, 0)
        )
        return np.sqrt(sum(gap**2 for gap in gaps) / 3) * (codes > 0)

    largest = np.argsort(-result.sizes, kind="stable")
    return Findings(
        result.labels,
        result._planes,
        dict(zip((largest + 1).tolist(), result.sizes[largest].tolist(), strict=True)),
        {"Method": result.method, "Regions": f"{result.count:,}"},
        Doubt(
            misfit,
            "How far a pixel's colour lies from its region's mean. This is not a probability.",
            "likeness to its region",
            top=50,
        ),
        noun="Regions",
        means=dict(enumerate(result.means, 1)),
        energies=result.energies,
        converged=result.converged,
    )


def _cutout(result: Any) -> Findings:
    def ambiguity(view: View) -> np.ndarray:
        codes, levels = view.cut(result.labels), view.colours() // (256 // _LEVELS)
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
            "like colours with this label",
        ),
        names={result.background: "background"},
    )


def _refinement(result: Any) -> Findings:
    def overruled(view: View) -> np.ndarray:
        codes = view.cut(result.labels)
        planes = zip(result.classes, result._probabilities, strict=True)
        return np.sum([(1 - view.cut(p)) * (codes == code) for code, p in planes], axis=0)

    return Findings(
        result.labels,
        result._planes or [result._probabilities.max(axis=0)],
        _counts(result),
        {"Beta": f"{result.beta:.3g}", "Changed": f"{result.changed:,} pixels"},
        Doubt(overruled, "The classifier's probability against the final label."),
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
