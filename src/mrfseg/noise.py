"""The scale of an image's noise against that of its structure, from steps between pixels.

Steps grow with distance until the noise is no longer correlated, and after that only as often as
they cross a border. So coarse noise on still coarser structure shows as a plateau.
"""

from typing import NamedTuple

import numpy as np

from mrfseg.sampling import Sites, values_at

# Limits on the step at one lag, over the step at twice that lag.
_PLATEAU_ABOVE, _CORRELATED_BELOW = 0.85, 0.7
_CALM_SHARE = 0.9  # The larger steps cross borders.
_LAGS = (8, 4)
# Structure is thick if its correlation is clear at twice the lag, and has fallen little by then.
_CLEAR_CORRELATION, _LASTING_SHARE = 0.08, 0.75
_CHANCE_SIGMAS = 3
_FEWEST_PAIRS = 500
_MOST_VALUES, _FEWEST_SITES, _MOST_SITES = 1 << 16, 1 << 11, 1 << 14
_THICK_WIDTH, _WIDEST = 2.5, 6.0


class Grain(NamedTuple):
    width: float = 1.0
    """The pixels that the noise spans. It stays 1 where smoothing would erase thin structure."""
    lag: int = 1
    """The distance at which the noise may be white."""
    averages_out: bool = False
    """Local means would remove much noise, and mix few classes."""


class _Steps(NamedTuple):
    """Between pixels a certain distance apart."""

    pairs: int
    size: float
    correlation: float

    @classmethod
    def between(cls, here: np.ndarray, there: np.ndarray) -> "_Steps":
        if not (pairs := here.shape[1]):
            return cls(0, 0.0, 0.0)
        steps, calm = there - here, max(int(_CALM_SHARE * pairs), 1)
        size = np.partition(np.abs(steps).sum(axis=0), calm - 1)[:calm].mean()
        variance = (here.var(axis=1) + there.var(axis=1)).sum()
        correlation = 1 - np.square(steps).sum() / pairs / variance if variance else 0.0
        return cls(pairs, float(size), float(correlation))


def measure_grain(bands: list[np.ndarray], usable: np.ndarray) -> Grain:
    most = np.clip(_MOST_VALUES // len(bands), _FEWEST_SITES, _MOST_SITES)
    sites = Sites(usable, np.random.default_rng(0), int(most))
    here = values_at(bands, sites.at)
    origin, scale = here.mean(axis=1, keepdims=True), here.std(axis=1, keepdims=True)
    scale[scale == 0] = 1
    here = (here - origin) / scale

    def steps(lag: int) -> _Steps:
        there = sites.along(lag)
        paired = there != sites.at
        others = (values_at(bands, there[paired]) - origin) / scale
        return _Steps.between(here.compress(paired, axis=1), others)

    one, two = steps(1), steps(2)
    if one.size >= _CORRELATED_BELOW * two.size:
        patchy = one.correlation * (one.pairs * len(here)) ** 0.5 > _CHANCE_SIGMAS
        return Grain(averages_out=patchy and one.size > _PLATEAU_ABOVE * two.size > 0)
    grain = Grain()
    for lag in _LAGS:
        near, far = steps(lag), steps(2 * lag)
        lasting = max(_CLEAR_CORRELATION, _LASTING_SHARE * near.correlation)
        if far.pairs < _FEWEST_PAIRS or far.correlation < lasting:
            continue
        if near.size > _PLATEAU_ABOVE * far.size and one.size:
            width = np.clip((near.size / one.size) ** 2, _THICK_WIDTH, _WIDEST)
            return Grain(float(width), lag, averages_out=True)
        grain = Grain(_THICK_WIDTH)  # No plateau: the classes are textured, or shaded.
    return grain
