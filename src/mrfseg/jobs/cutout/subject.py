"""The picture or volume that `cutout` works on, checked and brought to one form."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.features.bands import in_grain_units
from mrfseg.features.colour import false_colour
from mrfseg.io.scan import Scan
from mrfseg.io.windows import Window
from mrfseg.jobs.inputs import ChannelAxis, Scene, checked_scene
from mrfseg.jobs.picture import visible_part
from mrfseg.resources import check_memory

_MOST_COLOURS = 4
_BYTES_PER_PIXEL = 24
_OPPONENT_COLOURS = np.divide(
    [[1, 1, 1], [1, 0, -1], [1, -2, 1]], np.sqrt([[3], [2], [6]]), dtype=np.float32
)
"""In RGB. The first principal component shows as grey, and the next two as hues."""


class Subject(NamedTuple):
    planes: np.ndarray
    """Grey, RGB or false colour, `(1 or 3, *grid)`, and 0 where masked."""
    mask: np.ndarray | None
    spacing: tuple[float, ...]
    """In steps of the finest axis."""

    @classmethod
    def of(cls, scene: Scene) -> Self:
        bands, mask = scene.bands, None if scene.mask.all() else scene.mask
        with np.errstate(over="ignore"):
            as_floats = bands[0].dtype.kind == "f" or len(bands) > 3
            planes = np.array(bands, np.float32 if as_floats else None)
        if len(planes) > 3:  # Means of the bands would cancel where one rises as the next falls.
            planes[:, ~scene.mask] = 0
            components = in_grain_units(planes, scene.mask, 3)
            planes = np.tensordot(_OPPONENT_COLOURS[: len(components)].T, components, 1)
        elif len(planes) == 2:
            planes = false_colour(list(planes), mask)
        if mask is not None:
            planes[:, ~mask] = 0
        steps = np.array(scene.spacing or [1.0] * scene.mask.ndim)
        return cls(planes, mask, tuple((steps / steps.min()).tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes.shape[1:]

    def within(self, window: Window) -> Self:
        mask = None if self.mask is None else self.mask[window]
        return self._replace(planes=self.planes[:, *window], mask=mask)


def scene_to_cut(
    image: ArrayLike | Scan,
    channel_axis: ChannelAxis,
    mask: np.ndarray | None,
    spacing: ArrayLike | None,
    hinted_ndim: int | None,
) -> Scene:
    """Check and copy an image whose strokes or box may show how many axes it has."""
    if channel_axis is ... and not isinstance(image, Scan):
        channel_axis = _channel_axis(np.shape(image), hinted_ndim)
    scene = checked_scene(image, channel_axis, mask, spacing)
    value_bytes = 2 * scene.bands[0].itemsize + 12 * (len(scene.bands) > 3)
    each = _BYTES_PER_PIXEL + len(scene.bands) * value_bytes
    check_memory(scene.mask.size * each, f"cutting from an image of shape {scene.mask.shape}")
    return visible_part(scene, isinstance(image, Scan)).copied()


def _channel_axis(shape: tuple[int, ...], hinted_ndim: int | None) -> int | None:
    if len(shape) != 3:
        return -1 if len(shape) > 3 else None
    if shape[-1] <= _MOST_COLOURS or hinted_ndim == 2:
        return -1
    if hinted_ndim == 3:
        return None
    raise InputError(
        f"an array of shape {shape} may be a volume or have many channels: for a volume, give "
        "strokes of that shape or a box of six numbers; otherwise pass channel_axis=-1 or 0"
    )
