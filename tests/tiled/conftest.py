from tests.tiled.small import small_tiles  # noqa: F401
