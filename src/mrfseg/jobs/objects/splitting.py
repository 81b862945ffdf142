"""Parting objects that touch, by a watershed of their distance to the background."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import ndimage

from mrfseg.compiled import flat, kernel
from mrfseg.components import connected, root
from mrfseg.distance import distance_to_outside
from mrfseg.resources import in_parallel

_BLUR_PIXELS = 0.8
_NECK_SHARE, _NECK_PIXELS = 0.97, 0.4
"""A neck's radius is below that share of the smaller side's, less that many pixels of roughness."""
_PINHOLE_PIXELS = 2
_PIXELS_PER_TASK = 1 << 16


def split_at_necks(objects: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Cut numbered objects at their necks, and number the pieces from 1 in scan order."""
    steps = np.array(spacing, float) / min(spacing)
    objects = np.ascontiguousarray(np.pad(objects, 1), np.int32)
    holes = connected(np.where(objects, -1, 0))[0]  # The padding makes the outside number 0.
    in_holes = np.flatnonzero(holes > 0)
    hole = holes.ravel()[in_holes]
    del holes
    beside = in_holes[:, None] + _offsets(objects.shape, steps, faces_only=True)[0]

    def filled(chosen: np.ndarray) -> np.ndarray:
        owner = np.zeros(len(chosen), np.int32)
        np.maximum.at(owner, hole, objects.ravel()[beside].max(axis=1))
        whole = objects.copy()
        whole.ravel()[in_holes] = (owner * chosen)[hole]
        return whole

    # A hole in one object would cut it in two, but a gap where three meet helps to part them.
    pinholes = np.bincount(hole) <= _PINHOLE_PIXELS
    pieces = _pieces(filled(pinholes), steps)
    pairs = np.unique(hole[:, None].astype(np.int64) << 32 | pieces.ravel()[beside])
    around = np.bincount(pairs[pairs & 0xFFFFFFFF > 0] >> 32, minlength=len(pinholes))
    if (~pinholes & (around == 2)).any():
        pieces = _pieces(filled(pinholes | (around <= 2)), steps)
    pieces.ravel()[in_holes] = 0
    return _in_scan_order(np.ascontiguousarray(pieces[(slice(1, -1),) * pieces.ndim]))


def _pieces(objects: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A positive number for each piece of objects that are padded with one pixel of background."""
    core = (slice(1, -1),) * objects.ndim
    inside = np.empty(objects.shape, bool)
    _clear_of_others(objects, _offsets(objects.shape, steps, faces_only=True)[0], inside.view("u1"))
    if inside[core].all():
        return objects
    radii = np.zeros(objects.shape, np.float32)
    distances = distance_to_outside(inside[core], steps)
    ndimage.gaussian_filter(distances, _BLUR_PIXELS / steps, output=radii[core], truncate=3)
    del distances, inside

    offsets, lengths = _offsets(objects.shape, steps, faces_only=False)
    peaks = np.empty_like(objects)
    spans = [
        (at, min(at + _PIXELS_PER_TASK, objects.size))
        for at in range(0, objects.size, _PIXELS_PER_TASK)
    ]
    in_parallel(lambda span: _step_up(objects, radii, offsets, lengths, peaks, *span), spans)
    _point_at_roots(peaks)
    saddles = np.vstack(
        in_parallel(lambda span: _saddles(objects, peaks, offsets[offsets > 0], *span), spans)
    )
    order = np.argsort(-np.minimum(*radii.ravel()[saddles.T]), kind="stable")
    _join_across(saddles[order], radii, peaks, _NECK_SHARE, _NECK_PIXELS * steps.max() ** 0.5)
    _point_at_roots(peaks)
    return peaks


def _offsets(
    shape: tuple[int, ...], steps: np.ndarray, faces_only: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The flat offsets of a pixel's neighbours, and how far away each is."""
    moves = np.array([move for move in product((-1, 0, 1), repeat=len(shape)) if any(move)])
    moves = moves[np.abs(moves).sum(axis=1) == 1] if faces_only else moves
    strides = np.cumprod([1, *shape[:0:-1]])[::-1]
    return moves @ strides, np.linalg.norm(moves * steps, axis=1)


@kernel
def _clear_of_others(objects: np.ndarray, offsets: np.ndarray, clear: np.ndarray) -> None:
    """Mark the pixels of objects that share no face with an object of another class."""
    owner, marked = flat(objects), flat(clear)
    for pixel in range(objects.size):
        marked[pixel] = 1 if owner[pixel] else 0
        if owner[pixel]:
            for offset in offsets:
                if owner[pixel + offset] and owner[pixel + offset] != owner[pixel]:
                    marked[pixel] = 0


@kernel
def _step_up(
    objects: np.ndarray,
    radii: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    parents: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Point each pixel at its steepest neighbour above, or at itself; and the background at 0."""
    owner, radius, parent = flat(objects), flat(radii), flat(parents)
    for pixel in range(start, stop):
        best, steepest = 0, 0.0
        if owner[pixel]:
            best = pixel
            for way in range(len(offsets)):
                other = pixel + offsets[way]
                slope = (radius[other] - radius[pixel]) / lengths[way]
                if slope > steepest and owner[other] == owner[pixel]:
                    best, steepest = other, slope
        parent[pixel] = best


@kernel
def _point_at_roots(parents: np.ndarray) -> None:
    parent = flat(parents)
    for pixel in range(parents.size):
        parent[pixel] = root(parent, parent[pixel])


@kernel
def _saddles(
    objects: np.ndarray, peaks: np.ndarray, offsets: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """The pairs of neighbouring pixels in one object that climb to different peaks."""
    owner, peak = flat(objects), flat(peaks)
    pairs, count = np.empty(((stop - start) * len(offsets), 2), np.int32), 0
    for pixel in range(start, stop):
        if owner[pixel]:
            for way in range(len(offsets)):
                other = pixel + offsets[way]
                if peak[other] != peak[pixel] and owner[other] == owner[pixel]:
                    pairs[count, 0], pairs[count, 1] = pixel, other
                    count += 1
    return pairs[:count].copy()


@kernel
def _join_across(
    saddles: np.ndarray, radii: np.ndarray, peaks: np.ndarray, share: float, roughness: float
) -> None:
    """From the widest saddle down, join a peak to a higher one wherever no neck parts them."""
    radius, parent = flat(radii), flat(peaks)
    for index in range(len(saddles)):
        one, other = saddles[index, 0], saddles[index, 1]
        low, high = root(parent, one), root(parent, other)
        if radius[low] > radius[high]:
            low, high = high, low
        if min(radius[one], radius[other]) >= share * radius[low] - roughness:
            parent[low] = high


@kernel
def _in_scan_order(pieces: np.ndarray) -> np.ndarray:
    piece, numbers, count = flat(pieces), np.zeros(pieces.max() + 1, np.int32), 0
    for pixel in range(pieces.size):
        if piece[pixel] and not numbers[piece[pixel]]:
            count += 1
            numbers[piece[pixel]] = count
        piece[pixel] = numbers[piece[pixel]]
    return pieces
