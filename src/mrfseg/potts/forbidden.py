"""Tables that forbid two labels to touch, by an infinite entry or by one that dwarfs the rest.

A forbidden pair pays a penalty that is more than the start could ever save, so no move takes it.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from mrfseg.errors import InputError
from mrfseg.labelling import Labelling
from mrfseg.potts.energy import pair_energy
from mrfseg.potts.graphcut import Minimizer
from mrfseg.potts.pairs import Pairs
from mrfseg.potts.rounding import cost_fault

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DWARFS = 2.0**24
_REFINES = 2.0**16  # A slack that shrank by this much is worth solving again, with finer units.
_SEARCH_WORK, _FEWEST_GUESSES = 1 << 22, 8


def forbids(table: np.ndarray) -> bool:
    above = table.astype(float) - table.min()
    return bool(
        above.max() == np.inf or above.max() > _DWARFS * above[above > 0].min(initial=1e300)
    )


def solve_forbidding(
    pairs: Pairs, table: np.ndarray, costs: np.ndarray, start: np.ndarray | None
) -> Labelling:
    """Expand from `start` if its energy is finite, and else from some labelling whose energy is."""
    inside = np.broadcast_to(True if pairs.mask is None else pairs.mask, pairs.shape)
    cheapest = np.where(inside, costs.min(axis=-1), 0)
    if not np.isfinite(cheapest).all():
        raise InputError(cost_fault(costs, inside))

    def slack(labels: np.ndarray) -> float:
        """How far the energy lies above the sum of all cheapest costs and entries."""
        labels = np.where(inside, labels, -1).astype(np.int32)
        chosen = np.take_along_axis(costs, labels[..., None], axis=-1)[..., 0]
        leads = np.where(inside, chosen, 0).astype(float) - cheapest
        above = table.astype(float) - table.min()
        return float(leads.sum()) + pair_energy(pairs.values(labels), above, masked=True)

    if start is None or slack(start) == math.inf:
        start = _allowed_start(pairs, np.isfinite(table), np.isfinite(costs), inside)
    before = slack(start)
    while True:
        found = Minimizer(pairs, table, before).solve(costs, start)
        start, after = found.labels, slack(found.labels)
        if not 0 < after * _REFINES < before:
            return found
        before = after


def _allowed_start(
    pairs: Pairs, may_touch: np.ndarray, finite: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """Labels with finite costs and no forbidden pair."""
    options = (finite | ~inside[..., None]).reshape(-1, len(may_touch))
    if (serves_everywhere := options.all(axis=0) & may_touch.diagonal()).any():
        return np.full(pairs.shape, serves_everywhere.argmax(), np.int32)

    # Mackworth's arc consistency. Where labels are ordered, each pixel's highest or lowest
    # remaining label then serves, and no guess is needed.
    links = _links(pairs, inside)
    if (stuck := _prune(options, links, may_touch, np.arange(len(options)))) is not None:
        pixel = tuple(map(int, np.unravel_index(stuck, pairs.shape)))
        raise InputError(
            f"no labelling has a finite energy: each label of pixel {pixel} has an infinite cost, "
            "or `pair_costs` forbids it beside all that a neighbour can take"
        )
    firsts, seconds = links[0].nonzero()
    for _ in range(_SEARCH_WORK // options.size + _FEWEST_GUESSES):
        for labels in len(may_touch) - 1 - options[:, ::-1].argmax(axis=1), options.argmax(axis=1):
            clashes = np.flatnonzero(~may_touch[labels[firsts], labels[seconds]])
            if not len(clashes):
                return labels.reshape(pairs.shape).astype(np.int32)
        node, guess = firsts[clashes[:1]], options.copy()
        guess[node] = np.arange(len(may_touch)) == labels[node]
        if _prune(guess, links, may_touch, node) is None:
            options = guess
            continue
        options[node, labels[node]] = False
        if _prune(options, links, may_touch, node) is not None:
            break
    raise InputError(
        "found no labelling of finite energy under the infinite entries of `pair_costs`. "
        "If you know of one, pass it as `init`"
    )


def _links(pairs: Pairs, inside: np.ndarray) -> tuple["csr_array", "csr_array"]:
    """By pixel, the second pixels of the pairs in which it comes first, and the other way round."""
    from scipy.sparse import csr_array

    numbers = np.where(inside, np.arange(inside.size).reshape(inside.shape), -1)
    ends = [np.zeros((2, 0), int)]
    for first, second, weight in pairs.values(numbers):
        joined = (first >= 0) & (second >= 0) & (weight > 0)
        ends.append(np.stack([first[joined], second[joined]]))
    firsts, seconds = np.hstack(ends)
    ahead = csr_array((np.ones(len(firsts), bool), (firsts, seconds)), (inside.size, inside.size))
    return ahead, ahead.T.tocsr()


def _prune(
    options: np.ndarray,
    links: tuple["csr_array", "csr_array"],
    may_touch: np.ndarray,
    changed: np.ndarray,
) -> int | None:
    """Strike out labels that a neighbour cannot touch. Returns a pixel that is left with none."""
    while len(changed):
        narrowed = []
        for matrix, allowed in zip(links, (may_touch, may_touch.T), strict=True):
            offered = options[changed].astype(np.float32) @ allowed.astype(np.float32) > 0
            rows = matrix[changed]
            lost = options[rows.indices] & ~np.repeat(offered, np.diff(rows.indptr), axis=0)
            places, labels = np.nonzero(lost)
            options[rows.indices[places], labels] = False
            narrowed.append(rows.indices[places])
        changed = np.unique(np.concatenate(narrowed))
        if len(stuck := changed[~options[changed].any(axis=1)]):
            return int(stuck[0])
    return None
