"""`segment` with seeds on images that values alone cannot segment."""

import json

import numpy as np
import pytest
from scenes import accuracy
from scipy.ndimage import gaussian_filter
from weaves import woven

import mrfseg
from mrfseg import InputError, Model, samples

IMAGE, TRUTH, STROKES = woven()


@pytest.fixture(scope="module")
def learnt():
    return mrfseg.segment(IMAGE, seeds=STROKES * 10, class_names=["fine", "coarse"])


def test_texture_is_learnt_where_values_fail(learnt):
    assert learnt.features == learnt.summary()["features"] == "texture"
    assert accuracy(learnt.labels, TRUTH * 10) > 0.93
    assert np.array_equal(learnt.labels[STROKES > 0], 10 * STROKES[STROKES > 0])
    assert learnt.class_names == {10: "fine", 20: "coarse"}
    np.testing.assert_allclose(learnt.model.means, 100, atol=3)


def test_uncertainty_points_to_the_errors(learnt):
    chances, wrong = learnt.probabilities, learnt.labels != 10 * TRUTH
    np.testing.assert_allclose(chances.sum(axis=-1), 1, atol=1e-5)
    assert np.array_equal(learnt.classes[chances.argmax(axis=-1)], learnt.labels)
    assert learnt.uncertainty[wrong].mean() > 2 * learnt.uncertainty[~wrong].mean()
    assert not learnt.uncertainty[STROKES > 0].any()


def test_a_saved_model_labels_another_image(learnt):
    other, truth, _ = woven((130, 150), seed=1, cell=65)
    loaded = Model.from_json(learnt.model.to_json())
    labels = mrfseg.segment(other, model=loaded).labels
    assert np.array_equal(labels, mrfseg.segment(other, model=learnt.model).labels)
    assert accuracy(labels, 10 * truth) > 0.93


def test_a_damaged_classifier_is_refused(learnt):
    stored = json.loads(learnt.model.to_json())
    stored["likelihood"]["committee"]["forest"]["sizes"] = stored["likelihood"]["rarities"]
    with pytest.raises(InputError, match="damaged"):
        Model.from_json(json.dumps(stored))


def test_one_model_learns_a_class_from_each_image():
    scenes = [woven(seed=seed) for seed in range(3)]
    seeds = [scenes[0][2] * (TRUTH == 1), None, scenes[2][2] * (TRUTH == 2)]
    model = mrfseg.fit([image for image, _, _ in scenes], seeds=seeds)
    assert accuracy(mrfseg.segment(scenes[1][0], model=model).labels, TRUTH) > 0.9


def test_distance_tells_apart_what_looks_alike():
    image = gaussian_filter(np.random.default_rng(0).normal(size=(150, 150)), 2)
    truth = np.tile(np.arange(150) // 75 + 1, (150, 1))
    seeds = np.zeros_like(truth)
    for column in (10, 45, 85, 120):
        seeds[5::20, column : column + 20] = truth[0, column]
    result = mrfseg.segment(image, seeds=seeds)
    assert "distance" in result.notes[-1]
    assert accuracy(result.labels, truth) > 0.9


@pytest.mark.parametrize("count", [1, 3, 400])
def test_values_win_in_white_noise(count):
    image, truth = samples.cells(128)
    rng, seeds = np.random.default_rng(count), np.zeros_like(truth)
    for code in (1, 2, 3):
        seeds.flat[rng.choice(np.flatnonzero(truth == code), count)] = code
    result = mrfseg.segment(image, seeds=seeds)
    assert result.features == "values"
    assert np.array_equal(
        result.labels, mrfseg.segment(image, seeds=seeds, features="values").labels
    )


@pytest.mark.parametrize("options", [{"features": "values"}, {"refit": False}, {"method": "icm"}])
def test_options_of_gaussian_classes_select_them(options):
    assert mrfseg.segment(IMAGE, seeds=STROKES, **options).features == "values"


def test_masks_and_priors_are_obeyed():
    image, priors = IMAGE.copy(), np.ones((*IMAGE.shape, 2))
    image[:, :9], priors[140:, :, 0] = np.nan, 0
    result = mrfseg.segment(image, seeds=STROKES, priors=priors)
    assert not result.labels[:, :9].any() and not result.probabilities[:, :9].any()
    assert (result.labels[140:, 9:] == 2)[STROKES[140:, 9:] == 0].all()
    assert accuracy(result.labels[:140, 9:], TRUTH[:140, 9:]) > 0.9


def test_threads_units_and_redundant_bands_make_no_difference(learnt):
    with mrfseg.threads(1):
        assert np.array_equal(mrfseg.segment(IMAGE, seeds=STROKES * 10).labels, learnt.labels)
    bands = np.array([IMAGE * 1e-6 + 1e4, 0 * IMAGE, IMAGE * 1e6])
    odd = mrfseg.segment(bands, seeds=STROKES * 10, channel_axis=0)
    assert accuracy(odd.labels, learnt.labels) > 0.97


def test_a_rerun_equals_a_fresh_run_even_on_a_changed_image(learnt):
    for image in (IMAGE, IMAGE[::-1]):
        again = mrfseg.segment(image, seeds=STROKES, init=learnt, features="texture")
        fresh = mrfseg.segment(image, seeds=STROKES, features="texture")
        assert np.array_equal(again.labels, fresh.labels)


def test_thick_slices_are_noticed_without_a_spacing():
    volume = gaussian_filter(np.random.default_rng(0).normal(size=(48, 60, 60)), 2)[::6]
    seeds = np.zeros(volume.shape, int)
    seeds[3, 9, 5:30], seeds[3, 40, 5:30] = 1, 2
    bank = mrfseg.segment(volume, seeds=seeds, features="texture").model.likelihood.bank
    assert 4 <= bank.aspect[0] <= 9 and bank.aspect[1:].tolist() == [1, 1]


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 40), (1, 1, 5), (6, 1, 7), (5, 6, 7)])
@pytest.mark.parametrize("flat", [False, True])
def test_tiny_and_flat_images_keep_their_seeds(shape, flat):
    image, seeds = np.random.default_rng(0).random(shape) * (not flat), np.zeros(shape, int)
    seeds.flat[[0, -1]] = 1, 2
    result = mrfseg.segment(image, seeds=seeds, channel_axis=None, features="texture")
    assert result.labels.flat[[0, -1]].tolist() == [1, 2]
    assert np.isfinite(result.probabilities).all()


