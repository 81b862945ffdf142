"""The evidence that a boundary between two regions is one that a person would draw."""

import numpy as np

from mrfseg.jobs.regions.graph import RegionGraph
from mrfseg.jobs.regions.histograms import hellinger
from mrfseg.jobs.regions.measures import AREA, COLOURS, LAB, LAB_SQUARES, TEXTONS

# Printed by `python -m benchmarks.regions_fit`, from the training split of BSDS500.
WEIGHTS = {
    "colour_distance": 2.83,
    "texture_distance": 0.55,
    "lightness_gap": -0.35,
    "lightness_edge": 0.54,
    "colour_edge": 0.35,
    "hue_edge": 1.06,
    "texture_edge": 0.91,
    "smaller_area": 0.28,
    "larger_area": 0.23,
    "enclosure": -1.84,
    "hue_clutter": -0.92,
    "texture_clutter": -1.19,
    "flat_step": 5.00,
    "sliver": -5.00,
    "dominance": 1.00,
    "constant": -4.78,
}
SET_BY_HAND = ("flat_step", "sliver", "dominance")
"""Two serve drawings. The last keeps a dull photograph from collapsing into one region."""


def boundary_scores(graph: RegionGraph, weights: dict[str, float] = WEIGHTS) -> np.ndarray:
    """The log-odds that each boundary is real."""
    return np.sum([weights[name] * cue for name, cue in cues(graph).items()], 0)


def cues(graph: RegionGraph) -> dict[str, np.ndarray]:
    """A value of each cue for each boundary of a graph from `region_graph`, merged or not."""
    ends, sums = graph.ends, graph.region_sums
    lengths, areas = graph.boundary_sums[:, 0], sums[:, AREA]
    lightness, chroma, hue, texture, hue_clutter, texture_clutter = (
        graph.boundary_sums.T[1:] / lengths
    )
    perimeters = np.bincount(ends.ravel(), np.tile(lengths, 2), len(areas)).astype(np.float32)
    means, mean_squares = sums.T[LAB] / areas, sums[:, LAB_SQUARES] / areas
    gaps = means.take(ends[0], 1) - means.take(ends[1], 1)
    spreads = (mean_squares - (means**2).sum(0)).take(ends).sum(0)
    thinness = np.maximum(*(perimeters / areas).take(ends))
    log_areas = np.log(areas).take(ends)
    # What is added before each logarithm is the level below which a difference says nothing.
    return {
        "colour_distance": hellinger(sums[:, COLOURS], areas, ends),
        "texture_distance": np.log(hellinger(sums[:, TEXTONS], areas, ends) + 0.03),
        "lightness_gap": np.log(abs(gaps[0]) + 2),
        "lightness_edge": np.log(lightness + 0.1),
        "colour_edge": np.log(lightness + 4 * chroma + 0.3),
        "hue_edge": np.log(hue + 0.04),
        "texture_edge": np.log(texture + 0.01),
        "smaller_area": np.minimum(*log_areas),
        "larger_area": np.maximum(*log_areas),
        "enclosure": lengths / np.minimum(*perimeters.take(ends)),
        "hue_clutter": np.log(hue_clutter + 0.03),
        "texture_clutter": np.log(texture_clutter + 0.05),
        "flat_step": _ramp((gaps**2).sum(0) / (spreads + 1), 16, 64) * _ramp(thinness, 0.3, 0.15),
        "sliver": _ramp(thinness, 0.5, 1),
        "dominance": (areas.take(ends).sum(0) / areas.sum()) ** 4,
        "constant": np.ones_like(lengths),
    }


def _ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    return ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
