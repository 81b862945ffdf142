"""`segment`: from an image to labels."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.grid import neighbour_offsets
from mrfseg.io.scan import Scan
from mrfseg.jobs import inputs
from mrfseg.jobs.inputs import USUAL_CLASSES, ChannelAxis, ClassCount, Scene
from mrfseg.jobs.sampling import SAMPLE_PIXELS, Sample, sample_of
from mrfseg.jobs.segment import guidance
from mrfseg.jobs.segment.aside import SetAside
from mrfseg.jobs.segment.fit import Fit, corrected, fit_model
from mrfseg.jobs.segment.passes import Learning, Pass, run_pass
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings, settings_for
from mrfseg.loop import Progress
from mrfseg.models.model import Model
from mrfseg.resources import check_memory

NOTHING_LEFT = "no pixel is left to segment: all are masked, NaN or infinite"
_BYTES_PER_CLASS, _BYTES_PER_BAND, _OTHER_BYTES = 12, 4, 24  # For each pixel.
_RERUN_PIXELS = SAMPLE_PIXELS // 8


def segment(
    image: ArrayLike | Scan,
    n_classes: ClassCount | None = None,
    *,
    method: str | None = None,
    class_model: str | None = None,
    beta: float | None = None,
    refit: bool | None = None,
    max_iter: int = 100,
    mask: ArrayLike | None = None,
    channel_axis: ChannelAxis = ...,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    rng: int | np.random.Generator | None = 0,
    seeds: ArrayLike | Scan | None = None,
    class_names: Mapping[int, str] | Sequence[str] | None = None,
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
    image : an array of any real type, with an optional channel axis; or what `io.read` returned.
        A Dask or Zarr array is labelled tile by tile, and gives lazy results.
    n_classes : a number, or `"auto"`. Seeds, priors or a model imply it.
    method : `"meanfield"` (the default), `"graphcut"`, `"icm"`, `"mesh"`, `"pcvt"` or `"ml"`.
    class_model : `"gaussian"` (the default), or `"student"` for noise with heavy tails.
    beta : nats per pair of unlike neighbours. Left out, it is estimated.
    refit : whether the classes follow the labels. They do, unless they come from `model`.
        `False` gives the algorithms of Flesia et al. as published.
    max_iter : the most iterations.
    mask : shape `grid`. Pixels where it is false get label 0, as NaN and infinite pixels do.
    channel_axis : needed where the shape leaves doubt; `None` says that there are no channels.
    spacing : the size of a pixel along each axis. Nearer neighbours then count for more.
    connectivity : the most axes along which neighbours may differ.
    rng : a seed or a generator, for the starts and the sample.
    seeds : shape `grid`; 0 is unmarked. Their codes become the labels, and marked pixels keep them.
    class_names : `{label: name}`, or names in the order of the classes.
    priors : shape `(*grid, K)`, each class's probability before the image is seen.
    model : classes fitted earlier, or built from means and covariances.
    init : the last result for this image, which makes a rerun with more seeds quicker.
    bias_field : fit a smooth gain, and segment the image divided by it.
    min_size : regions of fewer pixels are merged into their surroundings.
    start : `"kmeans"`, `"modes"` or `"random"`, for EM from those centres.
    variance : `"class"`, `"shared"`, or a number that fixes it.
    n_paths : the candidates that `"pcvt"` keeps on each diagonal.
    progress : called with the iterations done, and the most that there can be.

    Examples
    --------
    >>> image = np.random.default_rng(0).normal(np.tile(np.arange(64) // 32, (64, 1)), 0.5)
    >>> segment(image, 2).labels[32, [8, 56]]
    array([1, 2], dtype=uint8)
    """
    settings = settings_for(
        model,
        method,
        class_model,
        beta,
        refit,
        connectivity,
        rng,
        max_iter=max_iter,
        start=start,
        variance=variance,
        n_paths=n_paths,
        bias_field=bias_field,
        min_size=min_size,
        progress=progress,
    )
    if init is not None and not isinstance(init, Segmentation):
        raise InputError(f"init must be an earlier result of segment, not {type(init).__name__}")
    whole = inputs.checked_scene(image, channel_axis, mask, spacing)
    neighbour_offsets(whole.mask.ndim, settings.connectivity)
    if not whole.mask.any():
        raise InputError(NOTHING_LEFT)
    whole, guide = guidance.guided(whole, n_classes, seeds, priors, model, class_names)
    planes = USUAL_CLASSES if guide.n_classes == "auto" else guide.n_classes
    if settings.solver.check:
        resolve_name(settings.solver.check)(whole.mask.shape, planes)
    check_memory(
        whole.mask.size
        * (_BYTES_PER_CLASS * planes + _BYTES_PER_BAND * len(whole.bands) + _OTHER_BYTES),
        f"segmenting an image of shape {whole.mask.shape} into {guide.n_classes} classes",
    )
    result = segmented(whole, guide, model, settings, last=init._pass if init else None)
    warn_of_needless_classes(result, supervised=guide.codes is not None)
    return result


