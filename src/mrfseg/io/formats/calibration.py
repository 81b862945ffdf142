"""The three ways in which a TIFF gives its pixel size: OME-XML, ImageJ's notes and plain tags."""

import re
from math import prod
from typing import Any

from mrfseg.io.geometry import MILLIMETRES, Geometry, unit_named

_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_DEFAULT_DPI = (0, 1, 72, 96)

Names = tuple[str, ...] | None


def read(file: Any, series: int) -> tuple[Geometry, Names]:
    """The geometry and channel names of one series of an open `TiffFile`."""
    page = file.series[series].keyframe
    orientation = int(page.tags.valueof(274, 1))
    across, down = page.resolution
    steps = {"X": 1 / across, "Y": 1 / down} if across > 0 and down > 0 else {}
    unit, origin, names, dpi = _TAG_UNITS.get(page.resolutionunit), {}, None, None
    if unit and steps:
        dpi = (across * 25.4 / MILLIMETRES[unit], down * 25.4 / MILLIMETRES[unit])
    if dpi is None or all(round(each, 1) in _DEFAULT_DPI for each in dpi):
        unit = None
    notes = file.imagej_metadata or {}
    if imagej_unit := unit_named(notes.get("unit", "")):
        unit, dpi = imagej_unit, None
    if notes and (imagej_unit or "spacing" in notes):
        # ImageJ leaves out a depth of 1.
        steps["Z"] = abs(float(notes.get("spacing", 1))) or 1.0
        for axis in "YZ":
            if axis in steps and (own := unit_named(notes.get(f"{axis.lower()}unit", ""))):
                steps[axis] *= _ratio(own, unit)
    elif not unit and (dpi or (across == down and round(across, 1) in _DEFAULT_DPI)):
        steps = {}
    for axis in "XYZ":
        if start := notes.get(f"{axis.lower()}origin"):
            origin[axis] = -float(start) * steps.get(axis, 1)
    if (channels := notes.get("channels", 1)) > 1 and isinstance(notes.get("Labels"), list):
        labels = notes["Labels"]
        # Fiji's own labels name the plane and the file, which no other file would match.
        if labels == labels[:channels] * (len(labels) // channels) and ":" not in labels[0]:
            names = tuple(labels[:channels])
    if file.is_ome and file.series[series].kind == "ome":
        ome_steps, ome_unit, origin, names = _read_ome(file.ome_metadata, series, unit)
        if ome_steps:
            steps, unit, dpi = ome_steps, ome_unit, None
        elif origin:
            unit = ome_unit
    return Geometry(steps=steps, unit=unit, origin=origin, dpi=dpi, orientation=orientation), names


def _read_ome(
    xml: str, series: int, tag_unit: str | None
) -> tuple[dict[str, float], str | None, dict[str, float], Names]:
    from xml.etree import ElementTree

    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[series]
    unit = unit_named(pixels.get("PhysicalSizeXUnit", "um"))
    if "PhysicalSizeX" not in pixels.attrib:
        unit = tag_unit or unit

    def lengths(element: Any, prefix: str) -> dict[str, float]:
        return {
            axis: float(text) * _ratio(unit_named(element.get(f"{prefix}{axis}Unit", "um")), unit)
            for axis in "XYZ"
            if element is not None and (text := element.get(prefix + axis))
        }

    steps = {axis: step for axis, step in lengths(pixels, "PhysicalSize").items() if step > 0}
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return steps, unit, lengths(pixels.find("{*}Plane"), "Position"), names if all(names) else None


def _ratio(unit: str | None, to: str | None) -> float:
    known = unit in MILLIMETRES and to in MILLIMETRES
    return MILLIMETRES[unit or ""] / MILLIMETRES[to or ""] if known else 1.0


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
