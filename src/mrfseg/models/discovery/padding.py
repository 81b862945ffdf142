"""Constant areas: padding that is no data, or else saturation, paper or a class of their own."""

import itertools

import numpy as np

from mrfseg.models.discovery.judge import Hearing
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.models.screening import equal_to, keys_of
from mrfseg.network import networks_in
from mrfseg.sampling import values_at

Coordinates = tuple[np.ndarray, ...]
"""For each axis, where the sample's pixels lie. Together they broadcast to all of those."""
_SITES = 1 << 14
_TOWERING = 3  # How much commoner than the values beside it a constant is, at least.
_MOST_CONSTANTS = 2
_FAR = 8  # Times the range of the other values.


def find_padding(
    bands: list[np.ndarray],
    lattice: Lattice,
    coordinates: Coordinates,
    candidates: list[np.ndarray],
    k: int | None,
) -> tuple[np.ndarray, Lattice, Hearing | None]:
    """The values `(n, C)` that are padding, the other pixels, and any hearing that those had."""
    padding: list[np.ndarray] = []
    hearing = None
    for value in candidates:
        rest = lattice.without(equal_to(bands, value))
        if not len(rest.at) or not _is_foreign(bands, value, lattice, rest, coordinates):
            continue
        # It is one of the classes that were asked for, if the others fall short without it.
        trial = Hearing.of(bands, rest, k)
        if not trial.shows_fewer(2 if k is None or _is_code(bands, value, rest) else k):
            padding, hearing, lattice = [*padding, value], trial, rest
    return np.reshape(padding, (-1, len(bands))), lattice, hearing


def _is_foreign(
    bands: list[np.ndarray],
    value: np.ndarray,
    lattice: Lattice,
    rest: Lattice,
    coordinates: Coordinates,
) -> bool:
    cues = constant_cues(bands, value, lattice, rest, coordinates)
    return networks_in("models/discovery/padding")[0](cues[:, None]).item() > 0


