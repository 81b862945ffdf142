"""A scene's place on the map, and the size of its pixels on the ground."""

import re
from dataclasses import replace
from math import hypot
from typing import Any

import numpy as np

from mrfseg.io.geometry import Geometry
from mrfseg.io.units import unit_named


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
