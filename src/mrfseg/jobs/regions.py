"""`regions`: a photograph into its connected regions."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.components import absorb_small, connected
from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs.display import Displayed
from mrfseg.jobs.loop import Progress
from mrfseg.jobs.photograph import planes_and_mask
from mrfseg.photo.colour import exposed
from mrfseg.photo.pictures import displayed, outlined
from mrfseg.resources import check_memory

_SETTINGS = {
    "merge": {"scale"},
    "mapml": {"n_labels", "constants", "smoothness", "max_iter", "rng"},
    "mapml-original": {"n_labels", "constants", "smoothness", "max_iter", "rng"},
}
_BYTES_PER_PIXEL = 56


@dataclass(frozen=True, eq=False)
class Regions(Displayed):
    """Row `i` of `sizes`, `centres` and `means` describes label `i + 1`."""

    labels: np.ndarray
    """Shape `(height, width)`, int32: connected regions from 1 in scan order, 0 where masked."""
    count: int
    method: str
    energies: list[float]
    """After each iteration of a MAP-ML method. Merging has none."""
    converged: bool
    _planes: np.ndarray = field(repr=False)

    @cached_property
    def sizes(self) -> np.ndarray:
        """In pixels."""
        return self._totals(None)

    @cached_property
    def centres(self) -> np.ndarray:
        """Shape `(count, 2)`: the mean row and column."""
        places = np.broadcast_arrays(*np.indices(self.labels.shape, sparse=True))
        return np.stack([self._totals(place.ravel()) / self.sizes for place in places], 1)

    @cached_property
    def means(self) -> np.ndarray:
        """Shape `(count, 3)`, or `(count, 1)` for grey: the mean colour in the image's units."""
        return np.stack([self._totals(plane.ravel()) / self.sizes for plane in self._planes], 1)

    def overlay(self) -> np.ndarray:
        """The image as 8-bit RGB, with the boundaries drawn in yellow."""
        return outlined(displayed(self._planes, self._planes), self.labels)

    def mean_picture(self) -> np.ndarray:
        """8-bit RGB, with each region in its mean colour and masked pixels black."""
        colours = displayed(self.means.T, self._planes)
        return np.pad(colours, ((1, 0), (0, 0)))[self.labels]

    def _totals(self, values: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.labels.ravel(), values)[1:]


def regions(
    image: ArrayLike | Scan,
    method: str | None = None,
    *,
    scale: float | None = None,
    min_size: int = 100,
    mask: np.ndarray | None = None,
    n_labels: int | None = None,
    constants: str | None = None,
    smoothness: float | None = None,
    max_iter: int | None = None,
    rng: int | np.random.Generator | None = None,
    progress: Progress | None = None,
) -> Regions:
    """Divide a photograph into connected regions.

    `image` is `(height, width)`, or has 1 (grey), 2 (grey, alpha), 3 (RGB) or 4 (RGBA) channels
    last, of any real dtype and range; or it is what `io.read` returned. Pixels get label 0 if they
    are transparent, not finite, or false in `mask`. A region under `min_size` pixels joins a
    neighbour.

    `method` is one of:

    - "merge", the default. `scale` (1) makes regions finer or coarser, at any resolution alike.
    - "mapml", of Karande and Kshirsagar, or "mapml-original", of Chen et al. They start from
      `n_labels` (10) k-means clusters, seeded by `rng`, and run at most `max_iter` iterations.
      `constants` is "calibrated" or "paper", and `smoothness` replaces its factor c.

    >>> picture = np.zeros((60, 80, 3))
    >>> picture[:, 30:] = 0.9, 0.4, 0.1
    >>> regions(picture).sizes.tolist()
    [1800, 3000]
    """
    method = method or "merge"
    settings = check_settings(
        method,
        min_size,
        scale=scale,
        n_labels=n_labels,
        constants=constants,
        smoothness=smoothness,
        max_iter=max_iter,
        rng=rng,
    )
    planes, mask = planes_and_mask(image, mask, "regions")
    _, height, width = planes.shape
    needed = _BYTES_PER_PIXEL * height * width - planes.nbytes
    check_memory(needed, f"a picture of {height} x {width}")
    picture = exposed(planes, mask)
    energies: list[float] = []
    converged = True
    if method == "merge":
        from mrfseg.photo.merging import merged_regions

        labels = absorb_small(merged_regions(picture, mask, scale or 1), min_size)
    else:
        from mrfseg.jobs.mapml import map_ml

        original = method == "mapml-original"
        outcome = map_ml(picture, mask, min_size, original=original, progress=progress, **settings)
        labels, energies, converged = outcome.labelling.labels, outcome.energies, outcome.converged
    labels, count = connected(labels)
    labels += 1
    return Regions(labels, count, method, energies, converged, planes)


def check_settings(method: str, min_size: int, **settings: object) -> dict:
    """The settings that were given, once each is known to suit the method."""
    if method not in _SETTINGS:
        raise InputError(f"method must be one of {', '.join(_SETTINGS)}, not {method!r}")
    if not isinstance(min_size, Integral) or min_size < 0:
        raise InputError(f"min_size must be a whole number of pixels, not {min_size!r}")
    given = {name: value for name, value in settings.items() if value is not None}
    for name, value in given.items():
        if name not in _SETTINGS[method]:
            raise InputError(f"{name} is not a setting of the method {method}")
        number = float(value) if isinstance(value, Real) else -1
        if name in ("n_labels", "max_iter") and not (isinstance(value, Integral) and number > 0):
            raise InputError(f"{name} must be a positive whole number, not {value!r}")
        if name == "scale" and not 0 < number < inf:
            raise InputError(f"scale must be a positive number, not {value!r}")
        if name == "smoothness" and not 0 <= number < inf:
            raise InputError(f"smoothness must be 0 or more, not {value!r}")
        if name == "constants" and value not in ("calibrated", "paper"):
            raise InputError(f"constants must be 'calibrated' or 'paper', not {value!r}")
    return given
