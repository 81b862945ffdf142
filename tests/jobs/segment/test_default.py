"""The unsupervised default, on the kinds of image where defaults lose a class."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import accuracy, correlated_noise, phantom

import mrfseg
from benchmarks import generated, lost_classes
from benchmarks.hard_cases import dice, disc, porous, writing
from mrfseg import samples

NUCLEI = Path(__file__).parent / "nuclei"


def test_few_generated_images_lose_a_class_and_their_doubt_is_honest():
    lost, doubted = 0, []
    for case in map(generated.generated, range(30)):
        result = lost_classes.segmented(case)
        lost += lost_classes.loses(result.labels, case)
        near = np.abs(result.uncertainty[case.truth > 0] - 0.1) < 0.05
        doubted.append(lost_classes.matched(result.labels, case)[1][near])
    assert lost <= 1
    assert 0.8 < np.concatenate(doubted).mean() < 0.97


@pytest.mark.parametrize(("name", "label"), [("1b518cd2", 2), ("40946065", 1), ("9facc652", 2)])
def test_real_nuclei(name, label):
    image, truth = (np.array(Image.open(NUCLEI / f"{name}{end}.png")) for end in ("", "_truth"))
    labels = mrfseg.segment(image, 2, channel_axis=-1 if image.ndim == 3 else None).labels
    assert dice(labels == label, truth) > 0.86


@pytest.mark.parametrize("seed", range(3))
def test_one_small_spot(seed):
    spot = disc(256, 5, rng := np.random.default_rng(seed))
    for image in (rng.normal(12.0 * spot), rng.poisson(0.1 + 9.9 * spot)):
        assert dice(mrfseg.segment(image, 2).labels == 2, spot) > 0.95


def test_a_small_middle_class_in_a_large_image():
    rng = np.random.default_rng(0)
    truth = np.where(
        disc(1500, 20, rng), 2, 1 + 2 * (generated.smooth_noise((1500,) * 2, 50, rng) > 0)
    )
    assert dice(mrfseg.segment(rng.normal(30.0 * truth), 3).labels == 2, truth == 2) > 0.95


@pytest.mark.parametrize("side", [2, 4])
def test_a_fine_checkerboard(side):
    truth = (np.indices((128, 128)) // side).sum(axis=0) % 2 + 1
    image = np.random.default_rng(0).normal(3.0 * truth)
    assert accuracy(mrfseg.segment(image, 2).labels, truth) > 0.88


def test_speckle():
    truth = phantom((160, 160), width=8)[1]
    image = 10 ** (0.6 * truth) * np.random.default_rng(0).gamma(4, 1 / 4, truth.shape)
    assert accuracy(mrfseg.segment(image, 3).labels, truth) > 0.98


@pytest.mark.parametrize("blur", [0, 0.8])
def test_paper_stays_paper(blur):
    page = writing(blur)
    labels = mrfseg.segment(page, 2).labels
    assert labels.all() and dice(labels == 1, writing() < 128) > 0.8


def test_saturation_stays_with_its_class_beside_padding():
    image, truth = phantom((128, 128), sigma=0.15)
    image = image.clip(max=2.9)
    image[:20], truth[:20] = -9999, 0
    result = mrfseg.segment(image, 3)
    assert np.mean(result.labels == truth) > 0.99 and "-9999" in result.notes[0]


def test_a_stripped_volume_needs_no_mask():
    image, truth = phantom((40, 40, 40), sigma=0.25, width=3)
    inside = np.square(np.indices(truth.shape) - 20).sum(axis=0) < 19**2
    image, truth = (np.pad(each * inside, 35) for each in (image + 1, truth))
    labels = mrfseg.segment(image, 3).labels
    assert np.array_equal(labels > 0, truth > 0) and accuracy(labels, truth) > 0.97


@pytest.mark.parametrize("bright", [False, True])
def test_porosity_of_a_blurred_phantom(bright):
    image, truth = porous(3, bright)
    result = mrfseg.segment(image, truth.max())
    assert result.fractions[..., 0].mean() == pytest.approx(0.235, abs=0.01)
    assert np.array_equal(result.probabilities.argmax(axis=-1) + 1, result.labels)
    saved = mrfseg.Model.from_json(result.model.to_json())
    assert np.array_equal(mrfseg.segment(image, model=saved).labels, result.labels)


def test_shading_may_be_an_offset():
    image, truth = phantom((128, 128), k=2, sigma=0.15, width=3)
    haze = 1.2 * generated.shading(truth.shape, np.random.default_rng(1))
    result = mrfseg.segment(image + haze, 2, bias_field=True)
    assert accuracy(result.labels, truth) > 0.99 and np.ptp(result.bias_field) < 0.1
    assert np.std(result.corrected - image) < 0.05


def test_the_gain_of_a_scan_whose_zero_has_moved():
    image, truth = phantom((128, 128), sigma=0.1, width=4)
    gain = np.linspace(0.7, 1.3, 128)
    result = mrfseg.segment(image * gain - 2, 3, bias_field=True)
    assert accuracy(result.labels, truth) > 0.99 and np.abs(result.bias_field - gain).max() < 0.05


def test_flips_and_another_rng_change_next_to_nothing():
    kept = []
    for case in map(generated.generated, range(100, 110)):
        mask = None if case.mask is None else case.mask[::-1].swapaxes(0, 1)
        turned = generated.Case(case.image[::-1].swapaxes(0, 1), case.truth, case.n_classes, mask)
        one, other = lost_classes.segmented(case), lost_classes.segmented(turned, rng=1)
        kept.append(np.mean(one.labels[::-1].swapaxes(0, 1) == other.labels))
    assert min(kept) > 0.97


def test_two_equally_good_answers_are_told():
    image, _ = phantom((128, 128), k=4, sigma=0.1)
    assert "about as good" in " ".join(mrfseg.segment(image, 3).notes)
    assert not mrfseg.segment(image, 4).notes


@pytest.mark.parametrize("k", [1, 2, 3, 5])
@pytest.mark.parametrize("blur", [0, 1])
def test_counting(k, blur):
    truth = phantom((192, 192), k, width=12)[1]
    image = truth + 0.3 * correlated_noise(truth.shape, blur, np.random.default_rng(0))
    assert len(mrfseg.segment(image, "auto").classes) == k


@pytest.mark.parametrize("beta", [0.1, 0.3])
def test_a_weak_beta_does_not_move_seeded_classes(beta):
    image, truth = (each[:128, :128] for each in samples.cells())
    seeds = np.zeros_like(truth)
    seeds[::8, ::8] = truth[::8, ::8]
    result = mrfseg.segment(image, seeds=seeds, beta=beta, features="values")
    assert np.allclose(result.model.means.ravel(), [75, 128, 181], atol=5)


def test_seeds_leave_no_more_specks_than_none():
    image, truth = samples.cells()
    seeds = np.zeros_like(truth)
    seeds[::24] = truth[::24]
    labels = mrfseg.segment(image, seeds=seeds).labels
    assert mrfseg.objects(labels == 3).count <= mrfseg.objects(truth == 3).count + 3


def test_unrelated_slices_in_one_volume():
    images, truths = zip(*(porous(seed, bright=True) for seed in range(3)), strict=True)
    apart = [mrfseg.segment(image, 3).labels for image in images]
    together = mrfseg.segment(np.array(images), 3, channel_axis=None).labels
    assert np.mean(together == truths) > np.mean(np.equal(apart, truths)) - 0.02


def test_a_little_padding_beside_few_grey_levels():
    image, truth = phantom((128, 128), sigma=0.1)
    image = (2 * image).round()
    image[:3], truth[:3] = -9999, 0
    assert np.mean(mrfseg.segment(image, 3).labels == truth) > 0.99


def test_a_code_for_no_data_does_not_make_bands_look_alike():
    truth = phantom((128, 128))[1]
    image = np.random.default_rng(0).normal(1 + np.eye(4)[truth, 1:], 0.2) / 1000
    image[:20], truth[:20] = -9999, 0
    result = mrfseg.segment(image, 3, channel_axis=-1)
    assert len(result.model.bands) == 3
    assert (
        mrfseg.metrics.agreement(truth, result.labels, match="one-to-one").overall_accuracy > 0.99
    )
