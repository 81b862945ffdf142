"""The plugin in a real viewer. On a machine with no screen: xvfb-run pytest tests/napari"""

import os
import sys
import threading
import time

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import accuracy
from scipy.ndimage import distance_transform_edt
from typer.testing import CliRunner
from weaves import woven

import mrfseg
from mrfseg import io, samples
from mrfseg.cli import app
from mrfseg.features.multiscale import FilterBank

if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
    pytest.skip("napari needs a display: run under xvfb-run", allow_module_level=True)
pytest.importorskip("napari.qt", reason='needs pip install ".[napari]"', exc_type=ImportError)

import napari
from napari.utils.notifications import notification_manager
from qtpy.QtWidgets import QApplication

from mrfseg.napari import panel as panel_module
from mrfseg.napari.layers import FIRST_AXIS, LAYERS, add_scan
from mrfseg.napari.panel import Panel

CELLS, TRUTH = samples.cells(192)


@pytest.fixture(scope="module")
def window():
    viewer = napari.Viewer()
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window):
    notification_manager.records.clear()
    yield window
    window.layers.clear()


@pytest.fixture
def panel(viewer):
    dock, panel = viewer.window.add_plugin_dock_widget("mrfseg")
    yield panel
    viewer.window.remove_dock_widget(dock)


def wait_until(condition):
    deadline = time.monotonic() + 600  # Room to compile.
    while not condition():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.005)


def run(panel):
    panel.run.native.click()
    wait_until(lambda: panel.run.enabled)


def paint(layer, truth, code, label=None):
    """A dab of the brush, deep inside a class."""
    depth = distance_transform_edt(np.pad(truth == code, 1))[1:-1, 1:-1]
    layer.brush_size = 9
    layer.paint(np.unravel_index(depth.argmax(), truth.shape), label or code)


def seeded(viewer, panel, codes=(1, 2, 3), **place):
    viewer.add_image(CELLS, name="cells", **place)
    panel.new_seeds.native.click()
    for code in codes:
        paint(viewer.layers["seeds"], TRUTH, code)
    run(panel)
    return viewer.layers["seeds"], viewer.layers["cells segment"]


def photograph():
    truth = np.full((90, 120), 2)
    truth[25:65, 40:90] = 1
    colours = np.array([[0, 0, 0], [220, 110, 30], [40, 90, 160]])
    return (colours[truth] + np.random.default_rng(0).normal(0, 4, (90, 120, 3))).astype(
        "u1"
    ), truth


def messages():
    return [record.message for record in notification_manager.records]


def test_painted_seeds_give_labels_that_lie_on_the_image(viewer, panel):
    affine = [[1, 0.2, 5], [0, 1, -3], [0, 0, 1]]
    place = {"scale": (0.5, 0.5), "translate": (7, 9), "rotate": 20, "affine": affine}
    seeds, result = seeded(viewer, panel, units="um", **place)
    image = viewer.layers["cells"]
    assert accuracy(result.data, TRUTH) > 0.98
    for layer in (seeds, result):
        assert np.allclose(layer.data_to_world((31, 170)), image.data_to_world((31, 170)))
        assert layer.units == image.units
    assert viewer.layers.selection.active is viewer.layers[-1] is seeds
    assert seeds.mode == "paint"
    assert not messages()


def test_a_rerun_obeys_a_stroke_and_forgets_it_once_erased(viewer, panel):
    seeds, result = seeded(viewer, panel)
    for label, expected in ((2, 2), (0, 1)):
        seeds.paint((4, 4), label)
        run(panel)
        assert result.data[4, 4] == expected
    assert accuracy(result.data, TRUTH) > 0.98
    assert len(viewer.layers) == 3


def test_a_rerun_starts_from_the_last_result(viewer, panel, monkeypatch):
    results = []

    def spy(*args, **options):
        results.append(mrfseg.segment(*args, **options))
        return results[-1]

    monkeypatch.setattr(panel_module, "segment", spy)
    seeds, _ = seeded(viewer, panel)
    for label in (2, 0):
        seeds.paint((4, 4), label)
        run(panel)
    assert [result._labelled.solver.schedule == "resumed" for result in results] == [
        False,
        True,
        False,
    ]


def test_a_rerun_learns_a_new_class(viewer, panel):
    seeds, result = seeded(viewer, panel, codes=(1, 2))
    paint(seeds, TRUTH, 3, label=7)
    run(panel)
    assert accuracy(result.data, np.where(TRUTH == 3, 7, TRUTH)) > 0.98


