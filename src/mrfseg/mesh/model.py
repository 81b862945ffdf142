"""The mesh's transitions, energy and conditionals, which both decoders share.

Kernels work on `states`: the labels with a one-pixel frame, where the frame and masked pixels
have the extra state K. The `transitions[above, left, label]` are negative log probabilities.
"""

from collections.abc import Callable

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError

MAX_CLASSES = 64  # There are K**3 transitions to estimate.


class Mesh:
    """What a mesh prior offers, whichever way it decodes."""

    def probabilities(self, costs: Callable[[], np.ndarray], labels: np.ndarray) -> np.ndarray:
        """Each pixel's posterior given the other labels: `(K, *grid)` float32, 0 where masked."""
        planes = costs()
        states, probabilities = framed(planes, labels), np.zeros_like(planes)
        _conditionals(planes, states, estimate(count(states, len(planes))), probabilities)
        return probabilities

    def release(self) -> None:
        """It keeps no working arrays."""


def check_size(grid: tuple[int, ...], n_classes: int) -> None:
    """Refuse what the mesh cannot model."""
    if len(grid) != 2:
        raise InputError(
            f"the mesh methods (pcvt, mesh) take 2-D images, and this one has shape "
            f"{grid}: use graphcut, icm or meanfield, or segment slice by slice"
        )
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"the mesh methods (pcvt, mesh) take at most {MAX_CLASSES} classes, not {n_classes}"
        )


def framed(costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The states of these labels."""
    check_size(labels.shape, len(costs))
    states = np.full(np.add(labels.shape, 2), len(costs), np.uint8)
    np.minimum(labels.astype(np.uint8), len(costs), out=states[1:-1, 1:-1])  # -1 wraps to 255.
    return states


def unframed(states: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels of these states, masked as `labels` are."""
    return np.where(labels < 0, np.int32(-1), states[1:-1, 1:-1])


def count(states: np.ndarray, n_classes: int) -> np.ndarray:
    """How often each state follows each pair of states above and to the left."""
    counts = np.zeros((n_classes + 1,) * 3, np.int64)
    _count(states, counts)
    return counts


def estimate(counts: np.ndarray) -> np.ndarray:
    """The transitions: relative frequencies, with one more pixel shared among each row's labels.

    Where a neighbour is missing, as in the first row and column and beside the mask, the label
    depends on the other alone, and with both missing it follows the class proportions.
    """
    pooled = counts[:, :, :-1].astype(np.float64)
    pooled[-1] = pooled.sum(axis=0)
    pooled[:, -1] = pooled.sum(axis=1)
    pooled[-1, -1] = counts[:, :, :-1].sum(axis=(0, 1))
    pooled += 1 / pooled.shape[2]
    transitions = np.zeros(counts.shape)  # A masked pixel itself costs nothing.
    transitions[:, :, :-1] = np.log(pooled.sum(axis=2, keepdims=True) / pooled)
    return transitions


@kernel
def energy(costs: np.ndarray, states: np.ndarray, transitions: np.ndarray) -> float:
    """The negative log of the joint probability of the image and its labels."""
    n_classes, height, width = costs.shape
    total = 0.0
    for row in range(height):
        for column in range(width):
            label = states[row + 1, column + 1]
            if label < n_classes:
                above, left = states[row, column + 1], states[row + 1, column]
                total += costs[label, row, column] + transitions[above, left, label]
    return total


@kernel
def _count(states: np.ndarray, counts: np.ndarray) -> None:
    state, tallies = flat(states), flat(counts)
    size, stride = len(counts), states.shape[1]
    for row in range(1, states.shape[0] - 1):
        for site in range(row * stride + 1, (row + 1) * stride - 1):
            tallies[(state[site - stride] * size + state[site - 1]) * size + state[site]] += 1


@kernel
def _conditionals(
    costs: np.ndarray, states: np.ndarray, transitions: np.ndarray, probabilities: np.ndarray
) -> None:
    n_classes, height, width = costs.shape
    local = np.empty(n_classes)
    for row in range(1, height + 1):
        for column in range(1, width + 1):
            if states[row, column] == n_classes:
                continue
            lowest = np.inf
            for label in range(n_classes):
                local[label] = (
                    costs[label, row - 1, column - 1]
                    + transitions[states[row - 1, column], states[row, column - 1], label]
                    + transitions[states[row - 1, column + 1], label, states[row, column + 1]]
                    + transitions[label, states[row + 1, column - 1], states[row + 1, column]]
                )
                lowest = min(lowest, local[label])
            total = 0.0
            for label in range(n_classes):
                local[label] = np.exp(lowest - local[label])
                total += local[label]
            for label in range(n_classes):
                probabilities[label, row - 1, column - 1] = local[label] / total
