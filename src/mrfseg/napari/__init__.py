"""The napari plugin. It turns layers into arrays and back, and holds no algorithm."""
