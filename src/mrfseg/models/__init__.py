"""Class models, which turn pixels into costs, and the table of those that `segment` offers."""

CLASS_MODELS = {
    "gaussian": "mrfseg.models.gaussian:Gaussians",
    "student": "mrfseg.models.student:StudentT",
}
"""Subclasses of `Densities`, imported when first used: the command's help reads this table."""
DEFAULT_CLASS_MODEL = "gaussian"

SAVED_PARTS: dict[str, str] = {
    "classifier": "mrfseg.learning.classifier:Classifier",
    "committee": "mrfseg.learning.classifier:Committee",
    "embedding": "mrfseg.learning.embedding:Embedding",
    "filters": "mrfseg.features.multiscale:FilterBank",
    "forest": "mrfseg.learning.forest:Forest",
    "mixtures": "mrfseg.models.components:Mixtures",
}
"""The dataclasses that a saved model's `likelihood` may consist of, by their names in the file.

Their fields are arrays, numbers, text, tuples or others of these. Each checks its fields in
`__post_init__`, since a file may be damaged.
"""
