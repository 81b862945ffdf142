"""The public functions that work at any size, and the one choice between memory and tiles."""

import os
from collections.abc import Iterable, Iterator
from itertools import repeat
from math import prod
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.checks import whole_number
from mrfseg.errors import InputError, TooLargeError, require_tiles
from mrfseg.io.labelled import unwrapped
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import (
    ChannelAxis,
    ClassCount,
    as_scan,
    channels_last,
    checked_scene,
    real_array,
    stays_unread,
)
from mrfseg.jobs.segment import job
from mrfseg.jobs.segment.methods import untileable
from mrfseg.jobs.segment.pooling import Pool
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Names, Settings
from mrfseg.loop import Progress
from mrfseg.models.model import Model
from mrfseg.resources import shortage

if TYPE_CHECKING:
    from mrfseg.jobs.objects.result import ObjectTable
    from mrfseg.jobs.refine.job import Refinement

Item = TypeVar("Item")
Mask = ArrayLike | Literal["auto"] | None


def segment(
    image: ArrayLike | Scan,
    n_classes: ClassCount | None = None,
    *,
    method: str | None = None,
    class_model: str | None = None,
    beta: float | None = None,
    refit: bool | None = None,
    max_iter: int = 100,
    mask: Mask = None,
    channel_axis: ChannelAxis = ...,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    rng: int | np.random.Generator | None = 0,
    seeds: ArrayLike | Scan | None = None,
    features: str | None = None,
    backbone: str | os.PathLike[str] | None = None,
    class_names: Names | None = None,
    priors: ArrayLike | Scan | None = None,
    model: Model | None = None,
    init: Segmentation | None = None,
    bias_field: bool = False,
    min_size: int = 0,
    start: str = "auto",
    variance: str | float = "auto",
    n_paths: int = 250,
    progress: Progress | None = None,
) -> Segmentation:
    """Label each pixel of a 2-D or 3-D image with one of a few classes.

    Parameters
    ----------
    image : an array of any real type, with an optional channel axis; an xarray; or what `io.read`
        returned. A Dask or Zarr array is labelled tile by tile, and gives lazy results.
    n_classes : a number, or `"auto"`. Seeds, priors or a model imply it.
    method : `"meanfield"` (the default), `"graphcut"`, `"icm"`, `"mesh"`, `"pcvt"` or `"ml"`.
    class_model : `"gaussian"` (the default, usually a mixture for each class) or `"student"`.
    beta : nats per pair of unlike neighbours. Left out, it is estimated.
    refit : whether the classes follow the labels. They do, unless they come from `model`.
        Without a model, `False` gives the algorithms of Flesia et al. as published.
    max_iter : the most iterations.
    mask : shape `grid`. Pixels where it is false get label 0, as NaN and infinite pixels do.
        `"auto"` finds the outline of a sample, and leaves out the air and padding around it.
    channel_axis : needed where the array leaves doubt; `None` says that there are no channels.
    spacing : the size of a pixel along each axis. Nearer neighbours then count for more.
    connectivity : the most axes along which neighbours may differ.
    rng : a seed or a generator, for the starts and the sample.
    seeds : shape `grid`; 0 is unmarked. Their codes become the labels, and marked pixels keep them.
    features : what to learn from the seeds: `"values"`, `"texture"` or `"pretrained"`. Left out,
        the seeds choose between the first two.
    backbone : the name or folder of the network for `"pretrained"`, in place of the default.
    class_names : `{label: name}`, or names in the order of the classes.
    priors : shape `(*grid, K)`, each class's probability before the image is seen.
    model : classes fitted earlier, or built from means and covariances.
    init : the last result for this image, which makes a rerun with more seeds quicker.
    bias_field : fit smooth shading, a gain or an offset, and segment the image without it.
    min_size : regions of fewer pixels are merged into their surroundings.
    start : `"kmeans"`, `"modes"` or `"random"`, for EM from those centres.
    variance : `"class"`, `"shared"`, or a number that fixes it.
    n_paths : the candidates that `"pcvt"` keeps on each diagonal.
    progress : called with the iterations done, and the most that there can be.

    Returns
    -------
    A `Segmentation`, with `labels`, `probabilities`, the fitted `model` and a `summary()`.

    Examples
    --------
    >>> image = np.random.default_rng(0).normal(np.tile(np.arange(64) // 32, (64, 1)), 0.5)
    >>> segment(image, 2).labels[32, [8, 56]]
    array([1, 2], dtype=uint8)
    """
    settings = Settings.of(
        n_classes=n_classes,
        class_names=_names_of(seeds) if class_names is None else class_names,
        model=model,
        features=features,
        backbone=backbone,
        method=method,
        class_model=class_model,
        beta=beta,
        refit=refit,
        max_iter=max_iter,
        connectivity=connectivity,
        start=start,
        variance=variance,
        n_paths=n_paths,
        bias_field=bias_field,
        min_size=min_size,
        rng=rng,
        progress=progress,
    )
    if init is not None and not isinstance(init, Segmentation):
        raise InputError(f"init must be an earlier result of segment, not {type(init).__name__}")
    image, (mask, seeds, priors) = unwrapped(image, mask, seeds, priors)
    scan = as_scan(image, channel_axis, spacing, on_grid=(mask, seeds))
    mask = outlined(scan, mask)
    grid = scan.geometry.shape
    bands = prod(scan.data.shape) // prod(grid)
    each = settings.pixel_bytes(
        len(grid), bands, seeded=seeds is not None, atlas=priors is not None
    )
    obstacle = untileable(settings.method, bias_field, min_size)
    if needs_tiles(scan, prod(grid) * each, f"segmenting an image of shape {grid}", obstacle):
        from mrfseg.tiled import segment as tiled

        return tiled.segment(scan, settings, mask, seeds, priors)
    scene = checked_scene(scan, mask=mask, seeds=seeds, priors=priors).copied()
    return job.segment(scene, settings, last=init)


