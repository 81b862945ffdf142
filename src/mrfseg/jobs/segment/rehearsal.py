"""Keeping a film's classes the same size as its noise grows.

More noise makes any model wear thin classes away, and a refitted model draws its borders a little
differently. Both can be measured: the reference frame is given the present noise, and the classes'
weights are adjusted until it gets its own sizes back. Nothing is assumed of the present frame's.
"""

from dataclasses import replace

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment import job
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings
from mrfseg.models.model import Model

_MOST_PIXELS, _FEWEST_PIXELS = 1 << 18, 200
_MOST_TRIES, _CLOSE_ENOUGH = 6, 0.005
_FIRST_STEP, _LARGEST_CHANGE = 5.0, 1.5  # In nats of weight: for a unit of log size, and in all.


def noise_variances(scene: Scene, found: Segmentation, sites: np.ndarray) -> np.ndarray:
    """Shape `(K, C)`, from neighbours of one class at these flat indices; NaN where too few."""
    labels, sites = found.labels.ravel(), sites[sites > 0]
    steps = scene.values(sites) - scene.values(sites - 1)
    variances = np.full((len(found.classes), len(steps)), np.nan)
    for k, code in enumerate(found.classes):
        own = steps[:, (labels[sites] == code) & (labels[sites - 1] == code)]
        if own.shape[1] >= _FEWEST_PIXELS:
            variances[k] = own.var(axis=1) / 2
    return variances


def rehearsed(
    model: Model, reference: Segmentation, added: np.ndarray, settings: Settings
) -> Model:
    """The model with weights that suit the reference's noise plus variances `added`, `(K, C)`."""
    labels = reference.labels
    layers = max(_MOST_PIXELS // labels[0].size, 1)
    fullest = np.count_nonzero(labels.reshape(len(labels), -1), axis=1).cumsum()
    start = max(int(fullest.searchsorted(fullest[-1] / 2)) - layers // 2, 0)
    part = (slice(start, start + layers),)
    scene, members = reference.scene.cropped(part), np.equal.outer(model.classes, labels[part])
    wanted = members.reshape(len(members), -1).sum(axis=1)
    if (counted := wanted >= _FEWEST_PIXELS).sum() < 2:
        return model
    rng, spreads = np.random.default_rng(0), np.sqrt(np.fmax(added, 0))
    noisy = [
        (band + rng.standard_normal(band.shape) * np.tensordot(spread, members, 1)).astype("f4")
        for band, spread in zip(scene.bands, spreads.T, strict=True)
    ]
    scene = replace(scene, bands=noisy, seeds=None)

    def shortfalls(change: np.ndarray) -> tuple[Model, np.ndarray]:
        weights = model.weights * np.exp(change)
        tried = replace(model, weights=weights / weights.sum())
        counts = job.segment(scene, settings.applying(tried)).counts
        return tried, np.log((wanted + 1) / (counts + 1)) * counted

    change, step = np.zeros(len(wanted)), _FIRST_STEP
    best, short = shortfalls(change)
    for _ in range(_MOST_TRIES):
        if np.abs(short).max() <= _CLOSE_ENOUGH:
            break
        moved = (change + step * short).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        tried, left = shortfalls(moved)
        if np.linalg.norm(left) < np.linalg.norm(short):
            best, short, change, step = tried, left, moved, step * 1.5
        else:
            step /= 3
    return best
