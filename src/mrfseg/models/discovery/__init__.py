"""Finding an image's classes with no guidance: several proposals, and one judge."""
