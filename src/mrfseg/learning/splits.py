"""Growing one extremely randomised tree."""

import numpy as np

from mrfseg.compiled import flat, inlined, kernel


@kernel
def grow_tree(
    levels: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    chance: np.ndarray,
    draws: np.ndarray,
    nodes: np.ndarray,
    shares: np.ndarray,
) -> int:
    """Fill one tree's `nodes` and the class `shares` of its leaves, and count the nodes.

    The `members` are sorted by class, and stay so within each branch. `draws` has a row of random
    numbers for each node, with one for each split that is tried.
    """
    n_nodes = n_leaves = 0
    n_classes = shares.shape[1]
    mass, right, best_right = np.zeros((3, n_classes))
    ends, spare = np.zeros(n_classes + 1, np.int64), np.empty_like(members)
    own_levels, own_weights = np.empty(len(members), np.int8), np.empty(len(members), np.int32)
    # A branch's members, the leaf before which it must end, and the node whose right branch it is.
    waiting = [(0, len(members), len(shares), -1)]
    while waiting:
        start, stop, leaf_limit, parent = waiting.pop()
        if parent >= 0:
            nodes[3, parent] = n_leaves
        inside, room = members[start:stop], leaf_limit - n_leaves
        mass[:] = ends[:] = 0
        for at, member in enumerate(inside):
            own_weights[at] = weights[member]
            mass[classes[member]] += weights[member]
            ends[classes[member] + 1] += 1
        for k in range(n_classes):
            ends[k + 1] += ends[k]

        total, feature, highest, least = mass.sum(), -1, 0, np.inf
        mixed = _impurity(mass, mass, 0)
        for draw in draws[n_nodes, : draws.shape[1] * (room > 1 and mass.max() < total)]:
            tried = int(draw * len(levels))
            level = _split(levels[tried], inside, draw * len(levels) - tried, own_levels)
            if level > np.iinfo(np.int8).max:
                continue
            _weigh(own_levels, own_weights, ends, level, right)
            impurity = _impurity(right, right, 0) + _impurity(mass, right, 1)
            if (impurity := impurity + chance[tried] * mixed / total) < least:
                feature, highest, least = tried, level, impurity
                for k in range(n_classes):
                    best_right[k] = right[k]
        if feature < 0:
            for k in range(n_classes):
                shares[n_leaves, k] = mass[k] / total
            n_leaves += 1
            continue

        nodes[0, n_nodes], nodes[1, n_nodes], nodes[2, n_nodes] = feature, highest + 128, n_leaves
        middle = start + _partition(inside, levels[feature], highest, spare)
        mixed_left, mixed_right = _impurity(mass, best_right, 1), _impurity(best_right, right, 0)
        room_left = int(room * mixed_left / (mixed_left + mixed_right + 1e-30))
        waiting.append((middle, stop, leaf_limit, n_nodes))
        waiting.append((start, middle, n_leaves + min(max(room_left, 1), room - 1), -1))
        n_nodes += 1
    return n_nodes


@inlined
def _split(row: np.ndarray, inside: np.ndarray, share: float, gathered: np.ndarray) -> np.int64:
    """The level at this share of the members' range, or one beyond all if they do not differ.

    It leaves their levels in `gathered`.
    """
    level, member, own = flat(row), flat(inside), flat(gathered)
    lowest, top = np.int8(127), np.int8(-128)
    for at in range(len(inside)):
        own[at] = level[member[at]]
    for at in range(len(inside)):
        lowest, top = min(lowest, own[at]), max(top, own[at])
    return np.int64(lowest + int(share * (top - lowest))) if lowest < top else np.int64(128)


@inlined
def _weigh(
    levels: np.ndarray, weights: np.ndarray, ends: np.ndarray, highest: np.int64, right: np.ndarray
) -> None:
    """Each class's weight above a level. Weights are whole, so that the sums are vectorised."""
    level, weight = flat(levels), flat(weights)
    for k in range(len(right)):
        total = np.int32(0)
        for at in range(ends[k], ends[k + 1]):
            total = np.int32(total + weight[at] * np.int32(level[at] > np.int8(highest)))
        right[k] = total


@inlined
def _partition(inside: np.ndarray, row: np.ndarray, highest: int, spare: np.ndarray) -> int:
    """Move the members that go left to the front, keeping their order, and count them."""
    lefts = rights = 0
    for member in inside:
        inside[lefts] = spare[rights] = member
        goes_right = row[member] > highest
        lefts, rights = lefts + 1 - goes_right, rights + goes_right
    for at in range(rights):
        inside[lefts + at] = spare[at]
    return lefts


@inlined
def _impurity(mass: np.ndarray, other: np.ndarray, less: int) -> float:
    """Gini's, times the weight of the examples, which is `mass - less * other` in each class."""
    total = squares = 0.0
    for k in range(len(mass)):
        weight = mass[k] - less * other[k]
        total, squares = total + weight, squares + weight * weight
    return max(total - squares / max(total, 1e-30), 0.0)
