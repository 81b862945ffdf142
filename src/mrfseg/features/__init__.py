"""Pixels into features: colour, contrast, filters and texture, channel first in float32."""
