"""Student's t classes, for noise with heavy tails, such as speckle and hot pixels."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfseg.errors import InputError
from mrfseg.models.densities import Densities

_DEGREES_TRIED = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 20.0, 100.0)
_MOST_POINTS = 4096


@dataclass(frozen=True, eq=False)
class StudentT(Densities):
    """`covariances` are scale matrices: they describe the core of a class, without its tails."""

    degrees: float = 4.0
    """Of freedom: 1 is Cauchy's distribution, and 100 nearly Gaussian."""

    def __post_init__(self) -> None:
        if self.degrees <= 0:
            raise InputError(f"degrees must be positive, not {self.degrees}")

    def falloff(self, squares: np.ndarray) -> np.ndarray:
        degrees, channels = self.degrees, self.means.shape[1]
        power = (degrees + channels) / 2
        log_area = math.lgamma(degrees / 2) - math.lgamma(power)
        log_area += channels / 2 * math.log(degrees * math.pi)
        return power * np.log1p(squares / degrees) + log_area

    def influence(self, points: np.ndarray) -> np.ndarray:
        return (self.degrees + len(points)) / (self.degrees + self.squares(points))

    def learnt(self, points: np.ndarray, memberships: np.ndarray) -> Self:
        few = np.s_[:, :: points.shape[1] // _MOST_POINTS | 1]
        squares, members = self.squares(points[few]), memberships[few]
        tried = [replace(self, degrees=degrees) for degrees in _DEGREES_TRIED]
        return min(tried, key=lambda each: (members * each.falloff(squares)).sum())