def test_a_rerun_learns_from_a_stroke_far_beyond_it(viewer, panel):
    truth = np.tile(np.repeat([1, 2, 3, 1, 2, 3], 32), (192, 1))
    noise = np.random.default_rng(0).normal(0, 4, truth.shape)
    viewer.add_image(np.array([0, 50, 90, 150])[truth] + noise, name="bars")
    panel.new_seeds.native.click()
    seeds = viewer.layers["seeds"]
    paint(seeds, truth, 1)
    paint(seeds, truth, 3, label=2)
    run(panel)
    result = viewer.layers["bars segment"]
    other = 3 - result.data[96, 144]
    paint(seeds, truth, 2, label=other)
    run(panel)
    assert np.mean(result.data[:, 128:160] == other) > 0.95


def test_repainted_seeds_change_what_the_labels_mean(viewer, panel):
    seeds, result = seeded(viewer, panel)
    paint(seeds, TRUTH, 1, label=3)
    paint(seeds, TRUTH, 3, label=1)
    run(panel)
    assert accuracy(result.data, 4 - TRUTH) > 0.98


def test_labels_corrected_by_hand_are_not_overwritten(viewer, panel):
    _, result = seeded(viewer, panel)
    result.paint((4, 4), 9)
    run(panel)
    assert result.data[4, 4] == 9
    assert viewer.layers["cells segment [1]"].data[4, 4] == 1


@pytest.mark.parametrize(("shown", "count"), [(3, 3), (1, "auto")])
def test_a_class_count_gives_the_labels_of_the_library(viewer, panel, shown, count):
    viewer.add_image([CELLS, CELLS[::2, ::2]], multiscale=True, scale=(3, 1))
    panel.classes.value = shown
    run(panel)
    expected = mrfseg.segment(CELLS, count, spacing=(3, 1)).labels
    assert np.array_equal(viewer.layers[-1].data, expected)


def test_regions_leave_out_transparent_pixels(viewer, panel):
    picture, _ = photograph()
    rgba = np.dstack([picture, np.full((90, 120), 255, np.uint8)])
    rgba[:10, :, 3] = 0
    viewer.add_image(rgba, rgb=True)
    panel.job.value = "regions"
    run(panel)
    assert np.array_equal(viewer.layers[-1].data, mrfseg.regions(rgba).labels)
    assert not viewer.layers[-1].data[:10].any()


@pytest.mark.parametrize("guide", ["strokes", "box"])
def test_cutout(viewer, panel, guide):
    picture, truth = photograph()
    viewer.add_image(picture, name="photo", scale=(2, 2), translate=(100, 0))
    panel.job.value = "cutout"
    if guide == "box":
        panel.box.value = viewer.add_shapes([[[130, 60], [250, 200]]], shape_type="rectangle")
    else:
        panel.new_seeds.native.click()
        for code in (1, 2):
            paint(viewer.layers["seeds"], truth, code)
    run(panel)
    assert accuracy(viewer.layers["photo cutout"].data, truth) > 0.99


def test_a_run_is_off_the_interface_thread_and_can_be_cancelled(viewer, panel, monkeypatch):
    resume, steps = threading.Event(), []

    def held(*args, progress, **options):
        def pause(done, most):
            progress(done, most)
            steps.append(threading.current_thread())
            resume.wait(600)

        return mrfseg.segment(*args, progress=pause, **options)

    monkeypatch.setattr(panel_module, "segment", held)
    viewer.add_image(CELLS)
    panel.run.native.click()
    wait_until(lambda: panel.status.value.startswith("Iteration 1 "))
    assert panel.progress.visible
    panel.cancel.native.click()
    resume.set()
    wait_until(lambda: panel.run.enabled)
    assert len(steps) == 1
    assert steps[0] is not threading.main_thread()
    assert (panel.status.value, len(viewer.layers), messages()) == ("Cancelled.", 1, [])
    run(panel)
    assert len(viewer.layers) == 2


def test_errors_are_one_line_notifications(viewer, panel):
    run(panel)
    image = viewer.add_image(CELLS)
    panel.new_seeds.native.click()
    run(panel)
    image.translate = (5, 0)
    run(panel)
    panel.image.value = viewer.add_image(np.zeros((2, 5, 8, 8)))
    run(panel)
    causes = ["no image", "at least two classes", "do not lie on", "2 or 3 axes"]
    for cause, record in zip(causes, notification_manager.records, strict=True):
        assert cause in record.message
        assert "\n" not in record.message
        assert not hasattr(record, "exception")


@pytest.mark.parametrize(("bands", "channels"), [(2, LAYERS), (6, FIRST_AXIS)])
def test_a_volume_keeps_its_channels_and_spacing(viewer, panel, tmp_path, bands, channels):
    truth = np.broadcast_to(np.arange(40) // 20 + 1, (6, 30, 40))
    volume = np.random.default_rng(0).normal(0, 0.2, (6, bands, 30, 40)).astype(np.float32)
    volume[:, -1] += truth  # Only the last channel tells the classes apart.
    metadata = {"axes": "ZCYX", "spacing": 2.0, "unit": "um"}
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, volume, imagej=True, resolution=(2, 2), metadata=metadata)
    add_scan(viewer, io.read(path))
    panel.classes.value = 2
    run(panel)
    assert panel.channels.value == channels
    assert np.allclose(viewer.layers[-1].scale, (2, 0.5, 0.5))
    assert accuracy(viewer.layers[-1].data, truth) > 0.99
    assert not messages()


