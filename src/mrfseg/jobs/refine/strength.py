"""How strongly to smooth: a rule for specks, and a small fitted function for clumps.

A strength is beta as it would be with four neighbours, over the classifier's usual margin. So it
means the same in 2-D and 3-D, and for a timid classifier as for a bold one.
"""

import numpy as np

from mrfseg.jobs.refine.sample import WITHOUT_IMAGE, Sample
from mrfseg.network import networks_in

LADDER = (0, 0.1, 0.2, 0.35, 0.6, 1, 1.8, 3.5, 7)
"""The strengths that `benchmarks.refine_fit` tries. The function picks a place among them."""
_GAIN_WITH_IMAGE = 2
_HEAVY = (1.2, 1.8)
"""Between these strengths, the fitted function takes over from the rule."""


def strength_for(sample: Sample) -> float:
    """What the specks call for; or more, where the fitted function finds errors in large clumps."""
    if sample.is_clean():
        return 0
    # An image's edges weaken most pairs, so it bears more smoothing.
    gain = _GAIN_WITH_IMAGE if sample.edge_scales else 1
    for_specks, cues = gain * sample.despeckling.beta / sample.usual_margin, sample.cues()
    without_image = _predicted(cues | WITHOUT_IMAGE)
    for_clumps = min(_predicted(cues), gain * without_image)
    # The rule is the surer of the two for light smoothing, and for white noise.
    share = float(np.interp(without_image, _HEAVY, (0, 1 - sample.despeckling.whiteness)))
    return for_specks + share * max(for_clumps - for_specks, 0)


def _predicted(cues: dict[str, float]) -> float:
    """The median of several networks, since any one of them may stray on a strange input."""
    networks = networks_in("jobs/refine/strength")
    values = np.array([[cues[name]] for name in networks[0].inputs])
    rung = np.median([network(values) for network in networks])
    return float(np.interp(rung, range(len(LADDER)), LADDER)) if rung > 0.5 else 0.0