def fit(
    images: Iterable[ArrayLike | Scan],
    n_classes: ClassCount | None = None,
    *,
    masks: Iterable[Mask] | None = None,
    seeds: Iterable[ArrayLike | Scan | None] | None = None,
    priors: Iterable[ArrayLike | Scan] | None = None,
    channel_axis: ChannelAxis = ...,
    spacing: ArrayLike | None = None,
    **options: Any,
) -> Model:
    """Fit one model to several images, so that a label means the same class in all of them.

    Parameters
    ----------
    images : arrays, or what `io.read` returned. They are taken one at a time and only a sample of
        each is kept, so a generator can read them as they are needed.
    n_classes : a number, or `"auto"`. Seeds or priors imply it.
    masks, seeds, priors : one for each image, in the same order. A mask or seeds may be None.
    channel_axis, spacing, options : as `segment` takes them.

    Returns
    -------
    A `Model`, for `segment(image, model=model)`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> dark, bright = rng.normal(10, 1, (64, 64)), rng.normal(20, 1, (64, 64))
    >>> fit([dark, bright], 2).means.round().ravel().tolist()
    [10.0, 20.0]
    """
    pool = Pool(options.get("features"), options.get("backbone"))
    names: dict[int, str] = {}
    each_mask, each_seeds, each_priors = _each(masks), _each(seeds), _each(priors)
    for number, image in enumerate(images, 1):
        try:
            mask, marks, atlas = next(each_mask), next(each_seeds), next(each_priors)
            names |= _names_of(marks) or {}
            image, (mask, marks, atlas) = unwrapped(image, mask, marks, atlas)
            scan = as_scan(image, channel_axis, spacing, on_grid=(mask, marks))
            pool.add(checked_scene(scan, mask=outlined(scan, mask), seeds=marks, priors=atlas))
        except StopIteration:
            raise InputError("there are fewer masks, seeds or priors than images") from None
        except InputError as error:
            raise type(error)(f"image {number}: {error}") from error
    options.setdefault("class_names", names)
    return pool.model(Settings.of(n_classes=n_classes, **options))


