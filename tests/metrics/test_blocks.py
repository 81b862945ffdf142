import numpy as np
import pytest

from benchmarks.phantoms import expected_kappa, two_circles, with_clustered_errors
from mrfseg.errors import InputError
from mrfseg.metrics import agreement, bootstrap, compare

TRUTH = two_circles()[::2, ::2]


def test_intervals_hold_when_errors_cluster():
    rng, kappa, outcomes = np.random.default_rng(0), expected_kappa(TRUTH, 0.1), []
    for _ in range(150):
        labels, equally_good = (with_clustered_errors(TRUTH, 0.1, 3, rng) for _ in range(2))
        intervals, (low, high) = bootstrap(TRUTH, labels), agreement(TRUTH, labels).kappa_interval()
        outcomes.append(
            [
                intervals.overall_accuracy.low <= 0.9 <= intervals.overall_accuracy.high,
                intervals.kappa.low <= kappa <= intervals.kappa.high,
                compare(TRUTH, labels, equally_good).p_value > 0.05,
                low <= kappa <= high,
            ]
        )
    *by_blocks, by_pixels = np.mean(outcomes, axis=0)
    assert min(by_blocks) >= 0.9
    assert by_pixels < 0.5


def test_independent_pixels_give_about_the_normal_interval():
    rng = np.random.default_rng(1)
    truth = rng.integers(1, 4, (200, 200))
    labels = np.where(rng.random(truth.shape) < 0.3, rng.integers(1, 4, truth.shape), truth)
    exact, kappa = agreement(truth, labels), bootstrap(truth, labels, block_size=10).kappa
    assert kappa.value == pytest.approx(exact.kappa)
    assert kappa.high - kappa.low == pytest.approx(np.ptp(exact.kappa_interval()), rel=0.2)


def test_pairing_finds_a_small_steady_gain():
    rng = np.random.default_rng(2)
    labels = with_clustered_errors(TRUTH, 0.1, 5, rng)
    baseline = np.where(rng.random(TRUTH.shape) < 0.01, 3 - TRUTH, labels)
    gain = compare(TRUTH, labels + 4, 3 - baseline, match="one-to-one")
    accuracy, before = (labels == TRUTH).mean(), (baseline == TRUTH).mean()
    assert gain.overall_accuracy.value == pytest.approx(accuracy - before)
    assert gain.relative_improvement == pytest.approx(100 * (accuracy - before) / (1 - before))
    assert gain.overall_accuracy.low > 0 and gain.kappa.low > 0 and gain.p_value < 0.001
    assert bootstrap(TRUTH, labels).overall_accuracy.low < before


def test_equal_and_perfect_results():
    assert bootstrap(TRUTH, TRUTH)[:2] == ((1, 1, 1), (1, 1, 1))
    same = compare(TRUTH, 3 - TRUTH, 3 - TRUTH)
    assert (same.overall_accuracy, same.p_value) == ((0, 0, 0), 1)


@pytest.mark.parametrize("shape", [(900,), (1, 900), (3, 90, 90), (40, 40, 40)])
def test_a_sparse_truth_gets_smaller_blocks(shape):
    rng = np.random.default_rng(3)
    truth, labels = rng.integers(1, 3, (2, *shape))
    truth[..., shape[-1] // 10 :] = 0
    result = bootstrap(truth, labels)
    assert result == bootstrap(truth, labels)
    assert result.blocks >= 8
    assert result.kappa.low < result.kappa.value < result.kappa.high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_size": 0}, "at least 1"),
        ({"block_size": 500}, "several"),
        ({"confidence": 95}, "95"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        bootstrap(TRUTH, TRUTH, **options)
