"""The part of an image on which its model is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.sampling import (
    MOST_SAMPLE_PIXELS,
    SAMPLE_PIXELS,
    Windows,
    window_coordinates,
    window_shape,
)


@dataclass(frozen=True, eq=False)
class Sample:
    scene: Scene
    """The whole image, or its windows stacked along the first axis with a masked layer between."""
    seeded: Scene
    """It holds the seeds of the whole image: it is that image, or a line of its seeded pixels."""
    grid: tuple[int, ...]
    """The shape of the whole image."""
    coordinates: tuple[np.ndarray, ...]
    """For each axis, where the sample's pixels lie; they broadcast to `(windows, *window)`."""
    layout: tuple[np.ndarray, ...] | None = None
    """Likewise where they lie in their own images, if the scene was put together from windows."""

    @classmethod
    def whole(cls, scene: Scene, seeded: Scene | None = None) -> "Sample":
        grid = scene.mask.shape
        return cls(scene, seeded or scene, grid, tuple(np.indices(grid, sparse=True)))

    @property
    def places(self) -> np.ndarray:
        """The coordinates, as shape `(ndim, *scene's grid)`."""
        return np.reshape(np.broadcast_arrays(*self.coordinates), (-1, *self.scene.mask.shape))

    def each(self, change: Callable[[Scene], Scene]) -> "Sample":
        return replace(self, scene=change(self.scene), seeded=change(self.seeded))

    def upright(self) -> "Sample":
        """A whole image, turned to a pose of its own, so that a flip cannot change the fit."""
        scene, mask = self.scene, self.scene.mask
        if self.layout or mask.shape != self.grid:
            return self
        values = scene.bands[0][mask]
        weights = mask.astype(np.uint8)
        weights[mask] += values > np.median(values)
        # Whole numbers, so that no rounding has a say.
        leanings = [
            np.moveaxis(weights, axis, 0).sum(axis=(*range(1, mask.ndim),), dtype=np.int64)
            @ np.arange(1 - length, length, 2)
            for axis, length in enumerate(mask.shape)
        ]
        order = np.lexsort((np.abs(leanings), mask.shape))
        flipped = tuple(axis for axis, leaning in enumerate(leanings) if leaning < 0)

        def turned(plane: np.ndarray) -> np.ndarray:
            return np.flip(plane, flipped).transpose(order)

        axes = "".join(scene.geometry.axes[axis] for axis in order)
        geometry = replace(scene.geometry, axes=axes, shape=turned(mask).shape)
        scene = replace(scene.each(turned), geometry=geometry)
        return replace(self, scene=scene, coordinates=tuple(map(turned, self.coordinates)))


def sample_of(scene: Scene, rng: np.random.Generator, pixels: int | None = None) -> Sample:
    """A small scene whole; of a large one, windows from all over that hold about these `pixels`."""
    if scene.mask.size <= MOST_SAMPLE_PIXELS and np.count_nonzero(scene.mask) <= SAMPLE_PIXELS:
        return Sample.whole(scene)
    sides = window_shape(scene.mask.shape)
    windows = Windows.of(scene.bands, scene.mask, sides, rng.random())
    return stacked(scene, windows.corners[windows.chosen(sides, pixels or SAMPLE_PIXELS)], sides)


def stacked(scene: Scene, corners: np.ndarray, sides: tuple[int, ...]) -> Sample:
    """The windows at these corners."""
    grid = scene.mask.shape
    coordinates, within = window_coordinates(corners, (sides[0] + 1, *sides[1:]), grid)
    within[:, -1] = False
    stack = scene.each(lambda plane: plane[coordinates].reshape(-1, *sides[1:]))
    stack.mask[...] &= within.reshape(stack.mask.shape)
    return Sample(stack, scene, grid, coordinates)
