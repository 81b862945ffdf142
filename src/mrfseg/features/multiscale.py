"""Intensity, edges, ridges and texture at several scales, for 2-D and 3-D images.

Each scale is worked out on a lattice as coarse as it allows, so all of them together cost little
more than the finest two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np

from mrfseg.features.curvature import edges_and_ridges
from mrfseg.features.filters import blur, blur_radius
from mrfseg.features.layers import Layer, Window, whole
from mrfseg.resources import in_parallel

MOST_COMPONENTS = 20
_SHAPED_COMPONENTS = 3
"""How many of the components have their edges and ridges measured."""
_SIGMAS = {2: (0.8, 1.6, 3.2, 6.4, 12.8, 25.6), 3: (0.8, 1.6, 3.2, 6.4)}
_SAMPLES_PER_SIGMA = 1.5
_POOLED_SCALES, _POOLING = 3, 4.0
"""Texture is the strength of edges and ridges at the finest scales, over a window so much wider."""
_FARTHEST = 50.0
"""In standard deviations. A hot pixel beyond this would only spoil its neighbours' features."""


class _Scale(NamedTuple):
    sigma: float
    """In pixels of the finest axis."""
    step: np.ndarray
    """The lattice's, in pixels along each axis."""


class _Smooth(NamedTuple):
    """Planes on a scale's lattice, from sample `start` on."""

    planes: np.ndarray
    cover: np.ndarray | None
    """The weight of the unmasked pixels behind each sample."""
    scale: _Scale
    start: np.ndarray

    def layer(self) -> Layer:
        step = self.scale.step
        return Layer(self.planes, tuple((self.start * step).tolist()), tuple(step.tolist()))

    def within(self, window: Window, margin: np.ndarray | int, lattice: np.ndarray) -> "_Smooth":
        """The samples that span the window and a margin, from a point of the lattice on."""
        step = self.scale.step
        low = np.array([side.start for side in window]) - margin
        low = np.maximum(low // lattice * lattice // step - self.start, 0)
        high = -(-(np.array([side.stop - 1 for side in window]) + margin) // step) + 1 - self.start
        box = tuple(map(slice, low, high))
        cover = None if self.cover is None else self.cover[box]
        return _Smooth(
            np.ascontiguousarray(self.planes[:, *box]), cover, self.scale, self.start + low
        )


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Turns an image's bands into features. It is plain data, so that a model can save it.

    >>> image = np.random.default_rng(0).random((40, 60))
    >>> layers = FilterBank.for_pixels(image.reshape(1, -1), (1, 1)).layers([image])
    >>> from mrfseg.features.layers import in_window
    >>> in_window(layers, np.s_[0:8, 10:30]).shape[1:]
    (8, 20)
    """

    centre: np.ndarray
    """Shape `(C,)`: it is taken from the bands, before they are projected."""
    projection: np.ndarray
    """Shape `(P, C)`: the principal components, each scaled to a standard deviation near 1."""
    aspect: np.ndarray
    """The size of a pixel along each axis, over the smallest."""

    @classmethod
    def for_pixels(cls, pixels: np.ndarray, spacing: Sequence[float]) -> "FilterBank":
        """The bank for an image with this spacing, from a sample `(C, n)` of its pixels."""
        low, high = np.quantile(pixels, [0.002, 0.998], axis=1, keepdims=True)
        pixels = np.where(high > low, np.clip(pixels, low, high), pixels)
        centre, deviation = pixels.mean(axis=1), pixels.std(axis=1)
        deviation[np.ptp(pixels, axis=1) == 0] = np.inf
        standard = (pixels - centre[:, None]) / deviation[:, None]
        variances, axes = np.linalg.eigh(standard @ standard.T / pixels.shape[1])
        count = np.clip(np.count_nonzero(variances > 1e-6 * variances[-1]), 1, MOST_COMPONENTS)
        axes = axes.T[::-1][:count] / np.sqrt(variances[::-1][:count, None] + 1e-30)
        axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        return cls(centre, axes / deviation, np.divide(spacing, min(spacing)))

    def around(self, window: Window, shape: Sequence[int]) -> Window:
        """The part of an image of this shape on which the features in `window` depend.

        Cut out and given to `layers`, it gives the same features there as the whole image does.
        """
        scales = self._scales()
        reach, blurred = np.zeros(len(shape), int), np.zeros(len(shape), int)
        for index, (finer, scale) in enumerate(pairwise(scales)):
            blurred = blurred + self._blur_reach(finer, scale)
            reach = np.maximum(reach, blurred + self._margin(index, scale))
        lattice = np.max([scale.step for scale in (scales[-1], self._pool(_POOLED_SCALES))], axis=0)
        return tuple(
            slice(max((side.start - far) // step * step, 0), min(side.stop + far, size))
            for side, far, step, size in zip(
                window, reach.tolist(), lattice.tolist(), shape, strict=True
            )
        )

    def layers(
        self,
        bands: Sequence[np.ndarray],
        mask: np.ndarray | None = None,
        window: Window | None = None,
    ) -> list[Layer]:
        """The features of the bands, to be read anywhere in `window` (by default, everywhere).

        The first layer holds the components themselves. Masked pixels have no effect on any other.
        """
        window = window or whole(bands[0].shape)
        outer = self.around(window, bands[0].shape)
        inside = None if mask is None or mask[outer].all() else mask[outer]
        components = self._components([band[outer] for band in bands], inside)
        scales = self._scales()
        corner = np.array([side.start for side in outer])
        cover = None if inside is None else inside.astype(np.float32)

        def of_components(first: int) -> list[Layer]:
            """Each of the leading components is a task, and the rest together are one more."""
            shaped = first < _SHAPED_COMPONENTS
            planes = components[first : first + 1 if shaped else None]
            smooth = _Smooth(planes, cover, scales[0], corner)
            found = []
            for index, scale in enumerate(scales[1:]):
                smooth = self._blurred(smooth, scale)
                found.append(smooth.within(window, 0, scale.step).layer())
                if shaped:
                    found += self._shapes(smooth, index, window, textured=first == 0)
            return found

        tasks = range(min(len(components), _SHAPED_COMPONENTS + 1))
        raw = _Smooth(components, None, scales[0], corner).within(window, 0, scales[0].step)
        return [raw.layer(), *(one for part in in_parallel(of_components, tasks) for one in part)]

    def _components(self, bands: Sequence[np.ndarray], mask: np.ndarray | None) -> np.ndarray:
        components = np.empty((len(self.projection), *bands[0].shape), np.float32)
        rows = max((1 << 17) // (bands[0][0].size * len(bands)), 1)
        for start in range(0, len(bands[0]), rows):
            # In float64, as an image may vary little about a large value.
            block = np.array([band[start : start + rows] for band in bands], float)
            block -= self.centre.reshape(-1, *[1] * bands[0].ndim)
            if mask is not None:
                block[:, ~mask[start : start + rows]] = 0
            projected = np.einsum("pc,c...->p...", self.projection, block, optimize=len(bands) > 1)
            components[:, start : start + rows] = np.clip(projected, -_FARTHEST, _FARTHEST)
        return components

    def _shapes(
        self, smooth: _Smooth, index: int, window: Window, textured: bool
    ) -> Iterator[Layer]:
        """One component's edges and ridges at a scale; and, if it is fine, their local strength."""
        scale, pool = smooth.scale, self._pool(index + 1)
        pooled = textured and index < _POOLED_SCALES
        if pooled:
            near = smooth.within(window, self._margin(index, scale), pool.step)
        else:
            near = smooth.within(window, scale.step, scale.step)
        planes = np.empty((1 + len(window), *near.planes.shape[1:]), np.float32)
        edges_and_ridges(near.planes[0], scale.sigma / (scale.step * self.aspect), planes)
        yield near._replace(planes=planes).within(window, 0, scale.step).layer()
        if pooled:
            texture = self._blurred(near._replace(planes=np.abs(planes)), pool)
            yield texture.within(window, 0, pool.step).layer()

    def _scales(self) -> list[_Scale]:
        return [self._scale(sigma) for sigma in (0, *_SIGMAS[len(self.aspect)])]

    def _scale(self, sigma: float) -> _Scale:
        widest = np.maximum(sigma / self.aspect / _SAMPLES_PER_SIGMA, 1)
        return _Scale(sigma, 2 ** np.log2(widest).astype(int))

    def _pool(self, number: int) -> _Scale:
        return self._scale(_POOLING * _SIGMAS[2][number - 1])

    def _widths(self, finer: _Scale, coarser: _Scale) -> list[float]:
        """The sigmas, in samples of the finer scale, that take it to the coarser."""
        return (sqrt(coarser.sigma**2 - finer.sigma**2) / (finer.step * self.aspect)).tolist()

    def _blur_reach(self, finer: _Scale, coarser: _Scale) -> np.ndarray:
        return np.array([blur_radius(width) for width in self._widths(finer, coarser)]) * finer.step

    def _margin(self, index: int, scale: _Scale) -> np.ndarray:
        """How far from a pixel its features read a scale's smooth image."""
        if index >= _POOLED_SCALES:
            return 2 * scale.step
        pool = self._pool(index + 1)
        return scale.step + self._blur_reach(scale, pool) + pool.step

    def _blurred(self, smooth: _Smooth, scale: _Scale) -> _Smooth:
        """At a coarser scale, as the mean of the unmasked pixels alone."""
        widths, steps = self._widths(smooth.scale, scale), scale.step // smooth.scale.step
        planes, cover = smooth.planes, smooth.cover
        if cover is None:
            planes = blur(planes, widths, steps.tolist(), "symmetric")
        else:
            planes = blur(planes * cover, widths, steps.tolist(), "symmetric")
            cover = blur(cover, widths, steps.tolist(), "symmetric")
            planes /= np.maximum(cover, np.float32(1e-20))
        return _Smooth(planes, cover, scale, smooth.start // steps)