def refine(
    probabilities: ArrayLike | Scan,
    image: ArrayLike | Scan | None = None,
    *,
    seeds: ArrayLike | Scan | None = None,
    beta: float | None = None,
    stride: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: ChannelAxis = ...,
    classes: ArrayLike | None = None,
) -> "Refinement":
    """Turn the output of a classifier or a network into clean labels, with nothing to tune.

    Parameters
    ----------
    probabilities : shape `(*grid, K)` on a 2-D or 3-D grid, on any one scale; or one plane of
        foreground probabilities, which gives labels 1 (background) and 2; or a map of labels.
        Pixels that are NaN, or 0 in every class, get label 0. The grid may be coarser than the
        image's. A Dask or Zarr array gives lazy results.
    image : with any channels. Boundaries follow its edges, and coarse probabilities are redrawn
        from its colours.
    seeds : on the image's grid; 0 is unmarked. Marked pixels keep their label.
    beta : the strength of the smoothing. Left out, it is estimated; 0 changes nothing.
    stride : the side of the probabilities' cells, in the image's pixels. Left out, it follows from
        their shape or their blur; 1 takes them as they are.
    mask : on the image's grid. Pixels where it is false get label 0.
    spacing : the pixel size along each axis. What `io.read` returned brings its own.
    channel_axis : the image's. Left out, it is the one that the probabilities lack.
    classes : the label for each plane, from 1, in place of 1, 2, 3 and so on.

    Returns
    -------
    A `Refinement`, with `labels`, `probabilities`, and the `beta` and `stride` that were used.

    Examples
    --------
    >>> probabilities = np.full((3, 3, 2), [0.9, 0.1])
    >>> probabilities[1, 1] = 0.4, 0.6
    >>> refine(probabilities, beta=1).labels[1].tolist()
    [1, 1, 1]
    """
    from mrfseg.jobs.refine import job
    from mrfseg.jobs.refine.inputs import bytes_needed, checked_request

    request, arrays = checked_request(
        probabilities,
        image,
        seeds=seeds,
        beta=beta,
        stride=stride,
        mask=mask,
        spacing=spacing,
        channel_axis=channel_axis,
        classes=classes,
    )
    scans = [Scan(real_array(each, "")) for each in (probabilities, image) if each is not None]
    scan = max(scans, key=lambda scan: stays_unread(scan.data))
    if needs_tiles(scan, bytes_needed(arrays), f"refining a grid of shape {request.grid}"):
        from mrfseg.tiled import refine as tiled

        return tiled.refine(request, arrays, lazily=stays_unread(scan.data))
    return job.refine(request, arrays)


def objects(
    mask: ArrayLike | Scan,
    image: ArrayLike | Scan | None = None,
    *,
    split: bool = False,
    label: int | None = None,
    min_size: int = 0,
    spacing: ArrayLike | None = None,
) -> "ObjectTable":
    """Number the separate things in a 2-D or 3-D mask, and measure each.

    Parameters
    ----------
    mask : booleans or labels. An object is the pixels of one non-zero value that share faces.
        A Dask or Zarr array is measured slab by slab, and gives lazy labels.
    image : gives each band's mean. Its channels may come first or last.
    split : part objects that touch, wherever a neck lies between two wider parts.
    label : keep only the objects of this class.
    min_size : leave out the objects that have fewer pixels.
    spacing : the size of a pixel along each axis, in place of the mask's or the image's own.

    Returns
    -------
    An `Objects`, with `labels` numbered from 1 and a `table` for pandas.

    Examples
    --------
    >>> objects([[1, 1, 0, 1], [0, 1, 0, 0]], spacing=0.5).table["size"]
    array([0.75, 0.25])
    """
    from mrfseg.jobs.objects import job
    from mrfseg.jobs.objects.inputs import checked_inputs

    whole_number("min_size", min_size, 0)
    given = checked_inputs(mask, image, label, spacing)
    grid = given.geometry.shape
    needed = prod(grid) * job.pixel_bytes(given.band_count, split)
    lack = shortage(needed, f"{'splitting' if split else 'numbering'} objects of shape {grid}")
    if lack and split:
        raise TooLargeError(f"{lack}; crop the image, or count them unsplit at any size")
    if split or not (lack or given.is_lazy or prod(grid) > job.MOST_PIXELS):
        return job.objects(given, split, min_size)
    from mrfseg.tiled import objects as tiled

    return tiled.objects(given, min_size)


def needs_tiles(scan: Scan, needed: int, job: str, obstacle: str | None = None) -> bool:
    """Whether the image is lazy, or the bytes that the `job` needs are more than there are.

    If so, an `obstacle` to tiles is raised, as is a lack of the library that runs them.
    """
    lack = None
    if not stays_unread(scan.data) and not (lack := shortage(needed, job)):
        return False
    if obstacle and lack:
        raise TooLargeError(f"{lack}; it cannot be tiled, as {obstacle}")
    if obstacle:
        raise InputError(f"a lazy array is labelled tile by tile, and {obstacle}")
    require_tiles(lack)
    return True


def outlined(scan: Scan, mask: Mask) -> ArrayLike | None:
    """The mask, with "auto" replaced by the outline of the sample."""
    if not isinstance(mask, str):
        return mask
    if mask != "auto":
        raise InputError(f'mask must be an array or "auto", not {mask!r}')
    from mrfseg.jobs.segment.outline import sample_outline

    pixels = channels_last(scan)[0]
    if scan.mask is not None and not stays_unread(pixels):
        pixels = np.ma.masked_array(pixels, np.broadcast_to(~scan.mask[..., None], pixels.shape))
    return sample_outline(pixels, scan.spacing)


def _names_of(seeds: ArrayLike | Scan | None) -> dict[int, str] | None:
    return seeds.class_names if isinstance(seeds, Scan) else None


def _each(given: Iterable[Item] | None) -> Iterator[Item | None]:
    return repeat(None) if given is None else iter(given)
