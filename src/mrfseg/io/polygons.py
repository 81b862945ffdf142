"""Polygons, lines and points from a vector file, burnt onto a scene's grid."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require, warn
from mrfseg.io.scan import Scan, is_lazy
from mrfseg.io.windows import Lazy, Window, extent, slabs

SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")
_USUAL_FIELDS = ("class", "class_id", "classvalue", "label", "class_name", "classname")


def rasterize(
    path: Path, like: Scan | None, field: str | None, layer: str | None, classed: bool
) -> Scan:
    """Pixels whose centres lie in shapes of exactly one class get its code."""
    if like is None or "transform" not in like.geometry.earth:
        raise InputError("polygons can only be laid on a georeferenced image with a geotransform")
    features, warp = require("rasterio.features", "geo"), require("rasterio.warp", "geo")
    crs, records = _records(path, layer)
    scene = like.geometry.earth
    codes, names = _classes(records, field) if classed else ([1] * len(records), {})
    shapes = [record["geometry"] for record in records]
    if crs and scene.get("crs"):
        try:
            shapes = warp.transform_geom(crs, scene["crs"], shapes)
        except Exception as error:
            raise InputError(
                f"its coordinates do not fit its CRS, {crs[:60]}; save it with the right one "
                f"({error})"
            ) from error
    ordered = sorted(zip(shapes, codes, strict=True), key=lambda pair: pair[1])
    dtype = np.min_scalar_type(max(codes))

    def burnt(window: Window) -> np.ndarray:
        moved = like.geometry.transform_from(window[1].start, window[0].start)
        highest, lowest = (
            features.rasterize(pairs, extent(window), transform=moved, dtype=dtype)
            for pairs in (ordered, ordered[::-1])
        )
        highest[highest != lowest] = 0
        return highest

    marks: Any = Lazy(like.geometry.shape, dtype, burnt)
    if is_lazy(like):
        present = {code for window in slabs(marks) for code in _codes_in(marks[window])}
    else:
        marks = marks[()]
        present = _codes_in(marks)
    if not present:
        raise InputError(f"none of its shapes covers a pixel of {like.sources[0]}; check its CRS")
    if missing := sorted(set(codes) - present):
        listed = ", ".join(names.get(code, str(code)) for code in missing)
        message = f"{path}: no pixel of {like.sources[0]} lies in class {listed} alone"
        warn(message)
    return Scan(marks, geometry=like.geometry, class_names=names, sources=(path,))


def _codes_in(marks: np.ndarray) -> set[int]:
    return set(np.unique(marks[marks > 0]).tolist())


def _records(path: Path, layer: str | None) -> tuple[str | None, list[dict[str, Any]]]:
    pyogrio, raw = require("pyogrio", "geo"), require("pyogrio.raw", "geo")
    if not path.stat().st_size:
        raise InputError("the file is empty")
    layers = [name for name, kind in pyogrio.list_layers(path.resolve()) if kind]
    if layer not in layers and (layer or len(layers) != 1):
        raise InputError(f"choose one of its layers with --layer (layer=): {', '.join(layers)}")
    meta, _, shapes, columns = raw.read(path.resolve(), layer=layer or layers[0], force_2d=True)
    # GDAL turns its binary shapes into the GeoJSON that rasterio takes.
    text = io.BytesIO()
    raw.write(text, shapes, [], [], driver="GeoJSON", geometry_type="Unknown", crs=meta["crs"])
    records = json.loads(text.getvalue())["features"]
    for name, column in zip(meta["fields"], columns, strict=True):
        for record, value in zip(records, column.tolist(), strict=True):
            record["properties"][name] = value
    shaped = [record for record in records if record["geometry"]]
    if not shaped:
        raise InputError("it holds no shapes that can be read")
    count = len(records)
    if path.suffix.lower().endswith("json"):
        # GDAL passes over a malformed feature without a word.
        count = len(json.loads(path.read_text("utf-8-sig", "replace")).get("features", records))
    if count > len(shaped):
        message = f"{path}: left out {count - len(shaped)} of {count} features with no valid shape"
        warn(message)
    return meta["crs"], shaped


def _classes(records: list[dict[str, Any]], field: str | None) -> tuple[list[int], dict[int, str]]:
    fields = list(records[0]["properties"])
    if field is None:
        usual = [name for name in fields if name.lower() in _USUAL_FIELDS]
        candidates = usual or [name for name in fields if name.lower() not in ("id", "fid")]
        field = candidates[0] if len(candidates) == 1 else None
    if field not in fields:
        raise InputError(
            "name the field that holds the classes with --class-field (class_field=); "
            f"its fields are: {', '.join(fields) or 'none'}"
        )
    values = [str(record["properties"][field]).strip() for record in records]
    if blank := sum(value in ("", "None", "nan") for value in values):
        raise InputError(f"{blank} of its {len(values)} shapes have no value in the field {field}")
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        names = dict(enumerate(sorted(set(values)), 1))
        codes = {name: code for code, name in names.items()}
        return [codes[value] for value in values], names
    if wrong := [n for n in numbers if not n.is_integer() or not 0 < n < 2**31]:
        raise InputError(
            f"the field {field} holds {wrong[0]:g}: classes are names or whole numbers from 1, "
            "since 0 means unmarked"
        )
    return [int(number) for number in numbers], {}
