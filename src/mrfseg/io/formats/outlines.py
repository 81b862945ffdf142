"""Labels as polygons, in GeoJSON or a GeoPackage. GDAL traces them along the pixels' edges."""

import io
import json
import struct
import warnings
from itertools import chain, islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import label_colour
from mrfseg.io.geometry import Geometry, arrange

features = require("rasterio.features", "geo")

_LONGITUDE_AND_LATITUDE = 4326
_MOST_UNNAMED_CLASSES = 32
"""More codes than this number objects or regions, which QuPath should not list as classes."""

Polygon = list[np.ndarray]
"""Its outer ring and then its holes, as closed rows of x and y."""


def write(path: Path, result: formats.Output) -> None:
    grid = result.geometry
    if grid.earth and "transform" not in grid.earth:
        raise InputError(f"{path.name}: polygons need a geotransform, and the input has none")
    polygons, codes, areas = _traced(arrange(result.array, result.axes, "YX"), grid)
    unit = f"{grid.unit or 'unit'}^2" if grid.spacing else "pixels"
    columns = {
        "class": codes,
        "name": np.array([result.class_names.get(code) for code in codes.tolist()], object),
        "area": areas,
        "area_unit": np.full(len(codes), unit, object),
    }
    if formats.suffix(path) == ".gpkg":
        path.write_bytes(_geopackage(polygons, columns, grid.earth.get("crs")))
    else:
        path.write_text(json.dumps(_geojson(polygons, columns, result)), "ascii")


def _traced(labels: np.ndarray, grid: Geometry) -> tuple[list[Polygon], np.ndarray, np.ndarray]:
    """A polygon for each connected piece, on the map or else in pixels, with its code and area."""
    labels = np.ascontiguousarray(labels, labels.dtype if labels.itemsize < 4 else np.int32)
    found = [(shape["coordinates"], code) for shape, code in features.shapes(labels, labels != 0)]
    if not found:
        return [], np.zeros(0, np.int32), np.zeros(0)
    rings = [ring for polygon, _ in found for ring in polygon]
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, rings)])
    outer = np.cumsum([0, *(len(polygon) for polygon, _ in found)])[:-1]

    # Each level edge adds or takes away the area between it and the top of the image.
    rows = np.arange(len(labels))
    row_areas = grid.pixel_area(rows) if grid.pixel_area else np.ones(len(rows))
    swept = np.diff(points[:, 0], append=0) * np.r_[0, row_areas.cumsum()][points[:, 1].astype(int)]
    swept[starts[1:] - 1] = 0
    ring_areas = np.abs(np.add.reduceat(swept, starts[:-1]))
    areas = 2 * ring_areas[outer] - np.add.reduceat(ring_areas, outer)
    areas *= 1 if grid.pixel_area else prod(grid.spacing or ())

    if grid.earth:
        points = points @ grid.map_matrix[:2, :2].T + grid.map_matrix[:2, 2]
    placed = iter(np.split(points, starts[1:-1]))
    polygons = [list(islice(placed, len(polygon))) for polygon, _ in found]
    return polygons, np.array([code for _, code in found], np.int32), areas


def _geopackage(polygons: list[Polygon], columns: dict[str, np.ndarray], crs: Any) -> bytes:
    def well_known_binary(polygon: Polygon) -> bytes:
        rings = (struct.pack("<I", len(ring)) + ring.astype("<f8").tobytes() for ring in polygon)
        return struct.pack("<BII", 1, 3, len(polygon)) + b"".join(rings)

    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        require("pyogrio.raw", "geo").write(
            file,
            np.array([well_known_binary(polygon) for polygon in polygons], object),
            list(columns.values()),
            list(columns),
            layer="labels",
            driver="GPKG",
            geometry_type="Polygon",
            crs=crs.to_wkt() if crs else None,
        )
    return file.getvalue()


def _geojson(
    polygons: list[Polygon], columns: dict[str, np.ndarray], result: formats.Output
) -> dict[str, Any]:
    collection: dict[str, Any] = {"type": "FeatureCollection"}
    earth = result.geometry.earth
    if (crs := earth.get("crs")) and (code := crs.to_epsg(100)) != _LONGITUDE_AND_LATITUDE:
        # As GDAL does, keep the map's own CRS, in which the edges are exact.
        name = f"urn:ogc:def:crs:EPSG::{code}" if code else crs.to_wkt()
        collection["crs"] = {"type": "name", "properties": {"name": name}}
    few = len(np.unique(columns["class"])) <= _MOST_UNNAMED_CLASSES

    def feature(polygon: Polygon, *cells: Any) -> dict[str, Any]:
        properties = dict(zip(columns, cells, strict=True))
        code, name = cells[:2]
        if not earth:  # These two are QuPath's.
            properties["objectType"] = "annotation"
            if name or few:
                colour = label_colour(code, result.class_colours)
                properties["classification"] = {"name": name or f"class {code}", "color": colour}
        shape = {"type": "Polygon", "coordinates": [ring.tolist() for ring in polygon]}
        return {"type": "Feature", "geometry": shape, "properties": properties}

    cells = (column.tolist() for column in columns.values())
    return collection | {"features": list(map(feature, polygons, *cells))}
