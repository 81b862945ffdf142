"""Bands of any number and units as a few planes that can be compared."""

import numpy as np

from mrfseg.features.pca import PrincipalAxes
from mrfseg.sampling import Sites

_LEAST_GRAIN = 0.03  # Of a band's variance, so that a smooth image is not cut into slivers.
_SAMPLE_VALUES = 1 << 18
_CLIPPED_PERCENT = 0.1


def in_grain_units(planes: np.ndarray, inside: np.ndarray, most: int) -> np.ndarray:
    """The bands, centred, and scaled so that their changes from pixel to pixel count alike.

    `planes` is float32 `(C, *grid)`, and finite. Constant bands are left out, and more than `most`
    give way to their first principal components.
    """
    sites = Sites(inside, np.random.default_rng(0), _SAMPLE_VALUES // len(planes))
    rows = planes.reshape(len(planes), -1)
    here, beside = (rows.take(at, 1).astype(float) for at in (sites.at, sites.along(1)))
    low, high = np.percentile(here, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT], 1, keepdims=True)
    here, beside = here.clip(low, high), beside.clip(low, high)
    grains = np.sqrt(np.square(here - beside).mean(1) / 2 + _LEAST_GRAIN * here.var(1))
    for band in np.flatnonzero(low == high):  # A few pixels may still differ.
        grains[band] = _LEAST_GRAIN * np.ptp(planes[band][inside])
    varying = np.flatnonzero(grains)
    if not len(varying):
        return np.zeros_like(planes[:1])
    means, grains = here.mean(1)[varying], grains[varying] * np.sqrt(len(varying))
    values = np.ascontiguousarray(planes[varying])
    by_band = values.reshape(len(values), -1)
    by_band -= means.astype(np.float32)[:, None]
    by_band /= grains.astype(np.float32)[:, None]
    if len(values) <= most:
        return values
    found = PrincipalAxes.of(by_band.take(sites.at, 1), most)
    brighter = found.axes * np.where(found.axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    return found._replace(axes=brighter).project(values)
