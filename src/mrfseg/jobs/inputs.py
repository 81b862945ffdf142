"""Users' arrays, checked and brought to one form: a `Scene`."""

import math
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import may_hold_channels, rounded_labels
from mrfseg.errors import InputError
from mrfseg.grid import PERIOD, checked_mask
from mrfseg.io.geometry import Geometry
from mrfseg.io.labelled import unwrapped
from mrfseg.io.scan import Scan
from mrfseg.io.windows import Lazy, Window
from mrfseg.resources import check_memory
from mrfseg.sampling import values_at
from mrfseg.windows import bounding

ChannelAxis = int | EllipsisType | None
"""An axis, None for "no channels", or `...` where the caller has not said."""

ClassCount = int | Literal["auto"]
NOTHING_LEFT = "no pixel is left to segment: all are masked, NaN or infinite"


@dataclass(frozen=True, eq=False)
class Scene:
    """An image with all that steers its segmentation, on one grid."""

    bands: list[np.ndarray]
    """A plane for each band, in the image's own type."""
    mask: np.ndarray
    """True where a pixel is to be labelled. Every band is finite there."""
    geometry: Geometry = field(default_factory=Geometry)
    """Of the whole image, even where this scene is a part of it."""
    band_names: tuple[str, ...] | None = None
    channel_axis: int | None = None
    seeds: np.ndarray | None = None
    """The code of the class that each pixel is marked with, or 0."""
    priors: list[np.ndarray] | None = None
    """A plane for each class."""
    empty_bands: tuple[int, ...] = ()
    """Those that hold no data at all. They are 0 in `bands`, and mask nothing."""

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.geometry.spacing

    def each(self, change: Callable[[np.ndarray], np.ndarray]) -> "Scene":
        """The scene with every plane cut or rearranged in the same way."""
        return replace(
            self,
            bands=[change(band) for band in self.bands],
            mask=change(self.mask),
            seeds=None if self.seeds is None else change(self.seeds),
            priors=self.priors and [change(plane) for plane in self.priors],
        )

    def cropped(self, window: Window) -> "Scene":
        return self.each(lambda plane: plane[window])

    def copied(self) -> "Scene":
        """A copy with planes of its own, which the caller's later changes do not reach."""
        return self.each(lambda plane: np.array(plane, plane.dtype.newbyteorder("="), order="C"))

    def box(self) -> Window:
        """The window around the mask, from a multiple of the solvers' period on."""
        return tuple(slice(s.start // PERIOD * PERIOD, s.stop) for s in bounding(self.mask))

    def values(self, where: np.ndarray) -> np.ndarray:
        """The pixels at these flat indices, as float64 of shape `(C, n)`."""
        return values_at(self.bands, where)

    def band_name(self, band: int) -> str:
        return self.band_names[band] if self.band_names else str(band + 1)


def as_scan(
    image: ArrayLike | Scan,
    channel_axis: ChannelAxis = ...,
    spacing: ArrayLike | None = None,
    on_grid: Iterable[Any] = (),
) -> Scan:
    """The image with its channel axis, grid and spacing settled. A lazy array stays unread.

    `on_grid` holds any arrays that lie on the image's grid, such as its mask.
    """
    image = unwrapped(image)[0]
    if isinstance(image, Scan):
        scan = image
        channel_axis = image.channel_axis if channel_axis is ... else channel_axis
    else:
        scan = Scan(np.zeros(0))
    data = real_array(image, "the image")
    if channel_axis is ... and data.ndim == 3:
        shapes = [np.shape(each.data if isinstance(each, Scan) else each) for each in on_grid]
        if data.shape in shapes or np.shape(spacing) == (3,):  # type: ignore[arg-type]
            channel_axis = None
    axis = checked_channel_axis(data, channel_axis)
    grid = tuple(length for place, length in enumerate(data.shape) if place != axis)
    geometry = replace(scan.geometry, shape=grid)
    if len(geometry.axes) != len(grid):
        geometry = Geometry(grid, "ZYX"[-len(grid) :], bare=True)
    geometry = with_spacing(geometry, spacing)
    named = len(scan.band_names or ()) == (1 if axis is None else data.shape[axis])
    names = scan.band_names if named else None
    return replace(scan, data=data, channel_axis=axis, band_names=names, geometry=geometry)


def with_spacing(geometry: Geometry, spacing: ArrayLike | None) -> Geometry:
    """The geometry with any spacing that the user gave. One that is new has no known unit."""
    steps = checked_spacing(spacing, len(geometry.shape))
    if not steps or steps == geometry.spacing:
        return geometry
    by_axis = dict(zip(geometry.axes, steps, strict=True))
    return replace(geometry, steps=by_axis, unit=None, pixel_area=None)


def real_array(given: Any, name: str) -> Any:
    """The pixels of an array or a `Scan`. Those of Dask, Zarr and our own files stay unread."""
    array: Any = given.data if isinstance(given, Scan) else given
    if _is_array_of("zarr", array):  # It can be cut, but not transposed.
        array = Lazy(array.shape, array.dtype, array.__getitem__, array.chunks)
    elif not stays_unread(array):
        array = np.asanyarray(array)
    if array.dtype.kind not in "biuf":
        hint = ": read files with mrfseg.io.read" if array.ndim == 0 else ""
        raise InputError(f"{name} must be an array of real numbers, not {array.dtype}{hint}")
    if np.isnan(array.shape).any():
        raise InputError("the Dask array's shape is unknown: call compute_chunk_sizes() on it")
    return array


def channels_last(image: Any, channel_axis: ChannelAxis = ...) -> tuple[Any, int | None]:
    """The pixels with shape `(*grid, C)`, and the axis that the channels were on."""
    if isinstance(image, Scan) and channel_axis is ...:
        channel_axis = image.channel_axis
    array = real_array(image, "the image")
    axis = checked_channel_axis(array, channel_axis)
    if axis is None:
        return with_last_axis(array), None
    return array.transpose([*(other for other in range(array.ndim) if other != axis), axis]), axis


def with_last_axis(array: Any) -> Any:
    return array.reshape((*array.shape, 1)) if isinstance(array, Lazy) else array[..., None]


def stays_unread(array: object) -> bool:
    """Whether it is a Dask or Zarr array, or one that stays in its file."""
    return isinstance(array, Lazy) or any(_is_array_of(n, array) for n in ("dask.array", "zarr"))


def _is_array_of(library: str, array: object) -> bool:
    # Whoever holds such an array has imported its library.
    return library in sys.modules and isinstance(array, sys.modules[library].Array)


def checked_channel_axis(data: np.ndarray, channel_axis: ChannelAxis) -> int | None:
    """The channel axis, counted from 0, of an array that must hold a 2-D or 3-D image."""
    shape = data.shape
    if channel_axis is ...:
        if len(shape) == 4 or (len(shape) == 3 and 0 not in shape and may_hold_channels(data)):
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
    seeds: ArrayLike | Scan | None = None,
    priors: ArrayLike | Scan | None = None,
    empty_bands: Collection[int] | None = None,
) -> Scene:
    """A scene of views on the user's arrays. A mask adds to the image's own and to its NaNs.

    `empty_bands` are found here, unless this is a tile and the caller knows those of the whole.
    """
    scan = as_scan(image, channel_axis, spacing, on_grid=(mask, seeds))
    shape, axis = scan.geometry.shape, scan.channel_axis
    check_memory(4 * math.prod(shape), f"masking an image of shape {shape}")
    data = np.asanyarray(scan.data)
    bands = [data] if axis is None else list(np.moveaxis(data, axis, 0))
    inside = np.ones(shape, bool)
    for given in (mask, scan.mask):
        if (checked := checked_mask(given, shape)) is not None:
            inside &= checked
    empty = []
    for index, band in enumerate(bands):
        bands[index], valid = np.asarray(band), holds_data(band)
        if not valid.any() if empty_bands is None else index in empty_bands:
            empty.append(index)
            bands[index] = np.broadcast_to(np.zeros((), data.dtype), shape)
        elif valid.ndim:
            inside &= valid
    if len(empty) == len(bands):
        inside[...] = False
    return Scene(
        bands,
        inside,
        scan.geometry,
        scan.band_names,
        axis,
        None if seeds is None else whole_codes(seeds, shape),
        None if priors is None else prior_planes(priors, shape),
        tuple(empty),
    )


def holds_data(band: np.ndarray) -> np.ndarray:
    """Where a plane is finite and not masked. It is a single True if nothing can be missing."""
    finite = np.isfinite(np.asarray(band)) if band.dtype.kind == "f" else np.array(True)
    return finite & ~np.ma.getmask(band) if np.ma.is_masked(band) else finite


def whole_codes(seeds: ArrayLike | Scan, shape: tuple[int, ...]) -> np.ndarray:
    """Seeds as whole numbers, 0 where unmarked. Resampling may have left them slightly off."""
    codes = np.ma.filled(np.asanyarray(real_array(seeds, "seeds")), 0)
    if codes.shape != shape:
        hint = "; does the image need channel_axis?" if codes.ndim < len(shape) else ""
        raise InputError(f"the seeds have shape {codes.shape}, but the image has {shape}{hint}")
    codes = rounded_labels(codes, "seeds")
    for extreme in (int(codes.min()), int(codes.max())):
        if not 0 <= extreme < 2**32:
            raise InputError(f"seeds must be 0 (unmarked) or a positive code, but hold {extreme}")
    return codes.astype(np.min_scalar_type(int(codes.max())), copy=False)


def prior_planes(priors: ArrayLike | Scan, shape: tuple[int, ...]) -> list[np.ndarray]:
    array = real_array(priors.channels_last if isinstance(priors, Scan) else priors, "priors")
    array = np.ma.filled(np.asanyarray(array), 0)
    if array.shape[:-1] != shape:
        raise InputError(f"priors must have shape {shape} and then classes, not {array.shape}")
    for extreme in (np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)):
        if extreme < -1e-3 or extreme == np.inf:
            raise InputError(f"priors must be finite and not negative, but hold {extreme}")
    return list(np.moveaxis(array, -1, 0))
