import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import zarr

import mrfseg
from benchmarks.tiled import near_seams
from mrfseg import InputError, api, resources
from mrfseg.io.windows import Lazy
from mrfseg.tiled import segment, tiling
from tests.scenes import accuracy, phantom, sparse_seeds
from tests.tiled.small import agreement

IMAGE, TRUTH = phantom((300, 330), sigma=0.5)
VOLUME = phantom((60, 56, 64), sigma=0.5, width=4)[0]


def chunked(array):
    return da.from_array(array, chunks=70)


def watched(array, windows):
    return Lazy(array.shape, array.dtype, lambda window: windows.append(window) or array[window])


@pytest.mark.parametrize("image", [IMAGE, VOLUME], ids=["plane", "volume"])
@pytest.mark.parametrize("method", ["meanfield", "graphcut", "icm", "ml"])
def test_tiles_leave_no_seams(image, method):
    model = mrfseg.segment(image, 3, method=method).model
    lazy = mrfseg.segment(chunked(image), model=model).labels
    assert isinstance(lazy, da.Array)
    assert lazy.npartitions >= 8
    same = lazy.compute() == mrfseg.segment(image, model=model).labels
    assert same.mean() >= 0.999
    assert same[near_seams(lazy.chunks)].mean() >= 0.995


def test_a_mask_leaves_icm_its_order():
    image = phantom((60, 56, 64), sigma=0.8, width=4)[0]
    ball = np.linalg.norm(np.indices(image.shape).T - 30, axis=-1).T < 26
    model = mrfseg.segment(image, 3, method="icm", mask=ball).model
    tiled, whole = (mrfseg.segment(i, model=model, mask=ball) for i in (chunked(image), image))
    assert agreement(tiled.labels.compute()[ball], whole.labels[ball]) >= 0.999


def test_a_tile_is_never_refused_memory_that_was_set_aside(monkeypatch):
    result = mrfseg.segment(chunked(IMAGE), 3, method="graphcut")
    monkeypatch.setattr(resources, "_NEVER_REFUSED_BYTES", 0)
    with resources.capped(1):
        assert accuracy(result.labels.compute(), TRUTH) > 0.97


def test_workers_chunks_and_containers_change_nothing():
    with resources.threads(1):
        labels = mrfseg.segment(chunked(IMAGE), 3).labels.compute(num_workers=1)
    assert accuracy(labels, TRUTH) > 0.97
    for image in (da.from_array(IMAGE, chunks=(11, 330)), zarr.array(IMAGE, chunks=(64, 64))):
        with resources.threads(4):
            assert np.array_equal(mrfseg.segment(image, 3).labels.compute(num_workers=4), labels)


def test_the_model_is_the_one_fitted_in_memory_and_finds_a_corner_class(monkeypatch):
    monkeypatch.setattr(tiling, "_SURVEY_BYTES", 2_000_000)
    image = phantom((1100, 1000), k=2, sigma=0.2)[0]
    image[-50:, -50:] = np.random.default_rng(0).normal(3.5, 0.2, (50, 50))
    model = mrfseg.segment(da.from_array(image, chunks=300), 3).model
    assert model.means.ravel() == pytest.approx([1, 2, 3.5], abs=0.03)
    assert model.means == pytest.approx(mrfseg.segment(image, 3).model.means, abs=1e-3)


def test_masks_seeds_spacing_and_channels():
    image = np.stack([IMAGE, phantom(IMAGE.shape, seed=1)[0]])
    image[0, :40, 200:] = np.nan
    mask = np.indices(IMAGE.shape).sum(0) > 260
    seeds = sparse_seeds(TRUTH, 200) * 100
    options = {"channel_axis": 0, "spacing": (1, 2), "class_names": {100: "dark"}}
    whole = mrfseg.segment(image, mask=mask, seeds=seeds, **options)
    tiled = mrfseg.segment(chunked(image), mask=zarr.array(mask), seeds=chunked(seeds), **options)
    labels = tiled.labels.compute()
    assert labels.dtype == whole.labels.dtype
    assert np.array_equal(labels == 0, whole.labels == 0)
    assert np.array_equal(labels[(seeds > 0) & (labels > 0)], seeds[(seeds > 0) & (labels > 0)])
    assert agreement(labels, whole.labels) > 0.995
    summary = tiled.summary()
    assert summary["notes"] == whole.notes != []
    assert summary["classes"][0]["name"] == "dark"
    assert summary["classes"][0]["size"] == 2 * np.count_nonzero(labels == 100)


