"""The three ways in which a TIFF gives its pixel size: OME-XML, ImageJ's notes and plain tags."""

import re
from dataclasses import replace
from math import prod
from typing import Any
from xml.etree import ElementTree

from mrfseg.io.geometry import Geometry, unit_named, unit_ratio

ORIENTATION_TAG = 274
_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_DEFAULT_DPI = (0, 1, 72, 96)

Names = tuple[str, ...] | None


def read(file: Any, series: int) -> tuple[Geometry, Names]:
    """The geometry and channel names of one series of an open `TiffFile`."""
    notes = file.imagej_metadata or {}
    geometry = _from_tags(file.series[series].keyframe, notes)
    if not (file.is_ome and file.series[series].kind == "ome"):
        return geometry, _imagej_names(notes)
    pixels = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")[series]
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return _with_ome(geometry, pixels), names if all(names) else None


def _from_tags(page: Any, notes: dict[str, Any]) -> Geometry:
    """ImageJ keeps its pixel size in the resolution tags, and its unit and depth in its notes."""
    across, down = page.resolution
    steps = {"X": 1 / across, "Y": 1 / down} if across > 0 and down > 0 else {}
    unit, dpi = _TAG_UNITS.get(page.resolutionunit), None
    if unit and steps:
        dpi = (across * unit_ratio("inch", unit), down * unit_ratio("inch", unit))
    if dpi is None or all(round(each, 1) in _DEFAULT_DPI for each in dpi):
        unit = None
    if imagej_unit := unit_named(notes.get("unit", "")):
        unit, dpi = imagej_unit, None
    if imagej_unit or "spacing" in notes:
        steps["Z"] = abs(float(notes.get("spacing", 1))) or 1.0  # ImageJ leaves out a depth of 1.
        for axis in steps:
            steps[axis] *= unit_ratio(unit_named(notes.get(f"{axis.lower()}unit", "")), unit)
    elif not unit and (dpi or (across == down and round(across, 1) in _DEFAULT_DPI)):
        steps = {}
    origin = {
        axis: -float(start) * steps.get(axis, 1)
        for axis in "XYZ"
        if (start := notes.get(f"{axis.lower()}origin"))
    }
    orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
    return Geometry(steps=steps, unit=unit, origin=origin, dpi=dpi, orientation=orientation)


def _imagej_names(notes: dict[str, Any]) -> Names:
    channels, labels = notes.get("channels", 1), notes.get("Labels")
    if channels == 1 or not isinstance(labels, list):
        return None
    # Fiji's own labels name the plane and the file, which no other file would match.
    repeated = labels == labels[:channels] * (len(labels) // channels)
    return tuple(labels[:channels]) if repeated and ":" not in labels[0] else None


def _with_ome(geometry: Geometry, pixels: Any) -> Geometry:
    unit = unit_named(pixels.get("PhysicalSizeXUnit", "um"))
    if "PhysicalSizeX" not in pixels.attrib:
        unit = geometry.unit or unit

    def lengths(element: Any, prefix: str) -> dict[str, float]:
        return {
            axis: float(text)
            * unit_ratio(unit_named(element.get(f"{prefix}{axis}Unit", "um")), unit)
            for axis in "XYZ"
            if element is not None and (text := element.get(prefix + axis))
        }

    origin = lengths(pixels.find("{*}Plane"), "Position")
    if steps := {axis: step for axis, step in lengths(pixels, "PhysicalSize").items() if step > 0}:
        return replace(geometry, steps=steps, unit=unit, origin=origin, dpi=None)
    return replace(geometry, unit=unit if origin else geometry.unit, origin=origin)


def resolution(geometry: Geometry) -> dict[str, Any]:
    """Keywords for `tifffile.imwrite`."""
    if "X" in geometry.steps and "Y" in geometry.steps:
        unit = {"inch": 2, "cm": 3}.get(geometry.unit or "", 1)
        return {"resolution": [1 / geometry.steps[axis] for axis in "XY"], "resolutionunit": unit}
    return {"resolution": geometry.dpi, "resolutionunit": 2} if geometry.dpi else {}


def imagej(geometry: Geometry) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    depth_unknown = "Z" in geometry.axes and "Z" not in geometry.steps
    if geometry.unit and not (depth_unknown and geometry.dpi):
        notes["unit"] = re.sub(r"[^ -~]", lambda sign: f"\\u{ord(sign[0]):04X}", geometry.unit)
    if "Z" in geometry.steps:
        notes["spacing"] = geometry.steps["Z"]
    for axis, start in geometry.origin.items():
        notes[f"{axis.lower()}origin"] = -start / geometry.steps.get(axis, 1)
    return notes


def ome(
    geometry: Geometry, axes: str, shape: tuple[int, ...], names: tuple[str, ...]
) -> dict[str, Any]:
    unit = {"um": "\N{MICRO SIGN}m", "inch": "in", None: "pixel"}.get(geometry.unit, geometry.unit)
    metadata: dict[str, Any] = {"axes": axes}
    for axis, step in geometry.steps.items():
        metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": unit}
    if names:
        metadata["Channel"] = {"Name": list(names)}
    if geometry.origin:
        planes = range(prod(shape[: axes.index("Y")]))
        channels = shape[axes.index("C")] if "C" in axes else 1
        metadata["Plane"] = {}
        for axis, start in geometry.origin.items():
            rise = geometry.steps.get("Z", 0) if axis == "Z" else 0
            metadata["Plane"] |= {
                f"Position{axis}": [start + plane // channels * rise for plane in planes],
                f"Position{axis}Unit": [unit] * len(planes),
            }
    return metadata
