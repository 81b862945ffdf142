"""Flat patches of a noisy image, by region merging that allows for correlated noise.

Two kinds of evidence keep neighbours apart: the gap between their means, and the step across
their border. White noise leaves only the first. The smoother the noise, the less a mean is worth
and the more a step stands out. Merging stops at a limit on the evidence per unit of border.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.grid import neighbour_offsets, pair_slices

# Measuring the noise.
_MOST_STEPS = 8000
_USUAL_STEP = 0.6  # A quantile that edges do not reach.
_CALM_WITHIN = 3  # Usual steps.
_LAGS = np.arange(-19, 20)
_CORRELATIONS = np.linspace(0, 0.95, 96)

# Merging.
_STEP_WEIGHT = 0.35  # Times the noise's correlation.
_AREA_POWER = 0.6  # How fast a gap between means loses worth as the noise gets smoother.
_LIMIT_PER_CHANNEL = 0.25  # Each further channel adds its own noise to the evidence.
_FIRST_LIMIT, _RISING_ROUNDS, _ROUNDS_PER_LIMIT = 0.3, 6, 8
_USUAL_PIXELS = 8  # A patch's roughness is averaged with this many pixels of the usual one.

# Describing.
_LARGEST = 120
_BORDER_WEIGHT = 0.05  # Border pixels may be mixed, so they count for little.
_BORROWED_SAMPLES = 2
_LEAST_SHARPNESS = 0.2


class Noise(NamedTuple):
    whitening: np.ndarray
    """Takes pixels to units in which half the squared step between neighbours averages 1."""
    correlation: float
    """Between neighbours."""
    area: float
    """How many pixels are worth one independent sample."""


class Patches(NamedTuple):
    """The largest patches, in whitened units."""

    levels: np.ndarray
    variances: np.ndarray
    """Of one pixel about its patch's mean."""
    samples: np.ndarray
    """The number of independent pixels that would fix the level equally well."""
    sizes: np.ndarray
    interiors: np.ndarray
    """Pixels that touch no other patch."""


def measure_noise(values: np.ndarray, usable: np.ndarray) -> Noise:
    """From pixels `(n, C)` laid out as `usable`, `(windows, *window)`. Quantiles ignore edges."""
    near, far = (_steps(values, _pairs(usable, lag, _MOST_STEPS)) for lag in (1, 2))
    if not (len(near) and len(far)):
        return Noise(np.eye(values.shape[1], dtype=np.float32), 0.0, 1.0)
    calm = near[_is_calm(np.square(near).sum(axis=1))]
    variances, axes = np.linalg.eigh(calm.T @ calm / (2 * len(calm)))
    whitening = axes / np.sqrt(np.maximum(variances, 1e-4))
    one, two = (_usual(np.square(steps @ whitening).sum(axis=1)) for steps in (near, far))
    # Blurred white noise has correlation r ** (lag ** 2), so two / one = (1 - r ** 4) / (1 - r).
    ratios = (1 - _CORRELATIONS**4) / (1 - _CORRELATIONS)
    correlation = float(np.interp(two / (one + 1e-9), ratios, _CORRELATIONS))
    area = np.sum(correlation ** (_LAGS**2)) ** np.count_nonzero(np.array(usable.shape[1:]) > 1)
    return Noise(whitening.astype(np.float32), correlation, float(area))


def flat_patches(
    values: np.ndarray, usable: np.ndarray, noise: Noise, limits: tuple[float, ...]
) -> Iterator[Patches]:
    """The patches at each of some rising limits."""
    values = np.dot(values, noise.whitening)
    pairs = _pairs(usable, 1)
    totals = np.column_stack([usable.ravel(), _roughness(values, usable), values])
    borders = np.column_stack([np.ones(len(pairs), np.float32), _steps(values, pairs)])
    ends, patch = pairs.copy(), np.arange(usable.size, dtype=np.int32)
    gap_weight = (1 - noise.correlation) / noise.area**_AREA_POWER
    step_weight = _STEP_WEIGHT * noise.correlation
    for limit in limits:
        raised = limit + _LIMIT_PER_CHANNEL * (values.shape[1] - 1)
        rising = np.geomspace(_FIRST_LIMIT, raised, _RISING_ROUNDS if limit == limits[0] else 0)
        rounds = np.r_[rising, [raised] * _ROUNDS_PER_LIMIT]
        left = _merge(totals, ends, borders, patch, gap_weight, step_weight, rounds)
        ends, borders = ends[:left], borders[:left]
        yield _describe(values, usable, patch, pairs, ends, borders, noise)


