"""How well labels agree with a truth. Every score comes from one contingency table."""

from mrfseg.metrics.blocks import Bootstrap, Comparison, Estimate, bootstrap, compare
from mrfseg.metrics.classes import Agreement, agreement, relative_improvement
from mrfseg.metrics.regions import RegionScores, region_scores

__all__ = [
    "Agreement",
    "Bootstrap",
    "Comparison",
    "Estimate",
    "RegionScores",
    "agreement",
    "bootstrap",
    "compare",
    "region_scores",
    "relative_improvement",
]
