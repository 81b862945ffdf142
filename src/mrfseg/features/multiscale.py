"""Intensity, edges, ridges and texture at several scales, for 2-D and 3-D images.

Each scale is worked out on a lattice as coarse as it allows, so all of them together cost little
more than the finest two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, product
from math import sqrt
from typing import NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.features.curvature import edges_and_ridges
from mrfseg.features.filters import blur, blur_radius
from mrfseg.features.layers import Layer
from mrfseg.features.pca import PrincipalAxes
from mrfseg.io.windows import Window
from mrfseg.resources import in_parallel
from mrfseg.windows import corner_of, grown, relative, whole

MOST_COMPONENTS = 20
SHAPED_COMPONENTS = 3
"""How many of the components have their edges and ridges measured."""
_SIGMAS = (0.8, 1.6, 3.2, 6.4, 12.8, 25.6)
_SCALES_IN_VOLUMES, _THICK_SLICES = 4, 3.0
"""Volumes have fewer scales, which keeps their tiles small, unless their slices are this thick."""
_SAMPLES_PER_SIGMA = 1.5
_POOLING = 4.0
"""Texture is the strength of edges and ridges at the finer half of the scales, over a window so
many times wider."""
_CLIP_DEVIATIONS = 50.0
"""A hot pixel beyond this would only spoil its neighbours' features."""


class _Scale(NamedTuple):
    sigma: float
    """In pixels of the finest axis."""
    step: np.ndarray
    """The lattice's, in pixels along each axis."""


