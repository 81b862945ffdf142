"""All that one image and its strokes have to teach, in a size that does not grow with theirs."""

from math import ceil, prod
from typing import NamedTuple

import numpy as np

from mrfseg.features.layers import Boxes, Layer, in_boxes
from mrfseg.features.multiscale import FilterBank
from mrfseg.learning.canvas import Canvas, Reading
from mrfseg.learning.padding import corner_padding, unpainted
from mrfseg.learning.strokes import Examples
from mrfseg.models.screening import equal_to
from mrfseg.sampling import window_shape

_LATTICE_POINTS = 12_000
_PATCHES, _PATCH_PIXELS = 96, {2: 24**2, 3: 11**3}
_FEWEST_FOR_BANK, _MOST_FOR_BANK = 256, 4096
_LEAST_PADDING = 0.01
_LINES, _LONGEST_LAG = 512, 16


class StrokePatches(NamedTuple):
    """The surroundings of some pieces of stroke, on which the amount of smoothing is tried."""

    boxes: Boxes
    reading: Reading
    middles: np.ndarray
    """The index of the example in the middle of each patch."""
    painted: np.ndarray
    """Shape `(n, *shape)`: true at the examples of its piece."""


class TrainingSample(NamedTuple):
    """One image's features at its examples, on a lattice, and around some of its strokes."""

    examples: Examples
    features: np.ndarray
    """Of the examples, shape `(F, n)`."""
    lattice: Boxes
    overview: Reading
    """The features on the lattice, which spans the image."""
    patches: StrokePatches

    def numbered(self, codes: np.ndarray) -> "TrainingSample":
        """The sample with each class's code replaced by its index among these sorted codes."""
        classes = codes.searchsorted(self.examples.classes)
        return self._replace(examples=self.examples._replace(classes=classes))


def first_look(canvas: Canvas, examples: Examples) -> tuple[FilterBank, np.ndarray, np.ndarray]:
    """The filters for an image, the examples' bands `(C, n)`, and any values of padding `(m, C)`.

    The strokes have a say in the filters only where the mask is very small.
    """
    ndim = len(canvas.shape)
    spread = lattice_over(canvas.shape, np.ones(ndim), _MOST_FOR_BANK)
    lines = _lines(canvas.shape) if ndim == 3 and canvas.spacing is None else []
    overview, known, *along = canvas.read([spread, Boxes.at(examples.points), *lines])
    pixels, painted = (values[:, inside].astype(float) for values, inside in (overview, known))
    if pixels.shape[1] < _FEWEST_FOR_BANK:
        pixels = np.hstack([pixels, painted])
    spacing = _apparent_spacing(along) if along else canvas.spacing or (1,) * ndim
    values = overview.values[:, 0].astype(float)
    grey = np.where(overview.inside[0], values.sum(axis=0), np.nan)
    padding = unpainted(values[:, corner_padding(grey, _LEAST_PADDING)].T, painted)
    return FilterBank.for_pixels(pixels, spacing), painted, padding


def _lines(shape: tuple[int, ...]) -> list[Boxes]:
    """For each axis, short lines along it at random places."""
    rng, requests = np.random.default_rng(0), []
    for along in np.eye(len(shape), dtype=int):
        sides = np.minimum(1 + along * _LONGEST_LAG, shape)
        corners = rng.integers(0, shape - sides + 1, (_LINES, len(shape))).T
        requests.append(Boxes(corners, tuple(sides.tolist()), (1,) * len(shape)))
    return requests


