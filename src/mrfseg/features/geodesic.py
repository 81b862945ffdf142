"""Shortest paths over a grid."""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.grid import Grid, Offset, pair_slices
from mrfseg.resources import in_parallel

_MOST_SWEEPS = 32


def geodesic_distances(starts: np.ndarray, lengths: dict[Offset, np.ndarray]) -> np.ndarray:
    """For each plane of `starts`, `(K, *grid)`, the shortest path to a pixel that is true in it.

    `lengths` holds those of the pairs at each offset.
    """
    grid = Grid(starts.shape[1:], lengths)
    steps = np.full((len(grid.offsets), grid.size), np.inf, np.float32)
    for plane, offset in zip(steps, grid.offsets, strict=True):
        grid.pixels(plane)[pair_slices(grid.shape, offset)[0]] = lengths[offset]
    distances = grid.pad(np.where(starts, 0, np.inf), np.inf, np.float32)
    in_parallel(lambda plane: _sweep(plane, steps, grid.steps, grid.start, grid.stop), [*distances])
    return grid.pixels(distances)


@kernel
def _sweep(
    distances: np.ndarray, lengths: np.ndarray, steps: np.ndarray, start: int, stop: int
) -> None:
    """Forwards and back until nothing changes. A path gains one turn for each sweep."""
    distance, length, step_of = flat(distances), flat(lengths), flat(steps)
    for sweep in range(_MOST_SWEEPS):
        forwards, changed = sweep % 2 == 0, False
        for index in range(start, stop):
            node = index if forwards else start + stop - 1 - index
            least = distance[node]
            for edge in range(steps.size):
                other = node - step_of[edge] if forwards else node + step_of[edge]
                least = min(
                    least, distance[other] + length[edge * distances.size + min(node, other)]
                )
            changed |= least < distance[node]
            distance[node] = least
        if sweep and not changed:
            return
