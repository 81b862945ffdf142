"""A decoder for the mesh that relabels whole lines exactly.

Each transition ties three pixels, and a row, a column or an anti-diagonal passes through at most
two of them. With the other pixels fixed each such line is a chain, which Viterbi solves.
"""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.labelling import Labelling
from mrfseg.mesh.model import Mesh, count, energy, estimate, framed, unframed

_STEPS_PER_CALL = 1 << 25  # Python sees Ctrl-C only between calls.
_MEMBERS = np.array([(-1, 0), (0, -1), (0, 0)])
"""Where the pixels of a transition lie: above, left and the labelled one."""
LINES = ((1, 2, 0), (0, 2, 1), (0, 1, 2))
"""For rows, columns and diagonals: the member met first, the one met next, and the one beside."""
_RIVAL_PENALTY = 2.0
"""Nats for each unlike neighbour in the smooth rival start."""


class MeshDecoder(Mesh):
    """Each call re-estimates the transitions, then sweeps the rows, columns and diagonals once.

    Transitions counted on a speckled start favour speckle, and can hold it in place. So the first
    call also tries a smoothed copy of the start, and keeps whichever the model finds likelier.
    """

    def __init__(self) -> None:
        self._started = False

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        starts = [framed(costs, labels)]
        if not self._started:
            self._started = True
            starts.append(starts[0].copy())
            unlike = np.pad(1 - np.eye(len(costs)), (0, 1))
            for line in LINES:
                sweep(costs, starts[1], _RIVAL_PENALTY * (unlike[:, None] + unlike), line)
        energies = []
        for states in starts:
            transitions = estimate(count(states, len(costs)))
            for line in LINES:
                sweep(costs, states, transitions, line)
            energies.append(energy(costs, states, transitions))
        return Labelling(unframed(starts[np.argmin(energies)], labels), min(energies))


def sweep(
    costs: np.ndarray, states: np.ndarray, transitions: np.ndarray, line: tuple[int, int, int]
) -> None:
    """Give each line of one direction, in turn, the best labels that its neighbours allow."""
    n_classes, height, width = costs.shape
    first, second, beside = _MEMBERS[list(line)]
    strides = (width + 2, 1)
    forward, sideways = (second - first) @ strides, (beside - first) @ strides
    inside = states.ravel() < n_classes
    starts = np.flatnonzero(inside[forward:] > inside[:-forward]) + forward
    table = np.ascontiguousarray(transitions.transpose(line[2], line[0], line[1]))
    workspace = np.empty(max(height, width) * n_classes, np.uint8), np.empty(2 * n_classes)
    batch = max(1, _STEPS_PER_CALL // (max(height, width) * n_classes**2))
    for begin in range(0, len(starts), batch):
        _decode_chains(
            costs, states, table, starts[begin : begin + batch], forward, sideways, workspace
        )


@kernel
def _decode_chains(
    costs: np.ndarray,
    states: np.ndarray,
    table: np.ndarray,
    starts: np.ndarray,
    forward: int,
    sideways: int,
    workspace: tuple[np.ndarray, np.ndarray],
) -> None:
    """`table[beside, first, second]` scores the pixels at site + sideways, site, site + forward."""
    n_classes, height, width = costs.shape
    size, plane = n_classes + 1, height * width
    pixel_forward = forward - 2 * (forward > 1)  # The costs have no frame.
    state, cost, step = flat(states), flat(costs), flat(table)
    sources, score = flat(workspace[0]), flat(workspace[1])
    for start in starts:
        site, length = start, 0
        pixel = (site // (width + 2) - 1) * width + site % (width + 2) - 1
        earlier, current = 0, n_classes
        while state[site] < n_classes:
            along = state[site - forward + sideways] * size * size
            across = state[site - sideways] * size + state[site - sideways + forward]
            for label in range(n_classes):
                source, lowest = 0, step[along + n_classes * size + label]
                if length:
                    lowest = np.inf
                    for before in range(n_classes):
                        via = score[earlier + before] + step[along + before * size + label]
                        source = before if via < lowest else source
                        lowest = min(via, lowest)
                sources[length * n_classes + label] = source
                own = cost[label * plane + pixel] + step[label * size * size + across]
                score[current + label] = lowest + own
            earlier, current = current, earlier
            site, pixel, length = site + forward, pixel + pixel_forward, length + 1

        along = state[site - forward + sideways] * size * size
        best, lowest = 0, np.inf
        for label in range(n_classes):
            via = score[earlier + label] + step[along + label * size + n_classes]
            if via < lowest:
                best, lowest = label, via
        for position in range(length - 1, -1, -1):
            state[start + position * forward] = best
            best = sources[position * n_classes + best]