@pytest.mark.parametrize("kind", ["probabilities", "fractions", "uncertainty"])
def test_priors_and_soft_outputs(kind):
    priors = np.eye(3)[TRUTH - 1] + 2
    tiled = mrfseg.segment(chunked(IMAGE), priors=chunked(priors), mask=TRUTH != 2)
    whole = mrfseg.segment(IMAGE, priors=priors, mask=TRUTH != 2, model=tiled.model)
    assert np.abs(getattr(tiled, kind).compute() - getattr(whole, kind)).mean() < 1e-3


def test_an_image_that_is_its_own_sample(monkeypatch):
    monkeypatch.setattr(segment, "MOST_SAMPLE_PIXELS", IMAGE.size)
    tiled, whole = (mrfseg.segment(image, "auto") for image in (chunked(IMAGE), IMAGE))
    assert tiled.model.to_json() == whole.model.to_json()


def test_a_model_labels_nothing_until_asked_and_masked_tiles_are_never_read():
    windows, mask = [], np.zeros(IMAGE.shape, bool)
    mask[:20, :20] = True
    result = mrfseg.segment(
        watched(IMAGE, windows), model=mrfseg.segment(IMAGE, 3).model, mask=mask
    )
    assert "(300, 330)" in repr(result)
    assert "No picture" in result._repr_html_()
    assert len(windows) == 1  # To see that the model describes the image.
    assert np.array_equal(result.labels.compute() > 0, mask)
    assert len(windows) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "pcvt"}, "method pcvt needs the whole"),
        ({"bias_field": True}, "bias field"),
        ({"min_size": 9}, "min_size"),
        ({"mask": np.ones((3, 3))}, "the mask must have shape"),
        ({"priors": np.ones((*IMAGE.shape, 2))}, "priors have 2 classes"),
        ({"model": mrfseg.Model([[0, 0], [1, 1], [2, 2]], np.eye(2))}, "2 bands"),
        ({"mask": np.zeros(IMAGE.shape)}, "no pixel is left"),
    ],
)
def test_what_cannot_work_is_refused_before_any_reading(options, words):
    windows = []
    with pytest.raises(InputError, match=words):
        mrfseg.segment(watched(IMAGE, windows), 3, **options)
    assert not windows


def test_an_array_too_large_to_work_on_whole_is_tiled(monkeypatch):
    whole = mrfseg.segment(IMAGE, 3)
    monkeypatch.setattr(api, "shortage", lambda *_: "it needs 1000 GB")
    result = mrfseg.segment(IMAGE, 3)
    assert isinstance(result.labels, np.ndarray)
    assert agreement(result.labels, whole.labels) > 0.995
    with pytest.raises(MemoryError, match=r"GB.*cannot be tiled"):
        mrfseg.segment(IMAGE, 3, bias_field=True)


@pytest.mark.parametrize("image", [IMAGE, VOLUME], ids=["plane", "volume"])
@pytest.mark.parametrize("single", [False, True])
def test_refine(image, single):
    odds = np.exp(-2 * (image[..., None] - [1, 2, 3]) ** 2)
    votes = odds / odds.sum(-1, keepdims=True)
    if single:
        votes = (votes[..., 0] * 255).astype(np.uint8)
        votes[:150, :40] //= 255  # Alone, such a tile would seem to be on a scale of 0 to 1.
    mask = np.indices(image.shape).sum(0) > 50
    whole = mrfseg.refine(votes, image, mask=mask)
    tiled = mrfseg.refine(chunked(votes), zarr.array(image), mask=mask)
    assert tiled.beta == pytest.approx(whole.beta)
    same = tiled.labels.compute() == whole.labels
    assert same.mean() >= 0.999
    assert same[near_seams(tiled.labels.chunks)].mean() >= 0.995
    assert int(tiled.changed) == pytest.approx(whole.changed, rel=0.02)


def test_refine_refuses_logits_and_classes_first():
    votes = np.eye(3)[TRUTH - 1]
    with pytest.raises(InputError, match="not probabilities"):
        mrfseg.refine(chunked(votes * 9 - 4))
    with pytest.raises(InputError, match="classes go last"):
        mrfseg.refine(chunked(np.moveaxis(votes, -1, 0)))


def test_arrays_in_memory_import_neither_dask_nor_zarr():
    script = (
        "import sys, mrfseg, numpy; mrfseg.segment(numpy.eye(9), 2); mrfseg.refine(numpy.eye(9));"
        "assert not {'dask', 'zarr'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
