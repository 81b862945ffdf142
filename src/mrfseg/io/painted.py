"""Masks, seeds, truth and priors, as people paint them, laid on an image's grid."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io import formats, polygons
from mrfseg.io.aligning import laid_on
from mrfseg.io.axes import ChannelAxis, resolve_axes
from mrfseg.io.codes import Role, codes_of, holds_plain_codes, known_pixels, plain_codes
from mrfseg.io.colours import painted_colours, palette_colours
from mrfseg.io.header import Header
from mrfseg.io.reading import Location, inspect, paths_of
from mrfseg.io.scan import Scan, is_lazy, naming
from mrfseg.io.windows import Lazy, Window
from mrfseg.resources import check_memory

_BYTES_TO_NUMBER = 16


def read_labels(
    path: Location,
    like: Scan | None = None,
    *,
    class_field: str | None = None,
    layer: str | None = None,
    resample: bool = False,
    time: int | None = None,
) -> Scan:
    """Read a label image, a painted picture or polygons as whole-number codes.

    Grey values and palette indices are the codes. Colours are numbered in the order of their hex
    values, which become their names.

    Parameters
    ----------
    path : the file.
    like : the image on whose grid to lay the codes; polygons need it. A file on the same lattice
        may be flipped, permuted or cropped.
    class_field, layer : for polygons, the field that holds their class, and their layer.
    resample : give each pixel the nearest code of a file on another grid, which is else refused.
    time : the frame to take from a film.

    Returns
    -------
    A `Scan`, with the codes in `data`, 0 where unmarked, and any names in `class_names`.

    Examples
    --------
    >>> truth = read_labels("truth.nii.gz", like=scan).data  # doctest: +SKIP
    """
    return _painted(Path(path), like, "labels", resample, time, class_field, layer)


def read_seeds(
    path: Location,
    like: Scan | None = None,
    *,
    class_field: str | None = None,
    layer: str | None = None,
    resample: bool = False,
    time: int | None = None,
) -> Scan:
    """Read seeds as `read_labels` reads labels, but let coloured strokes lie on white too."""
    return _painted(Path(path), like, "seeds", resample, time, class_field, layer)


def read_mask(
    path: Location, like: Scan | None = None, *, resample: bool = False, time: int | None = None
) -> np.ndarray:
    """Return True wherever a file is marked: not zero, black, transparent or no-data.

    The parameters are those of `read_labels`.
    """
    codes = _painted(Path(path), like, "mask", resample, time).data
    if isinstance(codes, Lazy):
        return codes
    mask = codes != 0
    if time is None and not mask.any():  # One frame of a film may well be empty.
        raise InputError(f"{path}: the mask is empty")
    return mask


def read_planes(
    path: Location | Sequence[Location],
    like: Scan | None = None,
    *,
    fill: float = 0,
    resample: bool = False,
) -> Scan:
    """Read a plane of values for each class, such as an atlas's priors.

    Parameters
    ----------
    path : one file with an axis of classes, or one file for each class.
    like : the image on whose grid to lay the planes.
    fill : the value to give where there is no data.
    resample : interpolate a file on another grid linearly, which is else refused.

    Returns
    -------
    A `Scan`, whose `data` has its classes last.

    Examples
    --------
    >>> priors = read_planes(["csf.nii", "grey.nii", "white.nii"], like=scan)  # doctest: +SKIP
    """
    first, *others = paths_of(path)
    header = inspect(path) if others else inspect_on(first, _grid(like), planes=True)
    header = replace(header, keeps_empty_bands=True)  # Each band's place says which class it is.
    if is_lazy(like):
        return laid_on(header.lazy(), like, resample)
    scan = header.read()
    data = scan.channels_last
    if scan.mask is not None:
        data = np.where(scan.mask[..., None], data, fill)
    return laid_on(
        replace(scan, data=data, channel_axis=data.ndim - 1, mask=None), like, resample, fill
    )


def inspect_on(path: Path, grid: tuple[int, ...], planes: bool, time: int | None = None) -> Header:
    """Inspect a file that lies on an image, whose `grid` settles what its own axes leave open."""
    request = formats.Request(painted=not planes)
    if grid and path.suffix.lower() == ".raw":
        request = request._replace(shape=grid, dtype=np.uint8)
    sides = sorted(length for length in grid if length > 1)
    with naming(path):
        stored = formats.inspect(path, request)
        lengths = {axis: length for axis, length in enumerate(stored.shape) if length > 1}
        if time is not None and (spare := [a for a in lengths if stored.axes[a] in "TQ"]):
            del lengths[max(spare, key=lambda axis: stored.axes[axis] == "T")]
        letters = [stored.axes[axis] for axis in lengths]
        axis: ChannelAxis = "auto"
        if "T" not in letters and sorted(lengths.values()) == sides:
            axis = None
        elif "C" not in letters and planes:
            axis = _class_axis(stored.axes, lengths, sides)
        elif "C" not in letters and "T" not in letters and not grid:
            axis = None
        return resolve_axes(path, stored, time, axis)


def _grid(like: Scan | None) -> tuple[int, ...]:
    return like.geometry.shape if like else ()


def _painted(
    path: Path,
    like: Scan | None,
    role: Role,
    resample: bool,
    time: int | None,
    field: str | None = None,
    layer: str | None = None,
) -> Scan:
    if path.suffix.lower() in polygons.SUFFIXES:
        with naming(path):
            return polygons.rasterize(path, like, field, layer, classed=role != "mask")
    header = inspect_on(path, _grid(like), planes=False, time=time)
    if is_lazy(like) and holds_plain_codes(header):
        return laid_on(_lazy_codes(header), like, resample)
    if is_lazy(like):
        check_memory(_BYTES_TO_NUMBER * prod(header.geometry.shape), f"{path}: reading it whole")
    scan = header.read()
    with naming(path):
        codes, names = codes_of(scan, header, role)
    labels = replace(scan, data=codes, channel_axis=None, mask=known_pixels(scan), band_names=None)
    shown = header.stored.class_colours or palette_colours(header.stored.palette)
    colours = painted_colours(codes, names, shown) if role != "mask" else {}
    labels = replace(labels, class_names=scan.class_names or names, class_colours=colours)
    return laid_on(labels, like, resample)


def _lazy_codes(header: Header) -> Scan:
    scan = header.lazy()
    values: Any = scan.data

    def read(window: Window) -> np.ndarray:
        with naming(header.path):
            return plain_codes(np.ma.filled(values[window], 0)[..., 0])

    dtype = plain_codes(np.zeros(1, values.dtype)).dtype
    codes: Any = Lazy(header.geometry.shape, dtype, read, header.piece)
    return replace(scan, data=codes, channel_axis=None, band_names=None)


def _class_axis(axes: str, lengths: dict[int, int], sides: list[int]) -> ChannelAxis:
    def rest(axis: int) -> list[int]:
        return sorted(length for other, length in lengths.items() if other != axis)

    fitting = [a for a in lengths if (rest(a) == sides if sides else axes[a] in "TQ")]
    if len(lengths) < 3 or not fitting:
        return "auto"
    return max(fitting, key=lambda axis: (axes[axis] in "TQ", axes[axis] == "Z", axis))
