"""The vectorised head start of a maximum flow."""

import numpy as np

from mrfseg.compiled import flat, kernel, on_stack
from mrfseg.maxflow.blocks import BLOCK_BITS, RUN

_SWEEPS = 3
_NODES_PER_CROSSING = 128
_GAIN = 0.95


@kernel
def diffuse(
    steps: np.ndarray,
    capacities: np.ndarray,
    flows: np.ndarray,
    excesses: np.ndarray,
    tied: np.integer,
    marks: np.ndarray,
    runs: np.ndarray,
    crossings: np.ndarray,
    stop: int,
) -> bool:
    """Even out excess between neighbours, so that noise cancels and cut edges fill up.

    A run is left alone once the changes of sign along it, kept in `crossings`, are few or have
    stopped falling. Returns whether any run was worked on.
    """
    capacity, flow, excess = flat(capacities), flat(flows), flat(excesses)
    step_of, bounds, marked, crossed = flat(steps), flat(runs), flat(marks), flat(crossings)
    narrow = excesses.dtype.type  # Numba widens sums to 64 bits, which would halve the lanes.
    moved = on_stack(narrow, RUN)
    worked = False
    for run in range(len(runs)):
        if crossed[run] == 0:
            continue
        first, end = bounds[2 * run], bounds[2 * run + 1]
        changes = np.int32(0)
        for node in range(first, end - 1):
            here, there = excess[node], excess[node + 1]
            changes = np.int32(changes + (((here > 0) != (there > 0)) & (max(here, there) != tied)))
        if changes * _NODES_PER_CROSSING <= end - first or changes > _GAIN * crossed[run]:
            crossed[run] = 0
            continue
        crossed[run] = changes
        worked = True
        for sweep in range(_SWEEPS):
            for edge in range(steps.size):
                second = first + step_of[edge]
                count = min(end - first, stop - second)
                link = edge * excesses.size + first
                for i in range(count):
                    gap = narrow(excess[first + i] - excess[second + i])
                    # Just under half: with a half, the nodes of a row would only trade places.
                    wish = narrow(narrow(gap >> 1) - narrow(gap >> 4))
                    limit, old = capacity[link + i], flow[link + i]
                    new = max(min(narrow(old + wish), limit), narrow(-limit))
                    flow[link + i] = new
                    moved[i] = new - old
                for i in range(count):
                    excess[first + i] -= moved[i]
                for i in range(count):
                    excess[second + i] += moved[i]
                if sweep == 0 and count > 0:
                    last = second + count - 1
                    for block in range(second >> BLOCK_BITS, (last >> BLOCK_BITS) + 1):
                        marked[block] = 1
    return worked
