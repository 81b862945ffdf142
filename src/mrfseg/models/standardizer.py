"""The working units of a fit, in which results do not depend on the image's scale or offset."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg.models.densities import Densities
from mrfseg.models.variances import CovarianceRule, Variance, variance_floor
from mrfseg.resources import in_parallel

_FARTHEST = 1e5  # Beyond this, float32 could not tell which class is nearer.
_PIXELS_PER_TASK = 1 << 17


class Standardizer(NamedTuple):
    """A feature is a band's value, less `origin`, over `scale`."""

    origin: np.ndarray
    scale: np.ndarray

    @classmethod
    def of_points(cls, points: np.ndarray) -> "Standardizer":
        origin = points.mean(axis=1)
        reach = np.abs(points - origin[:, None]).max(axis=1)
        reach[reach == 0] = 1
        spread = ((points - origin[:, None]) / reach[:, None]).std(axis=1)
        return cls(origin, reach * np.where(spread > 0, spread, 1))

    @classmethod
    def of_classes(cls, classes: Densities) -> "Standardizer":
        """About the middle class, and by the usual width: one far class must not set the units."""
        widths = np.sqrt(np.diagonal(classes.covariances, axis1=1, axis2=2))
        origin = np.sort(classes.means, axis=0)[(len(classes.means) - 1) // 2]
        return cls(origin, np.maximum(widths.min(axis=0), np.ptp(classes.means, axis=0) / 4))

    def features(self, bands: list[np.ndarray], inside: np.ndarray) -> np.ndarray:
        """Shape `(C, *grid)`, float32, and 0 outside."""
        features = np.zeros((len(bands), *inside.shape), np.float32)
        layers = max(_PIXELS_PER_TASK // inside[0].size, 1)

        def fill(first: int) -> None:
            part = slice(first, first + layers)
            for feature, band, origin, scale in zip(features, bands, *self, strict=True):
                with np.errstate(over="ignore", invalid="ignore"):
                    values = np.subtract(band[part], origin, dtype=float)
                    values /= scale
                values.clip(-_FARTHEST, _FARTHEST, out=values)
                np.copyto(feature[part], values, "same_kind", inside[part])

        in_parallel(fill, range(0, len(inside), layers))
        return features

    def points(self, values: np.ndarray) -> np.ndarray:
        return (values - self.origin[:, None]) / self.scale[:, None]

    def inward(self, classes: Densities) -> Densities:
        covariances = classes.covariances / self.scale / self.scale[:, None]
        return replace(classes, means=self.points(classes.means.T).T, covariances=covariances)

    def outward(self, classes: Densities) -> Densities:
        covariances = classes.covariances * self.scale * self.scale[:, None]
        means = classes.means * self.scale + self.origin
        return replace(classes, means=means, covariances=covariances)

    def covariance_rule(
        self, variance: str | float, points: np.ndarray, noise: np.ndarray | None = None
    ) -> CovarianceRule:
        """The rule for covariances, with floors to suit these points, given in working units."""
        floor = variance_floor(points)
        rule: Variance = (
            variance if isinstance(variance, str) else np.diag(variance / self.scale**2)
        )
        return CovarianceRule(
            rule, floor, noise, None if noise is None else points.var(axis=1) + floor
        )
