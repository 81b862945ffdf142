"""The ways in which a TIFF gives its pixel size: OME-XML, ImageJ, makers' tags and plain ones."""

import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mrfseg.io import orientation
from mrfseg.io.geometry import Geometry
from mrfseg.io.units import (
    ANGSTROM,
    MILLIMETRES,
    in_seconds,
    time_unit_named,
    unit_named,
    unit_ratio,
)

_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_DEFAULT_DPI = (0, 1, 72, 96)
_OME_UNITS = {unit: unit for unit in ("pm", ANGSTROM, "nm", "mm", "cm", "dm", "m", "km", "ft")} | {
    "um": "\N{MICRO SIGN}m",
    "inch": "in",
}
_RARE_OME_METRES = {"am": 1e-18, "fm": 1e-15, "dam": 10.0, "hm": 100.0, "Mm": 1e6} | {
    unit: inches * 0.0254
    for unit, inches in {"thou": 1e-3, "pt": 1 / 72, "li": 1 / 12, "yd": 36, "mi": 63360}.items()
}
_ZEISS_REFERENCE_WIDTH = 1024

Names = tuple[str, ...] | None


def read(file: Any, series: int) -> tuple[Geometry, Names]:
    """The geometry and channel names of one series of an open `TiffFile`."""
    notes = file.imagej_metadata or {}
    geometry = _from_tags(file.series[series].keyframe, notes)
    if not notes.get("unit") and (steps := _makers_steps(file)) is not None:
        geometry = replace(geometry, steps=steps, unit="um" if steps else None, dpi=None)
    if not (file.is_ome and file.series[series].kind == "ome"):
        return geometry, _imagej_names(notes)
    pixels = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")[series]
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return _with_ome(geometry, pixels), names


def _makers_steps(file: Any) -> dict[str, float] | None:
    """Return what an instrument's tag gives in micrometres, or None if there is no such tag.

    An instrument's dpi is for printing, so it does not count even where the tag gives nothing.
    """
    page, unit, sizes = file.pages.first, "m", {}
    if fei := file.fei_metadata:
        scans = (fei.get(name, {}) for name in ("Scan", "EScan", "IScan"))
        scan: dict[str, Any] = next((each for each in scans if each.get("PixelWidth")), {})
        sizes = {"X": scan.get("PixelWidth"), "Y": scan.get("PixelHeight")}
    elif zeiss := file.sem_metadata:
        if len(entry := zeiss.get("ap_image_pixel_size", ())) == 3:
            sizes, unit = dict.fromkeys("XY", entry[1]), entry[2]
        elif len(numbers := zeiss.get("", ())) > 3:
            sizes = dict.fromkeys("XY", numbers[3] * _ZEISS_REFERENCE_WIDTH / page.imagewidth)
    elif confocal := file.lsm_metadata:
        sizes = {axis: confocal.get(f"VoxelSize{axis}") for axis in "XYZ"}
    elif page.is_sis and (olympus := file.sis_metadata).get("pixelsizex") != 1:
        sizes = {"X": olympus.get("pixelsizex"), "Y": olympus.get("pixelsizey")}
    elif page.is_svs and (aperio := re.search(r"\|MPP = ([\d.]+)", page.description)):
        sizes, unit = dict.fromkeys("XY", float(aperio[1])), "um"
    elif page.is_tvips:
        sizes, unit = {a: (file.tvips_metadata or {}).get(f"PixelSize{a}") for a in "XY"}, "nm"
    elif fluoview := file.fluoview_metadata:
        for axis, _, _, step, own in fluoview.get("Dimensions", ()):
            sizes[axis] = step * _metres_in(own)
    elif page.is_metaseries:
        plane = file.metaseries_metadata.get("PlaneInfo", {})
        if plane.get("spatial-calibration-state"):
            sizes = {axis: plane.get(f"spatial-calibration-{axis.lower()}") for axis in "XY"}
            unit = plane.get("spatial-calibration-units", "")
    elif page.is_stk:
        if (stack := file.stk_metadata).get("SpatialCalibration"):
            sizes = {axis: stack.get(f"{axis}Calibration") for axis in "XY"}
            unit = stack.get("CalibrationUnits", "")
    else:
        return None
    scale = 1e6 * _metres_in(unit)
    known = {
        a: s * scale for a in "XYZ" if isinstance(s := sizes.get(a), float | int) and s * scale > 0
    }
    return {a: float(f"{step:.9g}") for a, step in known.items()} if {*"XY"} <= {*known} else {}


def scanned_rows(file: Any) -> int | None:
    """Return how many rows lie above the data bar of an FEI microscope's picture, if it has one."""
    image, page = (file.fei_metadata or {}).get("Image", {}), file.pages.first
    rows, is_uncropped = image.get("ResolutionY"), image.get("ResolutionX") == page.imagewidth
    return rows if is_uncropped and isinstance(rows, int) and 0 < rows < page.imagelength else None


def _metres_in(unit: str) -> float:
    """Return the length of a unit, or 0 if it is none that is known."""
    return _RARE_OME_METRES.get(unit) or MILLIMETRES.get(unit_named(unit) or "", 0) / 1000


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
    interval = (float(seconds), time_unit_named(notes.get("tunit", "s"))) if seconds else None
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
    stated = pixels.get("PhysicalSizeXUnit", "um")
    unit = "um" if stated in _RARE_OME_METRES else unit_named(stated)
    if "PhysicalSizeX" not in pixels.attrib:
        unit = geometry.unit or unit

    def ratio(own: str) -> float:
        if own in _RARE_OME_METRES:
            return _RARE_OME_METRES[own] * unit_ratio("m", unit)
        return unit_ratio(unit_named(own), unit)

    def lengths(element: Any, prefix: str) -> dict[str, float]:
        return {
            axis: float(text) * ratio(element.get(f"{prefix}{axis}Unit", "um"))
            for axis in "XYZ"
            if element is not None and (text := element.get(prefix + axis))
        }

    if step := pixels.get("TimeIncrement"):
        interval = float(step), time_unit_named(pixels.get("TimeIncrementUnit", "s"))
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
    if "T" in axes and (seconds := in_seconds(geometry.interval)):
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
    if "T" in axes and (seconds := in_seconds(geometry.interval)):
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
