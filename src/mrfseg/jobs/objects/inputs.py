"""What `objects` is given, checked and read a slab at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import rounded_labels, whole_number
from mrfseg.errors import InputError
from mrfseg.io.aligning import laid_on
from mrfseg.io.geometry import Geometry
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import real_array, stays_unread, with_spacing


@dataclass(frozen=True, eq=False)
class ObjectInputs:
    """Classes on a grid, and any image to measure. Their arrays may be lazy."""

    classes: Scan
    image: Scan | None
    geometry: Geometry
    label: int | None
    """The one class to keep, or None for all."""

    @property
    def band_count(self) -> int:
        if self.image is None:
            return 0
        axis = self.image.channel_axis
        return 1 if axis is None else self.image.data.shape[axis]

    @property
    def band_names(self) -> tuple[str, ...] | None:
        return self.image.band_names if self.image else None

    @property
    def is_lazy(self) -> bool:
        return any(scan and stays_unread(scan.data) for scan in (self.classes, self.image))

    def codes(self, rows: slice) -> np.ndarray:
        """The classes in these rows of the first axis, with 0 where there is no object."""
        values = np.ma.filled(_rows_of(self.classes, rows)[0], 0)
        codes = rounded_labels(values, "the mask's values", np.int32, "; threshold it first")
        if codes.dtype.kind != "b" and not 0 <= codes.min() <= codes.max() < 2**31:
            raise InputError(f"the mask's values must lie from 0 to {2**31 - 1}")
        return codes if self.label is None else np.where(codes == self.label, codes, 0)

    def bands(self, rows: slice) -> list[np.ndarray]:
        """The image's planes in these rows, masked where they hold no data."""
        return [] if self.image is None else _rows_of(self.image, rows)


def _rows_of(scan: Scan, rows: slice) -> list[np.ndarray]:
    axis = scan.channel_axis
    values = np.asanyarray(scan.data[(slice(None), rows) if axis == 0 else (rows,)])
    planes = [values] if axis is None else list(np.moveaxis(values, axis, 0))
    if scan.mask is None:
        return planes
    return [np.ma.masked_array(plane, ~scan.mask[rows]) for plane in planes]


def checked_inputs(
    mask: ArrayLike | Scan,
    image: ArrayLike | Scan | None,
    label: int | None,
    spacing: ArrayLike | None,
) -> ObjectInputs:
    if label is not None:
        whole_number("label", label, 1)
    classes = _as_scan(mask, "the mask")
    shape = classes.data.shape
    if (axis := classes.channel_axis) is not None:
        if shape[axis] > 1:
            raise InputError("the mask has several channels: read it with mrfseg.io.read_labels")
        shape = shape[:axis] + shape[axis + 1 :]
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"the mask must have 2 or 3 axes, none of them empty; not shape {shape}")
    geometry = classes.geometry
    if image is not None:
        image = _as_scan(image, "the image")
        if geometry.shape and image.geometry.shape:
            classes = laid_on(classes, image, resample=False)
            shape = image.geometry.shape
        if image.geometry.spacing or geometry.shape != shape:
            geometry = image.geometry
        image = replace(image, channel_axis=_channel_axis(image, shape))
    if geometry.shape != shape:
        geometry = Geometry(shape, "ZYX"[-len(shape) :], bare=True)
    return ObjectInputs(classes, image, with_spacing(geometry, spacing), label)


def _as_scan(given: Any, name: str) -> Scan:
    data = real_array(given, name)
    return replace(given, data=data) if isinstance(given, Scan) else Scan(data)


def _channel_axis(image: Scan, grid: tuple[int, ...]) -> int | None:
    """The mask's shape tells which axis of the image holds its channels."""
    shape = image.data.shape
    if shape == grid:
        return None
    for axis in (len(grid), 0) if image.channel_axis is None else (image.channel_axis,):
        if shape[:axis] + shape[axis + 1 :] == grid:
            return axis
    raise InputError(f"the image has shape {shape}, but the mask has {grid}")
