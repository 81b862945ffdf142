"""`regions`: a photograph into its connected regions."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mrfseg import checks
from mrfseg.components import absorb_small, connected
from mrfseg.errors import InputError
from mrfseg.io.scan import Scan
from mrfseg.jobs.photograph import planes_and_mask
from mrfseg.jobs.regions.pictures import displayed, outlined
from mrfseg.jobs.regions.working_copy import WorkingCopy
from mrfseg.jobs.result import Displayed
from mrfseg.loop import Progress
from mrfseg.resources import check_memory

_MAP_ML_SETTINGS = {"n_labels", "constants", "smoothness", "max_iter", "rng"}
_SETTINGS = {"merge": {"scale"}, "mapml": _MAP_ML_SETTINGS, "mapml-original": _MAP_ML_SETTINGS}
_MIN_SIZE = 100
_BYTES_PER_PIXEL = 56

_Found = tuple[np.ndarray, list[float], bool]
"""Labels, energies, and whether they converged."""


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
    min_size: int = _MIN_SIZE,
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
    labels, energies, converged = (
        _by_merging(planes, mask, **settings)
        if method == "merge"
        else _by_map_ml(planes, mask, min_size, method == "mapml-original", progress, settings)
    )
    labels, count = connected(absorb_small(labels, min_size))
    labels += 1
    return Regions(labels, count, method, energies, converged, planes)


def _by_merging(planes: np.ndarray, mask: np.ndarray | None, scale: float = 1) -> _Found:
    from mrfseg.jobs.regions.merging import MOST_ZOOM, merged_regions

    copy = WorkingCopy(planes, mask, MOST_ZOOM)
    return copy.carried_back(merged_regions(copy.lab, copy.inside, scale)), [], True


def _by_map_ml(
    planes: np.ndarray,
    mask: np.ndarray | None,
    min_size: int,
    original: bool,
    progress: Progress | None,
    settings: dict,
) -> _Found:
    from mrfseg.jobs.regions.mapml import map_ml

    copy = WorkingCopy(planes, mask)
    share = copy.inside.size / planes[0].size
    # The usual minimum holds on the copy too, or a large picture would keep its specks.
    smallest = max(round(share * min_size), min(min_size, _MIN_SIZE))
    found = map_ml(
        copy.lab, copy.inside, smallest, original=original, progress=progress, **settings
    )
    labels = found.labelling.labels
    return copy.carried_back(labels) if share < 1 else labels, found.energies, found.converged


def check_settings(method: str, min_size: int, **settings: object) -> dict:
    """The settings that were given, once each is known to suit the method."""
    checks.one_of("method", method, _SETTINGS)
    checks.whole_number("min_size", min_size, 0)
    given = {name: value for name, value in settings.items() if value is not None}
    for name, value in given.items():
        if name not in _SETTINGS[method]:
            raise InputError(f"{name} is not a setting of the method {method}")
        if name in ("n_labels", "max_iter"):
            checks.whole_number(name, value, 1)
        if name == "constants":
            checks.one_of(name, value, ("calibrated", "paper"))
        if name == "scale" and not checks.is_positive(value):
            raise InputError(f"scale must be a positive number, not {value!r}")
        if name == "smoothness":
            checks.strength(name, value)
    return given