class _Level(NamedTuple):
    """One level of the Gaussian pyramid: planes on its scale's lattice, from sample `start` on."""

    planes: np.ndarray
    cover: np.ndarray | None
    """The weight of the unmasked pixels behind each sample."""
    scale: _Scale
    start: np.ndarray

    def layer(self) -> Layer:
        step = self.scale.step
        return Layer(self.planes, tuple((self.start * step).tolist()), tuple(step.tolist()))

    def within(self, window: Window, margin: np.ndarray | int, lattice: np.ndarray) -> "_Level":
        """The samples that span the window and a margin, from a point of the lattice on."""
        step = self.scale.step
        low = np.array(corner_of(window)) - margin
        low = np.maximum(low // lattice * lattice // step - self.start, 0)
        high = -(-(np.array([side.stop - 1 for side in window]) + margin) // step) + 1 - self.start
        box = tuple(map(slice, low, high))
        cover = None if self.cover is None else self.cover[box]
        return _Level(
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
    n_scales: int

    def __post_init__(self) -> None:
        arrays = self.centre, self.projection, self.aspect
        sound = (
            all(np.isfinite(array).all() for array in arrays)
            and self.projection.shape[1:] == self.centre.shape
            and 0 < len(self.projection) <= MOST_COMPONENTS
            and self.aspect.shape in ((2,), (3,))
            and self.aspect.min() == 1
            and self.n_scales in (_SCALES_IN_VOLUMES, len(_SIGMAS))
        )
        if not sound:
            raise InputError("its filters do not fit together")

    @classmethod
    def for_pixels(cls, pixels: np.ndarray, spacing: Sequence[float]) -> "FilterBank":
        """The bank for an image with this spacing, from a sample `(C, n)` of its pixels."""
        low, high = np.quantile(pixels, [0.002, 0.998], axis=1, keepdims=True)
        pixels = np.where(high > low, np.clip(pixels, low, high), pixels)
        centre, deviation = pixels.mean(axis=1), pixels.std(axis=1)
        deviation[np.ptp(pixels, axis=1) == 0] = np.inf
        standard = (pixels - centre[:, None]) / deviation[:, None]
        _, axes, variances = PrincipalAxes.of(standard, MOST_COMPONENTS)
        count = max(np.count_nonzero(variances > 1e-6 * variances[0]), 1)
        axes = axes[:count] / np.sqrt(variances[:count, None] + 1e-30)
        axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        aspect = np.divide(spacing, min(spacing))
        solid = len(aspect) == 3 and aspect.max() < _THICK_SLICES
        return cls(centre, axes / deviation, aspect, _SCALES_IN_VOLUMES if solid else len(_SIGMAS))

    @property
    def n_features(self) -> int:
        components = len(self.projection)
        shaped = min(components, SHAPED_COMPONENTS) * self.n_scales + self.n_scales // 2
        return components * (1 + self.n_scales) + shaped * (1 + len(self.aspect))

    @property
    def reach(self) -> tuple[int, ...]:
        """The halo along each axis that gives a tile the same features as its whole image."""
        blurred = reach = np.zeros(len(self.aspect), int)
        for index, (finer, scale) in enumerate(pairwise(self._scales())):
            blurred = blurred + self._blur_reach(finer, scale)
            reach = np.maximum(reach, blurred + self._margin(index, scale))
        return tuple((reach + self._scales()[-1].step - 1).tolist())

    def layers(
        self,
        bands: Sequence[np.ndarray],
        mask: np.ndarray | None = None,
        window: Window | None = None,
        corner: Sequence[int] | None = None,
    ) -> list[Layer]:
        """The features of the bands, to be read anywhere in `window` (by default, everywhere).

        The bands may be a tile that begins at `corner` of its image. The window and the layers
        count pixels as that image does. The first layers hold the components, as they are and then
        at each scale. Masked pixels have no effect on any other.
        """
        scales, given = self._scales(), whole(bands[0].shape, corner)
        window = window or given
        # All lattices begin at the first pixel of the image, and so at multiples of the coarsest.
        used = tuple(
            slice(-(-side.start // step) * step, side.stop)
            for side, step in zip(
                grown(window, self.reach, given), scales[-1].step.tolist(), strict=True
            )
        )
        outer = relative(used, corner_of(given))
        inside = None if mask is None or mask[outer].all() else mask[outer]
        components = self._components([band[outer] for band in bands], inside)
        cover = None if inside is None else inside.astype(np.float32)

        smooth = [_Level(components, cover, scales[0], np.array(corner_of(used)))]
        for scale in scales[1:]:
            smooth.append(self._blurred(smooth[-1], scale))
        tasks = product(range(len(scales) - 1), range(min(len(components), SHAPED_COMPONENTS)))
        shapes = in_parallel(
            lambda task: self._derivatives(smooth[task[0] + 1], *task, window), [*tasks]
        )
        values = [level.within(window, 0, level.scale.step).layer() for level in smooth]
        return [*values, *chain(*shapes)]

    def noise_gain(self) -> float:
        """The standard deviation in the second layer, where the first is white noise with 1."""
        impulse = np.pad(np.ones([1] * len(self.aspect)), 4)
        return float(np.linalg.norm(blur(impulse, self._widths(*self._scales()[:2]))))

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
            components[:, start : start + rows] = np.clip(
                projected, -_CLIP_DEVIATIONS, _CLIP_DEVIATIONS
            )
        return components

    def _derivatives(
        self, smooth: _Level, index: int, component: int, window: Window
    ) -> list[Layer]:
        """One component's edges and ridges at a scale; and, if it is fine, their local strength."""
        smooth = smooth._replace(planes=smooth.planes[component : component + 1])
        scale, pool = smooth.scale, self._pool(index)
        pooled = component == 0 and index < self.n_scales // 2
        if pooled:
            near = smooth.within(window, self._margin(index, scale), pool.step)
        else:
            near = smooth.within(window, scale.step, scale.step)
        planes = np.empty((1 + len(window), *near.planes.shape[1:]), np.float32)
        edges_and_ridges(near.planes[0], scale.sigma / (scale.step * self.aspect), planes)
        found = [near._replace(planes=planes)]
        if pooled:
            found.append(self._blurred(near._replace(planes=np.abs(planes)), pool))
        return [each.within(window, 0, each.scale.step).layer() for each in found]

    def _scales(self) -> list[_Scale]:
        return [self._scale(sigma) for sigma in (0, *_SIGMAS[: self.n_scales])]

    def _scale(self, sigma: float) -> _Scale:
        widest = np.maximum(sigma / self.aspect / _SAMPLES_PER_SIGMA, 1)
        return _Scale(sigma, 2 ** np.log2(widest).astype(int))

    def _pool(self, index: int) -> _Scale:
        return self._scale(_POOLING * _SIGMAS[index])

    def _widths(self, finer: _Scale, coarser: _Scale) -> list[float]:
        """The sigmas, in samples of the finer scale, that take it to the coarser."""
        return (sqrt(coarser.sigma**2 - finer.sigma**2) / (finer.step * self.aspect)).tolist()

    def _blur_reach(self, finer: _Scale, coarser: _Scale) -> np.ndarray:
        return np.array([blur_radius(width) for width in self._widths(finer, coarser)]) * finer.step

    def _margin(self, index: int, scale: _Scale) -> np.ndarray:
        """How far from a pixel its features read a scale's smooth image."""
        if index >= self.n_scales // 2:
            return 2 * scale.step
        pool = self._pool(index)
        return scale.step + self._blur_reach(scale, pool) + pool.step

    def _blurred(self, smooth: _Level, scale: _Scale) -> _Level:
        """Blur a level to a coarser scale, from its unmasked pixels alone."""
        widths, steps = self._widths(smooth.scale, scale), scale.step // smooth.scale.step
        planes, cover = smooth.planes, smooth.cover
        if cover is None:
            planes = blur(planes, widths, steps.tolist(), "symmetric")
        else:
            planes = blur(planes * cover, widths, steps.tolist(), "symmetric")
            cover = blur(cover, widths, steps.tolist(), "symmetric")
            # Exactly 1, so that a tile with nothing masked has the same bits as its image.
            cover[cover > 0.9999] = 1
            planes /= np.maximum(cover, np.float32(1e-20))
        return _Level(planes, cover, scale, smooth.start // steps)
