"""GeoTIFF, ENVI, JPEG 2000, VRT and the other rasters that GDAL reads, through rasterio."""

import re
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io import formats
from mrfseg.io.colours import (
    Pixels,
    is_alpha,
    is_grey,
    is_label_table,
    palette_colours,
    through_palette,
)
from mrfseg.io.formats import georeference
from mrfseg.io.formats.gdal_sources import opened, vrt_sources
from mrfseg.io.geometry import Geometry
from mrfseg.io.stored import Part, Stored

CLASS_TAG = "CLASS_"
_ENVI_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
_NEAR_FLOAT32_LIMIT = 3.3e38  # Programs round the largest float32 to differing numbers of digits.


def notes(path: Path, form: formats.Format) -> tuple[Geometry, bool]:
    """Return a picture's geometry as GDAL has it, and whether GDAL knows of no-data in it."""
    with opened(path.absolute(), form.driver) as dataset:
        flags = ({flag.name for flag in band} for band in dataset.mask_flag_enums)
        masked = any(each.isdisjoint(("all_valid", "alpha")) for each in flags)
        return georeference.of_dataset(dataset), masked


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    if path.suffix.lower() == ".hdr" and form.name == "ENVI":
        path = _envi_pixels(path)
    sources = vrt_sources(path.absolute()) if form.name == "VRT" else []
    # The path is absolute, as a cluster's workers have other working folders.
    with opened(path.absolute(), form.driver) as dataset:
        # GDAL would show the first page of several, and keep quiet about the others.
        images = dataset.tags(ns="SUBDATASETS")
    names = [name for key, name in images.items() if key.endswith("_NAME")]
    listed = [text for key, text in images.items() if key.endswith("_DESC")] or [path.name]
    number = formats.choose_series(listed, request.series)
    source = names[number] if number or (names and form.name != "TIFF") else path.absolute()
    with opened(source, form.driver) as dataset:
        stored = _described(dataset, source, form, request.painted)
    companions = (*stored.companions, *sources)
    return replace(stored, companions=companions, series_count=len(listed))


def _described(dataset: Any, source: Path | str, form: formats.Format, painted: bool) -> Stored:
    table = _palette(dataset)
    palette = None if painted else table
    as_rgb = palette is not None and not is_grey(palette)

    def decode(part: Part) -> Pixels:
        window = tuple((span.start, span.stop) for span in part.window[1:])
        with opened(source, form.driver, by_window=bool(window)) as dataset:
            bands = part.bands or list(range(dataset.count))
            data, valid = _decode(dataset, bands, window or None, part.alpha)
        if palette is not None:
            colours = through_palette(data[0], palette).data
            data = np.moveaxis(colours, -1, 0) if as_rgb else colours[None]
        chosen = () if part.bands else part.window[:1]
        return Pixels(data[chosen], valid if valid is None or len(valid) == 1 else valid[chosen])

    dtype = np.result_type(*(each.replace("complex_int16", "c8") for each in dataset.dtypes))
    if _is_scaled(dataset):
        dtype = np.result_type(dtype, np.float32)
    shape, names = (3 if as_rgb else dataset.count, *dataset.shape), dataset.descriptions
    if form.name == "ENVI":
        # GDAL appends each band's wavelength, and numbers the bands that have no name.
        names = [re.sub(r"^Band \d+$| \([\d.]+[^)]*\)$", "", each or "") for each in names]
    plain = form.name == "ENVI" or (form.name == "TIFF" and not dataset.compression)
    return Stored(
        shape,
        dtype if palette is None else palette.dtype,
        "CYX",
        decode,
        georeference.of_dataset(dataset),
        tuple(names),
        class_names={
            int(code): text
            for key, text in dataset.tags(1).items()
            if (code := key.removeprefix(CLASS_TAG)).isdecimal()
        },
        class_colours=palette_colours(table) if painted else {},
        lossy=painted and form.name == "JPEG",
        alpha=dataset.count > 1 and dataset.colorinterp[-1].name == "alpha",
        companions=tuple(map(Path, dataset.files)),
        by_window=True,
        piece=() if plain else (1, *np.minimum(dataset.block_shapes[0], shape[1:]).tolist()),
        by_band=palette is None,
    )


