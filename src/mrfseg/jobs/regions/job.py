"""`regions`: a photograph or a scene into its connected regions."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.components import absorb_small, connected
from mrfseg.features.colour import displayed
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import ChannelAxis
from mrfseg.jobs.measure import measure
from mrfseg.jobs.regions.inputs import check_settings, checked_picture, chosen_method
from mrfseg.jobs.regions.merging import MOST_ZOOM, merged_regions
from mrfseg.jobs.regions.pictures import outlined
from mrfseg.jobs.regions.scenes import uniform_regions
from mrfseg.jobs.regions.working_copy import WorkingCopy
from mrfseg.jobs.result import Result
from mrfseg.loop import Progress
from mrfseg.resources import check_memory, serial_blas

_PHOTOGRAPH_MIN_SIZE = 100
_PHOTOGRAPH_BYTES_PER_PIXEL = 44
_SCENE_BYTES_PER_PIXEL, _SCENE_BYTES_PER_VALUE = 64, 12


@dataclass(eq=False, repr=False, kw_only=True)
class Regions(Result):
    """Connected regions, from 1 in scan order. Row `i` of each array describes label `i + 1`."""

    method: str
    energies: list[float]
    """After each iteration of a MAP-ML method. The others have none."""
    converged: bool

    @property
    def count(self) -> int:
        return len(self.classes)

    @property
    def sizes(self) -> np.ndarray:
        """In pixels."""
        return self.counts

    @cached_property
    def centres(self) -> np.ndarray:
        """Shape `(count, 2)`: the mean row and column."""
        places = np.broadcast_arrays(*np.indices(self.labels.shape, sparse=True))
        return measure(self.labels, self.classes, list(places), self.scene.geometry).means

    @property
    def means(self) -> np.ndarray:
        """Shape `(count, bands)`: the mean of each band, in the image's units."""
        return self.measurements.means

    @property
    def deviations(self) -> np.ndarray:
        """Shape `(count, bands)`: the standard deviation of each band."""
        return self.measurements.deviations

    def overlay(self) -> np.ndarray:
        """The image as 8-bit RGB, with the boundaries drawn in yellow."""
        planes = np.array(self.scene.bands)
        return outlined(displayed(planes, planes), self.labels)

    def mean_picture(self) -> np.ndarray:
        """8-bit RGB, with each region in its mean colour and masked pixels black."""
        colours = displayed(self.means.T, np.array(self.scene.bands))
        return np.pad(colours, ((1, 0), (0, 0)))[self.labels]

    def __repr__(self) -> str:
        return f"Regions(shape={self.labels.shape}, count={self.count}, method={self.method!r})"


