"""GeoTIFF, ENVI and JPEG 2000, through rasterio."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from math import hypot, prod
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats, sidecars
from mrfseg.io.colours import Pixels, label_colour, without_alpha
from mrfseg.io.geometry import Geometry, arrange, unit_named
from mrfseg.io.header import Part, Stored
from mrfseg.io.windows import SLAB_BYTES, Lazy, slabs

rasterio = require("rasterio", "geo")
# Whether a file is georeferenced is found out here, and is no cause for a warning.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)

_ENVI_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
_CLASS_TAG = "CLASS_"
_NEAR_FLOAT32_LIMIT = 3.3e38  # Programs round the largest float32 to differing numbers of digits.


@contextmanager
def _opened(path: Path, form: formats.Format, page: int = 0) -> Iterator[Any]:
    source = f"GTIFF_DIR:{page + 1}:{path.absolute()}" if page else path.absolute()
    # With its driver named, a file cannot pass as a VRT, which may point anywhere.
    with rasterio.open(source, driver=form.driver) as dataset:
        yield dataset


def geometry_of(path: Path, form: formats.Format) -> Geometry:
    with _opened(path, form) as dataset:
        return _geometry(dataset)


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    if path.suffix.lower() == ".hdr":
        path = _envi_pixels(path)
    with _opened(path, form) as dataset:
        pages = dataset.subdatasets if form.name == "TIFF" else ()
    # GDAL would show the first page of several, and keep quiet about the others.
    page = formats.choose_series([f"page {n + 1}" for n in range(len(pages) or 1)], request.series)
    anywhere = path.absolute()  # A cluster's workers have other working folders.

    def decode(part: Part) -> Pixels:
        window = tuple((span.start, span.stop) for span in part.window[1:])
        cache = {"GDAL_CACHEMAX": SLAB_BYTES} if window else {}
        with rasterio.Env(**cache), _opened(anywhere, form, page) as dataset:
            bands = part.bands or list(range(dataset.count))
            data, valid = _decode(dataset, bands, window or None, part.alpha)
        return Pixels(data if part.bands else data[part.window[:1]], valid)

    with _opened(path, form, page) as dataset:
        dtype = np.dtype(dataset.dtypes[0].replace("complex_int16", "c8"))
        shape, names = (dataset.count, *dataset.shape), dataset.descriptions
        if form.name == "ENVI":
            # GDAL appends each band's wavelength, and numbers the bands that have no name.
            names = [re.sub(r"^Band \d+$| \([\d.]+[^)]*\)$", "", each or "") for each in names]
            start = int(dataset.tags(ns="ENVI").get("header_offset", 0))
            # GDAL would fill in the rest with zeros.
            if path.stat().st_size < start + prod(shape) * dtype.itemsize:
                raise InputError("the file is truncated: it is shorter than its header says")
        plain = form.name == "ENVI" or (form.name == "TIFF" and not dataset.compression)
        return Stored(
            shape,
            dtype,
            "CYX",
            decode,
            _geometry(dataset),
            tuple(names) if all(names) and len(set(names)) == dataset.count else None,
            class_names={
                int(code): text
                for key, text in dataset.tags(1).items()
                if (code := key.removeprefix(_CLASS_TAG)).isdecimal()
            },
            alpha=dataset.count > 1 and dataset.colorinterp[-1].name == "alpha",
            companions=tuple(map(Path, dataset.files)),
            by_window=True,
            piece=() if plain else (1, *np.minimum(dataset.block_shapes[0], shape[1:]).tolist()),
            by_band=True,
        )


def _envi_pixels(header: Path) -> Path:
    for suffix in _ENVI_SUFFIXES:
        for cased in (suffix, suffix.upper()):
            if (path := header.with_name(header.stem + cased)).is_file():
                return path
    raise InputError("this ENVI header has no file of pixels beside it")


def _decode(
    dataset: Any, bands: list[int], window: Any = None, alpha: bool | None = None
) -> Pixels:
    data = dataset.read([band + 1 for band in bands], window=window)
    roles = [role.name for role in dataset.colorinterp]
    masks: list[Any] = []
    last = dataset.count - 1
    if roles[last] == "alpha" and last > 0 and (len(bands) == dataset.count or last not in bands):
        if last not in bands:
            masks.append(without_alpha(dataset.read([last + 1], window=window), 0, alpha).valid)
        elif bands[-1] == last:
            data, opaque = without_alpha(data, 0, alpha)
            masks.append(opaque)
    flags = {flag.name for flag in dataset.mask_flag_enums[bands[0]]}
    if flags == {"per_dataset"}:
        masks.append(dataset.read_masks([1], window=window) > 0)
    if dataset.nodata is not None:
        filled = _filled(data, dataset.nodata)
        # In a photograph one band may well reach the no-data value: black, or white.
        photograph = data.dtype == np.uint8 and roles[:3] == ["red", "green", "blue"]
        masks.append((filled.any if photograph else filled.all)(0, keepdims=True))
    scales, offsets = (
        np.array(values, np.float32)[bands[: len(data)], None, None]
        for values in (dataset.scales, dataset.offsets)
    )
    if (scales != 1).any() or offsets.any():
        data = data * scales + offsets
    known = [mask for mask in masks if mask is not None]
    return Pixels(data, reduce(np.logical_and, known) if known else None)


def _filled(data: np.ndarray, nodata: float) -> np.ndarray:
    if data.dtype.kind != "f":
        return data != (int(nodata) if nodata.is_integer() else nodata)
    if np.isnan(nodata):
        return ~np.isnan(data)
    if abs(nodata) > _NEAR_FLOAT32_LIMIT:
        return np.abs(data) < _NEAR_FLOAT32_LIMIT
    return data != data.dtype.type(nodata)


def _geometry(dataset: Any) -> Geometry:
    points, points_crs = dataset.gcps
    earth = {
        "crs": dataset.crs or points_crs,
        "transform": None if dataset.transform.is_identity else dataset.transform,
        "gcps": points,
        "rpcs": dataset.rpcs,
    }
    earth = {key: value for key, value in earth.items() if value}
    if earth and dataset.tags().get("AREA_OR_POINT") == "Point":
        earth["area_or_point"] = "Point"
    geometry = Geometry(earth=earth)
    if "transform" not in earth:
        return geometry
    crs, place = dataset.crs, dataset.transform
    if crs and crs.is_geographic:
        return _in_metres(geometry, dataset.shape)
    unit = crs.linear_units if crs else "unknown"
    steps = {"X": hypot(place.a, place.d), "Y": hypot(place.b, place.e)}
    return replace(geometry, steps=steps, unit=None if unit == "unknown" else unit_named(unit))


def _in_metres(geometry: Geometry, shape: tuple[int, int]) -> Geometry:
    """A grid in longitude and latitude, with the size of its pixels on the ground."""
    crs, place = geometry.earth["crs"], geometry.earth["transform"]
    radians = crs.units_factor[1]
    ellipsoid = re.findall(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)', crs.to_wkt())[0]
    radius, inverse_flattening = map(float, ellipsoid)
    squashing = (1 - 1 / inverse_flattening) ** 2 if inverse_flattening else 1

    def latitude(rows: Any) -> Any:
        return radians * (place.f + place.d * shape[1] / 2 + place.e * (rows + 0.5))

    def metres(rows: Any) -> tuple[Any, Any]:
        """In a degree east and a degree north, from the ellipsoid's two radii of curvature."""
        stretch = (1 - (1 - squashing) * np.sin(latitude(rows)) ** 2) ** -0.5
        arc = radians * radius
        return arc * stretch * np.abs(np.cos(latitude(rows))), arc * stretch**3 * squashing

    if abs(latitude(middle := (shape[0] - 1) / 2)) >= np.pi / 2:
        return geometry  # Its coordinates are not degrees, whatever its CRS says.
    east, north = metres(middle)
    return replace(
        geometry,
        steps={
            "X": hypot(place.a * east, place.d * north),
            "Y": hypot(place.b * east, place.e * north),
        },
        unit="m",
        pixel_area=lambda rows: abs(place.determinant) * np.multiply(*metres(rows)),
    )