def nothing_to_fit(given: Model | None, settings: Settings) -> bool:
    return bool(given and settings.beta is not None and not (settings.refit or settings.bias_field))


def segmented(
    whole: Scene,
    guide: guidance.Guide,
    given: Model | None,
    settings: Settings,
    teaching: Scene | None = None,
    last: Pass | None = None,
) -> Segmentation:
    """With `teaching`, `whole` is already a sample, and `teaching` holds its image's seeds."""
    box = whole.box()
    scene = whole.each(lambda plane: plane[box])
    bands = guidance.Bands.of(scene, given)
    scene, narrow = bands.picked(scene), given and bands.narrowed(given)

    if narrow and nothing_to_fit(narrow, settings):
        fit = Fit(narrow)
    elif teaching:
        sample = Sample.whole(scene)
        fit = fit_model(bands.picked(teaching), sample, guide.n_classes, narrow, settings)
    else:
        sample = sample_of(scene, settings.rng, _RERUN_PIXELS if last else SAMPLE_PIXELS)
        fit = fit_model(scene, sample, guide.n_classes, narrow, settings)
    gain = None
    if fit.gain:
        gain = fit.gain.field()
        scene = corrected(scene, gain, fit.model.constants)
        margins = [(at.start, n - at.stop) for at, n in zip(box, whole.mask.shape, strict=True)]
        gain = np.pad(gain, margins, "edge")
    done = _labelled(scene, fit, settings, last)

    order = np.arange(len(done.model.means))
    if guide.codes is None:
        order = np.argsort(done.model.means.sum(axis=1), kind="stable")
    model = guide.named(bands.widened(done.model.reordered(order), given, settings.refit))
    indices = _without_specks(done.labelling.labels, scene, settings.min_size)
    codes = np.r_[model.classes[np.argsort(order)], 0]  # Masked pixels index the last.
    labels = np.zeros(whole.mask.shape, np.min_scalar_type(codes.max()))
    labels[box] = codes.astype(labels.dtype)[indices]
    return Segmentation(
        labels,
        model,
        np.array(done.energies),
        done.converged and fit.converged,
        _variance_in_words(settings, fit, given),
        [*guide.notes, *bands.notes(), *fit.notes],
        gain,
        _scene=whole,
        _box=box,
        _pass=done,
        _order=order,
    )


def _labelled(scene: Scene, fit: Fit, settings: Settings, last: Pass | None) -> Pass:
    """The passes over the whole image."""
    model, labels = fit.model, None
    if fit.whiteness is not None and not settings.as_published:
        fixed = replace(settings.for_fitting(), beta=model.beta)
        earlier = last.start_for(scene, model) if last else None
        done = run_pass(scene, model, fixed, labels=earlier, resumes=earlier is not None)
        if settings.method == fixed.method:
            return done
        labels = done.labelling.labels
        del done  # So that two priors never stand side by side.
    if settings.beta is not None and not settings.refit:
        return run_pass(scene, model, settings, labels=labels)
    learning = Learning(
        SetAside.of(scene, model.constants).usable,
        fit.training,
        whiteness=1.0 if fit.whiteness is None else fit.whiteness,
        grain=fit.grain,
    )
    return run_pass(scene, model, settings, learning, labels)


def _without_specks(indices: np.ndarray, scene: Scene, min_size: int) -> np.ndarray:
    if min_size <= 1:
        return indices
    from mrfseg.components import absorb_small

    indices = absorb_small(indices, min_size)
    if scene.seeds is None:
        return indices
    return np.where((scene.seeds > 0) & scene.mask, scene.seeds - 1, indices)


def _variance_in_words(settings: Settings, fit: Fit, given: Model | None) -> str:
    if given and not settings.refit:
        return "from the model"
    if settings.variance != "auto":
        return {"class": "per class", "shared": "shared"}.get(str(settings.variance), "fixed")
    if (whiteness := fit.whiteness) is None:
        return "per class"
    if whiteness == 1:
        scale = "" if fit.grain.lag == 1 else f" at {fit.grain.lag} pixels"
        return f"per class, as the noise is white{scale}"
    return f"{'partly' if whiteness else 'nearly'} shared, as the noise is correlated"


def warn_of_needless_classes(result: Segmentation, supervised: bool) -> None:
    if supervised:
        return
    codes, classes = result.classes, result.model.densities()
    problems = [f"class {code} has no pixels" for code in codes[result.counts == 0]]
    problems += [
        f"classes {codes[k]} and {codes[k + 1]} are nearly alike"
        for k in range(len(codes) - 1)
        if classes.alike(k, k + 1)
    ]
    if problems:
        message = f"{problems[0]}: the image may hold fewer than {len(codes)} classes"
        warnings.warn(message, SegmentationWarning, stacklevel=4)
