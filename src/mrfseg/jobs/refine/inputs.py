"""The arguments of `refine`, checked against each other."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.grid import checked_mask
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import ChannelAxis, Scene
from mrfseg.jobs.refine.probabilities import classes_last


def check_grid(shape: tuple[int, ...], channel_axis: int | None, grid: tuple[int, ...]) -> None:
    if shape != grid:
        raise InputError(
            f"the image lies on a grid of {shape}, with channel_axis={channel_axis}, "
            f"but the probabilities on one of {grid}, classes last"
        )


def joined_mask(
    values: np.ndarray, scene: Scene | None, masks: Sequence[ArrayLike | None]
) -> np.ndarray | None:
    """Where the values, the image and every mask hold data; None if that is everywhere."""
    masks = [*masks, scene.mask if scene else None]
    if np.ma.is_masked(values):
        masks.append(np.asarray(~np.ma.getmaskarray(values).any(-1)))
    grid = values.shape[:-1]
    partial = [each for given in masks if (each := checked_mask(given, grid)) is not None]
    return np.all(partial, 0) if partial else None


def values_of(probabilities: ArrayLike | Scan, on_grid: ArrayLike | None) -> np.ndarray:
    """Shape `(*grid, K)`. `on_grid` is any array that shows the grid."""
    if not isinstance(probabilities, Scan):
        grid = None if on_grid is None else np.shape(on_grid)
        return classes_last(np.asanyarray(probabilities), grid)
    if probabilities.channel_axis is not None:
        return classes_last(probabilities.channels_last, None)
    values = classes_last(probabilities.data, probabilities.data.shape)
    if values.shape[-1] > 1:
        raise InputError(
            "it was read as a volume, but seems to hold classes on its last axis: "
            "give --channel-axis -1 (channel_axis=-1)"
        )
    return values


def image_axis(image: ArrayLike | Scan, given: ChannelAxis, grid: tuple[int, ...]) -> ChannelAxis:
    """The image's channel axis. A bare array's is the one that the grid lacks."""
    if given is not ... or isinstance(image, Scan):
        return given
    shape = np.shape(image)
    if len(shape) == len(grid):
        return None
    return 0 if shape[1:] == grid != shape[:-1] else -1


def checked_classes(classes: ArrayLike | None, count: int) -> np.ndarray:
    codes = np.arange(1, count + 1) if classes is None else np.asarray(classes)
    whole = codes.dtype.kind in "uif" and np.all((codes % 1 == 0) & (codes > 0) & (codes < 2**31))
    if not whole or codes.shape != (count,) or len(np.unique(codes)) < count:
        raise InputError(
            f"classes must be {count} different whole numbers from 1, one for each plane, as 0 "
            f"means no data; not {codes.tolist()}"
        )
    return codes.astype(np.int32)
