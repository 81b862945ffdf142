"""Probabilities that are coarser than the image."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, special

from mrfseg import refine, threads
from mrfseg.jobs.refine.palette import Palette, sliced, splatted
from mrfseg.tiled import tiling

COLOURS = np.array([[60, 110, 70], [190, 80, 60], [80, 90, 170]])


def picture(shape=(192, 256), size=9):
    rng = np.random.default_rng(0)
    fields = ndimage.gaussian_filter(
        rng.normal(size=(3, *shape)), size, axes=range(1, len(shape) + 1)
    )
    truth = fields.argmax(0)
    return (COLOURS[truth] + rng.normal(0, 10, (*shape, 3))).astype(np.uint8), truth + 1


def in_cells(truth, stride):
    split = [part for length in truth.shape for part in (length // stride, stride)]
    return np.eye(truth.max())[truth - 1].reshape(*split, -1).mean(tuple(range(1, len(split), 2)))


def zoomed(cells, stride, order=1):
    factors = [stride] * (cells.ndim - 1) + [1]
    return ndimage.zoom(cells, factors, order=order, mode="nearest", grid_mode=True)


def errors(labels, truth):
    return np.mean(labels != truth)


RGB, TRUTH = picture()
CELLS = in_cells(TRUTH, 16)
FORMS = {
    "cells": CELLS,
    "bytes": np.uint8(255 * CELLS),
    "linear": zoomed(CELLS, 16),
    "blocks": zoomed(CELLS, 16, 0),
    "logits": special.softmax(zoomed(12 * CELLS, 16), -1),
    "coarse labels": CELLS.argmax(-1) + 1,
    "labels": zoomed(CELLS, 16).argmax(-1) + 1,
}
BEFORE = errors(FORMS["labels"], TRUTH)


@pytest.mark.parametrize("encoding", FORMS)
def test_boundaries_move_as_far_as_they_must(encoding):
    found = refine(FORMS[encoding], RGB)
    assert errors(found.labels, TRUTH) < BEFORE / 3
    assert found.stride > 5
    assert np.array_equal(found.probabilities.argmax(-1) + 1, found.labels)


@pytest.mark.parametrize(
    "image",
    [
        RGB[..., 0] * 1e-6,
        RGB + 1e6,
        np.moveaxis(RGB, 2, 0),
        np.dstack([RGB, RGB[..., :2] // 2, 0 * TRUTH]),
    ],
    ids=["grey", "offset", "channels first", "six bands"],
)
def test_any_image_serves(image):
    assert errors(refine(CELLS, image).labels, TRUTH) < BEFORE / 2


def test_a_thin_part_comes_back_from_its_colour():
    truth = np.ones((160, 192), int)
    truth[40:120, 16:90] = truth[78:83, 90:140] = 2
    rgb = COLOURS[truth - 1] + np.random.default_rng(0).normal(0, 6, (*truth.shape, 3))
    cells = in_cells(truth, 16)
    assert not zoomed(cells, 16).argmax(-1)[:, 105:].any()
    assert np.mean(refine(cells, rgb).labels[78:83, 105:140] == 2) > 0.9


def test_a_volume():
    rgb, truth = picture((40, 48, 56), 4)
    cells = in_cells(truth, 8)
    before = errors(zoomed(cells, 8).argmax(-1) + 1, truth)
    assert errors(refine(cells, rgb).labels, truth) < before / 3


def test_a_stride_says_that_the_cells_overhang_the_image():
    part = np.s_[:180, :242]
    assert errors(refine(CELLS, RGB[part], stride=16).labels, TRUTH[part]) < BEFORE / 3


def test_what_is_not_coarse_is_not_redrawn():
    noisy = special.softmax(
        np.eye(3)[TRUTH - 1] + np.random.default_rng(0).normal(size=RGB.shape), -1
    )
    assert refine(noisy, RGB).stride == refine(TRUTH, RGB).stride == 1
    assert refine(FORMS["linear"], RGB, stride=1).stride == 1
    assert refine(FORMS["linear"], RGB, beta=0).changed == 0


def test_masks_seeds_and_absent_classes():
    cells, rgb = np.dstack([np.zeros(CELLS.shape[:2]), CELLS]), np.float32(RGB)
    cells[0], rgb[100:110, 50:90] = np.nan, np.nan
    seeds = np.zeros_like(TRUTH)
    seeds[150, 150] = 1
    labels = refine(cells, rgb, seeds=seeds).labels
    inside = np.isfinite(rgb[..., 0])
    inside[:16] = False
    assert np.array_equal(labels > 0, inside) and labels[150, 150] == 1
    assert errors(labels[inside], TRUTH[inside] + 1) < BEFORE / 3


def test_threads_do_not_matter():
    with threads(1):
        alone = refine(CELLS, RGB).labels
    assert np.array_equal(refine(CELLS, RGB).labels, alone)


@pytest.mark.parametrize("lazy", ["image", "probabilities"])
def test_tiles_leave_no_seams(lazy, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_PIXELS", {2: 250**2})
    monkeypatch.setattr(tiling, "_SURVEY_BYTES", 2_000_000)
    rgb, truth = picture((496, 592))
    given = {"probabilities": in_cells(truth, 8), "image": rgb}
    seeds = np.pad([[3]], ((300, 195), (300, 291)))
    whole = refine(**given, seeds=seeds)
    tiled = refine(**given | {lazy: da.from_array(given[lazy], 40)}, seeds=seeds)
    labels, probabilities = da.compute(tiled.labels, tiled.probabilities)
    assert errors(labels, whole.labels) < 1e-4
    assert abs(probabilities - whole.probabilities).mean() < 1e-3


@pytest.mark.parametrize(("grid", "cell"), [((23, 41), (4, 5)), ((7, 9, 30), (3, 2, 7))])
def test_tables_are_interpolated_as_scipy_does(grid, cell):
    rng = np.random.default_rng(0)
    planes, colours = rng.random((2, *grid), np.float32), rng.integers(5, size=grid, dtype=np.int32)
    table = splatted(planes, colours, 5, cell)
    assert table[1, ..., 3].sum() == pytest.approx(planes[1, colours == 3].sum())
    places = [*(np.indices(grid).T / cell).T, colours]
    expected = [ndimage.map_coordinates(each, places, order=1) for each in table]
    np.testing.assert_allclose(sliced(table, colours, cell), expected, atol=1e-5)


def test_each_pixel_gets_its_nearest_colour():
    bands = list(np.moveaxis(RGB[:30], 2, 0))
    palette = Palette.of(np.reshape(bands, (3, -1)))
    coordinates = palette.coordinates(bands, np.ones(bands[0].shape, bool))
    squares = np.square(coordinates.reshape(3, -1).T[:, None] - palette.colours).sum(-1)
    chosen = squares[np.arange(len(squares)), palette.nearest(coordinates).ravel()]
    np.testing.assert_allclose(chosen, squares.min(1), atol=1e-6)
