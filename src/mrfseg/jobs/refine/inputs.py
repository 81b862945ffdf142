"""The arguments of `refine`, checked against each other and laid on one grid, but not yet read."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg import checks
from mrfseg.errors import InputError
from mrfseg.grid import checked_mask
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import (
    ChannelAxis,
    Scene,
    as_scan,
    channels_last,
    checked_scene,
    real_array,
    whole_codes,
    with_last_axis,
)
from mrfseg.jobs.refine.enlarging import repeated_on, strides_between
from mrfseg.jobs.refine.probabilities import finite_planes, has_class_axis
from mrfseg.jobs.refine.smoothing import Neighbourhood

NOTHING_LEFT = "every pixel is masked, not a number, or 0 in every class"
_USUAL_LABELS = 12
_PROBE_SIDES = {2: 128, 3: 256, 4: 48}

Arrays = dict[str, Any]
"""By name, NumPy, Dask or `Lazy` arrays of shape `grid`, plus a last axis of classes or bands."""


class Pixels(NamedTuple):
    """The arrays of an image or of a tile, once read."""

    values: np.ndarray
    """Shape `(K, *grid)`, as `finite_planes` gives them."""
    scene: Scene
    """Its mask is true where every input holds data. Without an image, it has no bands."""


@dataclass(frozen=True, eq=False)
class Request:
    """All that was asked for, apart from the arrays."""

    pattern: Scan
    """The image's geometry and bands, without its pixels; or else the probabilities'."""
    beta: float | None
    strides: tuple[float, ...] | None
    """The side of the probabilities' cells along each axis, if it is known."""
    is_enlarged: bool
    is_fractional: bool
    classes: ArrayLike | None
    class_names: dict[int, str]

    @property
    def grid(self) -> tuple[int, ...]:
        return self.pattern.geometry.shape

    @property
    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood.of(self.grid, self.pattern.spacing)

    def read(
        self, part: Callable[[str], Any], empty_bands: Collection[int] | None = None
    ) -> Pixels:
        """`part` gives the same window of each of the `Arrays`, or None if it is missing."""
        values, image, seeds = part("probabilities"), part("image"), part("seeds")
        shape = values.shape[:-1]
        scene = Scene([], np.ones(shape, bool))
        if image is not None:
            scan = replace(self.pattern, data=image)
            scene = checked_scene(scan, -1, part("image valid"), empty_bands=empty_bands)
        for name in ("mask", "valid"):
            if (mask := checked_mask(part(name), shape)) is not None:
                scene.mask[...] &= mask
        planes, inside = finite_planes(values, scene.mask)
        codes = None if seeds is None else whole_codes(seeds, shape)
        return Pixels(
            planes, replace(scene, mask=inside, geometry=self.pattern.geometry, seeds=codes)
        )


def checked_request(
    probabilities: ArrayLike | Scan,
    image: ArrayLike | Scan | None,
    *,
    seeds: ArrayLike | Scan | None = None,
    beta: float | None = None,
    stride: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: ChannelAxis = ...,
    classes: ArrayLike | None = None,
) -> tuple[Request, Arrays]:
    checks.strength("beta", beta)
    given = {"image": image, "mask": mask, "seeds": seeds}
    arrays = {name: real_array(a, f"the {name}") for name, a in given.items() if a is not None}
    values = _classes_last(probabilities, [array.shape for array in arrays.values()])
    cells = values.shape[:-1]
    own = probabilities if isinstance(probabilities, Scan) else Scan(values)
    if image is None:
        scan = as_scan(replace(own, data=values, band_names=None), -1, spacing)
    else:
        scan = as_scan(image, _image_axis(image, channel_axis, cells), spacing)
        arrays |= {"image": channels_last(scan)[0], "image valid": scan.mask}
    grid, strides = scan.geometry.shape, _checked_strides(stride, len(cells))
    if strides and image is None:
        raise InputError("stride says how much finer the image is, so it needs an image")
    arrays |= {"probabilities": values, "valid": own.mask}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    if cells != grid:
        strides = strides_between(cells, grid, strides)
        for name in arrays.keys() & {"probabilities", "valid"}:
            arrays[name] = repeated_on(arrays[name], grid, strides)
    elif scan.spacing is None and own.spacing:
        scan = as_scan(scan, spacing=own.spacing)
    for name in arrays.keys() & {"mask", "seeds"}:
        if arrays[name].shape != grid:
            raise InputError(f"the {name} must have shape {grid}, not {arrays[name].shape}")
    names = own.class_names | (seeds.class_names if isinstance(seeds, Scan) else {})
    pattern, is_fractional = replace(scan, data=np.zeros(0), mask=None), values.dtype.kind == "f"
    return Request(pattern, beta, strides, cells != grid, is_fractional, classes, names), arrays


