"""How much of a label image's boundary is noise, and how fine the rest is."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MARGIN = 2
_BLOCK_SIDES = {1: 256, 2: 16, 3: 8}
_UNANIMITY = 8  # The neighbours' vote for a label counts by their share to this power.


class Speckle(NamedTuple):
    density: float
    """Near boundaries, the share of pixels two apart that differ."""
    specks: float
    """How often a pixel differs from unanimous neighbours, over how often pixels two apart differ:
    near 0 for connected structures, however thin, and a half or more for white noise."""


def in_blocks(windows: np.ndarray, ndim: int, fill: float) -> np.ndarray:
    """From `(..., n, *sides)` to small blocks with margins, as `(..., *block, count)`."""
    side, lead = _BLOCK_SIDES[ndim], windows.ndim - ndim - 1
    margins = [(MARGIN, MARGIN + -length % side) for length in windows.shape[-ndim:]]
    padded = np.pad(windows, [(0, 0)] * (lead + 1) + margins, constant_values=fill)
    block, axes = (side + 2 * MARGIN,) * ndim, tuple(range(-ndim, 0))
    views = sliding_window_view(padded, block, axes)
    views = views[(slice(None),) * (lead + 1) + (slice(None, None, side),) * ndim]
    return np.ascontiguousarray(
        np.moveaxis(views.reshape(*windows.shape[:lead], -1, *block), lead, -1)
    )


def shifted(blocks: np.ndarray, axis: int = 0, step: int = 0) -> np.ndarray:
    """The blocks without their margins, moved along one axis."""
    starts = [MARGIN + step * (each == axis) for each in range(blocks.ndim - 1)]
    return blocks[tuple(slice(start, start + len(blocks) - 2 * MARGIN) for start in starts)]


def measure_speckle(blocks: np.ndarray) -> Speckle:
    """Measure labels that `in_blocks` has cut up, and that are -1 where masked.

    Each block counts by the boundaries in it, so that blank padding dilutes nothing.
    """
    within = tuple(range(blocks.ndim - 1))
    unlike, pairs = _unlike_pairs(blocks, 2)
    if not unlike.any():
        return Speckle(0, 0)
    density = unlike @ (unlike / np.maximum(pairs, 1)) / unlike.sum()

    centres = shifted(blocks)
    vote_of = np.linspace(0, 1, 3 ** len(within), dtype=np.float32) ** _UNANIMITY
    votes, dissent = np.zeros((2, blocks.shape[-1]))
    for label in np.flatnonzero(np.bincount(centres[centres >= 0])):
        around = (blocks == label).view(np.uint8)
        for axis in within:
            around = around + np.roll(around, 1, axis) + np.roll(around, -1, axis)
        vote = vote_of[shifted(around) - (centres == label)] * (centres >= 0)
        votes += vote.sum(within)
        dissent += (vote * (centres != label)).sum(within)
    specks = (dissent / np.maximum(votes, 1e-9)) @ pairs / unlike.sum()
    return Speckle(float(density), float(specks))


def roughness(blocks: np.ndarray) -> float:
    """How often adjacent pixels differ, over how often pixels four apart do.

    It is a quarter for smooth regions, and 1 for white noise.
    """
    (near, near_pairs), (far, far_pairs) = (_unlike_pairs(blocks, gap).sum(1) for gap in (1, 4))
    return float(near * far_pairs / (far * near_pairs)) if near and far else 0.0


def island_share(blocks: np.ndarray, connectivity: int) -> float:
    """The share of the boundaries that belongs to regions small enough to lie inside a block.

    Correlated errors make such islands, where thin structures run on.
    """
    from scipy import ndimage

    links = np.zeros((3,) * blocks.ndim, bool)
    links[..., 1] = ndimage.generate_binary_structure(blocks.ndim - 1, connectivity)
    rim = np.pad(np.zeros((len(blocks) - 2,) * (blocks.ndim - 1), bool), 1, constant_values=True)
    on_island = np.zeros(blocks.shape, bool)
    for label in np.flatnonzero(np.bincount(blocks[blocks >= 0])):
        regions, count = ndimage.label(blocks == label, links)
        enclosed = np.ones(count + 1, bool)
        enclosed[0] = enclosed[regions[rim]] = False
        on_island |= enclosed[regions]
    inland, everywhere = (
        _unlike_pairs(each, 1)[0].sum() for each in (np.where(on_island, -1, blocks), blocks)
    )
    return float(1 - inland / everywhere) if everywhere else 0.0


def _unlike_pairs(blocks: np.ndarray, gap: int) -> np.ndarray:
    """For each block: the unmasked pairs this far apart that differ, then all of them."""
    within = tuple(range(blocks.ndim - 1))
    counts = np.zeros((2, blocks.shape[-1]))
    for axis in within:
        first, second = shifted(blocks, axis, -(gap // 2)), shifted(blocks, axis, gap - gap // 2)
        counted = (first >= 0) & (second >= 0)
        counts += (counted & (first != second)).sum(within), counted.sum(within)
    return counts
