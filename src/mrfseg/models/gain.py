"""A smooth gain over the image, fitted inside the loop."""

import itertools
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from mrfseg.labelling import Labelling
from mrfseg.models.fitting import FittedClasses, memberships

_DEGREE = 4
_ROUNDS_PER_DEGREE = 2
_MOST_SITES = 1 << 14
_STIFFNESS = 1e-4
_LIMITS = (0.1, 10.0)


class Gain:
    """A polynomial over the box of the given shape."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._axes = [legendre.legvander(np.linspace(-1, 1, n), _DEGREE).astype("f") for n in shape]
        terms = itertools.product(*(range(min(_DEGREE + 1, n)) for n in shape))
        self.terms = np.array(sorted((t for t in terms if sum(t) <= _DEGREE), key=sum))
        self.coefficients = np.eye(len(self.terms), dtype=np.float32)[0]
        self.rounds = 0

    def basis(self, places: np.ndarray) -> np.ndarray:
        """Shape `(terms, n)`, at pixels with coordinates `(ndim, n)`."""
        basis = np.ones((len(self.terms), places.shape[1]), np.float32)
        for axis, degrees, place in zip(self._axes, self.terms.T, places, strict=True):
            basis *= axis.T.take(place, axis=1)[degrees]
        return basis

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.of_basis(self.basis(places.reshape(len(places), -1))).reshape(places.shape[1:])

    def of_basis(self, basis: np.ndarray) -> np.ndarray:
        return np.einsum("t,tn->n", self.coefficients, basis).clip(*_LIMITS)

    def field(self) -> np.ndarray:
        field = np.zeros([_DEGREE + 1] * len(self._axes), np.float32)
        field[tuple(self.terms.T)] = self.coefficients
        for axis in self._axes:
            field = np.tensordot(field, axis, (0, 1))
        return field.clip(*_LIMITS)


class Corrected:
    """Classes of the features divided by a gain. Zero must be zero in those features."""

    def __init__(self, classes: FittedClasses, gain: Gain, places: np.ndarray) -> None:
        """`places`, shape `(ndim, *grid)`, says where in the gain's box each pixel lies."""
        self.classes, self.gain = classes, gain
        self._basis = gain.basis(places.reshape(len(places), -1))
        self._sites = classes.sites.at[:: len(classes.sites.at) // _MOST_SITES + 1]
        self._site_basis = self._basis.take(self._sites, axis=1).astype(float)
        self._field = gain.of_basis(self._basis).reshape(places.shape[1:])

    def costs(self, features: np.ndarray) -> np.ndarray:
        return self.classes.costs(features / self._field)

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        means, covariances = self.classes.densities.means, self.classes.densities.covariances
        members = memberships(labelling, len(means), self._sites)
        points = features.reshape(len(features), -1).take(self._sites, axis=1)
        directions = np.linalg.solve(covariances, means[..., None])[..., 0]
        weights = np.einsum("kc,kc,kn->n", directions, means, members)
        pulls = np.einsum("kc,cn,kn->n", directions, points, members)

        # Low degrees go first, or the gain would follow the errors of the first labels.
        self.gain.rounds += 1
        degrees = self.gain.terms.sum(axis=1)
        used = degrees <= 1 + self.gain.rounds // _ROUNDS_PER_DEGREE
        basis = self._site_basis[used]
        normal = (basis * weights) @ basis.T
        normal += np.diag(_STIFFNESS * normal[0, 0] * degrees[used] ** 2 + 1e-12)
        coefficients = np.linalg.solve(normal, np.einsum("tn,n->t", basis, pulls))
        if not self.classes.frozen:  # Otherwise the gain also matches this scan to the model.
            coefficients /= max(basis.mean(axis=1) @ coefficients, 1e-9)
        self.gain.coefficients[used] = coefficients
        self._field = self.gain.of_basis(self._basis).reshape(self._field.shape)
        self.classes.refit(features / self._field, labelling)
        return self
