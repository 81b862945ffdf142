"""A classifier's output into clean labels."""
