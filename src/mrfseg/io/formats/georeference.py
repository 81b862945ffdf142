"""A scene's place on the map, and the size of its pixels on the ground."""

import re
from contextlib import suppress
from dataclasses import replace
from math import hypot
from typing import Any

import numpy as np

from mrfseg.errors import require
from mrfseg.io.geometry import Geometry
from mrfseg.io.units import unit_named

_WGS84 = 6378137.0, 298.257223563
_MERCATOR = re.compile(r'(PROJECTION|METHOD)\["(Popular.Visualisation.Pseudo.)?Mercator')
_ROWS_MEASURED = 257


def of_dataset(dataset: Any) -> Geometry:
    points, points_crs = dataset.gcps
    # Without a world file, GDAL's driver for PGM and PPM leaves stray memory in the transform.
    unplaced = dataset.transform.is_identity or (dataset.driver, len(dataset.files)) == ("PNM", 1)
    earth = {
        "crs": dataset.crs or points_crs,
        "transform": None if unplaced else dataset.transform,
        "gcps": points,
        "rpcs": dataset.rpcs,
    }
    earth = {key: value for key, value in earth.items() if value}
    if earth and dataset.tags().get("AREA_OR_POINT") == "Point":
        earth["area_or_point"] = "Point"
    return placed(earth, dataset.shape)


def placed(earth: dict[str, Any], shape: tuple[int, int]) -> Geometry:
    """Return the geometry of a grid whose `Geometry.earth` is this."""
    geometry = Geometry(earth=earth)
    if "transform" not in earth:
        return geometry
    crs, place = earth.get("crs"), earth["transform"]
    if crs and crs.is_geographic:
        return _in_metres(geometry, shape)
    if crs and _MERCATOR.search(crs.to_wkt()):
        with suppress(Exception):  # GDAL's own error, where it cannot find the map on Earth.
            return _mercator_in_metres(geometry, shape)
    unit = crs.linear_units if crs else "unknown"
    steps = {"X": hypot(place.a, place.d), "Y": hypot(place.b, place.e)}
    return replace(geometry, steps=steps, unit=None if unit == "unknown" else unit_named(unit))


def _in_metres(geometry: Geometry, shape: tuple[int, int]) -> Geometry:
    """Give a grid in longitude and latitude the size of its pixels on the ground."""
    crs, place = geometry.earth["crs"], geometry.earth["transform"]
    radians = crs.units_factor[1]
    ellipsoid = re.findall(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)', crs.to_wkt())[0]

    def latitude(rows: Any) -> Any:
        return radians * (place.f + place.d * shape[1] / 2 + place.e * (rows + 0.5))

    def metres(rows: Any) -> np.ndarray:
        return radians * _metres_per_radian(latitude(rows), *map(float, ellipsoid))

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


def _mercator_in_metres(geometry: Geometry, shape: tuple[int, int]) -> Geometry:
    """Do so for a Mercator map, whose own metres make areas four times too large at 60 degrees."""
    crs, rows = geometry.earth["crs"], np.linspace(0, shape[0] - 1, _ROWS_MEASURED)
    centres = np.array([np.full_like(rows, shape[1] / 2), rows + 0.5, np.ones_like(rows)])
    x, y, _ = geometry.map_matrix @ centres
    transform = require("rasterio.warp", "geo").transform
    first, last = (np.radians(transform(crs, "EPSG:4326", x + way, y + way)) for way in (-1, 1))
    # Longitude follows x alone, and latitude y, so one diagonal step gives the scale along both.
    angles = (last - first) % (2 * np.pi) / 2
    scales = angles * _metres_per_radian((first[1] + last[1]) / 2, *_WGS84)
    areas = abs(geometry.earth["transform"].determinant) * scales.prod(axis=0)
    steps = np.hypot(*(scales[:, [_ROWS_MEASURED // 2]] * geometry.map_matrix[:2, :2]))
    return replace(
        geometry,
        steps=dict(zip("XY", steps.tolist(), strict=True)),
        unit="m",
        pixel_area=lambda at: np.interp(at, rows, areas),
    )


def _metres_per_radian(latitude: Any, radius: float, inverse_flattening: float) -> np.ndarray:
    """Return those of longitude and of latitude, from an ellipsoid's two radii of curvature."""
    squashing = (1 - 1 / inverse_flattening) ** 2 if inverse_flattening else 1
    stretch = (1 - (1 - squashing) * np.sin(latitude) ** 2) ** -0.5
    return radius * np.array([stretch * np.abs(np.cos(latitude)), stretch**3 * squashing])
