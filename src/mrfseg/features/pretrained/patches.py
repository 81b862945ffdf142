"""Any image or volume as the pictures that a backbone expects, and their patches' features."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from mrfseg.features.colour import false_colour
from mrfseg.features.layers import Layer, at_points, in_window
from mrfseg.features.pretrained.backbone import Backbone
from mrfseg.features.pretrained.transformer import MEAN_COLOUR, Transformer
from mrfseg.io.windows import Window
from mrfseg.resources import check_memory, serial_blas
from mrfseg.windows import whole

_USUAL_PATCHES = {2: 1024, 3: 8192}
_SMALLEST_SIDE = 2.0
_WINDOW, _OVERLAP = 48, 8  # In patches. Attention takes time with the square of a window's area.
_REMEMBERED = 4


class Patches(NamedTuple):
    """Values `(D, *cells)` on a coarse grid of cells that covers a grid of `shape` exactly."""

    values: np.ndarray
    shape: tuple[int, ...]

    @property
    def layer(self) -> Layer:
        steps = np.divide(self.shape, self.values.shape[1:])
        values = np.ascontiguousarray(self.values, np.float32)
        return Layer(values, tuple((steps / 2 - 0.5).tolist()), tuple(steps.tolist()))

    def at(self, places: Sequence[np.ndarray]) -> np.ndarray:
        """Interpolate `(D, N)` values at pixels, which are given as `np.nonzero` gives them."""
        return at_points([self.layer], np.asarray(places))

    def enlarged(self, window: Window | None = None) -> np.ndarray:
        """Interpolate the values at every pixel, or at those of a window."""
        return in_window([self.layer], window or whole(self.shape))


def patch_side_for(
    shape: Sequence[int], patches: int | None = None, spacing: Sequence[float] | None = None
) -> float:
    """The side, in pixels of the finest axis, at which about this many patches cover the grid."""
    lengths = _lengths(shape, spacing)
    side = (lengths.prod() / (patches or _USUAL_PATCHES[len(shape)])) ** (1 / len(shape))
    # An axis has at least one cell and at most one a pixel, however short or coarse it is.
    while math.prod(_cells(shape, spacing, side)) > 1.1 * (patches or _USUAL_PATCHES[len(shape)]):
        side *= 1.05
    return max(float(side), _SMALLEST_SIDE)


def patch_features(
    bands: np.ndarray | Sequence[np.ndarray],
    backbone: Backbone,
    *,
    mask: np.ndarray | None = None,
    patch_side: float | None = None,
    spacing: Sequence[float] | None = None,
) -> Patches:
    """The backbone's features of `bands`, `(C, *grid)` of any real dtype and range, in 2-D or 3-D.

    A patch is `patch_side` pixels of the finest axis wide, and time grows with their number. A
    volume is seen as one slice for each layer of cells, across its coarsest axis. Values outside
    `mask` are ignored. The last few results are remembered, so their values are read-only.
    """
    shape, network = bands[0].shape, backbone.network
    cells = _cells(shape, spacing, patch_side or patch_side_for(shape, None, spacing))
    check_memory(
        math.prod(cells) * (4 * network.width + 9 * network.patch_size**2),
        f"describing {math.prod(cells):,} patches with {backbone.name}",
    )
    across = 0 if len(shape) == 2 else int(np.argmax(spacing if spacing is not None else 0))
    layers, rows, columns = (1, *cells) if len(shape) == 2 else _to_front(cells, across)

    def sliced(array: np.ndarray) -> np.ndarray:
        if array.ndim == 2:
            return array[None]
        return np.moveaxis(array, across, 0)[
            (2 * np.arange(layers) + 1) * shape[across] // (2 * layers)
        ]

    size = (columns * network.patch_size, rows * network.patch_size)
    pictures = _pictures(
        [sliced(band) for band in bands], None if mask is None else sliced(mask), size
    )
    values = _remembered(network, pictures.tobytes(), pictures.shape)
    return Patches(values[:, 0] if len(shape) == 2 else np.moveaxis(values, 1, across + 1), shape)


def _lengths(shape: Sequence[int], spacing: Sequence[float] | None) -> np.ndarray:
    return np.multiply(shape, 1.0 if spacing is None else np.divide(spacing, min(spacing)))


def _cells(shape: Sequence[int], spacing: Sequence[float] | None, side: float) -> list[int]:
    return np.rint(_lengths(shape, spacing) / side).clip(1, shape).astype(int).tolist()


def _to_front(sizes: list[int], axis: int) -> list[int]:
    return [sizes[axis], *sizes[:axis], *sizes[axis + 1 :]]


def _pictures(
    bands: list[np.ndarray], mask: np.ndarray | None, size: tuple[int, int]
) -> np.ndarray:
    """Bands `(slices, height, width)` as 8-bit RGB `(slices, *size[::-1], 3)`."""
    pictures = np.empty((len(bands[0]), *size[::-1], 3), np.uint8)
    colours = false_colour(bands, mask if mask is not None and mask.any() else None)
    for colour, planes in enumerate(colours):
        if mask is not None:
            planes[~mask] = MEAN_COLOUR[colour]
        for picture, plane in zip(pictures, planes, strict=True):
            small = Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
            picture[..., colour] = np.rint(np.asarray(small) * 255.0).clip(0, 255)
    return pictures


@lru_cache(maxsize=_REMEMBERED)
def _remembered(network: Transformer, pixels: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """The features `(D, slices, rows, columns)` of the bytes of `_pictures`."""
    pictures, size = np.frombuffer(pixels, np.uint8).reshape(shape), network.patch_size
    rows, columns = shape[1] // size, shape[2] // size
    values = np.zeros((network.width, len(pictures), rows, columns), np.float32)
    windows = list(itertools.product(_windows(rows), _windows(columns)))
    # Our own threads also share the steps between the matrix products.
    with serial_blas:
        for index, picture in enumerate(pictures):
            for (down, row_shares), (across, column_shares) in windows:
                part = picture[
                    tuple(slice(at.start * size, at.stop * size) for at in (down, across))
                ]
                shares = np.outer(row_shares, column_shares)
                values[:, index, down, across] += network(part).transpose(2, 0, 1) * shares
    values.flags.writeable = False
    return values


def _windows(length: int) -> list[tuple[slice, np.ndarray]]:
    """Overlapping spans that cover an axis, each with shares that fade into its neighbours'."""
    count = max(math.ceil((length - _OVERLAP) / (_WINDOW - _OVERLAP)), 1)
    starts = np.arange(count + 1) * (length - _OVERLAP) // count
    spans = [slice(start, stop + _OVERLAP) for start, stop in itertools.pairwise(starts.tolist())]
    fade = (np.arange(_OVERLAP) + 0.5) / _OVERLAP
    shares = [np.ones(span.stop - span.start, np.float32) for span in spans]
    for before, after in itertools.pairwise(shares):
        before[-_OVERLAP:], after[:_OVERLAP] = 1 - fade, fade
    return list(zip(spans, shares, strict=True))
