"""How far each class may have a covariance of its own."""

from dataclasses import dataclass, replace

import numpy as np

from mrfseg.models.densities import Densities
from mrfseg.models.moments import Moments

Variance = str | np.ndarray
"""One of `RULES`, or the covariance of every class."""
RULES = ("auto", "class", "shared")

_BRIGHTNESS_POWER = 0.42
_SEEDED_SHRINKAGE = 0.1
_FEWEST_PIXELS = 0.5
_FLOOR = 1e-9
_RELATIVE_FLOOR = 1e-5  # It outweighs the rounding of sums in float32.
_FEW_LEVELS = 12


def variance_floor(points: np.ndarray) -> np.ndarray:
    """For each channel of `(C, n)`. Rounding is noise too: no class may shrink onto one level."""
    floor = np.full(len(points), _FLOOR)
    for band, gaps in enumerate(np.diff(np.sort(points, axis=1), axis=1)):
        if np.count_nonzero(gaps) > _FEW_LEVELS:
            floor[band] += float(gaps[gaps > 0].min()) ** 2 / 12
    return floor


@dataclass(frozen=True)
class CovarianceRule:
    rule: Variance
    floor: np.ndarray
    """Added to the variance of each channel."""
    noise: np.ndarray | None = None
    """For seeded classes: the covariance to assume where too few pixels say otherwise."""
    band_variances: np.ndarray | None = None
    """For seeded classes: of the whole image."""

    @property
    def is_auto(self) -> bool:
        return isinstance(self.rule, str) and self.rule == "auto"

    def fitted(self, previous: Densities, moments: Moments, whiteness: float = 0.0) -> Densities:
        """Classes for these moments. One that has no pixels stays as it was."""
        means, covariances = moments.means, np.empty_like(moments.scatters)
        if isinstance(self.rule, np.ndarray):
            covariances[:] = self.rule
        else:
            covariances[:] = self._estimated(moments, whiteness)
            variances = np.einsum("kcc->kc", covariances)  # A view of the diagonals.
            variances += _RELATIVE_FLOOR * variances + self.floor
        if (empty := moments.counts < _FEWEST_PIXELS).any():
            means = np.where(empty[:, None], previous.means, means)
            covariances[empty] = previous.covariances[empty]
        return replace(previous, means=means, covariances=covariances)

    def _estimated(self, moments: Moments, whiteness: float) -> np.ndarray:
        counts, means, scatters = moments
        # A covariance of C channels needs more than C pixels; the shortfall is borrowed.
        borrowed = means.shape[1] + 1
        freedom = np.maximum(counts - 1, 0)
        assumed = 0 if self.noise is None else borrowed * self.noise
        pooled = (scatters.sum(axis=0) + assumed) / (freedom.sum() + borrowed)
        if self.rule == "shared":
            return pooled
        own = (scatters + borrowed * pooled) / (freedom + borrowed)[:, None, None]
        if self.rule == "class" or whiteness == 1:
            return own
        if self.band_variances is None:
            tied = _widths_by_brightness(own, pooled, means, counts)[:, None, None] * pooled
        else:
            # A few patches, however many pixels they hold, understate how a class can vary.
            ridge = np.diag(self.band_variances * np.mean(np.diag(pooled) / self.band_variances))
            tied = (1 - 2 * _SEEDED_SHRINKAGE) * pooled + _SEEDED_SHRINKAGE * (own + ridge)
        return whiteness * own + (1 - whiteness) * tied


def _widths_by_brightness(
    own: np.ndarray, pooled: np.ndarray, means: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Each class's variance over the pooled one, kept only as far as it rises with brightness.

    Shot noise and texture grow with the signal. A dark class that looks wide is more likely full
    of mixed pixels, and would swallow more of them if it were given its width.
    """
    order = np.argsort(means.sum(axis=1))
    widths = np.trace(own, axis1=1, axis2=2)[order] / max(np.trace(pooled), 1e-300)
    weights = np.r_[0, np.cumsum(counts[order] + 1)]
    totals = np.r_[0, np.cumsum((counts[order] + 1) * widths)]
    rising = np.empty(len(order))
    for at, k in enumerate(order):  # Isotonic regression, by its min-max formula.
        spans = weights[at + 1 :] - weights[: at + 1, None]
        rising[k] = ((totals[at + 1 :] - totals[: at + 1, None]) / spans).min(axis=1).max()
    return np.maximum(rising, 0) ** _BRIGHTNESS_POWER