@serial_blas
def regions(
    image: ArrayLike | Scan,
    method: str | None = None,
    *,
    scale: float | None = None,
    size: float | None = None,
    min_size: int | None = None,
    features: str | None = None,
    backbone: str | Path | None = None,
    mask: np.ndarray | None = None,
    channel_axis: ChannelAxis = ...,
    n_labels: int | None = None,
    constants: str | None = None,
    smoothness: float | None = None,
    max_iter: int | None = None,
    rng: int | np.random.Generator | None = None,
    progress: Progress | None = None,
) -> Regions:
    """Divide a photograph, or a scene of any bands, into connected regions.

    Parameters
    ----------
    image : shape `(height, width)` or `(height, width, bands)`, of any real dtype and range; or
        what `io.read` returned. A second or fourth band that is constant, or mostly opaque, is
        alpha. Pixels that are transparent or not finite get label 0.
    method : "merge" outlines a grey or RGB photograph about as a person would. "scene" finds
        uniform regions in any bands, at full resolution. "mapml" is Karande and Kshirsagar's
        algorithm, and "mapml-original" is Chen et al.'s. Left out, it is "scene" for a
        georeferenced file, for other than 1 or 3 bands, with `size`, or if "merge" finds only one
        region.
    scale : for "merge" and "scene". Below 1 gives finer regions, and above 1 coarser ones.
    size : for "scene", in place of `scale`: the regions' mean area, in pixels.
    min_size : regions of fewer pixels join a neighbour. Left out, it is 100, or 0 for "scene".
    features : for "merge". With "pretrained", a vision transformer helps to tell what belongs
        together; it is downloaded on first use.
    backbone : the name or folder of that model, in place of `facebook/dinov2-small`.
    mask : shape `(height, width)`. Pixels where it is false get label 0.
    channel_axis : the axis of bands in a bare array, if it is not the last.
    n_labels : for MAP-ML, the k-means clusters to start from (10).
    constants : for MAP-ML, "calibrated" or "paper".
    smoothness : for MAP-ML, the factor c in place of that of `constants`.
    max_iter : for MAP-ML, the most iterations (20).
    rng : for MAP-ML, the seed of k-means.
    progress : for MAP-ML, called after each iteration with its number and the limit.

    Returns
    -------
    Regions
        The labels, with each region's size, centre and band statistics.

    Examples
    --------
    >>> picture = np.zeros((60, 80, 3))
    >>> picture[:, 30:] = 0.9, 0.4, 0.1
    >>> regions(picture).sizes.tolist()
    [1800, 3000]
    """
    settings = check_settings(
        method,
        min_size,
        scale=scale,
        size=size,
        features=features,
        backbone=backbone,
        n_labels=n_labels,
        constants=constants,
        smoothness=smoothness,
        max_iter=max_iter,
        rng=rng,
    )
    may_fall_back = method is None and not settings
    picture = checked_picture(image, mask, channel_axis)
    method, planes, mask = chosen_method(method, picture, settings), picture.planes, picture.mask
    bands, height, width = planes.shape
    pixel_bytes = _PHOTOGRAPH_BYTES_PER_PIXEL
    if method == "scene":
        pixel_bytes = _SCENE_BYTES_PER_PIXEL + _SCENE_BYTES_PER_VALUE * bands
    check_memory(pixel_bytes * height * width, f"a picture of {height} x {width}")
    if min_size is None:
        min_size = 0 if method == "scene" else _PHOTOGRAPH_MIN_SIZE

    energies: list[float] = []
    converged = True
    if method == "scene":
        labels = uniform_regions(planes, mask, **settings)
    elif method == "merge":
        labels = _by_merging(planes, mask, **settings)
        # To the photograph's cues, a map or a mosaic full of small things is one texture.
        if may_fall_back and labels.max() == 0:
            method, labels = "scene", uniform_regions(planes, mask)
    else:
        labels, energies, converged = _by_map_ml(
            planes, mask, min_size, method == "mapml-original", progress, settings
        )
    labels, count = connected(absorb_small(labels, min_size) if min_size > 1 else labels)
    labels += 1
    return Regions(
        labels=labels,
        classes=np.arange(1, count + 1),
        scene=picture.scene,
        method=method,
        energies=energies,
        converged=converged,
    )


def _by_merging(
    planes: np.ndarray,
    mask: np.ndarray | None,
    scale: float = 1,
    features: str | None = None,
    backbone: str | Path | None = None,
) -> np.ndarray:
    patches = None
    if features:
        from mrfseg.features.pretrained import load_backbone, patch_features

        patches = patch_features(planes, load_backbone(backbone), mask=mask).values
    copy = WorkingCopy(planes, mask, MOST_ZOOM)
    return copy.carried_back(merged_regions(copy.lab, copy.inside, scale, patches))


def _by_map_ml(
    planes: np.ndarray,
    mask: np.ndarray | None,
    min_size: int,
    original: bool,
    progress: Progress | None,
    settings: dict,
) -> tuple[np.ndarray, list[float], bool]:
    """The labels, the energy after each iteration, and whether they converged."""
    from mrfseg.jobs.regions.mapml import map_ml

    copy = WorkingCopy(planes, mask)
    share = copy.inside.size / planes[0].size
    # The usual minimum holds on the copy too, or a large picture would keep its specks.
    smallest = max(round(share * min_size), min(min_size, _PHOTOGRAPH_MIN_SIZE))
    found = map_ml(
        copy.lab, copy.inside, smallest, original=original, progress=progress, **settings
    )
    labels = found.labelling.labels
    return copy.carried_back(labels) if share < 1 else labels, found.energies, found.converged
