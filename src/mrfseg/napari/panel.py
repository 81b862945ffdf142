"""The dock widget: choose layers, run a job off the interface thread, show its labels."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from threading import Event
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from magicgui import widgets
from napari import Viewer
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.notifications import notification_manager, show_error, show_warning
from qtpy.QtWidgets import QSizePolicy
from superqt.utils import create_worker, ensure_main_thread

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.io import Scan
from mrfseg.jobs.cutout import cutout
from mrfseg.jobs.regions import regions
from mrfseg.jobs.segment import segment
from mrfseg.jobs.settings import METHODS
from mrfseg.napari.layers import CHANNELS, CHANNELS_KEY, OWN, Source

_HINTS = {
    "segment": "Give a number of classes, or paint seeds with one label for each class.",
    "regions": "Divides a photograph into connected regions.",
    "cutout": "Paint each object and the background with a label of its own, or draw a box.",
}
_RESULT_KEY = "mrfseg_job"


class Panel(widgets.Container):
    def __init__(self, napari_viewer: Viewer) -> None:
        self._viewer, self._cancelled = napari_viewer, Event()
        self._shown: WeakKeyDictionary[Image, dict[str, tuple[Labels, np.ndarray]]]
        self._shown = WeakKeyDictionary()
        self.job = widgets.ComboBox(label="Job", choices=list(_HINTS))
        self.image = widgets.ComboBox(label="Image", choices=self._layers(Image))
        self.channels = widgets.ComboBox(label="Channels", choices=CHANNELS)
        self.seeds = widgets.ComboBox(label="Seeds", choices=self._layers(Labels, ("none", None)))
        self.new_seeds = widgets.PushButton(text="New seeds", tooltip="Add a layer to paint on")
        self.box = widgets.ComboBox(label="Box", choices=self._layers(Shapes, ("none", None)))
        self.classes = widgets.SpinBox(label="Classes", min=1, max=255, value=3)
        self.classes.native.setSpecialValueText("auto")
        self.method = widgets.ComboBox(label="Method", choices=list(METHODS))
        self.scale = widgets.FloatSpinBox(
            label="Scale", min=0.1, max=10, step=0.1, value=1, tooltip="Higher is coarser"
        )
        self.run = widgets.PushButton(text="Run")
        self.cancel = widgets.PushButton(text="Cancel", enabled=False)
        self.progress = widgets.ProgressBar(max=0, label="Working")
        self.status = widgets.Label()
        self.status.native.setWordWrap(True)
        self.status.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Minimum)
        super().__init__(
            widgets=[
                *(self.job, self.image, self.channels, self.seeds, self.new_seeds, self.box),
                *(self.classes, self.method, self.scale, self.run, self.cancel, self.progress),
            ]
        )
        self.native.layout().addWidget(self.status.native)  # Across both columns.
        self.native.layout().addStretch()
        self.native.setStyleSheet("QLabel { min-width: 68px }")  # One column of controls.
        self.native.destroyed.connect(self._cancelled.set)
        self.job.changed.connect(self._arrange)
        self.seeds.changed.connect(self._arrange)
        self.image.changed.connect(self._follow_image)
        self.new_seeds.clicked.connect(lambda: _reported(self._add_seeds))
        self.run.clicked.connect(lambda: _reported(self._start))
        self.cancel.clicked.connect(lambda: self._cancelled.set())
        self.progress.hide()
        self._follow_image()
        self._arrange()

    def _layers(self, kind: type[Layer], *first: tuple[str, None]) -> Callable[[Any], list[Any]]:
        def choices(_: Any) -> list[Any]:
            inputs = (each for each in self._viewer.layers if _RESULT_KEY not in each.metadata)
            return [*first, *((each.name, each) for each in inputs if isinstance(each, kind))]

        return choices

    def _follow_image(self) -> None:
        if self.image.value is not None:
            self.channels.value = self.image.value.metadata.get(CHANNELS_KEY, OWN)

    def _arrange(self) -> None:
        job = self.job.value
        self.seeds.visible = self.new_seeds.visible = job != "regions"
        self.classes.visible = job == "segment" and self.seeds.value is None
        self.method.visible = job == "segment"
        self.box.visible = job == "cutout"
        self.scale.visible = job == "regions"
        self.status.value = _HINTS[job]

    def _source(self) -> Source:
        return Source(self._viewer, self.image.value, self.channels.value)

    def _add_seeds(self) -> None:
        source = self._source()
        layer = source.labels_layer(np.zeros(source.shape, np.uint8), "seeds", opacity=1)
        self._viewer.add_layer(layer)
        layer.mode, layer.brush_size = "paint", max(3, max(source.shape) // 100)
        self.seeds.reset_choices()
        self.seeds.value = layer

    def _chosen_call(self, source: Source) -> Callable[[Scan], np.ndarray]:
        """The job with its settings as they are now, since only this thread may read widgets."""
        job, method, scale = self.job.value, self.method.value, self.scale.value
        if job == "regions":
            return lambda scan: regions(scan, scale=scale, progress=self._advance).labels
        seeds = source.strokes(self.seeds.value)
        if job == "cutout":
            box = source.box(self.box.value)
            return lambda scan: cutout(scan, seeds, box=box, progress=self._advance).labels
        count: Any = self.classes.value if self.classes.value > 1 else "auto"
        call = partial(segment, method=method, progress=self._advance)
        if seeds is None:
            return lambda scan: call(scan, count).labels
        return lambda scan: call(scan, seeds=seeds).labels

    def _start(self) -> None:
        source, began = self._source(), perf_counter()
        read, call = source.reader(), self._chosen_call(source)

        def work() -> np.ndarray | str:
            try:
                return call(read())
            except (InputError, MemoryError, CancelledError) as error:
                return _one_line(error)  # Raised, it would be shown as a fault, with a traceback.

        self._cancelled.clear()
        self._set_running(True)
        self.status.value = "Starting. The first run after installing also compiles."
        ends: dict[str, Any] = {
            "returned": partial(self._finish, source, self.job.value, began),
            "errored": self._fail,
            "warned": _warn,
            "finished": partial(self._set_running, False),
        }
        create_worker(work, _connect=ends)

    def _advance(self, done: int, most: int) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self._tell(f"Iteration {done} of at most {most}.")

    @ensure_main_thread
    def _tell(self, text: str) -> None:
        with suppress(RuntimeError):  # The panel was closed meanwhile.
            self.status.value = text

    def _set_running(self, running: bool) -> None:
        with suppress(RuntimeError):
            self.run.enabled = not running
            self.cancel.enabled = self.progress.visible = running

    def _fail(self, error: Exception) -> None:
        self._tell("Failed.")
        notification_manager.receive_error(type(error), error, error.__traceback__)

    def _finish(self, source: Source, job: str, began: float, outcome: np.ndarray | str) -> None:
        if self._cancelled.is_set() or source.image not in self._viewer.layers:
            self._tell("Cancelled.")
        elif isinstance(outcome, str):
            self._tell("Not run.")
            show_error(outcome)
        else:
            self._show(source, job, outcome)
            self._tell(f"Done in {perf_counter() - began:.1f} s.")

    def _show(self, source: Source, job: str, labels: np.ndarray) -> None:
        layers, shown = self._viewer.layers, self._shown.setdefault(source.image, {})
        layer, before = shown.get(job, (None, labels))
        # Labels that were corrected by hand are kept, and the new ones get a layer of their own.
        if layer and layer in layers and source.holds(layer) and np.array_equal(layer.data, before):
            layer.data = labels.copy()
        else:
            name, seeds = f"{source.image.name} {job}", self.seeds.value
            layer = source.labels_layer(
                labels.copy(), name, opacity=0.5, metadata={_RESULT_KEY: job}
            )
            layers.append(layer)
            if seeds is not None and job != "regions":  # On top and under the brush again.
                layers.move(layers.index(seeds), len(layers))
                layers.selection.active = seeds
        shown[job] = layer, labels


def _reported(action: Callable[[], None]) -> None:
    try:
        action()
    except InputError as error:
        show_error(_one_line(error))


def _warn(details: tuple[Any, ...]) -> None:
    if isinstance(details[0], SegmentationWarning):
        show_warning(_one_line(details[0]))


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
