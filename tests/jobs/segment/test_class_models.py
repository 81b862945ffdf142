"""Every entry of the table of class models, as a black box; then what each one promises."""

import json

import dask.array as da
import numpy as np
import pytest
from scenes import accuracy, phantom, sparse_seeds
from scipy import stats
from typer.testing import CliRunner

import mrfseg
from mrfseg.cli import app
from mrfseg.jobs.segment.methods import METHODS
from mrfseg.models import CLASS_MODELS

every_class_model = pytest.mark.parametrize("name", CLASS_MODELS)


@every_class_model
def test_costs_are_minus_the_log_of_a_density(name):
    line = np.linspace(-500, 500, 200_001)
    costs = mrfseg.Model([0, 3], [1, 4], class_model=name).densities().costs(line[None])
    assert np.trapezoid(np.exp(-costs), line) == pytest.approx([1, 1], abs=1e-3)


@every_class_model
@pytest.mark.parametrize("method", METHODS)
def test_it_works_with_every_method(name, method):
    image, truth = phantom(sigma=0.25)
    result = mrfseg.segment(image, 3, method=method, class_model=name)
    assert result.model.class_model == name and accuracy(result.labels, truth) > 0.93
    assert np.allclose(result.probabilities.sum(axis=-1), 1, atol=1e-5)


@every_class_model
def test_it_can_be_steered(name):
    image, truth = phantom(sigma=0.25)
    bands = np.stack([image, phantom(k=1, seed=1)[0]], axis=-1) + 5
    for options in (
        {"n_classes": "auto"},
        {"n_classes": 3, "bias_field": True},
        {"seeds": sparse_seeds(truth, 20)},
        {"priors": np.where(truth[..., None] == [1, 2, 3], 0.4, 0.3)},
    ):
        result = mrfseg.segment(bands, class_model=name, channel_axis=-1, **options)
        assert accuracy(result.labels, truth) > 0.98
        assert np.allclose(result.fractions.sum(axis=-1), 1, atol=1e-5)


@every_class_model
def test_the_command_saved_models_and_tiles_agree_with_the_library(name, tmp_path):
    image, _ = phantom(sigma=0.5)
    expected = mrfseg.segment(image, 3, class_model=name).labels
    source, labels, saved = (tmp_path / file for file in ("in.npy", "out.npy", "model.json"))
    np.save(source, image)
    call = ["segment", source, "-k", 3, "-o", labels, "--class-model", name, "--save-model", saved]
    assert CliRunner().invoke(app, list(map(str, call))).exit_code == 0
    assert np.array_equal(np.load(labels), expected)
    assert json.loads(saved.read_text())["class_model"] == name
    assert np.array_equal(mrfseg.segment(image, model=mrfseg.Model.load(saved)).labels, expected)
    tiled = mrfseg.segment(da.from_array(image, 48), 3, class_model=name)
    assert tiled.model.class_model == name and accuracy(tiled.labels.compute(), expected) > 0.999


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("gaussian", stats.multivariate_normal),
        ("student", lambda mean, scale: stats.multivariate_t(mean, scale, df=4)),
    ],
)
def test_costs_equal_scipys(name, reference, channels):
    rng = np.random.default_rng(0)
    means, roots = rng.normal(size=(2, channels)), rng.normal(size=(2, channels, channels))
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(channels)
    points = rng.normal(size=(channels, 40000))
    expected = [-reference(*each).logpdf(points.T) for each in zip(means, covariances, strict=True)]
    classes = mrfseg.Model(means, covariances, class_model=name).densities()
    assert np.allclose(classes.costs(points), expected)


def test_student_classes_learn_heavy_tails_and_make_fewer_errors():
    _, truth = phantom((128, 128))
    image = 2.5 * truth + np.random.default_rng(0).standard_t(3, truth.shape)
    gaussian = mrfseg.segment(image, 3, variance="class")
    student = mrfseg.segment(image, 3, class_model="student")
    assert 2 <= student.model.parameters["degrees"] <= 4
    assert np.allclose(student.model.covariances, 1, atol=0.15)
    assert 1 - accuracy(student.labels, truth) < 0.6 * (1 - accuracy(gaussian.labels, truth))
