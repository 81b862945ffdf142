"""Pictures, volumes, strokes and labels at other sizes."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from mrfseg.compiled import kernel
from mrfseg.resources import in_parallel

Shape = tuple[int, ...]

_SHORTEST_SIDE = 8


def shape_with_pixels(shape: Shape, pixels: int, most_zoom: float = 1) -> Shape:
    """Scale a picture's `shape` to about this many pixels."""
    zoom = min(math.sqrt(pixels / math.prod(shape)), most_zoom)
    return tuple(min(max(round(size * zoom), min(size, _SHORTEST_SIDE)), pixels) for size in shape)


def shape_with_voxels(shape: Shape, spacing: Sequence[float], voxels: int) -> Shape:
    """Shrink `shape` to at most this many voxels, the finest axes first."""
    lengths, side = np.multiply(shape, spacing), min(spacing)
    while math.prod(shape) > voxels:
        side *= 1.02
        shape = tuple(np.minimum(np.ceil(lengths / side), shape).astype(int).tolist())
    return shape


def resized(
    planes: np.ndarray, shape: Shape, mask: np.ndarray | None = None, sharp: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Resize planes `(C, *grid)` that are 0 where masked, and their mask.

    Each new pixel is the mean of its area; or, if `sharp`, Lanczos's.
    """
    how = Image.Resampling.LANCZOS if sharp else Image.Resampling.BOX

    def resize(plane: np.ndarray) -> np.ndarray:
        return _resized(plane.astype(np.float32, copy=False), shape, how)

    copy = np.stack(in_parallel(resize, list(planes)))
    if mask is None:
        return copy, np.ones(shape, bool)
    cover = resize(mask)
    # Relative to the usual cover, so that a mask of scattered pixels survives.
    inside = cover >= min(np.median(cover[cover > 0]), 1) / 2
    return copy / np.where(inside, cover, 1), inside


def enlarged(plane: np.ndarray, shape: Shape) -> np.ndarray:
    """Enlarge float32 values by interpolation, and int32 labels by repetition."""
    smooth = plane.dtype.kind == "f"
    return _resized(plane, shape, Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST)


def inpainted(array: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Give each pixel of `array`, `(..., *grid)`, the value of the nearest one that is inside."""
    if inside.all():
        return array
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~inside, return_distances=False, return_indices=True)
    return np.ascontiguousarray(array[..., *nearest])


def shrunk_seeds(seeds: np.ndarray, shape: Shape) -> np.ndarray:
    """Shrink seeds, -1 where unmarked, losing no stroke. Where labels meet, the rarer one wins."""
    if seeds.shape == shape:
        return seeds
    small = np.full(shape, -1, np.int8)
    *leading, columns = (
        (2 * np.arange(old) + 1) * new // (2 * old)
        for old, new in zip(seeds.shape, shape, strict=True)
    )
    rows = np.ravel_multi_index(np.ix_(*leading), shape[:-1]).ravel()
    lines, sizes = (
        np.ascontiguousarray(seeds).reshape(len(rows), -1),
        np.zeros(seeds.max() + 1, int),
    )
    _shrink_seeds(lines, rows, columns, sizes, small.reshape(-1, shape[-1]))
    return small


@kernel
def _shrink_seeds(
    seeds: np.ndarray, rows: np.ndarray, columns: np.ndarray, sizes: np.ndarray, small: np.ndarray
) -> None:
    for seed in seeds.flat:
        if seed >= 0:
            sizes[seed] += 1
    for y in range(len(rows)):
        for x in range(len(columns)):
            label, holder = seeds[y, x], small[rows[y], columns[x]]
            if label >= 0 and (holder < 0 or sizes[label] < sizes[holder]):
                small[rows[y], columns[x]] = label


def _resized(plane: np.ndarray, shape: Shape, how: Image.Resampling) -> np.ndarray:
    if plane.shape == shape:
        return plane
    if plane.ndim == 3:
        slices = np.stack([_resized(each, shape[1:], how).ravel() for each in plane])
        return _resized(slices, (shape[0], slices.shape[1]), how).reshape(shape)
    gap = 3 if how is Image.Resampling.LANCZOS else None  # A first, quick step by whole pixels.
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), how, reducing_gap=gap))
