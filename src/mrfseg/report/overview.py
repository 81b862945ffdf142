"""A run by tiles, thinned to what a page shows. Its arrays are read from disk a slab at a time."""

from dataclasses import replace
from itertools import count
from math import ceil, prod
from typing import Any

import numpy as np

from mrfseg.io.windows import slabs
from mrfseg.report.findings import Findings
from mrfseg.report.view import View

_MOST_VALUES = 6_000_000


def overview(result: Any, found: Findings) -> Findings:
    """Replace the lazy arrays in the findings of a tiled result by every nth of their pixels."""
    source = result.work.source
    pixels = source.arrays.get("image", source.arrays.get("probabilities"))
    room = _MOST_VALUES // (pixels.shape[-1] + 2)  # The bands, the labels and the doubt.
    stride = next(n for n in count(1) if prod(ceil(side / n) for side in source.grid) <= room)
    strides = [stride] * len(source.grid)
    labels = _thinned(result.labels, strides)
    bands = list(np.moveaxis(_thinned(pixels, [*strides, 1]), -1, 0))

    def at(view: View) -> np.ndarray:
        return view.cut(doubt)

    doubt = _thinned(result.uncertainty, strides)
    return replace(
        found,
        labels=labels,
        bands=bands,
        doubt=found.doubt and found.doubt._replace(at=at),
        energies=(),  # Each tile has its own.
        converged=not found.model or result.summary()["converged"],
        strides=tuple(strides),
    )


def _thinned(array: Any, strides: list[int]) -> np.ndarray:
    shape = [ceil(length / stride) for length, stride in zip(array.shape, strides, strict=True)]
    kept = np.zeros(shape, array.dtype)
    for window in slabs(array):
        spans = list(zip(window, strides, strict=True))
        into = kept[tuple(slice(ceil(at.start / n), ceil(at.stop / n)) for at, n in spans)]
        if into.size:
            into[...] = array[window][tuple(slice(-at.start % n, None, n) for at, n in spans)]
    return kept
