"""How strongly to smooth: a small fitted function from a sample's symptoms to a strength.

A strength is a quarter of the weights around one pixel, over the classifier's usual margin. So it
means the same in 2-D and 3-D, and for a timid classifier as for a bold one.
"""

import numpy as np

from mrfseg.jobs.network import fitted
from mrfseg.jobs.refine.symptoms import WITHOUT_IMAGE

LADDER = (0, 0.1, 0.2, 0.35, 0.6, 1, 1.8, 3.5, 7)
"""The strengths that `benchmarks.refine_fit` tries. The function picks a place among them."""
_MOST_GAIN_WITH_IMAGE = 2.2


def strength_for(symptoms: dict[str, float]) -> float:
    """An image's edges weaken most pairs, so it bears more smoothing, but never far more."""
    without_image = _judged(symptoms | WITHOUT_IMAGE)
    return min(_judged(symptoms), _MOST_GAIN_WITH_IMAGE * without_image)


def _judged(symptoms: dict[str, float]) -> float:
    """The median of several networks, since any one of them may stray on a strange input."""
    networks = fitted("refine/strength")
    values = np.array([[symptoms[name]] for name in networks[0].inputs])
    rung = np.median([network(values) for network in networks])
    return float(np.interp(rung, range(len(LADDER)), LADDER)) if rung > 0.5 else 0.0
