"""Seeds, priors and saved models."""

import json
from pathlib import Path

import numpy as np
import pytest
from scenes import accuracy, phantom, sparse_seeds

import mrfseg
from mrfseg.io import Scan
from mrfseg.jobs.segment.methods import METHODS

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("method", METHODS)
def test_seed_codes_come_back_and_seeded_pixels_keep_them(method):
    image, truth = phantom(sigma=0.2)
    truth = np.array([0, 255, 10, 20])[truth]
    seeds = sparse_seeds(truth, 60)
    seeds[5, 5] = 10 if truth[5, 5] != 10 else 20
    result = mrfseg.segment(image, seeds=seeds, method=method, class_names={10: "wood"}, min_size=3)
    assert result.classes.tolist() == [10, 20, 255] and result.labels.dtype == np.uint8
    assert accuracy(result.labels, seeds) == 1 and accuracy(result.labels, truth) > 0.97
    assert [entry["name"] for entry in result.summary()["classes"]] == ["wood", None, None]


def test_one_seed_a_class():
    image, truth = phantom(sigma=0.3)
    assert accuracy(mrfseg.segment(image, seeds=sparse_seeds(truth, 1)).labels, truth) > 0.98


def test_twenty_seeds_for_150_bands():
    _, truth = phantom((48, 48), k=2)
    rng = np.random.default_rng(0)
    image = rng.normal(0, 0.4, (3, 150))[truth] + rng.normal(size=(48, 48, 150))
    result = mrfseg.segment(image, seeds=sparse_seeds(truth, 10), channel_axis=-1)
    assert accuracy(result.labels, truth) > 0.97


def test_resampled_seeds_are_rounded():
    image, truth = phantom()
    seeds = sparse_seeds(truth, 20)
    off = np.array([0, 0.988, 2.024, 3.012])[seeds]
    assert np.array_equal(*(mrfseg.segment(image, seeds=each).labels for each in (seeds, off)))


def test_seeds_on_no_data_are_left_out_and_counted():
    image, truth = phantom()
    seeds = sparse_seeds(truth, 20)
    image[:4], seeds[:4] = np.nan, 1
    result = mrfseg.segment(image, seeds=seeds, features="values")
    assert not result.labels[:4].any() and result.notes[0].startswith("384 seeded pixels")
    assert np.allclose(result.model.means.ravel(), [1, 2, 3], atol=0.05)


def test_an_atlas_orders_the_classes_and_parts_those_that_look_alike():
    _, truth = phantom()
    image = np.array([0, 5, 0, 0])[truth] + np.random.default_rng(0).normal(size=truth.shape)
    priors = np.where(truth[..., None] == [1, 2, 3], 0.6, 0.2)
    assert accuracy(mrfseg.segment(image, priors=priors).labels, truth) > 0.97
    priors[:9, :, 0], priors[-3:] = 0, 0
    assert (mrfseg.segment(image, priors=255 * priors).labels[:9] != 1).all()


def test_a_flat_atlas_changes_little():
    image, truth = phantom()
    assert accuracy(mrfseg.segment(image, priors=np.ones((96, 96, 3))).labels, truth) > 0.98


def test_a_saved_model_repeats_its_labels_and_serves_the_next_scan(tmp_path):
    image, _ = phantom()
    image[:20] = -5
    first = mrfseg.segment(image, 3, class_names=["a", "b", "ç"])
    first.model.save(tmp_path / "model.json")
    model = mrfseg.Model.load(tmp_path / "model.json")
    assert model.to_json() == first.model.to_json() and model.class_names[3] == "ç"
    assert np.array_equal(mrfseg.segment(image, model=model).labels, first.labels)
    other, truth = phantom(k=2, seed=1)
    assert accuracy(mrfseg.segment(other + 1, model=model).labels, truth + 1) > 0.98


def test_format_version_1_opens_whole():
    model = mrfseg.Model.load(SAVED / "version-1.json")
    stored = json.loads((SAVED / "version-1.json").read_text())
    rewritten = json.loads(model.to_json())
    assert all(rewritten[key] == value for key, value in stored.items() if key != "version")
    image = np.repeat([[[12.0, 7, 21], [29, 7, 38], [0, 7, 0]]], 8, axis=1).repeat(8, axis=0)
    labels = mrfseg.segment(image, model=model, channel_axis=-1).labels
    assert labels[0, ::8].tolist() == [10, 20, 10]


def test_bands_are_matched_by_name():
    image, _ = phantom()
    bands = np.stack([image, -3 * phantom(seed=0, sigma=0)[0] + phantom(k=1, seed=2)[0]])
    first = mrfseg.segment(Scan(bands, 0, band_names=("red", "nir")), 3)
    swapped = Scan(bands[[1, 1, 0]], 0, band_names=("nir", "extra", "red"))
    assert np.array_equal(mrfseg.segment(swapped, model=first.model).labels, first.labels)
    with pytest.raises(mrfseg.InputError, match="'nir'"):
        mrfseg.segment(Scan(bands, 0, band_names=("red", "blue")), model=first.model)
    with pytest.raises(mrfseg.InputError, match="2 bands, but the image has 1"):
        mrfseg.segment(image, model=first.model)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_resaved_on_windows(tmp_path, encoding):
    text = (SAVED / "version-1.json").read_text()
    (tmp_path / "m.json").write_text(text, encoding=encoding, newline="\r\n")
    assert mrfseg.Model.load(tmp_path / "m.json").classes.tolist() == [10, 20]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade"),
        ({"format": "other"}, "not an mrfseg model"),
        ({"means": [[1], [2, 3]]}, "damaged"),
        ({"covariances": [[-1, 0, 0]] * 3}, "positive definite"),
        ({"classes": [1, 1]}, "distinct"),
        ({"grain": 0}, "grain must be 1 or more"),
        ({"surprise": 1}, "'surprise'"),
        ({"class_model": "os:system"}, "class_model must be one of gaussian"),
        ({"parameters": {"skew": 1}}, "no parameter 'skew'"),
        ({"parameters": {"degrees": 0}}, "degrees must be positive"),
        ({"parameters": {"degrees": float("nan")}}, "finite"),
    ],
)
def test_damaged_models_are_named(tmp_path, change, message):
    stored = json.loads((SAVED / "version-1.json").read_text()) | change
    (tmp_path / "m.json").write_text(json.dumps(stored))
    with pytest.raises(mrfseg.InputError, match=f"m.json: .*{message}"):
        mrfseg.Model.load(tmp_path / "m.json")


@pytest.mark.parametrize("kind", ["mixtures", "classifier"])
def test_format_version_2_opens_whole_and_gives_its_labels(kind):
    text = (SAVED / f"version-2-{kind}.json").read_text()
    model = mrfseg.Model.from_json(text)
    assert json.loads(model.to_json()) | {"version": 2} == json.loads(text)
    image, truth = phantom(seed=5)
    assert accuracy(mrfseg.segment(image, model=model).labels, truth) > 0.9
