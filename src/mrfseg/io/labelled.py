"""xarray's labelled arrays, to and from `Scan`. Only their owners need xarray installed."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require, warn
from mrfseg.io.formats.georeference import placed
from mrfseg.io.geometry import ROUNDING_IN_PIXELS, Geometry
from mrfseg.io.scan import Scan
from mrfseg.io.units import MILLIMETRES, unit_named, unit_ratio

_DIMENSIONS = {
    "X": "x lon longitude easting col column",
    "Y": "y lat latitude northing row",
    "Z": "z depth plane slice",
    "C": "band bands c s channel channels rgb variable wavelength class",
    "T": "t time frame",
}
_LETTERS = {name: letter for letter, names in _DIMENSIONS.items() for name in names.split()}
_NO_DATA = ("_FillValue", "nodata", "missing_value")


def is_xarray(given: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(given, xarray.DataArray | xarray.Dataset)


def unwrapped(image: Any, *guides: Any) -> tuple[Any, list[Any]]:
    """Return the image as a `Scan`, and its masks, seeds or priors as arrays that lie on it.

    Whatever is not an xarray comes back as it is. An image whose dimensions are not all
    understood becomes a bare array, so that `channel_axis` decides as it does for any other.
    """
    arrays = [values_on(guide, image, 0) if is_xarray(guide) else guide for guide in guides]
    if not is_xarray(image):
        return image, arrays
    array, axes = _named(image)
    return _with_nan(array).data if "Q" in axes else from_xarray(array), arrays


def from_xarray(given: Any) -> Scan:
    """Describe an xarray as a `Scan`, without computing a Dask array.

    Parameters
    ----------
    given
        A DataArray, or a Dataset whose variables are the bands.

    Returns
    -------
    Scan
        With channels from a dimension such as `band`, the pixel size from the coordinates, and
        no-data and the CRS from the attributes, as rioxarray and the CF conventions keep them.

    Examples
    --------
    >>> from_xarray(rioxarray.open_rasterio("scene.tif")).spacing  # doctest: +SKIP
    (10.0, 10.0)
    """
    array, axes = _named(given)
    channel_axis = axes.index("C") if "C" in axes else None
    names = None if channel_axis is None else _band_names(array, array.dims[channel_axis])
    valid = _valid(array) if array.chunks is None else None
    mask = (
        None
        if valid is None
        else valid.all([] if channel_axis is None else array.dims[channel_axis])
    )
    # Only NaN can mark a gap that is not yet computed, or a band that is wholly no-data.
    if mask is None or not mask.any():
        array, mask = _with_nan(array), None
    source = Path(given.encoding.get("source", "the xarray"))
    inside = None if mask is None or mask.all() else mask.data
    return Scan(array.data, channel_axis, inside, names, _geometry(array, axes), sources=(source,))


def to_xarray(array: Any, like: Any) -> Any:
    """Give a result the dimensions, coordinates and CRS of the xarray that it came from.

    Parameters
    ----------
    array
        A NumPy or Dask array on `like`'s grid, with any classes along a last axis.
    like
        The DataArray or Dataset that was segmented.

    Returns
    -------
    xarray.DataArray
        With any classes along the dimension `class`. Labels have 0 as their no-data.

    Examples
    --------
    >>> to_xarray(mrfseg.segment(scene, 4).labels, like=scene)  # doctest: +SKIP
    """
    source, axes = _named(like)
    grid = source.isel(
        {d: 0 for d, a in zip(source.dims, axes, strict=True) if a == "C"}, drop=True
    )
    if grid.shape not in (array.shape, array.shape[:-1]):
        raise InputError(f"an array of shape {array.shape} does not lie on the grid {grid.shape}")
    result = type(source)(array, grid.coords, (*grid.dims, "class")[: array.ndim])
    result.attrs = {
        key: source.attrs[key] for key in ("crs", "grid_mapping") if key in source.attrs
    }
    result.encoding = {key: text for key, text in source.encoding.items() if key == "grid_mapping"}
    return result.assign_attrs(_FillValue=0) if array.dtype.kind in "iu" else result


def _named(given: Any) -> tuple[Any, str]:
    """Return a DataArray at one time, and a letter for each dimension: Q if it is unknown."""
    array = given
    if hasattr(given, "data_vars"):
        scalars = [name for name, variable in given.data_vars.items() if not variable.ndim]
        given = given.set_coords(scalars)
        layers = [_with_nan(layer) for layer in given.data_vars.values()]
        array = given.assign({layer.name: layer for layer in layers}).to_dataarray()
        if len(bands := [dim for dim in array.dims if _letter(dim) == "C"]) > 1:
            array = array.squeeze([dim for dim in bands[::-1] if array.sizes[dim] == 1][:1])
    for dim in array.dims:
        if _letter(dim) == "T" and array.sizes[dim] > 1:
            raise InputError(
                f"the xarray holds {array.sizes[dim]} time points: choose one with .isel({dim}=0), "
                f"or use them as channels with .rename({dim}='band')"
            )
    array = array.squeeze([dim for dim in array.dims if _letter(dim) == "T"])
    axes = "".join(map(_letter, array.dims))
    if axes.count("Q") == 1 and "C" not in axes and array.ndim > 2:
        kind = array[array.dims[axes.index("Q")]].dtype.kind
        if "Z" in axes or kind in "OSU" or _crs_text(array):
            axes = axes.replace("Q", "C")
    if any(axes.count(letter) > 1 for letter in "XYZC"):
        raise InputError(f"the xarray's dimensions {array.dims} are not those of one image")
    # Beside named channels, whatever is unknown is space.
    return array, _as_space(axes) if "C" in axes or array.ndim == 2 else axes


def _letter(dim: object) -> str:
    return _LETTERS.get(str(dim).lower(), "Q")


def _as_space(axes: str) -> str:
    unused = (letter for letter in "ZYX"[-len(axes.replace("C", "")) :] if letter not in axes)
    return "".join(next(unused, "Q") if letter == "Q" else letter for letter in axes)


def _band_names(array: Any, dim: str) -> tuple[str, ...] | None:
    names = array[dim].values if array[dim].dtype.kind in "OU" else array.attrs.get("long_name")
    known = names is not None and np.ndim(names) == 1 and len(set(names)) == array.sizes[dim]
    return tuple(map(str, names)) if known else None


def _valid(array: Any) -> Any:
    """Return where the values differ from the no-data value, or None if none is stated."""
    stated = [array.attrs[key] for key in _NO_DATA if array.attrs.get(key) is not None]
    if not stated:
        return None
    valid = array != stated[0]
    bands = [dim for dim in array.dims if _letter(dim) == "C" and array.sizes[dim] == 3]
    # In a photograph one band may well reach the no-data value: black, or white.
    return valid.any(bands).broadcast_like(array) if array.dtype == np.uint8 else valid


def _with_nan(array: Any) -> Any:
    valid = _valid(array)
    return array if valid is None else array.where(valid)


def _crs_text(array: Any) -> Any:
    notes = _grid_mapping(array)
    degrees = any(str(dim).lower() in ("lon", "longitude") for dim in array.dims)
    stated = notes.get("crs_wkt") or notes.get("spatial_ref") or array.attrs.get("crs")
    return stated or ("EPSG:4326" if degrees else None)


def _grid_mapping(array: Any) -> dict[str, Any]:
    notes = (coordinate.attrs for coordinate in array.coords.values())
    return next((each for each in notes if each.keys() & {"crs_wkt", "spatial_ref"}), {})


def _geometry(array: Any, axes: str) -> Geometry:
    dims = {a: d for a, d in zip(_as_space(axes), array.dims, strict=True) if a != "C"}
    lines = {a: line for a, dim in dims.items() if (line := _line(array, dim))}
    shape, axes = tuple(array.sizes[dim] for dim in dims.values()), "".join(dims)
    crs = _crs_text(array)
    if crs and {*dims} == {*"XY"}:
        rasterio = require("rasterio", "geo")
        earth = {"crs": rasterio.crs.CRS.from_user_input(crs)}
        if len(lines) == 2:  # Coordinates follow every cut, and the stated transform does not.
            (left, across), (top, down) = lines["X"], lines["Y"]
            earth["transform"] = rasterio.Affine(
                across, 0, left - across / 2, 0, down, top - down / 2
            )
        elif (
            stated := _grid_mapping(array).get("GeoTransform")
        ) and not array.indexes.keys() & dims.values():
            earth["transform"] = rasterio.Affine.from_gdal(*map(float, stated.split()))
        geometry = placed(earth, (array.sizes[dims["Y"]], array.sizes[dims["X"]]))
        by_row = geometry.pixel_area if axes == "YX" else None
        return replace(geometry, shape=shape, axes=axes, pixel_area=by_row)
    units = {a: unit_named(array[dims[a]].attrs.get("units", "")) for a in lines}
    unit = next((each for each in reversed(units.values()) if each in MILLIMETRES), None)
    steps = {a: abs(step) * unit_ratio(units[a], unit) for a, (_, step) in lines.items()}
    origin = {
        a: at * unit_ratio(units[a], unit) for a, (at, step) in lines.items() if at and step > 0
    }
    return Geometry(shape, axes, steps=steps, unit=unit, origin=origin)


def _line(array: Any, dim: str) -> tuple[float, float] | None:
    """Return the first coordinate along a dimension and its step, if it has an even one."""
    if dim not in array.coords or array[dim].dtype.kind not in "iuf" or array.sizes[dim] < 2:
        return None
    values = array[dim].values.astype(float)
    even, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    if np.abs(values - even).max() < ROUNDING_IN_PIXELS * abs(step):
        return float(values[0]), float(step)
    message = f"the xarray's {dim} is not evenly spaced, so sizes are in pixels"
    warn(message)
    return None


def values_on(given: Any, image: Any, fill: float) -> Any:
    """Return an xarray's values in an image's order, with any classes last.

    No-data becomes `fill`, or 0 among integers.
    """
    guide, _ = _named(given)
    guide = guide.squeeze(
        [dim for dim in guide.dims if _letter(dim) == "C" and guide.sizes[dim] == 1]
    )
    if (valid := _valid(guide)) is not None:
        guide = guide.where(valid, fill if guide.dtype.kind == "f" else 0)
    guide = guide.fillna(fill) if guide.dtype.kind == "f" else guide
    if not is_xarray(image):
        return guide.transpose(*(dim for dim in guide.dims if _letter(dim) != "C"), ...).data
    scene, axes = _named(image)
    dims = [d for d, a in zip(scene.dims, axes, strict=True) if a != "C" and d in guide.dims]
    for dim in dims:
        if (wanted := _line(scene, dim)) and (found := _line(guide, dim)):
            guide = guide.isel({dim: slice(None, None, 1 if wanted[1] * found[1] > 0 else -1)})
            ends = guide[dim].values[[0, -1]].astype(float) - scene[dim].values[[0, -1]]
            if np.abs(ends).max() > ROUNDING_IN_PIXELS * abs(wanted[1]):
                raise InputError(
                    f"a mask, seeds or priors lie at other {dim} coordinates than the image; "
                    "put them on its grid with .reindex_like or .rio.reproject_match"
                )
    return guide.transpose(*dims, ...).data
