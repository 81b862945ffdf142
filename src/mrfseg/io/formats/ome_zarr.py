"""OME-Zarr 0.4 and 0.5, and plain Zarr arrays, in folders."""

from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry, arrange
from mrfseg.io.stored import Stored
from mrfseg.io.units import ANGSTROM, in_seconds, time_unit_named, unit_named, unit_ratio
from mrfseg.io.windows import blocks

zarr = require("zarr", "large")

_UNITS = {
    "pm": "picometer",
    ANGSTROM: "angstrom",
    "nm": "nanometer",
    "um": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "dm": "decimeter",
    "km": "kilometer",
    "inch": "inch",
    "ft": "foot",
}
_CHUNK_SIDES = {2: 1024, 3: 128}


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    node = zarr.open(path.absolute(), mode="r")
    if isinstance(node, zarr.Array):
        return _stored(node, "Q" * node.ndim, Geometry(bare=True))
    images = [""]
    if not _notes(node).get("multiscales"):
        # bioformats2raw numbers its images, one level down.
        images = [name for name, inner in node.groups() if "multiscales" in _notes(inner)]
        images.sort(key=formats.natural_key)
        if not images:
            raise InputError("this Zarr group is not an OME-Zarr image: name an array inside it")
        node = node[images[formats.choose_series(images, request.series)]]
    notes = _notes(node)
    pyramid = notes["multiscales"][0]
    array = node[pyramid["datasets"][0]["path"]]
    listed = pyramid.get("axes") or list("tczyx")[-array.ndim :]
    described: list[Any] = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    axes = "".join(map(_letter, described))
    names = tuple(each.get("label") for each in notes.get("omero", {}).get("channels", ()))
    classes = notes.get("image-label", {}).get("properties", ())
    return _stored(
        array,
        axes,
        _geometry(pyramid, described, axes),
        band_names=names if "C" in axes else None,
        class_names={each["label-value"]: each["name"] for each in classes if "name" in each},
        series_count=len(images),
    )


def _geometry(pyramid: Any, described: list[Any], axes: str) -> Geometry:
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for level in (pyramid["datasets"][0], pyramid):
        for change in level.get("coordinateTransformations", ()):
            factor = change.get("scale", 1)
            scale, shift = scale * factor, shift * factor + change.get("translation", 0)
    space = [axis for axis, letter in enumerate(axes) if letter in "XYZ"]
    units = {axis: unit_named(described[axis].get("unit", "")) for axis in space}
    unit, steps, origin = units[space[-1]] if space else None, {}, {}
    for axis, own in units.items():
        # A scale is compulsory, so 1 without a unit says nothing.
        if own or (not unit and (scale[space] != 1).any()):
            steps[axes[axis]] = float(scale[axis] * unit_ratio(own, unit))
        if shift[axis]:
            origin[axes[axis]] = float(shift[axis] * unit_ratio(own, unit))
    interval = None
    if "T" in axes and (time_unit := described[axes.index("T")].get("unit")):
        interval = float(scale[axes.index("T")]), time_unit_named(time_unit)
    return Geometry(steps=steps, unit=unit, origin=origin, interval=interval)


def _notes(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _letter(axis: dict[str, str]) -> str:
    letter = {"channel": "C", "time": "T"}.get(axis.get("type", ""), axis["name"].upper())
    return letter if letter in set("XYZCT") else "Q"


def _stored(array: Any, axes: str, geometry: Geometry, **names: Any) -> Stored:
    return Stored(
        array.shape,
        array.dtype,
        axes,
        lambda part: Pixels(array[part.window or ...]),
        geometry,
        by_window=True,
        piece=array.chunks,
        **names,
    )


def write(path: Path, result: formats.Output) -> None:
    """As version 0.4, which more viewers open, at one resolution."""
    geometry = result.geometry
    axes = "".join(axis for axis in "TCZYX" if axis in result.axes)
    array = arrange(result.array, result.axes, axes)
    kinds, steps = {"C": "channel", "T": "time"}, dict(geometry.steps)
    described = [{"name": axis.lower(), "type": kinds.get(axis, "space")} for axis in axes]
    if "T" in axes and (seconds := in_seconds(geometry.interval)):
        steps["T"], described[0]["unit"] = seconds, "second"
    for entry, axis in zip(described, axes, strict=True):
        if axis in geometry.steps and geometry.unit in _UNITS:
            entry["unit"] = _UNITS[geometry.unit]
    changes = [
        {"type": "scale", "scale": [steps.get(axis, 1.0) for axis in axes]},
        {"type": "translation", "translation": [geometry.origin.get(axis, 0.0) for axis in axes]},
    ]
    level = {"path": "0", "coordinateTransformations": changes}
    notes: Any = {"multiscales": [{"version": "0.4", "axes": described, "datasets": [level]}]}
    if result.is_labels:
        classes = [{"label-value": code, "name": name} for code, name in result.class_names.items()]
        notes["image-label"] = {"version": "0.4"} | ({"properties": classes} if classes else {})
    elif result.band_names:
        shown = {"color": "FFFFFF", "window": {"min": 0, "max": 1, "start": 0, "end": 1}}
        notes["omero"] = {"channels": [{"label": name, **shown} for name in result.band_names]}
    side = _CHUNK_SIDES[len(geometry.shape)]
    chunks = [1 if a in "TC" else min(side, n) for a, n in zip(axes, array.shape, strict=True)]
    # Where one of its writes fails, Zarr's threads go on with the others, after we have cleaned up.
    files: dict[str, Any] = {}
    stored = zarr.create_group(files, zarr_format=2, attributes=notes).create_array(
        "0",
        shape=array.shape,
        dtype=array.dtype,
        chunks=chunks,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    for window in blocks(array.shape, chunks):
        stored[window] = array[window]
        while files:
            name, content = files.popitem()
            for folder in reversed(Path(name).parents):  # Never the draft's own, once it is gone.
                (path / folder).mkdir(exist_ok=True)
            (path / name).write_bytes(content.to_bytes())
