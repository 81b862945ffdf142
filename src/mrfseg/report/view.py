"""Which pixels of an image are shown, which way up, and in what shades."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from math import prod
from typing import NamedTuple

import numpy as np

from mrfseg.features.colour import value_range
from mrfseg.io.geometry import Geometry
from mrfseg.wording import sides

_COLOUR_BANDS = (("red", "green", "blue"), ("b4", "b3", "b2"), ("b04", "b03", "b02"))
_RANGE_SAMPLES = 100  # Along each axis.
_THINNING_STEP = 1.02


class Axis(NamedTuple):
    """One of the three axes on the screen: into it, down and across. A picture's first is empty."""

    name: str
    """The grid's letter for it."""
    kept: np.ndarray
    """The indices of the arrays that are shown, in the order of the screen."""
    stride: int = 1
    """How many of the image's pixels one step in the arrays stands for."""
    length: int = 1
    """In the image's own pixels."""
    step: float = 1.0
    """The size of one of those."""


class Band(NamedTuple):
    name: str
    values: np.ndarray
    black: float
    white: float


@dataclass(frozen=True, eq=False)
class View:
    """Some of the pixels of a grid. Each one that is shown is the image's own, never a blend."""

    axes: tuple[Axis, ...]
    grid: str
    """The letters of the arrays' axes."""
    bands: list[Band]
    """One for grey, two for green and magenta, or three for red, green and blue."""
    is_anatomical: bool
    """The axes run towards the subject's feet, back and left, as radiologists read scans."""

    @classmethod
    def of(
        cls,
        bands: Sequence[np.ndarray],
        labels: np.ndarray,
        geometry: Geometry,
        band_names: Sequence[str] | None = None,
        strides: Sequence[int] = (),
    ) -> "View":
        """All pixels of these arrays, which hold every `strides`-th pixel of the grid."""
        axes = [Axis("", np.zeros(1, int))] * (3 - labels.ndim)
        is_anatomical = geometry.affine is not None and labels.ndim == 3
        for name, way in (
            _anatomical(geometry) if is_anatomical else zip("ZYX", [1] * 3, strict=True)
        ):
            if (at := geometry.axes.find(name)) >= 0:
                kept, stride = np.arange(labels.shape[at])[::way], strides[at] if strides else 1
                step = geometry.spacing[at] if geometry.spacing else 1.0
                axes.append(Axis(name, kept, stride, geometry.shape[at], step))
        return cls(tuple(axes), geometry.axes, _shown(bands, labels, band_names), is_anatomical)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.kept) for axis in self.axes)

    @property
    def is_volume(self) -> bool:
        return len(self.grid) == 3

    @property
    def channels(self) -> list[int]:
        """The band that gives red, green and blue."""
        return [[0, 0, 0], [1, 0, 1], [0, 1, 2]][len(self.bands) - 1]

    @property
    def aspect(self) -> float:
        """The width of a slice over its height."""
        _, height, width = (axis.length * axis.step for axis in self.axes)
        return width / height

    @property
    def index(self) -> tuple[np.ndarray, ...]:
        """Takes the shown pixels from an array on the grid, with three axes."""
        mesh = np.ix_(*(axis.kept for axis in self.axes))
        by_name = {axis.name: along for axis, along in zip(self.axes, mesh, strict=True)}
        return tuple(by_name[name] for name in self.grid)

    def cut(self, array: np.ndarray) -> np.ndarray:
        """Return `array[self.index]`, more quickly, and without a copy if all is shown."""
        part = array.transpose([self.grid.index(axis.name) for axis in self.axes if axis.name])
        part = part if self.is_volume else part[None]
        for at, axis in enumerate(self.axes):
            if len(axis.kept) < part.shape[at]:
                part = np.moveaxis(np.moveaxis(part, at, 0)[axis.kept], 0, at)
            elif axis.kept[0] > axis.kept[-1]:
                part = np.flip(part, at)
        return part

    def gathered(self, marks: np.ndarray) -> np.ndarray:
        """Like `cut`, but each mark moves to the nearest shown pixel, so that thin strokes stay."""
        where = np.nonzero(marks)
        nearest = [
            _nearest(axis, where[self.grid.index(axis.name)]) if axis.name else 0
            for axis in self.axes
        ]
        shown = np.zeros(self.shape, marks.dtype)
        shown[tuple(nearest)] = marks[where]
        return shown

    def spans(self, box: Sequence[slice]) -> list[list[int]]:
        """Where a box on the grid starts and stops along each axis of the screen."""
        by_name, spans = dict(zip(self.grid, box, strict=True)), []
        for axis in self.axes:
            start, stop, _ = by_name.get(axis.name, slice(None)).indices(axis.length)
            first, last = sorted(_nearest(axis, np.array([start, stop - 1])).tolist())
            spans.append([first, last + 1])
        return spans

    def middle(self, labels: np.ndarray) -> list[int]:
        """The place on the screen of the middle of the labelled part."""
        shown = self.cut(labels)
        return [_middle(shown, at) for at in range(3)]

    def colours(self) -> np.ndarray:
        """The shown pixels as 8-bit red, green and blue, along a last axis."""
        shades = []
        for band in self.bands:
            scale = 255 / (band.white - band.black or 1)
            levels = (self.cut(band.values) - np.float64(band.black)) * scale + 0.5
            shades.append(np.fmin(np.fmax(levels, 0), 255).astype(np.uint8))
        return np.stack([shades[band] for band in self.channels], -1)

    def thinned(self, pixels: float) -> "View":
        """Keep at most this many pixels. The axes with the finest pixels are thinned first."""
        sizes = [axis.length * axis.step for axis in self.axes]
        counts = self.shape
        gap = min(size / count for size, count in zip(sizes, counts, strict=True))
        while prod(counts) > max(pixels, 1):
            gap *= _THINNING_STEP
            counts = tuple(
                min(count, max(round(size / gap), 1))
                for size, count in zip(sizes, self.shape, strict=True)
            )
        spread = (
            axis._replace(kept=axis.kept[(2 * np.arange(n) + 1) * len(axis.kept) // (2 * n)])
            for axis, n in zip(self.axes, counts, strict=True)
        )
        return replace(self, axes=tuple(spread))

    def sliced(self, labels: np.ndarray, name: str = "Z", index: int | None = None) -> "View":
        """One slice of a volume; without an index, that through the middle of the labelled part."""
        if not self.is_volume:
            return self
        index = _middle(labels, self.grid.index(name)) if index is None else index
        deep, down, across = sorted(self.axes, key=lambda axis: axis.name != name)
        return replace(self, axes=(deep._replace(kept=np.array([index])), down, across))

    def thinning(self) -> str:
        """A sentence on how many pixels are left out, or nothing if none are."""
        by_name = {axis.name: axis for axis in self.axes}
        axes = [by_name[name] for name in self.grid]
        if all(len(axis.kept) == axis.length for axis in axes):
            return ""
        shown = sides(len(axis.kept) for axis in axes)
        whole = sides(axis.length for axis in axes)
        return (
            f"The picture is thinned to {shown} of its {whole} pixels. The tables count them all."
        )


def _nearest(axis: Axis, indices: np.ndarray) -> np.ndarray:
    """Where on the screen these pixels of the image lie."""
    order = np.argsort(axis.kept)
    return np.interp(indices, axis.kept[order] * axis.stride, order).round().astype(int)


def _middle(labels: np.ndarray, axis: int) -> int:
    labelled = np.flatnonzero(labels.any(axis=tuple({0, 1, 2} - {axis}))).tolist() or [0]
    return labelled[len(labelled) // 2]


def _anatomical(geometry: Geometry) -> list[tuple[str, int]]:
    """The axes that come nearest to running to the feet, the back and the left, and which way."""
    assert geometry.affine is not None
    towards = -geometry.affine[2::-1, :3]
    best = max(permutations(range(3)), key=lambda order: np.abs(towards[range(3), order]).prod())
    return [("XYZ"[at], 1 if towards[row, at] > 0 else -1) for row, at in enumerate(best)]


def _shown(
    bands: Sequence[np.ndarray], labels: np.ndarray, names: Sequence[str] | None
) -> list[Band]:
    if not names or len(names) != len(bands):
        names = [f"band {number}" for number in range(1, len(bands) + 1)]
    lowered, chosen = [name.lower() for name in names], [0, 1, 2][: len(bands)]
    for colours in _COLOUR_BANDS:
        if {*colours} <= {*lowered}:
            chosen = [lowered.index(colour) for colour in colours]
    if len(bands) == 3 and bands[0].dtype == np.uint8:
        return [Band(names[at], bands[at], 0, 255) for at in chosen]
    few = tuple(slice(None, None, length // _RANGE_SAMPLES + 1) for length in labels.shape)
    return [Band(names[at], bands[at], *_range(bands[at][few], labels[few])) for at in chosen]


def _range(values: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    shown = labels > 0 if labels.any() else np.isfinite(values)
    return value_range(values[None], shown) if shown.any() else (0.0, 1.0)
