"""`objects` in memory: number the separate things of a class, and measure each."""

from math import prod

import numpy as np

from mrfseg.components import connected
from mrfseg.errors import TooLargeError
from mrfseg.jobs.inputs import Scene, holds_data
from mrfseg.jobs.objects.inputs import ObjectInputs
from mrfseg.jobs.objects.measuring import moments_of, table_of
from mrfseg.jobs.objects.result import Objects
from mrfseg.resources import serial_blas

MOST_PIXELS = 2**30
"""Pixels are indexed in 32 bits, with room for a margin."""
_BYTES_PER_PIXEL, _BYTES_TO_SPLIT, _BYTES_PER_BAND = 24, 56, 8


@serial_blas
def objects(given: ObjectInputs, split: bool, min_size: int) -> Objects:
    grid = given.geometry
    if prod(grid.shape) > MOST_PIXELS:
        raise TooLargeError(f"objects are split in up to {MOST_PIXELS:,} pixels; crop the image")
    codes, bands = given.codes(slice(None)), given.bands(slice(None))
    numbers = numbered(codes)
    if split:
        from mrfseg.jobs.objects.splitting import split_at_necks

        numbers = split_at_necks(numbers, grid.spacing or (1,) * numbers.ndim)
    found = moments_of(numbers, codes, bands, 0, len(numbers))
    kept, renumbering = found.large(min_size)
    valid = np.ones(grid.shape, bool)
    for band in bands:
        valid &= holds_data(band)
    return Objects(
        labels=renumbering[numbers],
        classes=np.arange(1, len(kept.pixels) + 1),
        scene=Scene([np.array(band) for band in bands or [codes]], valid, grid, given.band_names),
        table=table_of(kept, grid, given.band_names, given.classes.class_names),
        geometry=grid,
        left_out=len(found.pixels) - len(kept.pixels),
    )


def numbered(codes: np.ndarray) -> np.ndarray:
    """Number the connected pieces of every non-zero code from 1, in scan order."""
    numbers = connected(np.subtract(codes, 1, dtype=np.int32, casting="unsafe"))[0]
    numbers += 1
    return numbers


def pixel_bytes(bands: int, split: bool) -> int:
    """The working memory for each pixel, beside the inputs."""
    return (_BYTES_TO_SPLIT if split else _BYTES_PER_PIXEL) + _BYTES_PER_BAND * bands
