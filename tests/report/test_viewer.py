"""Looking closely at a page, in Chromium and in Firefox."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import mrfseg
from mrfseg import io
from mrfseg.report import pages
from mrfseg.report.readers import findings
from tests.browser import DESKTOP, PATIENCE, PHONE, changes, each, pictures
from tests.report.test_pages import page_of, saved

DEPTH, ROWS, COLUMNS = np.indices((12, 40, 48))
VOLUME = np.random.default_rng(0).normal(ROWS + COLUMNS > 7 * DEPTH, 0.6) * 100 - 1000
PICTURE = VOLUME[6].astype(np.int16)


def readout(page):
    """The place that is read out, in the order of the array's axes, and the numbers after it."""
    place, *others = each(page, "#readout")[0].split("; ")
    numbers = [float(text.split()[-1].rstrip("%")) for text in others]
    return tuple(map(int, re.findall(r"\d+", place)))[::-1], numbers


def click(page, picture, down, across):
    """Click at these shares of a picture's height and width."""
    page.evaluate(
        f"document.querySelectorAll('canvas')[{picture}].scrollIntoView({{block: 'center'}})"
    )
    box = each(page, "canvas", "it.getBoundingClientRect().toJSON()")[picture]
    page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_three_planes_share_a_cursor_that_reads_the_true_numbers(browse, tmp_path, width):
    result = mrfseg.segment(VOLUME, 2, channel_axis=None)
    page = browse(saved(page_of(result), tmp_path), width)
    assert changes(page, "#opacity", 10) == [True] * 6
    click(page, 0, 10.5 / 40, 30.5 / 48)
    click(page, 1, 2.5 / 12, 30.5 / 48)
    place, (value, label, percent) = readout(page)
    assert place == (2, 10, 30) and label == result.labels[place]
    assert value == pytest.approx(VOLUME[place], abs=0.5)
    assert percent == pytest.approx(100 * result.probabilities[place].max(), abs=0.51)
    assert changes(page, "[data-axis='2']", 5)[2] and readout(page)[0] == (2, 10, 5)


def test_the_keyboard_reaches_the_picture_and_moves_and_zooms(browse, tmp_path):
    page = browse(saved(page_of(mrfseg.segment(VOLUME, 2, channel_axis=None)), tmp_path))
    each(page, "#opacity", "it.focus()")
    for key in ("Tab", "Tab", "Tab", "ArrowRight", "ArrowDown", "ArrowDown", "PageDown", "+"):
        page.keyboard.press(key)
    assert readout(page)[0] == (7, 22, 25)
    assert each(page, "#zoom + output") == ["2\N{MULTIPLICATION SIGN}"]


def test_zoom_magnifies_around_the_cursor(browse, tmp_path):
    page = browse(saved(page_of(mrfseg.segment(PICTURE, 2)), tmp_path))
    click(page, 0, 12.5 / 40, 12.5 / 48)
    assert changes(page, "#zoom", 2) == [True, True]
    click(page, 1, 0.5 + 3 * 4 / 40, 0.5 - 2 * 4 / 48)
    place, (value, _, _) = readout(page)
    assert place == (15, 10) and value == PICTURE[place]


def test_uncertainty_is_drawn_over_the_image(browse, tmp_path):
    result = mrfseg.segment(PICTURE, 2)
    page = browse(saved(page_of(result), tmp_path))
    shown = np.asarray(pictures(page)[1].resize((48, 40), 0)).astype(int)
    sure, unsure = result.uncertainty < 0.004, result.uncertainty > 0.2
    assert np.corrcoef(shown[sure, 2], PICTURE[sure])[0, 1] > 0.98
    assert unsure.any() and (shown[unsure, 0] - shown[unsure, 2] > 100).all()


def test_strokes_and_the_box_are_shown_and_can_be_hidden(browse, tmp_path):
    found, strokes = findings(mrfseg.segment(PICTURE, 2)), np.zeros(PICTURE.shape, np.uint8)
    strokes[5, 3:9] = 1
    marked = replace(found, strokes=strokes, box=np.s_[20:30, 24:36])
    page = browse(saved(pages.job_page(marked, "", ""), tmp_path))
    before = np.asarray(pictures(page)[0])
    each(page, "#marks", "it.click()")
    rows, columns = np.nonzero((before != np.asarray(pictures(page)[0])).any(-1))
    rows, columns = rows * 40 / len(before), columns * 48 / before.shape[1]
    boxed = rows > 10
    assert [rows[~boxed].min(), columns[~boxed].min()] == pytest.approx([5, 3], abs=0.3)
    corners = [rows[boxed].min(), rows.max(), columns[boxed].min(), columns.max()]
    assert corners == pytest.approx([20, 30, 24, 36], abs=0.3)


def test_bands_are_named_and_the_page_is_dated(browse, tmp_path):
    grid = io.Geometry((40, 48), "YX")
    scan = io.Scan(VOLUME[5:7], 0, band_names=("DAPI", "GFP"), geometry=grid)
    page = browse(saved(page_of(mrfseg.segment(scan, 2), scan), tmp_path))
    assert each(page, "thead th")[-2:] == ["Mean of DAPI", "Mean of GFP"]
    assert re.search("DAPI -.*; GFP -", each(page, "#readout")[0])
    assert "green and magenta: DAPI, GFP" in each(page, "main")[0]
    made = datetime.fromisoformat(each(page, "time", "it.dateTime")[0])
    assert abs(datetime.now(UTC) - made) < timedelta(hours=1)


def test_forced_colours_leave_the_keys_and_the_scale_their_own(visit, tmp_path):
    page = visit(saved(page_of(mrfseg.segment(PICTURE, 2)), tmp_path), forced_colors="active")
    assert each(page, "table span", "getComputedStyle(it).color") == [
        "rgb(0, 114, 178)",
        "rgb(230, 159, 0)",
    ]
    assert "gradient" in each(page, ".scale i", "getComputedStyle(it).backgroundImage")[0]


def test_without_scripts_a_page_still_shows_a_picture(chromium, tmp_path):
    page = chromium.new_page(java_script_enabled=False, offline=True)
    page.set_default_timeout(1000 * PATIENCE)
    page.goto(saved(page_of(mrfseg.segment(PICTURE, 2)), tmp_path).as_uri())
    assert page.is_visible("noscript img") and not page.is_visible("#opacity")
    page.close()
