"""The sparse contingency table of two or more label images."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import rounded_labels
from mrfseg.errors import InputError

_CHUNK_PIXELS = 1 << 18


class Table(NamedTuple):
    codes: np.ndarray
    """Shape `(images, cells)`, int64: each combination of labels that occurs, in rising order."""
    counts: np.ndarray
    """Shape `(cells,)`, int64: the pixels that have it."""


def checked_images(images: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Arrays of numbers that share one shape and are not empty. Their names are for messages."""
    arrays = {name: np.asanyarray(image) for name, image in images.items()}
    first_name, first = next(iter(arrays.items()))
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} must hold whole numbers, not {array.dtype}")
        if array.shape != first.shape:
            raise InputError(
                f"{first_name} has shape {first.shape}, and {name} has shape {array.shape}"
            )
    if first.size == 0:
        raise InputError(f"{first_name} has no pixels")
    return arrays


def contingency(images: Mapping[str, ArrayLike], unscored: int | None = None) -> Table:
    """Count the combinations of labels in images of one shape. Their names are for messages.

    Pixels are left out where the first image is masked or `unscored`. The work goes a chunk at a
    time, on runs of equal labels, so it needs little memory.
    """
    arrays = checked_images(images)
    first_name, first = next(iter(arrays.items()))
    masks = [np.ma.getmask(first)] if np.ma.is_masked(first) else []
    operands = [*(np.ma.filled(array, 0) for array in arrays.values()), *masks]
    parts = []
    for chunks in np.nditer(operands, ["external_loop", "buffered"], buffersize=_CHUNK_PIXELS):
        begins_run = np.zeros(len(chunks[0]) + 1, bool)
        begins_run[[0, -1]] = True
        for chunk in chunks:
            begins_run[1:-1] |= chunk[1:] != chunk[:-1]
        bounds = np.flatnonzero(begins_run)
        codes = [
            rounded_labels(chunk[bounds[:-1]], f"the values of {name}").astype(np.int64)
            for name, chunk in zip(arrays, chunks, strict=False)
        ]
        lengths = np.diff(bounds)
        if unscored is not None or masks:
            scored = np.True_ if unscored is None else codes[0] != unscored
            kept = np.flatnonzero(scored & ~chunks[-1][bounds[:-1]] if masks else scored)
            codes, lengths = [code[kept] for code in codes], lengths[kept]
        if len(lengths):
            parts.append(_tally(codes, lengths))
    if not parts:
        raise InputError(f"{first_name} has only the value {unscored}, which is not scored")
    if len(parts) == 1:
        return parts[0]
    all_codes, all_counts = zip(*parts, strict=True)
    return _tally(list(np.hstack(all_codes)), np.hstack(all_counts))


def _tally(codes: Sequence[np.ndarray], counts: np.ndarray) -> Table:
    """Add up the counts of equal combinations of codes."""
    lows = np.array([code.min() for code in codes])
    spans = [int(code.max()) - int(low) + 1 for code, low in zip(codes, lows, strict=True)]
    if math.prod(spans) > 8 * len(counts) + 4096:
        order = np.lexsort(codes[::-1])
        ordered = np.stack(codes)[:, order]
        starts = np.flatnonzero(np.r_[True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)])
        return Table(ordered[:, starts], np.add.reduceat(counts[order], starts))
    keys = codes[0] - lows[0]
    for code, low, span in zip(codes[1:], lows[1:], spans[1:], strict=True):
        keys *= span
        keys += code - low
    dense = np.bincount(keys, counts)
    cells = np.flatnonzero(dense)
    offsets = np.stack(np.unravel_index(cells, spans))
    return Table(offsets + lows[:, None], dense[cells].astype(np.int64))
