"""Uneven brightness: one smooth field that acts as a gain, as an offset, or as both."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import legendre

_DEGREE = 4
_STIFFNESS = 1e-3
_GAINS = (0.1, 10.0)
_ROUNDS = 6
_BORDER_WEIGHT = 0.03  # Of a pixel whose surroundings look like another class: it is mixed.
_WIDTH = 40  # Times a class's median squared error. Pixels beyond that count for little.
_CLEARLY_BETTER = 0.98  # The share of the errors that both rates must leave, to beat one alone.


@dataclass(frozen=True, eq=False)
class Shading:
    """A pixel holds `scale * (signal + field * (gain_rate * signal + offset_rates))`.

    The field is a sum of products of Legendre polynomials over a grid.
    """

    axes: list[np.ndarray]
    """For each axis, the polynomials of every degree at each place."""
    terms: np.ndarray
    """Shape `(terms, ndim)`: their degrees along each axis. The first is the constant."""
    coefficients: np.ndarray
    gain_rate: float
    offset_rates: np.ndarray
    """Shape `(C,)`."""
    scale: float = 1.0

    @classmethod
    def flat(cls, grid: tuple[int, ...], n_bands: int) -> Self:
        axes = [legendre.legvander(np.linspace(-1, 1, n), _DEGREE).astype("f") for n in grid]
        every = itertools.product(*(range(min(_DEGREE + 1, n)) for n in grid))
        terms = np.array(sorted((term for term in every if sum(term) <= _DEGREE), key=sum))
        return cls(axes, terms, np.zeros(len(terms)), 1.0, np.zeros(n_bands))

    def basis(self, places: np.ndarray) -> np.ndarray:
        """Shape `(terms, n)`, at pixels with coordinates `(ndim, n)`."""
        basis = np.ones((len(self.terms), places.shape[1]))
        for axis, degrees, place in zip(self.axes, self.terms.T, places, strict=True):
            basis *= axis.T.take(place, axis=1)[degrees]
        return basis

    def field(self) -> np.ndarray:
        """Over the whole grid."""
        field = np.zeros([_DEGREE + 1] * len(self.axes), np.float32)
        field[tuple(self.terms.T)] = self.coefficients
        for axis in self.axes:
            field = np.tensordot(field, axis, (0, 1))
        return field

    def gain(self, field: np.ndarray) -> np.ndarray:
        return self.scale * (1 + self.gain_rate * field).clip(*_GAINS)

    def removed(self, bands: list[np.ndarray], field: np.ndarray) -> list[np.ndarray]:
        """The signal in bands over which the field has these values."""
        gain, offsets = self.gain(field).astype(float), self.scale * self.offset_rates
        pairs = zip(bands, offsets, strict=True)
        return [(band - rate * field if rate else band) / gain for band, rate in pairs]

    def from_steps(self, places: np.ndarray, values: np.ndarray) -> Self:
        """A first guess, from pairs of nearby pixels, most of which lie in one class.

        `places` has shape `(2, ndim, n)`, and `values` `(2, C, n)`.
        """
        bases = [self.basis(each) for each in places]
        bases[0] -= bases[1]
        steps, levels = (values[0] - values[1]).sum(axis=0), values.mean(axis=0).sum(axis=0)
        unit = np.quantile(np.abs(levels), 0.9) or 1.0
        width, guesses = np.quantile(np.abs(steps), 0.6) + 1e-4 * unit, []
        for gain_rate, response in ((1.0, levels.clip(-unit, unit)), (0.0, unit)):
            design, errors = bases[0] * response, steps
            for _ in range(_ROUNDS):
                weights = (1 + np.square(errors / width).clip(max=1e9)) ** -1.0
                coefficients = self._solved(design, steps * weights, weights)
                errors = steps - coefficients @ design
            coefficients[0] -= coefficients @ bases[1].mean(axis=1)
            rates = np.full(values.shape[1], (1 - gain_rate) * unit / values.shape[1])
            guess = replace(
                self, coefficients=coefficients, gain_rate=gain_rate, offset_rates=rates
            )
            guesses.append((np.log1p(np.abs(errors / width)).sum(), guess))
        return min(guesses, key=lambda guess: guess[0])[1]

    def refitted(
        self,
        places: np.ndarray,
        values: np.ndarray,
        around: np.ndarray,
        means: np.ndarray,
        rough: bool = False,
    ) -> Self:
        """To values `(C, n)` at these places, each of which is taken to be of its nearest class.

        `around` holds what each one's neighbours look like, and `means` is `(K, C)`. A `rough` fit
        counts border pixels in full, and takes the low degrees first, or it would follow the
        errors of its first labels.
        """
        basis, found, means = self.basis(places), self, means.T.copy()
        centre = basis.mean(axis=1)
        basis -= centre[:, None]
        bulk = np.ptp(np.quantile(values, [0.1, 0.9], axis=1), axis=0)
        unit = (np.ptp(means, axis=1) + bulk)[:, None] + 1e-300
        field, rounds = found.coefficients @ basis, _ROUNDS * (3 if rough else 1)
        for done in range(rounds):
            signal, context = (np.array(found.removed(list(v), field)) for v in (values, around))
            own, squares = _nearest((signal + context) / 2, means, unit)
            classes, widths = np.unique(own), np.zeros(means.shape[1])
            if not rough:
                widths[classes] = [np.median(squares[own == k]) for k in classes]
            widths = _WIDTH * (widths + np.median(squares) / (1 if rough else 3) + 1e-9)[own]
            weights = (1 + squares / widths) ** -2 / widths
            if not rough:
                weights *= (_nearest(context, means, unit)[0] == own) + _BORDER_WEIGHT
            for k in classes:
                means[:, k] = np.average(signal[:, own == k], 1, weights[own == k])
            levels, shifts = means[:, own] / unit, ((values - means[:, own]) / unit).clip(-9, 9)
            used = self.terms.sum(axis=1) <= (1 + done // 3 if rough else _DEGREE)

            # A plain gain, an offset, or both. The simpler wins, unless it is clearly worse.
            tried = [(1.0, np.zeros(len(means))), (0.0, np.ones(len(means)))]
            if field.any():
                tried[1:] = [_rates(field, levels, shifts, weights, both) for both in (False, True)]
            outcomes = []
            for index, (gain_rate, rates) in enumerate(tried):
                response = gain_rate * levels + rates[:, None]
                pulls, stiff = (response * shifts).sum(axis=0), np.square(response).sum(axis=0)
                coefficients = self._solved(basis * used[:, None], pulls * weights, stiff * weights)
                error = np.square(shifts - response * (coefficients @ basis)).sum(axis=0) @ weights
                error /= _CLEARLY_BETTER ** (index / 2 if done == rounds - 1 else 0)
                outcomes.append((error, coefficients, gain_rate, rates * unit[:, 0]))
            _, coefficients, gain, offsets = min(outcomes, key=lambda outcome: outcome[0])
            field = coefficients @ basis
            coefficients[0] = -coefficients[1:] @ centre[1:]
            found = replace(self, coefficients=coefficients, gain_rate=gain, offset_rates=offsets)
        return found

    def _solved(self, design: np.ndarray, pulls: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weighted least squares, which holds the higher degrees back and leaves the constant."""
        normal = (design * weights) @ design.T
        ridge = _STIFFNESS * np.trace(normal) / len(normal) * self.terms.sum(axis=1) ** 2
        return np.linalg.lstsq(normal + np.diag(ridge), design @ pulls)[0]


def _nearest(
    points: np.ndarray, means: np.ndarray, unit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the means `(C, K)` is nearest to each point `(C, n)`, and the squared distance."""
    offsets = (points[:, None] - means[..., None]) / unit[..., None]
    squares = np.square(offsets.clip(-9, 9)).sum(axis=0)
    return squares.argmin(axis=0), squares.min(axis=0)


def _rates(
    field: np.ndarray, levels: np.ndarray, shifts: np.ndarray, weights: np.ndarray, gains: bool
) -> tuple[float, np.ndarray]:
    """The gain rate, if the field `gains` at all, and the offset rates that best give `shifts`."""
    moments = weights * field**2 + 1e-300
    middle = levels @ moments / moments.sum()
    spread, rate = levels - middle[:, None], 0.0
    if gains:
        rate = (spread * shifts).sum(axis=0) @ (weights * field)
        rate = float(rate / (np.square(spread).sum(axis=0) @ moments + 1e-300))
    return rate, shifts @ (weights * field) / moments.sum() - rate * middle
