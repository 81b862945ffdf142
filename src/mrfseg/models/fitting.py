"""Classes that refit themselves, and measure how white their residuals are."""

from typing import NamedTuple, Self

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.models.densities import Densities
from mrfseg.models.moments import Moments, scatter
from mrfseg.models.screening import spread_out
from mrfseg.models.variances import Spread

_MOST_SITES = 1 << 16
_CORRELATED_BELOW, _WHITE_ABOVE = 0.78, 0.95
_INTERIOR_POWER = 4.0


class Sites(NamedTuple):
    """Flat indices of the pixels that a fit looks at, and of their neighbours along one axis."""

    at: np.ndarray
    before: np.ndarray
    after: np.ndarray
    """Where a pixel has no usable neighbour, its own index."""

    @classmethod
    def among(cls, usable: np.ndarray, rng: np.random.Generator) -> "Sites":
        at = spread_out(usable, _MOST_SITES)
        lengths = np.array(usable.shape)
        strides = np.r_[np.cumprod(lengths[:0:-1])[::-1], 1]
        axis = rng.choice(np.flatnonzero(lengths >= min(2, lengths.max())), len(at))
        place, stride = at // strides[axis] % lengths[axis], strides[axis]
        before, after = at - stride * (place > 0), at + stride * (place < lengths[axis] - 1)
        return cls(at, *(np.where(usable.ravel()[near], near, at) for near in (before, after)))


def memberships(labelling: Labelling, n_classes: int, *places: np.ndarray) -> list[np.ndarray]:
    """For each array of flat indices, how far those pixels belong to each class: `(K, n)`."""
    if labelling.posteriors is not None:
        planes = labelling.posteriors.reshape(n_classes, -1)
        return [planes.take(at, axis=1) for at in places]
    planes = np.eye(n_classes, dtype=np.float32)
    return [planes.take(labelling.labels.ravel()[at], axis=1) for at in places]


class FittedClasses:
    """The class model of `segment`.

    With `anchors`, the moments of seeded pixels, unmarked pixels count only as far as the noise is
    white: on other images the likeliest classes are not the ones that the user means.
    """

    def __init__(
        self,
        densities: Densities,
        sites: Sites,
        spread: Spread,
        *,
        frozen: bool = False,
        anchors: Moments | None = None,
        always_white: bool = False,
    ) -> None:
        self.densities, self.sites, self.spread = densities, sites, spread
        self.frozen, self.anchors, self._always_white = frozen, anchors, always_white
        self.whiteness = 1.0
        """From 0 for correlated residuals to 1 for white ones."""

    def costs(self, features: np.ndarray) -> np.ndarray:
        return self.densities.costs(features)

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        pixels, sites = features.reshape(len(features), -1), self.sites
        own, before, after = memberships(labelling, len(self.densities.means), *sites)
        points = pixels.take(sites.at, axis=1)
        if not self.frozen:
            self.densities = self.densities.learnt(points, own)
        own *= self.densities.influence(points)
        moments = Moments.of(points, own)
        white_share = 1.0
        if not self._always_white:
            following = pixels.take(sites.after, axis=1)
            pairs = own * after * self.densities.influence(following) * (sites.after != sites.at)
            white_share = _white_share(moments, pairs, following - points)
        ramp = (white_share - _CORRELATED_BELOW) / (_WHITE_ABOVE - _CORRELATED_BELOW)
        self.whiteness = float(np.clip(ramp, 0, 1))
        if self.frozen:
            return self
        if self.anchors:
            moments = self.anchors.joined(moments, self.whiteness)
        elif white_share < _CORRELATED_BELOW and self.spread.is_auto:
            # Smooth residuals come from mixed pixels, which pull the means together.
            power = np.float32(_INTERIOR_POWER * (_CORRELATED_BELOW - white_share))
            inner = own * ((before + after) / 2 + np.float32(1e-3)) ** power
            sums = np.array([(member * points).sum(axis=1) for member in inner])
            means = sums / np.maximum(inner.sum(axis=1, dtype=float), 1e-30)[:, None]
            shifts = means - moments.means
            widening = np.einsum("k,kc,kd->kcd", moments.counts, shifts, shifts)
            moments = Moments(moments.counts, means, moments.scatters + widening)
        self.densities = self.spread.fitted(self.densities, moments, self.whiteness)
        return self


def _white_share(moments: Moments, like_pairs: np.ndarray, steps: np.ndarray) -> float:
    """The part of the variance within classes that a pixel does not share with its neighbour."""
    pairs = like_pairs.sum(axis=1, dtype=float)
    halved = scatter(like_pairs, np.linalg.norm(steps, axis=0)[None, None]).ravel() / 2
    total = np.trace(moments.scatters, axis1=1, axis2=2)
    known = pairs > 1
    if total[known].sum() <= 1e-10 * moments.counts.sum():
        return 1.0
    return float((halved * moments.counts / np.maximum(pairs, 1))[known].sum() / total[known].sum())
