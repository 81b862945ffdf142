"""Constant areas: padding that is no data, or else saturation, paper or a class of their own."""

import numpy as np

from mrfseg.models.discovery import network
from mrfseg.models.discovery.cues import FEWEST_PIXELS
from mrfseg.models.discovery.judge import MOST_JUDGED, Hearing
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.models.screening import equal_to
from mrfseg.sampling import values_at

_SITES = 1 << 14
_TOWERING = 3  # How much commoner than the values beside it a constant is, at least.
_MOST_CONSTANTS = 2
_FAR, _GAP_CUE = 8, 3  # A constant this many ranges from the other pixels is a code for no data.


def find_padding(
    bands: list[np.ndarray], lattice: Lattice, candidates: list[np.ndarray], k: int | None
) -> tuple[np.ndarray, Lattice, Hearing | None]:
    """The values `(n, C)` that are padding, the other pixels, and any hearing that those had."""
    padding: list[np.ndarray] = []
    hearing = None
    for value in candidates:
        rest = lattice.without(equal_to(bands, value))
        if len(rest.at) >= min(FEWEST_PIXELS, len(lattice.at) / 2):
            trial = Hearing.of(bands, rest, k)
            cues = padding_cues(bands, value, lattice, trial, k or max(trial.count(), 2))
            lead = network.outputs(network.layers_of("padding"), cues[None])[0, 0]
            is_far = cues[_GAP_CUE] > np.log(_FAR)
            if (lead > 0 or is_far) and trial.count() > 1:  # One plain class needs another.
                padding, hearing, lattice = [*padding, value], trial, rest
    return np.reshape(padding, (-1, len(bands))), lattice, hearing


def constants(bands: list[np.ndarray], lattice: Lattice) -> list[np.ndarray]:
    """The commonest values that tower over the histogram and lie in patches."""
    at = lattice.at[spread_evenly(len(lattice.at), _SITES)]
    points = values_at(bands, at)
    keys = np.sqrt(np.arange(1, len(bands) + 1)) @ points  # They keep different points apart.
    levels, counts = np.unique(keys, return_counts=True)
    framed = np.pad(counts, 2, constant_values=4)
    beside = np.max([framed[:-4], framed[1:-3], framed[3:-1], framed[4:]], axis=0)
    towers = np.flatnonzero(counts > _TOWERING * np.maximum(beside, 4))
    found = []
    for level in levels[towers[np.argsort(-counts[towers], kind="stable")][: 2 * _MOST_CONSTANTS]]:
        value = points[:, np.argmax(keys == level)]
        around = values_at(bands, lattice.beside(at[keys == level]).ravel())
        if equal_to(list(around), value).mean() > 0.5:
            found.append(value)
    return found[:_MOST_CONSTANTS]


def padding_cues(
    bands: list[np.ndarray], value: np.ndarray, lattice: Lattice, rest: Hearing, k: int
) -> np.ndarray:
    """How a constant meets the `rest` of the pixels, and whether they show `k` classes alone."""
    others = rest.lattice
    at = others.at[spread_evenly(len(others.at), 2 * _SITES)]
    points, around = values_at(bands, at), lattice.beside(at)
    low, high = np.quantile(points, [0.01, 0.99], axis=1)[..., None]
    unit = np.where(high > low, high - low, np.abs(high - value[:, None]) + 1e-30)

    def distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (np.abs(one - other) / unit).clip(max=10).mean(axis=0) + 1e-3

    away = distances(points, value[:, None])
    steps = distances(points, values_at(bands, others.beside(at)[0]))
    touching = ~others.usable.ravel()[around].all(axis=0)
    rim = touching | (away == away.min()) if not touching.any() else touching
    share = 1 - len(others.at) / len(lattice.at)
    edge = (touching.mean() + 1e-4) * (1 - share) / share
    sizes = [share / (1 - share), edge, *np.quantile(away, [0, 0.02, 0.5]), np.median(steps)]
    sizes += [*np.quantile(away[rim], [0.2, 0.5]), away[rim].mean() / away.mean()]
    sizes += [steps[rim].mean() / steps.mean(), np.median(away[rim]) / steps.mean(), k]
    below = (points < value[:, None]).mean()
    totals, counts = rest.totals.clip(0), np.array([k - 1, k, k + 1]).clip(1, MOST_JUDGED)
    shown = [totals[counts] / counts, np.diff(totals[counts]).clip(-1, 1)]
    for verdict in map(rest.verdict, counts[:2]):
        shown.append([verdict.scores.mean(), verdict.scores.min()] if verdict else [0, 0])
    flatness = np.mean(steps <= 1e-3)
    return np.concatenate([np.log(sizes), [min(below, 1 - below), flatness], *shown], dtype="f")