def test_view_opens_a_file_with_its_mask(tmp_path, monkeypatch):
    alpha = np.full(CELLS.shape, 255, np.uint8)
    alpha[:20] = 0
    Image.fromarray(np.dstack([CELLS, alpha])).save(tmp_path / "cells.png")
    results = []

    def use():
        viewer = napari.current_viewer()
        (panel,) = (each for each in viewer.window.dock_widgets.values() if isinstance(each, Panel))
        run(panel)
        results.append(viewer.layers["cells.png segment"].data)
        viewer.close()

    monkeypatch.setattr(napari, "run", use)
    outcome = CliRunner().invoke(app, ["view", str(tmp_path / "cells.png")], catch_exceptions=False)
    assert outcome.exit_code == 0
    assert not results[0][:20].any()
    assert accuracy(results[0][20:], TRUTH[20:]) > 0.98


def test_the_library_s_warnings_are_shown(viewer, panel):
    viewer.add_image(np.full((60, 80), 7.0))
    panel.job.value = "cutout"
    panel.box.value = viewer.add_shapes([[[10, 10], [50, 60]]], shape_type="rectangle")
    run(panel)
    assert any("no object stands out" in message for message in messages())


def textured(viewer, panel):
    image, truth, strokes = woven()
    viewer.add_image(image, name="cloth", scale=(0.5, 0.25))
    panel.seeds.value = viewer.add_labels(strokes, name="seeds", scale=(0.5, 0.25))
    return image, truth


def test_features_are_computed_once_and_strokes_can_run_the_job(viewer, panel, monkeypatch):
    calls, layers = [], FilterBank.layers
    monkeypatch.setattr(FilterBank, "layers", lambda *a: calls.append(1) or layers(*a))
    _, truth = textured(viewer, panel)
    run(panel)
    result = viewer.layers["cloth segment"]
    assert accuracy(result.data, truth) > 0.95
    assert "texture" in panel.status.value
    panel.live.value = True
    panel.seeds.value.paint((4, 4), 3 - truth[4, 4])
    wait_until(lambda: result.data[4, 4] != truth[4, 4])
    assert len(calls) == 1


def test_the_result_takes_the_strokes_colours_and_shows_its_uncertainty(viewer, panel):
    textured(viewer, panel)
    panel.seeds.value.colormap = {None: "transparent", 1: "red", 2: "blue"}
    panel.uncertainty.value = True
    run(panel)
    assert viewer.layers["cloth segment"].get_color(2).tolist() == [0, 0, 1, 1]
    doubt = viewer.layers["cloth uncertainty"]
    assert doubt.data.max() > 0.2 and tuple(doubt.scale) == (0.5, 0.25)
    assert viewer.layers.selection.active is panel.seeds.value
    panel.uncertainty.value = False
    wait_until(lambda: "cloth uncertainty" not in viewer.layers)


@pytest.mark.parametrize("opened_by", ["view", "napari"])
def test_labels_and_model_are_saved_from_the_panel(viewer, panel, tmp_path, monkeypatch, opened_by):
    rasterio = pytest.importorskip("rasterio")
    image, _, strokes = woven()
    path, feet = tmp_path / "scene.tif", rasterio.CRS.from_epsg(2264)
    place = {"crs": feet, "transform": rasterio.Affine(3, 0, 2e6, 0, -3, 7e5)}
    with rasterio.open(path, "w", "GTiff", *image.shape[::-1], 1, dtype="float64", **place) as file:
        file.write(image, 1)
    add_scan(viewer, io.read(path)) if opened_by == "view" else viewer.open(path, plugin="napari")
    panel.new_seeds.native.click()
    panel.seeds.value.data = strokes
    run(panel)
    for button, name in ((panel.save_labels, "labels.tif"), (panel.save_model, "model.json")):
        monkeypatch.setattr(Panel, "_asked_path", lambda *_, name=name: tmp_path / name)
        button.native.click()
    (shown,) = (layer.data for layer in viewer.layers if layer.name.endswith("segment"))
    with rasterio.open(tmp_path / "labels.tif") as file:
        assert (file.crs, file.transform) == (feet, place["transform"])
        assert np.array_equal(file.read(1), shown)
    model = mrfseg.Model.load(tmp_path / "model.json")
    assert accuracy(mrfseg.segment(image, model=model).labels, shown) > 0.95
    assert not messages()
