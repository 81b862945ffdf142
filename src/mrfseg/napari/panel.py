"""The dock widget: choose layers, run a job off the interface thread, show its labels."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from magicgui import widgets
from napari import Viewer
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.notifications import show_error, show_warning
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QSizePolicy

from mrfseg.api import segment
from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.io import Scan
from mrfseg.jobs.cutout.job import cutout
from mrfseg.jobs.regions.job import regions
from mrfseg.jobs.segment.methods import METHODS
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.napari.layers import CHANNELS, CHANNELS_KEY, OWN, Source

_HINTS = {
    "segment": "Give a number of classes, or paint seeds with one label for each class.",
    "regions": "Divides a photograph into connected regions.",
    "cutout": "Paint each object and the background with a label of its own, or draw a box.",
}
_RESULT_KEY = "mrfseg_job"


@contextmanager
def _reported() -> Iterator[None]:
    """One line for what an input can cause. napari shows a fault with its traceback."""
    try:
        yield
    except (InputError, MemoryError) as error:
        show_error(" ".join(str(error).split()) or type(error).__name__)


class Panel(widgets.Container):
    def __init__(self, napari_viewer: Viewer) -> None:
        self._viewer, self._cancelled = napari_viewer, Event()
        self._last: tuple[object, Segmentation | None] = None, None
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
        # The worker is polled and never touches Qt, whose objects can crash PySide on two threads.
        self._worker, self._step = ThreadPoolExecutor(1), ""
        self._on_tick: Callable[[], None] = lambda: None
        self._ticker = QTimer(self.native, interval=10)
        self._ticker.timeout.connect(lambda: self._on_tick())
        self.native.destroyed.connect(self._cancelled.set)
        self.job.changed.connect(self._arrange)
        self.seeds.changed.connect(self._arrange)
        self.image.changed.connect(self._follow_image)
        self.new_seeds.clicked.connect(lambda: self._add_seeds())
        self.run.clicked.connect(lambda: self._start())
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

    @_reported()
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
        key = method, source.shape, [(each.unique_id, id(each.data)) for each in source.layers]

        def from_seeds(scan: Scan) -> np.ndarray:
            result = call(scan, seeds=seeds, init=self._last[1] if self._last[0] == key else None)
            self._last = key, result
            return result.labels

        return from_seeds

    @_reported()
    def _start(self) -> None:
        source, began = self._source(), perf_counter()
        read, call = source.reader(), self._chosen_call(source)

        def work() -> tuple[np.ndarray, list[warnings.WarningMessage]]:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", SegmentationWarning)
                return call(read()), caught

        self._cancelled.clear()
        self._step = "Starting. The first run after installing also compiles."
        self._on_tick = partial(
            self._poll, self._worker.submit(work), source, self.job.value, began
        )
        self._set_running(True)

    def _advance(self, done: int, most: int) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self._step = f"Iteration {done} of at most {most}."

    def _set_running(self, running: bool) -> None:
        self._ticker.start() if running else self._ticker.stop()
        self.run.enabled = not running
        self.cancel.enabled = self.progress.visible = running

    def _poll(self, future: Future, source: Source, job: str, began: float) -> None:
        if not future.done():
            self.status.value = self._step
            return
        self._set_running(False)
        if self._cancelled.is_set() or source.image not in self._viewer.layers:
            self.status.value = "Cancelled."
            return
        self.status.value = "Failed."
        with _reported():
            labels, caught = future.result()
            self._show(source, job, labels)
            self.status.value = f"Done in {perf_counter() - began:.1f} s."
            for warning in caught:
                if warning.category is SegmentationWarning:
                    show_warning(str(warning.message))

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
