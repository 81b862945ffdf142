"""The dock widget: choose layers, run a job off the interface thread, show its labels."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import Any

import numpy as np
from magicgui import widgets
from napari import Viewer
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.notifications import show_error, show_warning
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QSizePolicy

from mrfseg.api import segment
from mrfseg.errors import FAILURES, SegmentationWarning
from mrfseg.io import Scan
from mrfseg.jobs.cutout.job import cutout
from mrfseg.jobs.regions.job import regions
from mrfseg.jobs.segment.methods import FEATURES, METHODS
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.napari.layers import CHANNELS, CHANNELS_KEY, OWN, Source
from mrfseg.napari.results import RESULT_KEY, Outcome, Results

_HINTS = {
    "segment": "Give a number of classes, or paint seeds with one label for each class.",
    "regions": "Divides a photograph into connected regions.",
    "cutout": "Paint each object and the background with a label of its own, or draw a box.",
}
_AUTO = ("auto", None)


@contextmanager
def _reported() -> Iterator[None]:
    """One line for what an input can cause. napari shows a fault with its traceback."""
    try:
        yield
    except FAILURES as error:
        show_error(" ".join(str(error).split()) or type(error).__name__)


class Panel(widgets.Container):
    def __init__(self, napari_viewer: Viewer) -> None:
        self._viewer, self._cancelled = napari_viewer, Event()
        self._results = Results(napari_viewer)
        self._last: tuple[object, Segmentation | None] = None, None
        self._watched: Labels | None = None
        self._painted_meanwhile = False
        self.job = widgets.ComboBox(label="Job", choices=list(_HINTS))
        self.image = widgets.ComboBox(label="Image", choices=self._layers(Image))
        self.channels = widgets.ComboBox(label="Channels", choices=CHANNELS)
        self.seeds = widgets.ComboBox(label="Seeds", choices=self._layers(Labels, ("none", None)))
        self.new_seeds = widgets.PushButton(text="New seeds", tooltip="Add a layer to paint on")
        self.box = widgets.ComboBox(label="Box", choices=self._layers(Shapes, ("none", None)))
        self.classes = widgets.SpinBox(label="Classes", min=1, max=255, value=3)
        self.classes.native.setSpecialValueText("auto")
        self.method = widgets.ComboBox(label="Method", choices=[_AUTO, *((m, m) for m in METHODS)])
        self.features = widgets.ComboBox(label="Features", choices=self._features)
        self.uncertainty = widgets.CheckBox(text="Show uncertainty")
        self.live = widgets.CheckBox(text="Run after each stroke")
        self.scale = widgets.FloatSpinBox(
            label="Scale", min=0.1, max=10, step=0.1, value=1, tooltip="Higher is coarser"
        )
        self.run = widgets.PushButton(text="Run")
        self.cancel = widgets.PushButton(text="Cancel", enabled=False)
        self.progress = widgets.ProgressBar(max=0, label="Working")
        self.save_labels = widgets.PushButton(text="Save labels…")
        self.save_model = widgets.PushButton(text="Save model…")
        self.status = widgets.Label()
        self.status.native.setWordWrap(True)
        self.status.native.setTextFormat(Qt.TextFormat.PlainText)  # It shows names from files.
        self.status.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Minimum)
        super().__init__(
            widgets=[
                *(self.job, self.image, self.channels, self.seeds, self.new_seeds, self.box),
                *(
                    self.classes,
                    self.features,
                    self.method,
                    self.scale,
                    self.uncertainty,
                    self.live,
                ),
                *(self.run, self.cancel, self.progress, self.save_labels, self.save_model),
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
        self.uncertainty.changed.connect(lambda: self._run_soon() if self._last[1] else None)
        self.save_labels.clicked.connect(lambda: self._save_labels())
        self.save_model.clicked.connect(lambda: self._save_model())
        self.progress.hide()
        self._follow_image()
        self._arrange()

    def _layers(self, kind: type[Layer], *first: tuple[str, None]) -> Callable[[Any], list[Any]]:
        def choices(_: Any) -> list[Any]:
            inputs = (each for each in self._viewer.layers if RESULT_KEY not in each.metadata)
            return [*first, *((each.name, each) for each in inputs if isinstance(each, kind))]

        return choices

    def _features(self, _: object) -> list[tuple[str, str | None]]:
        names = FEATURES if self.job.value == "segment" else ("pretrained",)
        return [_AUTO, *((name, name) for name in names)]

    def _follow_image(self) -> None:
        if self.image.value is not None:
            self.channels.value = self.image.value.metadata.get(CHANNELS_KEY, OWN)

    def _arrange(self) -> None:
        job, seeds = self.job.value, self.seeds.value
        if self._watched is not None:
            self._watched.events.paint.disconnect(self._on_stroke)
        if seeds is not None:
            seeds.events.paint.connect(self._on_stroke)
        self._watched = seeds
        self.features.reset_choices()
        self.features.visible = job != "segment" or seeds is not None
        self.uncertainty.visible = self.save_model.visible = job == "segment"
        self.live.visible = job != "regions" and seeds is not None
        self.seeds.visible = self.new_seeds.visible = job != "regions"
        self.classes.visible = job == "segment" and seeds is None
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

    def _on_stroke(self, _: object) -> None:
        if self.live.value and self.job.value != "regions":
            self._run_soon()

    def _run_soon(self) -> None:
        """Once the stroke is in its layer, and any run has ended."""
        if self.run.enabled:
            QTimer.singleShot(0, self.run.native.click)
        else:
            self._painted_meanwhile = True

    def _chosen_call(self, source: Source) -> Callable[[Scan], Outcome]:
        """The job with its settings as they are now, since only this thread may read widgets."""
        job, scale = self.job.value, self.scale.value
        options: dict[str, Any] = {"progress": self._advance}
        if self.features.value:
            options["features"] = self.features.value
        if job == "regions":
            return lambda scan: Outcome(regions(scan, scale=scale, **options).labels)
        seeds = source.strokes(self.seeds.value)
        if job == "cutout":
            box = source.box(self.box.value)
            return lambda scan: Outcome(cutout(scan, seeds, box=box, **options).labels)
        options |= {"method": self.method.value, "seeds": seeds}
        if seeds is None:
            count = self.classes.value if self.classes.value > 1 else "auto"
            options |= {"n_classes": count, "features": None}
        doubts = self.uncertainty.value
        key = self.method.value, [(each.unique_id, id(each.data)) for each in source.layers]

        def segmented(scan: Scan) -> Outcome:
            same = seeds is not None and self._last[0] == key
            found = segment(scan, init=self._last[1] if same else None, **options)
            self._last = key, found
            uncertainty = found.uncertainty if doubts else None
            return Outcome(found.labels, uncertainty, found.model, found.notes)

        return segmented

    @_reported()
    def _start(self) -> None:
        source, began = self._source(), perf_counter()
        read, call = source.reader(), self._chosen_call(source)

        def work() -> tuple[Outcome, list[warnings.WarningMessage]]:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", SegmentationWarning)
                return call(read()), caught

        self._painted_meanwhile = False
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
            outcome, caught = future.result()
            self._results.show(source, job, outcome, None if job == "regions" else self.seeds.value)
            self.status.value = " ".join(
                [f"Done in {perf_counter() - began:.1f} s.", *outcome.notes]
            )
            for warning in caught:
                if warning.category is SegmentationWarning:
                    show_warning(str(warning.message))
        if self._painted_meanwhile:
            self._run_soon()

    @_reported()
    def _save_labels(self) -> None:
        if path := self._asked_path("Save labels", "labels.tif"):
            self._results.save_labels(self._source(), self.job.value, path)
            self.status.value = f"Saved {path.name}."

    @_reported()
    def _save_model(self) -> None:
        if path := self._asked_path("Save model", "model.json"):
            self._results.save_model(self._source(), path)
            self.status.value = f"Saved {path.name}."

    def _asked_path(self, title: str, suggestion: str) -> Path | None:
        name, _ = QFileDialog.getSaveFileName(self.native, title, suggestion)
        return Path(name) if name else None