def _apparent_spacing(lines: list[Reading]) -> tuple[float, ...]:
    """How many steps along the smoothest axis change the image as much as one along each axis.

    A stack that does not say how thick its slices are shows it in this way.
    """
    curves = []
    for values, inside in lines:
        line = np.where(inside, values.astype(float), np.nan).reshape(len(values), _LINES, -1)
        steps = [np.abs(line[..., lag:] - line[..., :-lag]) for lag in range(1, line.shape[2])]
        curves.append([np.nansum(step) / max(np.isfinite(step).sum(), 1) for step in steps])
    firsts = np.array([curve[0] if curve else np.inf for curve in curves])
    smoothest = np.maximum.accumulate(curves[firsts.argmin()] or [0])
    lags = np.interp(firsts, smoothest, np.arange(1, len(smoothest) + 1))
    # In white noise the curve is flat, and the lag would be a matter of chance.
    return tuple(np.where((firsts > 1.3 * firsts.min()) & (lags >= 2), lags.round(), 1).tolist())


def training_sample(
    canvas: Canvas,
    examples: Examples,
    bank: FilterBank,
    embedded: Layer | None,
    share: float,
    padding: np.ndarray,
) -> TrainingSample:
    """Read the features that training needs. Values of `padding` have no say in classes' shares.

    One image of many needs only a `share` of the lattice and the patches.
    """
    lattice = lattice_over(canvas.shape, bank.aspect, ceil(share * _LATTICE_POINTS))
    middles = _middles(examples)[: ceil(share * _PATCHES)]
    sides = window_shape(canvas.shape, _PATCH_PIXELS[len(canvas.shape)], bank.aspect)
    last = np.subtract(canvas.shape, sides)[:, None]
    corners = np.clip(examples.points[:, middles] - np.array(sides)[:, None] // 2, 0, last)
    boxes = Boxes(corners, sides, (1,) * len(sides))
    requests = [Boxes.at(examples.points), lattice, boxes]
    readings = canvas.read(requests, bank)
    if embedded:
        readings = [
            Reading(np.concatenate([values, in_boxes([embedded], each)]), inside)
            for (values, inside), each in zip(readings, requests, strict=True)
        ]
    known, overview, around = readings
    for value in padding:
        overview.inside[equal_to(list(canvas.read([lattice])[0].values), value)] = False

    folds, painted = examples.folds[middles], np.zeros(around.inside.shape, bool)
    own = (examples.pieces == examples.pieces[middles, None]) & (examples.folds == folds[:, None])
    patch, example = np.nonzero(own)
    places = examples.points[:, example] - corners[:, patch]
    within = ((places >= 0) & (places < np.array(sides)[:, None])).all(axis=0)
    painted[patch[within], *places[:, within]] = True
    patches = StrokePatches(boxes, around, middles, painted)
    return TrainingSample(
        examples, known.values.reshape(known.values.shape[:2]), lattice, overview, patches
    )


def lattice_over(shape: tuple[int, ...], aspect: np.ndarray, most: int) -> Boxes:
    """A lattice of up to `most` pixels, evenly spaced over the whole of a grid."""
    stride = np.ones(len(shape), int)
    while prod(counts := (-(-np.array(shape) // stride)).tolist()) > most:
        axis = np.where(np.array(counts) > 1, stride * aspect, np.inf).argmin()
        stride[axis] += 1 + stride[axis] // 16
    corner = (np.array(shape) - 1 - (np.array(counts) - 1) * stride) // 2
    return Boxes(corner[:, None], tuple(counts), tuple(stride.tolist()))


def _middles(examples: Examples) -> np.ndarray:
    """An example in the middle of each of some pieces, which the classes take turns to give."""
    parts = examples.pieces * (examples.folds.max() + 2) + examples.folds
    order = np.argsort(parts, kind="stable")
    _, starts, sizes = np.unique(parts[order], return_index=True, return_counts=True)
    middles = np.random.default_rng(0).permutation(order[starts + sizes // 2])
    middles = middles[examples.folds[middles] >= 0]
    middles = middles[np.argsort(examples.classes[middles], kind="stable")]
    classes = examples.classes[middles]
    turns = np.arange(len(classes)) - classes.searchsorted(classes)
    return middles[np.argsort(turns, kind="stable")]
