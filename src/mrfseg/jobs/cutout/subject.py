"""The picture or volume that `cutout` works on, checked and brought to one form."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.features.colour import false_colour
from mrfseg.io.scan import Scan
from mrfseg.io.windows import Window
from mrfseg.jobs.inputs import ChannelAxis, Scene, checked_scene
from mrfseg.jobs.picture import visible_part
from mrfseg.resources import check_memory

_MOST_COLOURS = 4
_BYTES_PER_PIXEL = 24


class Subject(NamedTuple):
    planes: np.ndarray
    """Grey or RGB, `(1 or 3, *grid)`, and 0 where masked."""
    mask: np.ndarray | None
    spacing: tuple[float, ...]
    """In steps of the finest axis."""

    @classmethod
    def of(cls, scene: Scene) -> Self:
        bands, mask = scene.bands, None if scene.mask.all() else scene.mask
        if len(bands) not in (1, 3):
            planes = false_colour(bands, mask)
        else:
            with np.errstate(over="ignore"):
                planes = np.array(bands, np.float32 if bands[0].dtype.kind == "f" else None)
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
    each = _BYTES_PER_PIXEL + 2 * len(scene.bands) * scene.bands[0].itemsize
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