def _sides(usable: np.ndarray, lag: int) -> list[tuple[tuple[slice, ...], ...]]:
    offsets = neighbour_offsets(usable.ndim, 1)[1:]  # Windows do not touch.
    return [pair_slices(usable.shape, tuple(lag * step for step in o)) for o in offsets]


def _pairs(usable: np.ndarray, lag: int, most: int = 2**31) -> np.ndarray:
    index = np.arange(usable.size, dtype=np.int32).reshape(usable.shape)
    found = []
    for one, two in _sides(usable, lag):
        both = usable[one] & usable[two]
        every = both.size // most | 1
        found.append(np.column_stack([index[one][both][::every], index[two][both][::every]]))
    return np.concatenate(found)


def _steps(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return values.take(pairs[:, 1], axis=0) - values.take(pairs[:, 0], axis=0)


def _usual(squares: np.ndarray) -> float:
    return float(np.quantile(squares, _USUAL_STEP))


def _is_calm(squares: np.ndarray) -> np.ndarray:
    return squares <= _CALM_WITHIN**2 * _usual(squares[:: len(squares) // _MOST_STEPS | 1])


def _roughness(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Each pixel's noise variance over the usual one, from its gentler side: edges have one."""
    image = values.reshape(*usable.shape, -1)
    rough = np.zeros(usable.shape, np.float32)
    for one, two in _sides(usable, 1):
        steps = image[one] - image[two]
        sides = np.full((2, *usable.shape), np.nan, np.float32)
        squares = np.einsum("...c,...c", steps, steps) / values.shape[1]
        sides[0][one] = sides[1][two] = np.where(usable[one] & usable[two], squares, np.nan)
        rough += np.fmax(np.fmin(*sides), 0)
    inside = rough[usable]
    return rough.ravel() / max(inside[_is_calm(inside)].mean(), 0.1)


def _describe(
    values: np.ndarray,
    usable: np.ndarray,
    patch: np.ndarray,
    pairs: np.ndarray,
    ends: np.ndarray,
    borders: np.ndarray,
    noise: Noise,
) -> Patches:
    interior = usable.flatten()
    interior[pairs.compress(patch.take(pairs[:, 0]) != patch.take(pairs[:, 1]), axis=0)] = False
    weight = interior + _BORDER_WEIGHT * usable.ravel()
    totals = np.bincount(patch, weight)
    largest = np.flatnonzero(totals)
    largest = largest[np.argsort(-totals[largest], kind="stable")[:_LARGEST]]
    count = len(largest)
    rank = np.full(len(patch), count)
    rank[largest] = np.arange(count)
    member, totals = rank.take(patch), totals[largest]
    sizes = np.bincount(member)[:count]
    means = np.column_stack([np.bincount(member, weight * c)[:count] / totals for c in values.T])
    squares = np.bincount(member, weight * np.einsum("nc,nc->n", values, values, dtype=float))
    variances = (squares[:count] / totals - np.square(means).sum(axis=1)).clip(0) / values.shape[1]
    pooled = np.average(variances, weights=totals)
    samples = sizes / noise.area
    variances = (variances * samples + _BORROWED_SAMPLES * pooled) / (samples + _BORROWED_SAMPLES)

    # Least squares on means and steps together. A blurred edge shows only part of its step.
    kept = (rank[ends] < count).all(axis=1)
    lengths, steps = borders[kept, 0], borders[kept, 1:]
    crossing = np.eye(count)[rank[ends[kept, 1]]] - np.eye(count)[rank[ends[kept, 0]]]
    gaps = crossing @ means
    sharpness = np.sum(steps * gaps) / (lengths @ np.square(gaps).sum(axis=1) + 1e-9)
    sharpness = np.clip(sharpness, _LEAST_SHARPNESS, 1)
    trust = _STEP_WEIGHT * noise.correlation * pooled / noise.area ** (1 / (usable.ndim - 1))
    samples = (1 + samples) * np.minimum(samples, 1)
    precision = np.diag(samples) + trust * sharpness**2 * (crossing.T * lengths) @ crossing
    levels = np.linalg.solve(
        precision, samples[:, None] * means + trust * sharpness * crossing.T @ steps
    )
    interiors = np.bincount(member, interior)[:count]
    return Patches(levels, variances, precision.diagonal(), sizes, interiors)


@kernel
def _merge(
    totals: np.ndarray,
    ends: np.ndarray,
    borders: np.ndarray,
    patch: np.ndarray,
    gap_weight: float,
    step_weight: float,
    limits: np.ndarray,
) -> int:
    """One round of merges per limit, in place; returns how many borders are left.

    A row of `totals` sums 1, roughness and values over a patch. A row of `borders` sums 1 and
    the steps from its first end to its second.
    """
    row, span = totals.shape[1], borders.shape[1]
    total, end, border, parent = flat(totals), flat(ends), flat(borders), flat(patch)
    count, left = len(patch), len(ends)
    lowest, following = np.empty(count, np.float32), np.empty(left, np.int32)
    alive, choice = np.empty(count, np.int32), np.empty(count, np.int32)
    first, seen = np.empty(count, np.int32), np.empty(count, np.int32)
    for pixel in range(count):
        alive[pixel] = pixel
    for limit in limits:
        kept = 0
        for index in range(count):
            one = alive[kept] = alive[index]
            lowest[one], choice[one], first[one], seen[one] = limit, -1, -1, -1
            kept += parent[one] == one
        count = kept
        # Each patch chooses the neighbour that it differs from least.
        for edge in range(left):
            one, two = end[2 * edge], end[2 * edge + 1]
            n_one, n_two, length = total[one * row], total[two * row], border[edge * span]
            share, score = gap_weight / (n_one + n_two), 0.0
            for c in range(2, row):
                gap = total[two * row + c] * n_one - total[one * row + c] * n_two
                evidence = share * gap + step_weight * border[edge * span + c - 1]
                score += evidence * evidence
            roughness = total[one * row + 1] + total[two * row + 1] + _USUAL_PIXELS
            roughness /= n_one + n_two + _USUAL_PIXELS
            cost = score / ((share * n_one * n_two + step_weight * length) * length * roughness)
            if cost < lowest[one]:
                lowest[one], choice[one] = cost, two
            if cost < lowest[two]:
                lowest[two], choice[two] = cost, one
        # It joins that one if the choice is mutual, or the other is the larger.
        for index in range(count):
            one = alive[index]
            two = choice[one]
            free = two >= 0 and parent[two] == two and lowest[one] >= 0
            if free and (choice[two] == one or total[one * row] <= total[two * row]):
                parent[one], lowest[two] = two, -1  # A patch that grew stays put this round.
                for c in range(row):
                    total[two * row + c] += total[one * row + c]
        # Borders between the same two patches become one.
        for edge in range(left):
            one, two = parent[end[2 * edge]], parent[end[2 * edge + 1]]
            if one > two:
                one, two = two, one
                for c in range(1, span):
                    border[edge * span + c] = -border[edge * span + c]
            end[2 * edge], end[2 * edge + 1] = one, two
            if one != two:
                following[edge], first[one] = first[one], edge
        for index in range(count):
            one = alive[index]
            edge = first[one]
            while edge >= 0:
                two = end[2 * edge + 1]
                if seen[two] >= 0 and end[2 * seen[two]] == one:
                    for c in range(span):
                        border[seen[two] * span + c] += border[edge * span + c]
                    end[2 * edge + 1] = one
                else:
                    seen[two] = edge
                edge = following[edge]
        kept = 0
        for edge in range(left):
            end[2 * kept], end[2 * kept + 1] = end[2 * edge], end[2 * edge + 1]
            for c in range(span):
                border[kept * span + c] = border[edge * span + c]
            kept += end[2 * kept] != end[2 * kept + 1]
        left = kept
    for pixel in range(len(patch)):
        while parent[pixel] != parent[parent[pixel]]:
            parent[pixel] = parent[parent[pixel]]
    return left