def write(path: Path, result: formats.Result) -> None:
    array = arrange(result.array, result.axes, "CYX")
    place = dict(result.geometry.earth)
    area_or_point = place.pop("area_or_point", None)
    if "gcps" in place:
        place.setdefault("crs", rasterio.crs.CRS())
    rgb = array.dtype == np.uint8 and len(array) == 3
    coloured = result.is_labels and array.dtype in (np.uint8, np.uint16)
    with (
        rasterio.Env(GDAL_CACHEMAX=SLAB_BYTES),
        rasterio.open(
            path.absolute(),
            "w",
            driver="GTiff",
            count=len(array),
            height=array.shape[1],
            width=array.shape[2],
            dtype=array.dtype,
            nodata=0 if result.is_labels else None,
            photometric="palette" if coloured else "rgb" if rgb else "minisblack",
            interleave="pixel" if rgb else "band",
            **place,
        ) as dataset,
    ):
        if area_or_point:
            dataset.update_tags(AREA_OR_POINT=area_or_point)
        if coloured:
            whole_table = array.dtype == np.uint8 or isinstance(array, Lazy)
            codes = range((np.iinfo(array.dtype).max if whole_table else int(array.max())) + 1)
            colours = {code: label_colour(code, result.class_colours) for code in codes}
            dataset.write_colormap(1, colours)
        names = result.class_names
        dataset.update_tags(1, **{f"{_CLASS_TAG}{code}": name for code, name in names.items()})
        for band, name in enumerate(result.band_names, 1):
            dataset.set_band_description(band, name)
        for window in slabs(array):
            bands, *spans = ((span.start, span.stop) for span in window)
            dataset.write(array[window], [band + 1 for band in range(*bands)], window=tuple(spans))
    if coloured and names:
        sidecars.write_class_names(path, names)
