"""An image into a few classes."""
