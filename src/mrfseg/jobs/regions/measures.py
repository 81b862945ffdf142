"""Sums over regions and along their boundaries, from which the merging cues are computed."""

from collections.abc import Callable
from functools import partial
from math import prod
from operator import call
from typing import NamedTuple

import numpy as np

from mrfseg.features.filters import blur, second_moments
from mrfseg.features.texture import N_TEXTONS, textons
from mrfseg.jobs.regions.graph import RegionGraph, add_pixels, add_rows, cracks, distinct_pairs
from mrfseg.jobs.regions.histograms import (
    code_histograms,
    colour_coordinates,
    colour_histograms,
    hellinger,
)
from mrfseg.resources import in_parallel

# The columns of a graph's region sums.
AREA, LAB, LAB_SQUARES = 0, slice(1, 4), 4
TEXTONS, COLOURS = slice(5, 5 + N_TEXTONS), slice(5 + N_TEXTONS, None)

_TEXTURE_CELL, _HUE_CELL = 4, 8


class Appearance(NamedTuple):
    """What can be measured before there are any regions."""

    lab: np.ndarray
    textons: np.ndarray
    colour_places: np.ndarray
    edges: list[tuple[np.ndarray, int]]
    """The second moments of each kind of change, and the side of the cell that a value covers."""


def appearance(lab: np.ndarray, mask: np.ndarray) -> Appearance:
    codes, places = textons(lab[0]), colour_coordinates(lab, mask)
    cells, grid = _cells(mask.shape, _TEXTURE_CELL)
    textures = _root_shares(code_histograms(codes, N_TEXTONS, cells, prod(grid)), grid)
    sample = np.ascontiguousarray(places[:, ::2, ::2])
    cells, grid = _cells(sample.shape[1:], _HUE_CELL // 2)
    hues = _root_shares(colour_histograms(sample, cells, prod(grid)).sum(1), grid)
    edges = [
        (second_moments(blur(lab[:1], 0.7)), 1),
        (second_moments(blur(lab[1:], 1.2)), 1),
        (second_moments(hues), _HUE_CELL),
        (second_moments(textures), _TEXTURE_CELL),
    ]
    return Appearance(lab, codes, places, edges)


def region_graph(picture: Appearance, regions: np.ndarray) -> RegionGraph:
    """The graph of `regions` (from 0, with -1 masked).

    A boundary's sums are its length; the changes of lightness, chroma, local hues and local
    textures across it; and the picture's typical hue and texture distances, times its length.
    """
    count = int(regions.max()) + 1
    tasks: list[Callable] = [
        partial(edge_sums, regions, count, picture.edges),
        partial(colour_histograms, picture.colour_places, regions, count),
        partial(code_histograms, picture.textons, N_TEXTONS, regions, count),
        partial(add_pixels, picture.lab, regions, count),
    ]
    (ends, edges), colours, textures, lab_sums = in_parallel(call, tasks)
    areas = textures.sum(1)
    # Squares of the means, not of the pixels, so that noise does not count as spread.
    squares = (lab_sums**2).sum(1) / areas
    hues, colours = colours.sum(1).reshape(count, -1), colours.reshape(count, -1)

    # Where all neighbours differ, a difference means less.
    lengths = edges[:, 0]
    clutter = [
        lengths * (hellinger(histograms, areas, ends) * lengths).sum() / max(lengths.sum(), 1)
        for histograms in (hues, textures)
    ]
    used_colours = colours.compress(colours.any(0), 1)
    return RegionGraph(
        ends,
        np.column_stack([edges, *clutter]),
        np.column_stack([areas, lab_sums, squares, textures, used_colours]),
    )


def edge_sums(
    regions: np.ndarray, count: int, edges: list[tuple[np.ndarray, int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each boundary's ends; and its length, then each kind of change at right angles to it."""
    sides = cracks(regions)
    facing = regions.take(sides)
    boundary_of, ends = distinct_pairs(facing, count)
    rows = sides // regions.shape[1]
    columns = sides - rows * regions.shape[1]
    steps = np.stack([rows[1] - rows[0], columns[1] - columns[0]], 1, dtype=np.float32)
    steps *= np.sign(facing[1] - facing[0])[:, None]
    down, across = add_rows(steps, boundary_of, ends.shape[1]).T
    lengths = np.bincount(boundary_of).astype(np.float32)
    # A boundary that turns back on itself has no one normal, so there all directions count.
    straightness = (abs(down) + abs(across)) / lengths
    norm = straightness / np.maximum(down**2 + across**2, 1)
    bent = 1 - straightness
    shares = np.stack([norm * down**2 + bent, 2 * norm * down * across, norm * across**2 + bent])
    shares = shares.take(boundary_of, 1) / 2

    changes = [np.ones_like(shares[0])]
    for moments, cell in edges:
        cells = (rows // cell * moments.shape[2] + columns // cell).astype(np.intp)
        squared = sum(
            share * np.add(*moment.take(cells))
            for share, moment in zip(shares, moments, strict=True)
        )
        changes.append(np.sqrt(np.maximum(squared, 0)))
    return ends, add_rows(np.stack(changes, 1), boundary_of, ends.shape[1])


def _cells(shape: tuple[int, ...], side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The square cell that each pixel lies in, and the shape of the grid of cells."""
    rows, columns = (np.arange(length, dtype=np.int32) // side for length in shape)
    return rows[:, None] * (columns[-1] + 1) + columns, (int(rows[-1]) + 1, int(columns[-1]) + 1)


def _root_shares(histograms: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Smoothed histograms as planes, between which Euclidean distance is Hellinger's."""
    planes = blur(histograms.reshape(len(histograms), -1).T.reshape(-1, *grid), 1.2)
    return np.sqrt(planes / planes.sum(0) + 0.005)
