"""The last stage of `segment`: from the working labels to the result that users get."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfseg.errors import warn
from mrfseg.io.windows import Window
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.guidance import Bands, Guide
from mrfseg.jobs.segment.label import Labelled
from mrfseg.jobs.segment.refit import Fit
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.shading import gain_field, offset_field
from mrfseg.jobs.segment.strokes import Approach

_MOST_KEPT_PIXELS = 1 << 23
"""A larger image's features take too much memory to stay with its result."""
_PIXELS_PER_LOOK = 1 << 20


class Fitted(NamedTuple):
    """A working scene and its model, ready to be labelled."""

    scene: Scene
    box: Window
    """Where in the user's grid its labels will lie."""
    bands: Bands
    fit: Fit
    label: Callable[[Scene, Fit, Settings], Labelled]

    def labelled(self, settings: Settings) -> Labelled:
        return self.label(self.scene, self.fit, settings)


def result_of(
    scene: Scene, guide: Guide, approach: Approach, fitted: Fitted, labelled: Labelled
) -> Segmentation:
    """On the user's grid and bands, with the user's codes and names."""
    (settings, view, notes), (_, box, bands, fit, _) = approach, fitted
    order = guide.order(labelled.model)
    model = guide.named(bands.widened(labelled.model.reordered(order), settings))
    labels = np.zeros(scene.mask.shape, np.min_scalar_type(model.classes.max()))
    labelled.write_codes(model.classes[np.argsort(order)], settings.min_size, labels[box])
    result = Segmentation(
        labels=labels,
        classes=model.classes,
        scene=scene,
        class_names=model.class_names or {},
        notes=[*guide.notes, *bands.notes(scene), *fit.notes, *notes],
        model=model,
        energies=np.array(labelled.energies),
        converged=labelled.converged and fit.converged,
        variance=_variance_in_words(settings, fit),
        bias_field=gain_field(fit, box, scene.mask.shape),
        _offsets=offset_field(fit, box, scene.mask.shape, bands),
        _labelled=labelled,
        _box=box,
        _order=order,
        _local_costs=view.local_costs,
        _canvas=view.canvas if scene.mask.size <= _MOST_KEPT_PIXELS else None,
    )
    if guide.codes is None:
        _warn_of_needless_classes(result)
    return result


def _variance_in_words(settings: Settings, fit: Fit) -> str:
    if settings.classifier:
        return "not used, as the classes are learnt from texture"
    if settings.model and not settings.refit:
        return "from the model"
    if settings.variance != "auto":
        return {"class": "per class", "shared": "shared"}.get(str(settings.variance), "fixed")
    return fit.variance


def _warn_of_needless_classes(result: Segmentation) -> None:
    codes, classes = result.classes, result.model.densities()
    parts = np.array_split(result.labels, result.labels.size // _PIXELS_PER_LOOK + 1)
    missing = [code for code in codes if not any(code in part for part in parts)]
    problems = [f"class {code} has no pixels" for code in missing]
    problems += [
        f"classes {codes[k]} and {codes[k + 1]} are nearly alike"
        for k in range(len(codes) - 1)
        if classes.alike(k, k + 1)
    ]
    if problems:
        warn(f"{problems[0]}: the image may hold fewer than {len(codes)} classes")
