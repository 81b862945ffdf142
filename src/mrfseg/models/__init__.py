"""Class models: pixels into costs."""
