"""How well labels agree with a truth."""

from mrfseg.metrics.blocks import Bootstrap, Comparison, Estimate, bootstrap, compare
from mrfseg.metrics.classes import Agreement, agreement, relative_improvement
from mrfseg.metrics.objects import ObjectScores, object_scores
from mrfseg.metrics.regions import RegionScores, region_scores
from mrfseg.metrics.surfaces import SurfaceDistances, surface_distances

__all__ = [
    "Agreement",
    "Bootstrap",
    "Comparison",
    "Estimate",
    "ObjectScores",
    "RegionScores",
    "SurfaceDistances",
    "agreement",
    "bootstrap",
    "compare",
    "object_scores",
    "region_scores",
    "relative_improvement",
    "surface_distances",
]
