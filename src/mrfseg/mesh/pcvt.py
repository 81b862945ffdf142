"""Path-constrained Viterbi training (Flesia et al., Algorithm 4).

Each anti-diagonal has up to N candidates: its base, where every pixel has its likeliest label, and
the likeliest strings that differ from the base in one pixel. Viterbi picks one per diagonal.

Scores are kept relative to the all-base labelling. Two candidates on successive diagonals then
interact only if their changed pixels touch, so a step costs N K and not N squared times its length.
"""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.errors import InputError
from mrfseg.labelling import Labelling, cheapest
from mrfseg.mesh.model import Mesh, count, energy, estimate, framed, unframed
from mrfseg.resources import check_memory

_COSTS_PER_CALL = 1 << 23  # Python sees Ctrl-C only between calls.
# Candidate 0 is the base. The others are listed as row * _ROW + label, rising, up to _END.
_ROW = 256
_END = 1 << 62


class PathConstrainedViterbi(Mesh):
    def __init__(self, n_paths: int = 250) -> None:
        if not isinstance(n_paths, int | np.integer) or n_paths < 1:
            raise InputError(f"n_paths must be a whole number of at least 1, not {n_paths!r}")
        self.n_paths = int(n_paths)

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        states = framed(costs, labels)
        transitions = estimate(count(states, len(costs)))
        decode(costs, states, transitions, self.n_paths)
        return Labelling(unframed(states, labels), energy(costs, states, transitions))