def _is_code(bands: list[np.ndarray], value: np.ndarray, rest: Lattice) -> bool:
    """Whether it lies so far from all other values that nobody would mean it as a class."""
    points = values_at(bands, rest.at[spread_evenly(len(rest.at), _SITES // 8)])
    low, middle, high = np.quantile(points, [0.01, 0.5, 0.99], axis=1)
    return bool(np.all(np.abs(value - middle) > _FAR * (high - low)))


def constants(bands: list[np.ndarray], lattice: Lattice) -> list[np.ndarray]:
    """The commonest values that tower over the histogram and lie in patches."""
    at = lattice.at[spread_evenly(len(lattice.at), _SITES)]
    points = values_at(bands, at)
    keys = keys_of(points)
    levels, counts = np.unique(keys, return_counts=True)
    # A level counts for less as a neighbour, the farther it lies beyond the usual gap.
    gap, beside = np.median(np.diff(levels)) if len(levels) > 1 else 1, np.full(len(levels), 4.0)
    for step in (1, 2):
        nearness = np.minimum(2 * step * gap / (levels[step:] - levels[:-step]), 1)
        beside[step:] = np.maximum(beside[step:], nearness * counts[:-step])
        beside[:-step] = np.maximum(beside[:-step], nearness * counts[step:])
    towers = np.flatnonzero(counts > _TOWERING * beside)
    found = []
    for level in levels[towers[np.argsort(-counts[towers], kind="stable")][: 2 * _MOST_CONSTANTS]]:
        value = points[:, np.argmax(keys == level)]
        around = values_at(bands, lattice.beside(at[keys == level]).ravel())
        if equal_to(list(around), value).mean() > 0.5:
            found.append(value)
    return found[:_MOST_CONSTANTS]


def constant_cues(
    bands: list[np.ndarray],
    value: np.ndarray,
    lattice: Lattice,
    rest: Lattice,
    coordinates: Coordinates,
) -> np.ndarray:
    """How a constant meets the `rest` of the pixels, in value and in place."""
    constant = np.flatnonzero(lattice.usable & ~rest.usable)
    own, others = (at[spread_evenly(len(at), _SITES // 8)] for at in (constant, rest.at))
    alike = [np.mean(~rest.usable.ravel()[lattice.beside(own, lag)]) for lag in (1, 3, 8)]
    share = len(constant) / len(lattice.at)
    sizes = [share / (1 - share), len(rest.at), *np.subtract(1.002, alike)]
    sizes += [len(lattice.at) / lattice.usable.size]
    kind = [len(lattice.strides), len(bands) > 1, coordinates[0].ndim > lattice.usable.ndim]
    along = np.broadcast_arrays(*coordinates)
    here, there = (np.array([axis.flat[at] for axis in along]) for at in (own, others))
    meeting = _value_cues(bands, value, lattice, rest)
    return np.concatenate([np.log(sizes), kind, meeting, _place_cues(here, there, share)])


def _value_cues(
    bands: list[np.ndarray], value: np.ndarray, lattice: Lattice, rest: Lattice
) -> np.ndarray:
    """How far the other values lie from it, all of them and those on the rim that touches it."""
    at = rest.at[spread_evenly(len(rest.at), _SITES)]
    points = values_at(bands, at)
    low, high = np.quantile(points, [0.01, 0.99], axis=1)[..., None]
    unit = np.where(high > low, high - low, np.abs(high - value[:, None]) + 1e-30)

    def distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (np.abs(one - other) / unit).clip(max=30).mean(axis=0) + 1e-3

    away = distances(points, value[:, None])
    steps = distances(points, values_at(bands, rest.beside(at)[0]))
    rim = ~rest.usable.ravel()[lattice.beside(at)].all(axis=0)
    rim |= (away == away.min()) & ~rim.any()
    ranked, on_rim = np.sort(away), np.quantile(away[rim], [0.1, 0.5, 0.9])
    sizes = [*ranked[(np.array([0, 0.02, 0.5]) * len(at)).astype(int)], *on_rim, np.median(steps)]
    sizes += [away[rim].mean() / away.mean(), (away[rim].std() + 1e-3) / (away.std() + 1e-3)]
    sizes += [steps[rim].mean() / steps.mean(), on_rim[1] / steps.mean(), rim.mean()]
    sizes += [np.mean(away <= ranked[0] + steps.mean()), np.mean(away < 0.05) + 1e-3]
    ranks = ranked.searchsorted(on_rim) / len(at)
    below = np.mean(points < value[:, None])
    return np.r_[np.log(sizes), ranks, below, min(below, 1 - below), np.mean(steps <= 1e-3)]


def _place_cues(own: np.ndarray, others: np.ndarray, share: float) -> np.ndarray:
    """Whether its places `(ndim, n)` surround the others, or lie among them."""
    both = np.hstack([own, others])
    middle, half = (both.max(axis=1) + both.min(axis=1)) / 2, np.ptp(both, axis=1) / 2 + 1e-9
    own, others = ((places.T - middle) / half for places in (own, others))
    reach = 3 if len(both) < 3 else 2
    ways = np.array([*itertools.product(range(-reach, reach + 1), repeat=len(both))])
    ways = ways[np.gcd.reduce(ways, axis=1) == 1]
    ways = ways / np.linalg.norm(ways, axis=1, keepdims=True)
    own_heights, heights = ways @ own.T, ways @ others.T
    # How deep each place lies inside the convex hull of the other kind.
    own_depths = (heights.max(axis=1, keepdims=True) - own_heights).min(axis=0)
    depths = (own_heights.max(axis=1, keepdims=True) - heights).min(axis=0)
    inside = [np.mean(own_depths > deep) for deep in (0, 0.05, 0.2)]
    holes = share * inside[1] / (1 - share)
    cues = [*inside, *np.log(np.add([*inside, holes], 0.002)), np.mean(depths > 0), depths.mean()]
    cues += [np.mean(own_heights.max(axis=1) > heights.max(axis=1))]
    edges = [np.abs(places).max(axis=1) for places in (own, others)]
    for low, high in ((0, 0.5), (0.5, 0.85), (0.85, 2)):
        ours, theirs = (np.mean((low <= edge) & (edge < high)) + 1e-3 for edge in edges)
        cues += [ours * share / (ours * share + theirs * (1 - share)), np.log(ours / theirs)]
    return np.r_[cues, np.linalg.norm(own.mean(axis=0)), np.linalg.norm(others.mean(axis=0))]
