"""Classes learnt from strokes: by how they look, and by where they lie."""