def decode(costs: np.ndarray, states: np.ndarray, transitions: np.ndarray, n_paths: int) -> None:
    """Overwrite the unmasked `states` with the best path through the candidates."""
    n_classes, height, width = costs.shape
    # An empty diagonal stands before the first, and one after the last gathers the best path.
    steps, longest = height + width, min(height, width)
    n_paths = min(n_paths, 1 + longest * (n_classes - 1))
    check_memory(12 * steps * n_paths, f"decoding with {n_paths} paths")
    changes = np.full((steps + 1, n_paths + 1), _END, np.int64)
    predecessors = np.empty(changes.shape, np.int32)
    scores = np.zeros((2, n_paths))
    rarity, pixels = transitions[-1, -1, :-1, None, None], states[1:-1, 1:-1]
    np.copyto(pixels, cheapest(costs + rarity), "unsafe", where=pixels < n_classes)
    room = longest * n_classes
    workspace = np.empty(room), np.empty(room), np.empty(room, np.int64)
    batch = max(1, _COSTS_PER_CALL // room)
    for first in range(0, steps, batch):
        last = min(first + batch, steps)
        _advance(costs, states, transitions, first, last, changes, predecessors, scores, workspace)
    _trace_back(states, changes, predecessors)


@inlined
def _nth_lowest(values: Pointer, size: int, rank: int) -> float:
    """Quickselect, which reorders the values."""
    low, high = 0, size - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right
    return values[rank]


@inlined
def _keep_lowest(
    losses: Pointer, codes: Pointer, spare: Pointer, size: int, wanted: int, guess: float
) -> float:
    """Move the codes of the `wanted` lowest losses to the front, in order. Earlier ties win.

    Returns the highest loss kept. A `guess` just above that spares most of the search.
    """
    for bound in (guess, np.inf):
        below = 0
        for index in range(size):
            spare[below] = losses[index]
            below += losses[index] <= bound
        if below >= wanted:
            break
    limit = _nth_lowest(spare, below, wanted - 1)
    ties = wanted
    for index in range(size):
        ties -= losses[index] < limit
    kept = 0
    for index in range(size):
        tied = losses[index] == limit
        ties -= tied
        codes[kept] = codes[index]
        kept += (losses[index] < limit) | (tied & (ties >= 0))
    return limit


@inlined
def _best_apart(
    change: Pointer, first_change: int, score: Pointer, first_score: int, row: int
) -> int:
    """The best candidate whose change does not touch the next diagonal's pixel in `row`."""
    best, lowest, path = 0, score[first_score], 1
    while change[first_change + path] != _END:
        code = change[first_change + path]
        if score[first_score + path] < lowest and not 0 <= row - code // _ROW <= 1:
            best, lowest = path, score[first_score + path]
        path += 1
    return best


@kernel
def _advance(
    costs: np.ndarray,
    states: np.ndarray,
    transitions: np.ndarray,
    first: int,
    last: int,
    changes: np.ndarray,
    predecessors: np.ndarray,
    scores: np.ndarray,
    workspace: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Viterbi's steps for diagonals `first` to `last`.

    A candidate's score is that of the best path to it, with the next diagonal at its base.
    """
    n_classes, height, width = costs.shape
    n_paths, stride, plane, size = scores.shape[1], width + 2, height * width, n_classes + 1
    state, cost, step = flat(states), flat(costs), flat(transitions)
    change, predecessor, score = flat(changes), flat(predecessors), flat(scores)
    rarity = transitions[-1, -1]
    losses, spare, codes = flat(workspace[0]), flat(workspace[1]), flat(workspace[2])
    limit = np.inf
    for diagonal in range(first, last):
        found = 0
        for row in range(max(0, diagonal - width + 1), min(diagonal + 1, height)):
            pixel = row * width + diagonal - row
            base = state[pixel + 2 * row + stride + 1]
            if base < n_classes:
                lowest = cost[base * plane + pixel] + rarity[base]
                for other in range(n_classes - 1):
                    label = other + (other >= base)
                    losses[found] = cost[label * plane + pixel] + rarity[label] - lowest
                    codes[found] = row * _ROW + label
                    found += losses[found] < np.inf
        if found > n_paths - 1 > 0:
            limit = _keep_lowest(losses, codes, spare, found, n_paths - 1, 1.3 * limit)
        found = min(found, n_paths - 1)

        earlier, current = diagonal * (n_paths + 1), (diagonal + 1) * (n_paths + 1)
        earlier_scores, current_scores = diagonal % 2 * n_paths, (diagonal + 1) % 2 * n_paths
        best = _best_apart(change, earlier, score, earlier_scores, -1)
        change[current + found + 1] = _END
        predecessor[current], score[current_scores] = best, score[earlier_scores + best]
        nearest = 1
        for path in range(1, found + 1):
            code = codes[path - 1]
            row, label = code // _ROW, code % _ROW
            pixel = row * width + diagonal - row
            site = pixel + 2 * row + stride + 1
            base, above, left = state[site], state[site - stride], state[site - 1]

            source = best
            if best and 0 <= row - change[earlier + best] // _ROW <= 1:
                source = _best_apart(change, earlier, score, earlier_scores, row)
            context = (above * size + left) * size
            total = score[earlier_scores + source] + step[context + label] - step[context + base]
            while change[earlier + nearest] // _ROW < row - 1:
                nearest += 1
            touching = nearest
            while change[earlier + touching] // _ROW <= row:
                parent = change[earlier + touching]
                if parent // _ROW == row:
                    context = (above * size + parent % _ROW) * size
                else:
                    context = (parent % _ROW * size + left) * size
                via = (
                    score[earlier_scores + touching] + step[context + label] - step[context + base]
                )
                source = touching if via < total else source
                total = min(via, total)
                touching += 1

            right = state[site - stride + 1] * size * size + state[site + 1]
            below = state[site + stride - 1] * size + state[site + stride]
            total += np.float64(cost[label * plane + pixel]) - cost[base * plane + pixel]
            total += step[right + label * size] - step[right + base * size]
            total += step[below + label * size * size] - step[below + base * size * size]
            change[current + path], predecessor[current + path] = code, source
            score[current_scores + path] = total


@kernel
def _trace_back(states: np.ndarray, changes: np.ndarray, predecessors: np.ndarray) -> None:
    path = predecessors[-1, 0]
    for diagonal in range(len(changes) - 3, -1, -1):
        if path:
            row, label = divmod(changes[diagonal + 1, path], _ROW)
            states[row + 1, diagonal - row + 1] = label
        path = predecessors[diagonal + 1, path]
