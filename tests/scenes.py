"""Small images with a known truth."""

import numpy as np
from scipy import ndimage

from benchmarks.problems import blobs


def phantom(shape=(96, 96), k=3, sigma=0.35, seed=0, width=6):
    """Classes at 1, 2, ... under white noise, and their labels."""
    rng = np.random.default_rng(seed)
    truth = blobs(shape, k, width, rng) + 1
    return truth + rng.normal(0, sigma, shape), truth


def correlated_noise(shape, blur, rng):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), blur)
    return noise / noise.std()


def accuracy(labels, truth):
    return np.mean((labels == truth)[truth > 0])


def sparse_seeds(truth, per_class, seed=0):
    rng, seeds = np.random.default_rng(seed), np.zeros_like(truth)
    for code in np.unique(truth):
        seeds.flat[rng.choice(np.flatnonzero(truth == code), per_class, replace=False)] = code
    return seeds
