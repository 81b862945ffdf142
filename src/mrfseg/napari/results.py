"""A job's result in the viewer: its layers, and the files that are saved from them."""

from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels

from mrfseg import io
from mrfseg.errors import InputError
from mrfseg.io.colours import hex_colour
from mrfseg.models.model import Model
from mrfseg.napari.layers import Source

RESULT_KEY = "mrfseg_job"
_MOST_COLOURS = 255


@dataclass(eq=False)
class Outcome:
    """What the worker hands to the interface."""

    labels: np.ndarray
    uncertainty: np.ndarray | None = None
    model: Model | None = None
    notes: list[str] = field(default_factory=list)


class Results:
    """The layers that show the last result of each job on each image."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._labels: WeakKeyDictionary[Image, dict[str, tuple[Labels, np.ndarray]]]
        self._doubts: WeakKeyDictionary[Image, Image]
        self._labels, self._doubts = WeakKeyDictionary(), WeakKeyDictionary()
        self._models: WeakKeyDictionary[Image, Model] = WeakKeyDictionary()

    def show(self, source: Source, job: str, outcome: Outcome, seeds: Labels | None) -> None:
        layers, shown = self._viewer.layers, self._labels.setdefault(source.image, {})
        labels, count = outcome.labels, len(layers)
        layer, before = shown.get(job, (None, labels))
        # Labels that were corrected by hand are kept, and the new ones get a layer of their own.
        if layer and layer in layers and source.holds(layer) and np.array_equal(layer.data, before):
            layer.data = labels.copy()
        else:
            name, metadata = f"{source.image.name} {job}", {RESULT_KEY: job}
            layer = source.labels_layer(labels.copy(), name, opacity=0.5, metadata=metadata)
            layers.append(layer)
        shown[job] = layer, labels
        if outcome.model:
            self._models[source.image] = outcome.model
        if job == "segment":
            self._show_uncertainty(source, outcome.uncertainty)
        if seeds is not None and seeds in layers:
            if layer.colormap is not seeds.colormap:
                layer.colormap = seeds.colormap
            if len(layers) > count:  # On top and under the brush again.
                layers.move(layers.index(seeds), len(layers))
                layers.selection.active = seeds

    def _show_uncertainty(self, source: Source, uncertainty: np.ndarray | None) -> None:
        """With none, an earlier layer is removed, as it would describe other labels."""
        layers, layer = self._viewer.layers, self._doubts.get(source.image)
        if layer and layer in layers:
            if uncertainty is not None and source.holds(layer):
                layer.data = uncertainty
                return
            layers.remove(layer)
        if uncertainty is not None:
            self._doubts[source.image] = self._viewer.add_image(
                uncertainty,
                name=f"{source.image.name} uncertainty",
                rgb=False,
                colormap="magma",
                contrast_limits=(0, 0.5),
                blending="additive",
                metadata={RESULT_KEY: "segment"},
                **source.placement(),
            )

    def save_labels(self, source: Source, job: str, path: Path) -> None:
        """The layer as it is now, with its colours and with the geometry of its image."""
        if job not in self._labels.get(source.image, {}):
            raise InputError(f"there are no labels to save: run {job} on this image first")
        layer = self._labels[source.image][job][0]
        codes = [code for code in np.unique(layer.data)[: _MOST_COLOURS + 1].tolist() if code]
        colours = {code: hex_colour(255 * layer.get_color(code)[:3]) for code in codes}
        io.write(path, layer.data, like=source.original(), class_colours=colours)

    def save_model(self, source: Source, path: Path) -> None:
        if source.image not in self._models:
            raise InputError("there is no model to save: run segment on this image first")
        self._models[source.image].save(path)
