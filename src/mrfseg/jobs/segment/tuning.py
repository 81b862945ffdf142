"""How far beta and the weights of ellipsoidal classes may follow the labels.

A "pull" is beta times the total weight of a pixel's neighbours, so it means the same on any grid.
"""

from dataclasses import dataclass, field

import numpy as np

from mrfseg.models.fitting import FittedClasses
from mrfseg.potts.prior import PULL_IF_WHITE, PottsPrior

_PULL_IF_CORRELATED = 3.2
_PULL_IF_SEEDED = 10.0  # Seeds hold the classes, so that one cannot swallow another.
_MOST_GRAIN_IF_CORRELATED = 2.5
_WEIGHT_POWER_IF_CORRELATED = 0.7
_WEIGHT_ROUNDS_IF_CORRELATED = 4


@dataclass(eq=False)
class NoiseTuning:
    """It estimates beta, the class weights or both, within limits that the noise sets."""

    beta: bool
    weights: bool
    seeded: bool
    _rounds: int = field(default=0, init=False)

    def __call__(
        self, prior: PottsPrior, classes: FittedClasses, costs: np.ndarray, labels: np.ndarray
    ) -> None:
        whiteness, sites = classes.whiteness, classes.sites.at
        if self.beta:
            if_white = _PULL_IF_SEEDED if self.seeded else PULL_IF_WHITE
            most = _PULL_IF_CORRELATED + whiteness * (if_white - _PULL_IF_CORRELATED)
            # Texture within classes earns less widening than plain noise does.
            widening = max(whiteness * prior.grain, min(prior.grain, _MOST_GRAIN_IF_CORRELATED))
            prior.beta = prior.likeliest_beta(costs, labels, sites, most) * widening
        if self.weights:
            # Smooth noise looks like structure: weights that kept following the labels would let
            # the largest class swallow the rest.
            self._rounds += 1
            if whiteness == 1 or self._rounds <= _WEIGHT_ROUNDS_IF_CORRELATED:
                self._counts = prior.class_sizes(labels, sites) + 1
            # Where neighbours pull hard, they already say which class is common here.
            unexplained = max(1 - prior.pull / _PULL_IF_CORRELATED, 0)
            power = whiteness * unexplained + (1 - whiteness) * _WEIGHT_POWER_IF_CORRELATED
            prior.weights = self._counts**power / (self._counts**power).sum()
