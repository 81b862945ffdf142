"""Slow, plain versions of what the solver does, sharing no code with it."""

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow


def offsets(ndim, connectivity):
    return [
        offset
        for offset in itertools.product((-1, 0, 1), repeat=ndim)
        if offset > (0,) * ndim and sum(map(abs, offset)) <= connectivity
    ]


def pairs(shape, weights, mask=None):
    """The flat indices of both ends of every pair, and its weight, from `{offset: array}`."""
    ends, values = [], []
    for offset, array in weights.items():
        array = np.broadcast_to(array, np.maximum(shape - np.abs(offset), 0))
        for corner in np.ndindex(array.shape):
            first = tuple(c + max(0, -o) for c, o in zip(corner, offset, strict=True))
            second = tuple(c + max(0, o) for c, o in zip(corner, offset, strict=True))
            if mask is None or (mask[first] and mask[second]):
                ends.append([np.ravel_multi_index(end, shape) for end in (first, second)])
                values.append(array[corner])
    first, second = np.array(ends, int).reshape(-1, 2).T
    return first, second, np.array(values) if values else np.zeros(0, int)


def entries(table, first, second):
    return first != second if table is None else table[first, second]


def energy(costs, edges, labels, table=None):
    labels = labels.ravel()
    first, second, weight = edges
    inside = np.flatnonzero(labels >= 0)
    chosen = costs.reshape(labels.size, -1)[inside, labels[inside]]
    return sum(chosen.tolist()) + sum(
        (weight * entries(table, labels[first], labels[second])).tolist()
    )


def brute_force(costs, edges, mask=None):
    costs = costs.reshape(-1, costs.shape[-1])
    inside = np.ones(len(costs), bool) if mask is None else mask.ravel()
    choices = [range(costs.shape[1]) if used else [-1] for used in inside]
    return min(energy(costs, edges, np.array(labels)) for labels in itertools.product(*choices))


def best_expansion(costs, edges, labels, alpha, table=None):
    """The lowest energy one expansion away, by Kolmogorov and Zabih's graph and SciPy's flow."""
    labels = labels.ravel()
    n = labels.size
    costs = costs.reshape(n, -1).astype(np.int64) * (labels >= 0)[:, None]
    first, second, weight = edges
    stay, switch = costs[np.arange(n), labels], costs[:, alpha].copy()
    neither = weight * entries(table, labels[first], labels[second])
    second_only = weight * entries(table, labels[first], alpha)
    first_only = weight * entries(table, alpha, labels[second])
    both = weight * entries(table, alpha, alpha)
    np.add.at(switch, first, first_only - neither)
    np.add.at(switch, second, both - first_only)
    floor = np.minimum(stay, switch)
    rows = np.r_[first, np.full(n, n), np.arange(n)]
    columns = np.r_[second, np.arange(n), np.full(n, n + 1)]
    capacities = np.r_[second_only + first_only - neither - both, switch - floor, stay - floor]
    graph = sparse.csr_array((capacities.astype(np.int32), (rows, columns)), shape=(n + 2, n + 2))
    return maximum_flow(graph, n, n + 1).flow_value + floor.sum() + neither.sum()


def random_problem(rng, shape, k, connectivity):
    """Small cost ranges, so that ties abound; a mask on about half."""
    spread, heaviest = rng.choice([3, 12, 300]), rng.choice([2, 6, 60])
    costs = rng.integers(-spread, spread, (*shape, k))
    weights = {
        offset: rng.integers(0, heaviest, np.maximum(shape - np.abs(offset), 0))
        for offset in offsets(len(shape), connectivity)
    }
    mask = rng.random(shape) < 0.8 if rng.random() < 0.5 else None
    return costs, weights, mask, pairs(shape, weights, mask)
