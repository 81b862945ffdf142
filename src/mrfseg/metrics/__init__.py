"""How well labels agree with a truth. Every score comes from one contingency table."""

from mrfseg.metrics.regions import RegionScores, region_scores

__all__ = ["RegionScores", "region_scores"]