def _palette(dataset: Any) -> np.ndarray | None:
    """Return the RGBA rows that make a picture of the values, unless these are our own labels."""
    if dataset.count > 1 or dataset.colorinterp[0].name != "palette" or dataset.dtypes[0][0] != "u":
        return None
    table = np.array([colour for _, colour in sorted(dataset.colormap(1).items())], np.uint8)
    # GDAL makes up a palette of black and white for one-bit pixels.
    return None if is_label_table(table) or table[:, 0].tolist() == [0, 255] else table


def _envi_pixels(header: Path) -> Path:
    for suffix in _ENVI_SUFFIXES:
        for cased in (suffix, suffix.upper()):
            if (path := header.with_name(header.stem + cased)).is_file():
                return path
    raise InputError("this ENVI header has no file of pixels beside it")


def _decode(dataset: Any, bands: list[int], window: Any, alpha: bool | None) -> Pixels:
    """Read these bands, and mask them by transparency, GDAL's masks and the no-data value."""
    data = _values(dataset, bands, window)
    masks: list[Any] = []
    roles = [role.name for role in dataset.colorinterp]
    every, last = list(range(dataset.count)), dataset.count - 1
    if last and roles[last] == "alpha" and (bands == every or last not in bands):
        if alpha is None:
            whole = data if bands == every else _values(dataset, every, window)
            alpha = is_alpha(np.moveaxis(whole, 0, -1))
        if alpha and bands == every:
            data, bands, masks = data[:-1], bands[:-1], [data[-1:] > 0]
        elif alpha:
            masks = [_values(dataset, [last], window) > 0]
    flags = {flag.name for flag in dataset.mask_flag_enums[bands[0]]}
    if flags <= {"per_dataset"}:
        masked = bands[:1] if flags else bands
        masks.append(dataset.read_masks([band + 1 for band in masked], window=window) > 0)
    no_data = [dataset.nodatavals[band] for band in bands]
    if any(value is not None for value in no_data):
        filled = np.array(
            [_has_data(band, value) for band, value in zip(data, no_data, strict=True)]
        )
        # In a photograph one band may well reach the no-data value: black, or white.
        photograph = data.dtype == np.uint8 and roles[:3] == ["red", "green", "blue"]
        common = (filled.any if photograph else filled.all)(0, keepdims=True)
        masks.append(common if common.any() else filled)
    if _is_scaled(dataset):
        scales, offsets = np.array([dataset.scales, dataset.offsets], "f4")[:, bands, None, None]
        data = data * scales + offsets
    return Pixels(data, reduce(np.logical_and, masks) if masks else None)


def _is_scaled(dataset: Any) -> bool:
    return {*dataset.scales} != {1} or any(dataset.offsets)


def _values(dataset: Any, bands: list[int], window: Any) -> np.ndarray:
    if len(set(dataset.dtypes)) == 1:
        return dataset.read([band + 1 for band in bands], window=window)
    planes = [dataset.read(band + 1, window=window) for band in bands]
    return np.array(planes, np.result_type(*dataset.dtypes))


def _has_data(data: np.ndarray, nodata: float | None) -> np.ndarray:
    if nodata is None:
        return np.ones(data.shape, bool)
    if data.dtype.kind != "f":
        return data != (int(nodata) if nodata.is_integer() else nodata)
    if np.isnan(nodata):
        return ~np.isnan(data)
    if abs(nodata) > _NEAR_FLOAT32_LIMIT:
        return np.abs(data) < _NEAR_FLOAT32_LIMIT
    return data != data.dtype.type(nodata)
