"""Class models, which turn pixels into costs, and the table of those that `segment` offers."""

CLASS_MODELS = {
    "gaussian": "mrfseg.models.gaussian:Gaussians",
    "student": "mrfseg.models.student:StudentT",
}
"""Subclasses of `Densities`, imported when first used: the command's help reads this table."""
DEFAULT_CLASS_MODEL = "gaussian"
