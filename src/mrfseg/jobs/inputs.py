"""Users' arrays, checked and brought to one form."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import rounded_labels
from mrfseg.errors import InputError
from mrfseg.grid import PERIOD, checked_mask
from mrfseg.io.scan import Scan
from mrfseg.models.sites import values_at
from mrfseg.resources import check_memory

ChannelAxis = int | EllipsisType | None
"""An axis, None for "no channels", or `...` where the caller has not said."""

ClassCount = int | Literal["auto"]
USUAL_CLASSES = 3
"""Stands in for "auto" until the classes are counted."""


@dataclass(frozen=True, eq=False)
class Scene:
    """An image with all that steers its segmentation, on one grid."""

    bands: list[np.ndarray]
    """Views of the user's array, in its own type."""
    mask: np.ndarray
    """True where a pixel is to be labelled. Every band is finite there."""
    spacing: tuple[float, ...] | None = None
    band_names: tuple[str, ...] | None = None
    channel_axis: int | None = None
    seeds: np.ndarray | None = None
    """0 where unmarked, else 1 more than the index of the class."""
    priors: list[np.ndarray] | None = None
    """A plane for each class."""

    def each(self, change: Callable[[np.ndarray], np.ndarray]) -> "Scene":
        """The scene with every plane cut or rearranged in the same way."""
        return replace(
            self,
            bands=[change(band) for band in self.bands],
            mask=change(self.mask),
            seeds=None if self.seeds is None else change(self.seeds),
            priors=self.priors and [change(plane) for plane in self.priors],
        )

    def box(self) -> tuple[slice, ...]:
        """Around the mask."""
        axes = range(self.mask.ndim)
        used = [np.flatnonzero(self.mask.any(axis=tuple({*axes} - {axis}))) for axis in axes]
        return tuple(slice(int(along[0]) // PERIOD * PERIOD, int(along[-1]) + 1) for along in used)

    def values(self, where: np.ndarray) -> np.ndarray:
        """The pixels at these flat indices, as float64 of shape `(C, n)`."""
        return values_at(self.bands, where)


def checked_channel_axis(shape: tuple[int, ...], channel_axis: ChannelAxis) -> int | None:
    """The channel axis, counted from 0, of an array that must hold a 2-D or 3-D image."""
    if channel_axis is ...:
        if len(shape) == 4 or (len(shape) == 3 and {shape[0], shape[-1]} & {2, 3, 4}):
            volume = ", or channel_axis=None for a volume" if len(shape) == 3 else ""
            raise InputError(
                f"an array of shape {shape} may have channels: pass channel_axis=-1 or 0{volume}"
            )
        channel_axis = None
    if len(shape) - (channel_axis is not None) not in (2, 3) or 0 in shape:
        raise InputError(
            f"the image must have 2 or 3 axes beside its channels, none of them empty; "
            f"got shape {shape} with channel_axis={channel_axis}"
        )
    if channel_axis is None:
        return None
    if channel_axis not in range(-len(shape), len(shape)):
        raise InputError(f"an array of shape {shape} has no channel_axis {channel_axis!r}")
    return int(channel_axis) % len(shape)


def checked_spacing(spacing: ArrayLike | None, ndim: int) -> tuple[float, ...] | None:
    if spacing is None:
        return None
    steps = np.asarray(spacing, float)
    if steps.shape not in ((), (ndim,)) or not np.all((steps > 0) & (steps < np.inf)):
        raise InputError(f"spacing must be {ndim} positive numbers, not {steps.tolist()}")
    return tuple(np.broadcast_to(steps, ndim).tolist())


def checked_scene(
    image: ArrayLike | Scan,
    channel_axis: ChannelAxis = ...,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
) -> Scene:
    """A mask given here adds to the image's own; NaN and infinite pixels are masked too."""
    masks, band_names = [mask], None
    if isinstance(image, Scan):
        channel_axis = image.channel_axis if channel_axis is ... else channel_axis
        spacing = image.spacing if spacing is None else spacing
        if channel_axis == image.channel_axis or image.channel_axis is not None:
            band_names = image.band_names
        masks.append(image.mask)
        image = image.data
    data = np.asarray(image)
    if data.dtype.kind not in "biuf":
        hint = ": read files with mrfseg.io.read" if data.ndim == 0 else ""
        raise InputError(f"the image must be an array of real numbers, not {data.dtype}{hint}")
    axis = checked_channel_axis(data.shape, channel_axis)
    bands = [data] if axis is None else list(np.moveaxis(data, axis, 0))
    shape = bands[0].shape
    check_memory(math.prod(shape) * (4 * len(bands) + 40), f"segmenting an image of shape {shape}")

    inside = np.ones(shape, bool)
    for given in masks:
        if (checked := checked_mask(given, shape)) is not None:
            inside &= checked
    if isinstance(image, np.ma.MaskedArray):
        hidden = np.ma.getmaskarray(image)
        inside &= ~(hidden if axis is None else hidden.any(axis=axis))
    if data.dtype.kind == "f":
        for band in bands:
            inside &= np.isfinite(band)
    if band_names and len(band_names) != len(bands):
        band_names = None
    return Scene(bands, inside, checked_spacing(spacing, len(shape)), band_names, axis)


def whole_codes(seeds: ArrayLike | Scan, shape: tuple[int, ...]) -> np.ndarray:
    """Seeds as whole numbers, 0 where unmarked. Resampling may have left them slightly off."""
    codes = _array_of(seeds)
    if codes.shape != shape:
        hint = "; does the image need channel_axis?" if codes.ndim < len(shape) else ""
        raise InputError(f"the seeds have shape {codes.shape}, but the image has {shape}{hint}")
    codes = rounded_labels(codes, "seeds")
    for extreme in (int(codes.min()), int(codes.max())):
        if not 0 <= extreme < 2**32:
            raise InputError(f"seeds must be 0 (unmarked) or a positive code, but hold {extreme}")
    return codes.astype(np.min_scalar_type(int(codes.max())), copy=False)


def prior_planes(priors: ArrayLike | Scan, shape: tuple[int, ...]) -> list[np.ndarray]:
    array = _array_of(priors.channels_last if isinstance(priors, Scan) else priors)
    if array.shape[:-1] != shape:
        raise InputError(f"priors must have shape {shape} and then classes, not {array.shape}")
    for extreme in (np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)):
        if extreme < -1e-3 or extreme == np.inf:
            raise InputError(f"priors must be finite and not negative, but hold {extreme}")
    return list(np.moveaxis(array, -1, 0))


def _array_of(values: ArrayLike | Scan) -> np.ndarray:
    array = values.filled(0) if isinstance(values, np.ma.MaskedArray) else values
    array = np.asarray(array.data if isinstance(array, Scan) else array)
    if array.dtype.kind not in "biuf":
        raise InputError(f"seeds and priors must be arrays of real numbers, not {array.dtype}")
    return array
