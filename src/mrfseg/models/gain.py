"""A smooth gain over the image, fitted inside the loop."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from mrfseg.models.densities import Densities

_DEGREE = 4
_ROUNDS_PER_DEGREE = 2
_MOST_SITES = 1 << 14
_STIFFNESS = 1e-4
_LIMITS = (0.1, 10.0)


@dataclass(frozen=True, eq=False)
class Gain:
    """A sum of products of Legendre polynomials over a grid."""

    axes: list[np.ndarray]
    """For each axis, the polynomials of every degree at each place."""
    terms: np.ndarray
    """Shape `(terms, ndim)`: their degrees along each axis."""
    coefficients: np.ndarray
    rounds: int = 0
    """How often it has been refitted."""

    @classmethod
    def flat(cls, grid: tuple[int, ...]) -> Self:
        axes = [legendre.legvander(np.linspace(-1, 1, n), _DEGREE).astype("f") for n in grid]
        every = itertools.product(*(range(min(_DEGREE + 1, n)) for n in grid))
        terms = np.array(sorted((term for term in every if sum(term) <= _DEGREE), key=sum))
        return cls(axes, terms, np.eye(len(terms), dtype=np.float32)[0])

    def basis(self, places: np.ndarray) -> np.ndarray:
        """Shape `(terms, ...)`, at pixels with coordinates `(ndim, ...)`."""
        basis = np.ones((len(self.terms), *places.shape[1:]), np.float32)
        for axis, degrees, place in zip(self.axes, self.terms.T, places, strict=True):
            basis *= axis.T.take(place, axis=1)[degrees]
        return basis

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.of_basis(self.basis(places))

    def of_basis(self, basis: np.ndarray) -> np.ndarray:
        return np.einsum("t,t...->...", self.coefficients, basis).clip(*_LIMITS)

    def field(self) -> np.ndarray:
        field = np.zeros([_DEGREE + 1] * len(self.axes), np.float32)
        field[tuple(self.terms.T)] = self.coefficients
        for axis in self.axes:
            field = np.tensordot(field, axis, (0, 1))
        return field.clip(*_LIMITS)


@dataclass(frozen=True, eq=False)
class GainFit:
    """A gain on the pixels of a sample, whose features must have their zero at zero."""

    gain: Gain
    field: np.ndarray
    basis: np.ndarray
    sites: np.ndarray
    """The flat indices of the pixels that it learns from."""
    site_basis: np.ndarray

    @classmethod
    def of(cls, gain: Gain, places: np.ndarray, sites: np.ndarray) -> Self:
        basis, sites = gain.basis(places), sites[:: len(sites) // _MOST_SITES + 1]
        site_basis = basis.reshape(len(basis), -1).take(sites, axis=1).astype(float)
        return cls(gain, gain.of_basis(basis), basis, sites, site_basis)

    def refit(
        self, features: np.ndarray, classes: Densities, members: np.ndarray, unit_mean: bool
    ) -> Self:
        """By least squares, given how far each site belongs to each class: `(K, n)`."""
        points = features.reshape(len(features), -1).take(self.sites, axis=1)
        directions = np.linalg.solve(classes.covariances, classes.means[..., None])[..., 0]
        weights = np.einsum("kc,kc,kn->n", directions, classes.means, members)
        pulls = np.einsum("kc,cn,kn->n", directions, points, members)

        # Low degrees go first, or the gain would follow the errors of the first labels.
        rounds, degrees = self.gain.rounds + 1, self.gain.terms.sum(axis=1)
        used = degrees <= 1 + rounds // _ROUNDS_PER_DEGREE
        basis = self.site_basis[used]
        normal = (basis * weights) @ basis.T
        normal += np.diag(_STIFFNESS * normal[0, 0] * degrees[used] ** 2 + 1e-12)
        solved = np.linalg.solve(normal, np.einsum("tn,n->t", basis, pulls))
        coefficients = np.zeros_like(self.gain.coefficients)
        coefficients[used] = solved / max(basis.mean(axis=1) @ solved if unit_mean else 1, 1e-9)
        gain = replace(self.gain, coefficients=coefficients, rounds=rounds)
        return replace(self, gain=gain, field=gain.of_basis(self.basis))
