"""Objects from strokes or a box."""