def pixel_bytes(bands: int, classes: int) -> int:
    """What `refine` needs for each pixel at its peak, when every class keeps its flow."""
    return 44 * max(classes, 2) + 8 * bands + 130


def expected_classes(planes: int, dtype: np.dtype) -> int:
    """A single plane of integers may be labels, whose count only the pixels can tell."""
    return _USUAL_LABELS if planes == 1 and dtype.kind in "iu" else planes


def bytes_needed(arrays: Arrays) -> int:
    *grid, planes = arrays["probabilities"].shape
    bands = arrays["image"].shape[-1] if "image" in arrays else 0
    classes = expected_classes(planes, arrays["probabilities"].dtype)
    return math.prod(grid) * pixel_bytes(bands, classes)


def _classes_last(probabilities: ArrayLike | Scan, other_shapes: list[tuple[int, ...]]) -> Any:
    """Shape `(*cells, K)`, where K is 1 for a single plane. It is judged on the array's middle."""
    array = real_array(probabilities, "the probabilities")
    if array.ndim not in _PROBE_SIDES or 0 in array.shape:
        raise InputError(
            f"probabilities have 2 or 3 axes and then one of classes, not shape {array.shape}"
        )
    is_on_grid = array.shape in other_shapes if other_shapes else None
    if isinstance(probabilities, Scan):
        if probabilities.empty_bands:
            raise InputError("reading left out a class that has no data: use io.read_planes")
        if probabilities.channel_axis is not None:
            return channels_last(probabilities)[0]
        is_on_grid = True
    side = _PROBE_SIDES[array.ndim] if not isinstance(array, np.ndarray) else max(array.shape)
    middle = tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in array.shape)
    if not has_class_axis(np.asanyarray(array[middle]), is_on_grid):
        return with_last_axis(array)
    if isinstance(probabilities, Scan) and array.shape[-1] > 1:
        raise InputError(
            "it was read as a volume, but seems to hold classes on its last axis: "
            "give --channel-axis -1 (channel_axis=-1)"
        )
    return array


def _image_axis(image: ArrayLike | Scan, given: ChannelAxis, cells: tuple[int, ...]) -> ChannelAxis:
    """The image's channel axis. A bare array's is the one that the probabilities lack."""
    if given is not ... or isinstance(image, Scan):
        return given
    shape = real_array(image, "the image").shape
    if len(shape) == len(cells):
        return None
    if cells in (shape[1:], shape[:-1]):
        return -1 if shape[:-1] == cells else 0
    return 0 if shape[0] < shape[-1] else -1


def _checked_strides(stride: ArrayLike | None, ndim: int) -> tuple[float, ...] | None:
    if stride is None:
        return None
    sides = np.asarray(stride)
    if (
        sides.dtype.kind not in "iuf"
        or sides.shape not in ((), (ndim,))
        or not np.all((sides >= 1) & (sides <= 1024))
    ):
        raise InputError(f"stride must be 1 or {ndim} numbers from 1 to 1024, not {stride!r}")
    return tuple(np.broadcast_to(sides, ndim).astype(float).tolist())
