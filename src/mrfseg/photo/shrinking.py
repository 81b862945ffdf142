"""Pictures, strokes and labels between a picture's own size and smaller ones."""

import math

import numpy as np
from PIL import Image

from mrfseg.photo.resample import nearest_inside
from mrfseg.resources import in_parallel


def fitted(shape: tuple[int, ...], pixels: int) -> tuple[int, ...]:
    """`shape` scaled down to about this many pixels, if it has more."""
    zoom = min(math.sqrt(pixels / math.prod(shape)), 1)
    return tuple(min(max(round(size * zoom), min(size, 8)), pixels) for size in shape)


def shrunk(
    planes: np.ndarray, shape: tuple[int, ...], mask: np.ndarray | None = None
) -> np.ndarray:
    """Area means of `(C, height, width)`, which is 0 where masked. Gaps take the nearest value."""

    def means(plane: np.ndarray) -> np.ndarray:
        return _resized(plane.astype(np.float32, copy=False), shape, Image.Resampling.BOX)

    small = np.stack(in_parallel(means, list(planes)))
    if mask is None:
        return small
    cover = means(mask)
    small /= np.where(cover > 0, cover, 1)
    return np.ascontiguousarray(small[:, *nearest_inside(cover > 0)])


def shrunk_seeds(seeds: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """No stroke is too thin to survive. Where labels meet, the one with fewer pixels wins."""
    if seeds.shape == shape:
        return seeds
    places = np.flatnonzero(seeds >= 0)
    labels = seeds.ravel()[places]
    cells = [
        (2 * place + 1) * new // (2 * old)
        for place, new, old in zip(
            np.divmod(places, seeds.shape[1]), shape, seeds.shape, strict=True
        )
    ]
    small, sizes = np.full(shape, -1, seeds.dtype), np.bincount(labels)
    for label in np.argsort(-sizes, kind="stable"):
        small[tuple(cell[labels == label] for cell in cells)] = label
    return small


def enlarged(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Float32 values by interpolation; int32 labels by repetition."""
    smooth = plane.dtype.kind == "f"
    return _resized(plane, shape, Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST)


def _resized(plane: np.ndarray, shape: tuple[int, ...], how: Image.Resampling) -> np.ndarray:
    if plane.shape == shape:
        return plane
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), how))
