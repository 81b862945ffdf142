"""Features from a pretrained vision transformer: one vector for each patch of an image."""

from mrfseg.features.pretrained.backbone import DEFAULT_BACKBONE, Backbone, Identity, load_backbone
from mrfseg.features.pretrained.patches import Patches, patch_features, patch_side_for

__all__ = [
    "DEFAULT_BACKBONE",
    "Backbone",
    "Identity",
    "Patches",
    "load_backbone",
    "patch_features",
    "patch_side_for",
]
