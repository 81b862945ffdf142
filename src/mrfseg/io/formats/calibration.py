"""The ways in which a TIFF gives its pixel size: OME-XML, ImageJ, makers' tags and plain ones."""

import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mrfseg.io import orientation, times
from mrfseg.io.geometry import ANGSTROM, MILLIMETRES, Geometry, unit_named, unit_ratio

_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_DEFAULT_DPI = (0, 1, 72, 96)
_OME_UNITS = {unit: unit for unit in ("pm", ANGSTROM, "nm", "mm", "cm", "dm", "m", "km", "ft")} | {
    "um": "\N{MICRO SIGN}m",
    "inch": "in",
}
_ZEISS_REFERENCE_WIDTH = 1024

Names = tuple[str, ...] | None


def read(file: Any, series: int) -> tuple[Geometry, Names]:
    """The geometry and channel names of one series of an open `TiffFile`."""
    notes = file.imagej_metadata or {}
    geometry = _from_tags(file.series[series].keyframe, notes)
    if not notes.get("unit") and (steps := _makers_steps(file)):
        geometry = replace(geometry, steps=steps, unit="um", dpi=None)
    if not (file.is_ome and file.series[series].kind == "ome"):
        return geometry, _imagej_names(notes)
    pixels = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")[series]
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return _with_ome(geometry, pixels), names if all(names) else None


def _makers_steps(file: Any) -> dict[str, float]:
    """Return the pixel size in micrometres from an instrument's tag. Its dpi is for printing."""
    page, metres = file.pages.first, {}
    if fei := file.fei_metadata:
        scan = fei.get("Scan") or fei.get("EScan") or {}
        metres = {"X": scan.get("PixelWidth"), "Y": scan.get("PixelHeight")}
    elif zeiss := file.sem_metadata:
        if len(entry := zeiss.get("ap_image_pixel_size", ())) == 3:
            metres = dict.fromkeys("XY", entry[1] * unit_ratio(unit_named(entry[2]), "m"))
        elif len(numbers := zeiss.get("", ())) > 3:
            metres = dict.fromkeys("XY", numbers[3] * _ZEISS_REFERENCE_WIDTH / page.imagewidth)
    elif confocal := file.lsm_metadata:
        metres = {axis: confocal.get(f"VoxelSize{axis}") for axis in "XYZ"}
    elif page.is_sis and (olympus := file.sis_metadata).get("pixelsizex") != 1:
        metres = {"X": olympus.get("pixelsizex"), "Y": olympus.get("pixelsizey")}
    elif page.is_svs and (aperio := re.search(r"\|MPP = ([\d.]+)", page.description)):
        metres = dict.fromkeys("XY", float(aperio[1]) / 1e6)
    known = {axis: step for axis, step in metres.items() if isinstance(step, float) and step > 0}
    steps = {axis: float(f"{step * 1e6:.9g}") for axis, step in known.items()}
    return steps if {*"XY"} <= {*steps} else {}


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
    turn = int(page.tags.valueof(orientation.TAG, 1))
    seconds = notes.get("finterval")
    interval = (float(seconds), times.unit_named(notes.get("tunit", "s"))) if seconds else None
    return Geometry(
        steps=steps, unit=unit, origin=origin, dpi=dpi, orientation=turn, interval=interval
    )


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

    if step := pixels.get("TimeIncrement"):
        interval = float(step), times.unit_named(pixels.get("TimeIncrementUnit", "s"))
        geometry = replace(geometry, interval=interval)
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


def imagej(geometry: Geometry, axes: str) -> dict[str, Any]:
    notes: dict[str, Any] = {"axes": axes}
    if "T" in axes and (seconds := times.seconds(geometry.interval)):
        notes["finterval"] = seconds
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
    unit, scale = _OME_UNITS.get(geometry.unit or "", "pixel"), 1.0
    if unit == "pixel" and geometry.unit in MILLIMETRES:  # OME has no name for it.
        unit, scale = "m", unit_ratio(geometry.unit, "m")
    metadata: dict[str, Any] = {"axes": axes}
    for axis, step in geometry.steps.items():
        metadata |= {f"PhysicalSize{axis}": step * scale, f"PhysicalSize{axis}Unit": unit}
    if "T" in axes and (seconds := times.seconds(geometry.interval)):
        metadata |= {"TimeIncrement": seconds, "TimeIncrementUnit": "s"}
    if names:
        metadata["Channel"] = {"Name": list(names)}
    if geometry.origin:
        outer = shape[: axes.index("Y")]
        planes = [at[axes.index("Z")] if "Z" in axes else 0 for at in np.ndindex(outer)]
        metadata["Plane"] = {}
        for axis, start in geometry.origin.items():
            rise = geometry.steps.get("Z", 0) if axis == "Z" else 0
            metadata["Plane"] |= {
                f"Position{axis}": [(start + depth * rise) * scale for depth in planes],
                f"Position{axis}Unit": [unit] * len(planes),
            }
    return metadata
