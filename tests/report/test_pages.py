import json
import re
import sys
import zlib
from base64 import b64decode
from io import BytesIO
from itertools import permutations, product

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import mrfseg
from mrfseg import io, samples
from mrfseg.io.colours import label_colours
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.result import Result
from mrfseg.report import charts, pages
from mrfseg.report.findings import Findings, Uncertainty
from mrfseg.report.legend import legend
from mrfseg.report.readers import findings
from mrfseg.report.view import View
from tests.browser import MARKUP, PHONE
from tests.io.makers import blocks, noise

IMAGE, TRUTH = blocks(40, 48)


def page_of(result, scan=None, title="a.png"):
    return pages.job_page(findings(result, scan), title, f"mrfseg segment {title}", [title])


def saved(page, folder):
    (folder / "page.html").write_text(page, "utf-8")
    return folder / "page.html"


def data_of(page):
    return json.loads(re.search(r"const data = (.*);", page)[1])


def layer(page, name):
    """What the page's script unpacks: a layer by its name, or a band by its index."""
    data = data_of(page)
    packed = data["layers" if isinstance(name, str) else "bands"][name]
    planes = np.frombuffer(zlib.decompress(b64decode(packed["bytes"])), "u1").cumsum(dtype="u1")
    values = planes.reshape(np.dtype(packed["type"]).itemsize, -1).T.copy().view(packed["type"])
    shape = [len(axis["places"]) for axis in data["axes"] if axis["name"]]
    return values.reshape(shape) + np.float64(packed["offset"])


def test_markup_in_names_stays_text(visit, tmp_path):
    names = [MARKUP, "</style></script><b>", "_caf\xe9"]
    geometry = io.Geometry((40, 48), "YX", steps={"X": 1, "Y": 1}, unit=MARKUP)
    bands = np.stack([IMAGE, noise(40, 48)])
    scan = io.Scan(bands, 0, band_names=(MARKUP + "\0", "other"), geometry=geometry)
    result = mrfseg.segment(scan, 3, class_names=names)
    page = visit(saved(page_of(result, scan, MARKUP), tmp_path), PHONE)
    assert page.inner_text("h1") == MARKUP and page.title().startswith(MARKUP)
    assert all(name in page.inner_text("table") for name in names)
    assert MARKUP in page.inner_text("pre") and MARKUP in page.inner_text(".warning")
    assert page.locator("script").count() == 1 and not page.locator("[onerror]").count()

    cell = visit(saved("<meta charset=utf-8>" + result._repr_html_(), tmp_path))
    assert all(name in cell.inner_text("table") for name in names)
    assert cell.locator("img").count() == 1
    axes = result.plot(Figure().add_subplot())
    assert axes.get_legend().get_texts()[0].get_text() == f"1 {MARKUP}"
    axes.figure.savefig(BytesIO())  # As maths, \q is an error.


def test_the_page_holds_the_labels_in_the_colours_of_their_files(tmp_path):
    seeds = np.where(np.indices(TRUTH.shape)[0] == 5, np.array([0, 2, 7, 200])[TRUTH], 0)
    result = mrfseg.segment(IMAGE, seeds=seeds, mask=np.indices(TRUTH.shape)[0] < 30)
    io.write(tmp_path / "labels.png", result.labels)
    page, palette = page_of(result), bytes(Image.open(tmp_path / "labels.png").getpalette())
    assert np.array_equal(layer(page, "label"), result.labels)
    shown = {int(code): colour for code, (colour, _) in data_of(page)["keys"].items()}
    assert shown == {code: "#" + palette[3 * code : 3 * code + 3].hex() for code in (2, 7, 200)}


def test_no_two_labels_share_a_colour():
    assert len({key.colour for key in legend([1, 256, 511, 2], {}).values()}) == 4


@pytest.mark.parametrize("method", ["meanfield", "graphcut", "mesh"])
def test_the_uncertainty_map_follows_the_probabilities(method):
    image = np.random.default_rng(0).normal(TRUTH, 0.7)
    image[:4] = image[20, 20] = np.nan
    result = mrfseg.segment(image, 3, method=method)
    expected = (1 - result.probabilities.max(-1)) * (result.labels > 0)
    assert np.allclose(result.uncertainty, expected) and expected.max() > 0.02
    assert np.abs(layer(page_of(result), "doubt") / 100 - expected).max() < 0.0051


def test_sizes_are_in_physical_units():
    geometry = io.Geometry((6, 40, 48), "ZYX", steps={"X": 0.5, "Y": 0.5, "Z": 3}, unit="mm")
    scan = io.Scan(blocks(6, 40, 48)[0], geometry=geometry)
    cells = findings(mrfseg.segment(scan, 3), scan).table().rows[0].cells
    assert cells["Pixels"] == "3,840" and cells["Volume (mm³)"] == "2,880"