def test_requests_that_cannot_be_met_are_named(learnt):
    for cause, options in {
        "features must be": {"seeds": STROKES, "features": "colour"},
        "there are none": {"n_classes": 2, "features": "texture"},
        "bias_field applies only": {"seeds": STROKES, "features": "texture", "bias_field": True},
        "refit applies only": {"model": learnt.model, "refit": True},
        "leave out features": {"model": learnt.model, "features": "values"},
        "backbone is used only": {"model": learnt.model, "backbone": "some/name"},
    }.items():
        with pytest.raises(InputError, match=cause):
            mrfseg.segment(IMAGE, **options)
    with pytest.raises(InputError, match="2-D image"):
        mrfseg.segment(np.tile(IMAGE, (5, 1, 1)), model=learnt.model)


def test_a_model_allows_for_another_exposure_but_not_for_other_shares():
    image = IMAGE + 12 * TRUTH
    model = mrfseg.segment(image, seeds=STROKES, features="texture").model
    brighter = mrfseg.segment(image + 15, model=model)
    assert "shifted by" in brighter.notes[-1]
    assert accuracy(brighter.labels, TRUTH) > 0.93
    one_class = mrfseg.segment(woven(cell=500)[0] + 12, model=model)
    assert not one_class.notes and np.mean(one_class.labels == 1) > 0.98


def test_strokes_that_are_told_apart_without_any_error():
    truth = np.tile(np.arange(48) // 24 + 1, (80, 1))
    image = 100 * truth + np.random.default_rng(0).normal(size=truth.shape)
    seeds = truth * (np.arange(80) % 10 == 0)[:, None]
    assert np.array_equal(mrfseg.segment(image, seeds=seeds).labels, truth)


def test_a_model_allows_for_another_gain():
    image = IMAGE + 12 * TRUTH
    model = mrfseg.segment(image, seeds=STROKES, features="texture").model
    dimmer = mrfseg.segment(0.7 * image, model=model)
    assert "multiplied by 0.7" in dimmer.notes[-1]
    assert accuracy(dimmer.labels, TRUTH) > 0.93


def test_padding_has_label_0_unless_it_is_painted():
    image, strokes, truth = (np.pad(each, ((0, 0), (0, 60))) for each in (IMAGE, STROKES, TRUTH))
    result = mrfseg.segment(image, seeds=strokes)
    assert result.features == "texture" and "padding" in result.notes[0]
    for labels in (result.labels, mrfseg.segment(image, model=result.model).labels):
        assert np.array_equal(labels == 0, truth == 0)
        assert accuracy(labels, truth) > 0.9
    strokes[50, -40:-20] = 1
    assert mrfseg.segment(image, seeds=strokes).labels.all()


@pytest.mark.parametrize("seed", range(3))
def test_a_class_with_one_short_stroke_is_not_lost(seed):
    image, truth, strokes = woven(seed=seed)
    strokes[strokes == 2] = 0
    strokes[12, 64:80] = 2
    labels = mrfseg.segment(image, seeds=strokes).labels
    assert np.mean(labels[truth == 2] == 2) > 0.7 and accuracy(labels, truth) > 0.8


def test_one_stroke_on_each_texture_is_enough_to_leave_values():
    strokes = np.zeros_like(STROKES)
    strokes[24, 8:40], strokes[24, 56:88] = 1, 2
    result = mrfseg.segment(IMAGE, seeds=strokes)
    assert result.features == "texture" and accuracy(result.labels, TRUTH) > 0.75
    assert "told apart by their texture" in result.notes[-1]
