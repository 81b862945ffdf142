"""How far a prior's beta and class weights may follow the labels. See docs/defaults.md.

A "pull" is beta times the total weight of a pixel's neighbours, so it means the same on any grid.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

PULL_IF_WHITE = 6.0
_PULL_IF_CORRELATED = 3.2
_PULL_AS_PUBLISHED = 40.0
_MOST_GRAIN_IF_CORRELATED = 2.5
_WEIGHT_POWER_IF_CORRELATED = 0.7
_WEIGHT_ROUNDS_IF_CORRELATED = 4


@dataclass(eq=False)
class Tuning:
    """Which parameters a prior estimates at each iteration, and from which pixels."""

    sites: np.ndarray
    """Flat indices of pixels."""
    beta: bool
    weights: bool
    whiteness: Callable[[], float] | None
    """From 0 for correlated noise to 1 for white. None leaves beta as the first paper has it."""
    once: bool = False
    _rounds: int = field(default=0, init=False)

    def most_pull(self) -> float:
        if self.whiteness is None:
            return _PULL_AS_PUBLISHED
        return _PULL_IF_CORRELATED + self.whiteness() * (PULL_IF_WHITE - _PULL_IF_CORRELATED)

    def widening(self, grain: float) -> float:
        """What beta is multiplied by. Texture within classes earns less than plain noise does."""
        whiteness = self.whiteness() if self.whiteness else 0.0
        return max(whiteness * grain, min(grain, _MOST_GRAIN_IF_CORRELATED))

    def class_weights(self, counts: np.ndarray, pull: float) -> np.ndarray:
        """For classes that now hold this many of the sites."""
        whiteness = self.whiteness() if self.whiteness else 1.0
        # Smooth noise looks like structure: weights that kept following the labels would let the
        # largest class swallow the rest.
        self._rounds += 1
        if whiteness == 1 or self._rounds <= _WEIGHT_ROUNDS_IF_CORRELATED:
            self._counts = counts + 1
        # Where neighbours pull hard, they already say which class is common here.
        unexplained = max(1 - pull / _PULL_IF_CORRELATED, 0)
        power = whiteness * unexplained + (1 - whiteness) * _WEIGHT_POWER_IF_CORRELATED
        return self._counts**power / (self._counts**power).sum()
