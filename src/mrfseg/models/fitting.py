"""Classes that refit themselves, and measure how white their residuals are."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.models.densities import Densities
from mrfseg.models.moments import Moments
from mrfseg.models.variances import CovarianceRule
from mrfseg.sampling import Sites

_CORRELATED_BELOW, _WHITE_ABOVE = 0.78, 0.95
_INTERIOR_POWER = 4.0
_LEAST_INTERIOR = np.float32(1e-3)
_NO_NOISE_BELOW = 1e-10


def memberships(labelling: Labelling, n_classes: int, at: np.ndarray) -> np.ndarray:
    """How far the pixels at these flat indices belong to each class: `(K, n)`."""
    if labelling.posteriors is not None:
        return labelling.posteriors.reshape(n_classes, -1).take(at, axis=1)
    return np.eye(n_classes, dtype=np.float32).take(labelling.labels.ravel()[at], axis=1)


@dataclass(frozen=True, eq=False)
class FittedClasses:
    """The class model of `segment`."""

    densities: Densities
    sites: Sites
    covariance_rule: CovarianceRule
    lag: int | None
    """The distance at which whiteness is measured; None takes it for granted."""
    frozen: bool
    """The classes stay as they are, and only the noise is measured."""
    anchors: Moments | None
    """Of seeded pixels. Unmarked ones then count only as far as the noise is white: on other
    images the likeliest classes are not the ones that the user means."""
    whiteness: float
    """From 0 for correlated residuals to 1 for white ones."""

    def costs(self, features: np.ndarray) -> np.ndarray:
        return self.densities.costs(features)

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        densities, n_classes = self.densities, len(self.densities.means)
        pixels, sites = features.reshape(len(features), -1), self.sites
        points, own = pixels.take(sites.at, axis=1), memberships(labelling, n_classes, sites.at)
        if not self.frozen:
            densities = densities.learnt(points, own)
        own *= densities.influence(points)
        moments = Moments.of(points, own)
        white_share = 1.0
        if self.lag:
            partners = sites.along(self.lag)
            following = pixels.take(partners, axis=1)
            like = own * memberships(labelling, n_classes, partners)
            like *= densities.influence(following) * (partners != sites.at)
            white_share = _white_share(moments, like, following - points)
        whiteness = float(np.interp(white_share, (_CORRELATED_BELOW, _WHITE_ABOVE), (0, 1)))
        if self.frozen:
            return replace(self, whiteness=whiteness)
        if self.anchors:
            moments = self.anchors.joined(moments, whiteness)
        elif white_share < _CORRELATED_BELOW and self.covariance_rule.is_auto:
            # Smooth residuals come from mixed pixels, which pull the means together.
            inside = sum(memberships(labelling, n_classes, sites.along(lag)) for lag in (-1, 1)) / 2
            power = np.float32(_INTERIOR_POWER * (_CORRELATED_BELOW - white_share))
            moments = moments.recentred(points, own * (inside + _LEAST_INTERIOR) ** power)
        densities = self.covariance_rule.fitted(densities, moments, whiteness)
        return replace(self, densities=densities, whiteness=whiteness)


def _white_share(moments: Moments, like_pairs: np.ndarray, steps: np.ndarray) -> float:
    """The part of the variance within classes that a pixel does not share with its neighbour."""
    pairs = like_pairs.sum(axis=1, dtype=float)
    halved = np.einsum("kn,n->k", like_pairs, np.einsum("cn,cn->n", steps, steps)) / 2
    total = np.trace(moments.scatters, axis1=1, axis2=2)
    known = pairs > 1
    if total[known].sum() <= _NO_NOISE_BELOW * moments.counts.sum():
        return 1.0
    return float((halved * moments.counts / np.maximum(pairs, 1))[known].sum() / total[known].sum())
