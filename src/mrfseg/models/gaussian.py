"""Multivariate Gaussian classes (equation 2 of Flesia et al.)."""

import math

import numpy as np

from mrfseg.models.densities import Densities


class Gaussians(Densities):
    def falloff(self, squares: np.ndarray) -> np.ndarray:
        squares *= 0.5
        squares += self.means.shape[1] / 2 * math.log(2 * math.pi)
        return squares