def test_the_fitted_curves_are_on_the_histograms_scale():
    found, axes = findings(mrfseg.segment(blocks(200, 240)[0], 3)), Figure().add_subplot()
    charts.histogram.__wrapped__(axes, found)
    shares, edges, _ = axes.patches[0].get_data()
    middles = (edges[1:] + edges[:-1]) / 2
    fitted = sum(np.interp(middles, *line.get_data()) for line in axes.lines)
    assert len(axes.lines) == 3 and np.abs(fitted - shares).sum() < 0.08


@pytest.mark.parametrize("shape", [(3000, 4000), (256, 256, 256)])
def test_pure_noise_of_the_largest_sizes_stays_under_5_mb(shape):
    bands, labels = [noise(*shape, seed=seed) for seed in range(3)], noise(*shape, seed=3)
    doubt = Uncertainty(lambda view: view.cut(bands[0]) / 250, "")
    scene = Scene(bands, labels > 0, io.Geometry(shape, "ZYX"[-len(shape) :]))
    found = Findings.of(Result(labels=labels, classes=np.arange(1, 256), scene=scene), doubt=doubt)
    page = pages.job_page(found, "", "")
    assert 3e6 < len(page.encode()) < 5e6 and "The picture is thinned to" in page
    kept = np.ix_(*(axis["places"] for axis in data_of(page)["axes"] if axis["name"]))
    assert np.array_equal(layer(page, "label"), labels[kept])


def test_a_picture_that_fits_is_whole():
    page = page_of(mrfseg.segment(blocks(900, 1200)[0], 3))
    assert layer(page, "label").shape == (900, 1200) and "thinned" not in page.split("<script")[0]


def test_thinning_spares_thick_slices_and_thin_strokes():
    strokes = np.zeros((6, 200, 200), np.uint8)
    strokes[2, 101] = 5
    grid = io.Geometry(strokes.shape, "ZYX", steps={"Z": 20, "Y": 1, "X": 1})
    view = View.of([strokes], strokes, grid).thinned(6 * 21 * 21)
    assert view.shape == (6, 21, 21) and not view.cut(strokes).any()
    assert (view.gathered(strokes)[2, 10] == 5).all()


def test_a_scan_is_shown_the_same_way_up_however_it_is_stored():
    upright = noise(3, 5, 7)  # Its axes run to the subject's feet, back and left.
    for order, ways in product(permutations(range(3)), product([1, -1], repeat=3)):
        stored = upright[:: ways[2], :: ways[1], :: ways[0]].T.transpose(order)
        affine = np.diag([*np.negative(ways), 1])[:, [*order, 3]]
        view = View.of([stored], stored, io.Geometry(stored.shape, "XYZ", affine=affine))
        assert np.array_equal(view.cut(stored), upright)


@pytest.mark.filterwarnings("ignore::mrfseg.SegmentationWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("image", "classes"),
    [
        (TRUTH > 1, 2),
        (np.full((9, 9), 7.0), 1),
        (IMAGE[:1], 3),
        (IMAGE * 1e-20, 3),
        (IMAGE + 1e12, 3),
        (np.where(TRUTH == 2, np.inf, IMAGE).astype(np.float16), 2),
        (IMAGE.astype(np.int8), 3),
    ],
)
def test_odd_images_are_shown(image, classes):
    result = mrfseg.segment(image, classes)
    page = page_of(result)
    assert np.array_equal(layer(page, "label"), result.labels)
    spread = np.ptp(image[np.isfinite(image)].astype(float))
    assert np.allclose(layer(page, 0), image, rtol=0, atol=1e-4 * spread)
    assert (np.ptp(findings(result).view().colours()) == 255) == (classes > 1)


def test_plot_draws_the_chosen_slice_in_the_arrays_own_pixels():
    result = mrfseg.segment(blocks(6, 40, 48)[0], 3, spacing=(4, 1, 1))
    axes = result.plot(Figure().add_subplot(), axis=1, index=-1, opacity=0.3)
    overlay = axes.images[1]
    assert np.array_equal(overlay.get_array()[..., :3], label_colours()[result.labels[:, -1]])
    assert overlay.get_extent() == [-0.5, 47.5, 5.5, -0.5] and overlay.get_alpha() == 0.3
    assert axes.get_aspect() == pytest.approx(4)
    with pytest.raises(mrfseg.InputError, match="no slice 6"):
        result.plot(axes, index=6)


def test_without_the_extra_a_notebook_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    cell = mrfseg.segment(IMAGE, 3)._repr_html_()
    assert "Segmentation(shape=(40, 48)" in cell and ".[report]" in cell


@pytest.mark.parametrize("shape", [(192, 192), (8, 24, 192)])
def test_a_thinned_page_works_out_the_uncertainty_of_its_own_pixels_alone(shape):
    image, mask = samples.cells(192)[0].reshape(shape), np.zeros(shape, bool)
    mask[..., 8:, 7:] = True
    result = mrfseg.segment(image, 3, mask=mask, channel_axis=None)
    found = findings(result)
    view = found.view().thinned(mask.size / 5)
    shown = found.doubt.at(view)
    assert "uncertainty" not in vars(result) and shown.max() > 0.1
    assert np.allclose(shown, view.cut(result.uncertainty), atol=0.005)
