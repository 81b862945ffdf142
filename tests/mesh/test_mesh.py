"""The compiled decoders against the model's definition, written out slowly."""

import itertools

import numpy as np
import pytest

from benchmarks.phantoms import SETTINGS, noisy, two_circles
from mrfseg.errors import InputError
from mrfseg.mesh import decoder, model, pcvt
from mrfseg.mesh.decoder import MeshDecoder
from mrfseg.mesh.pcvt import PathConstrainedViterbi

PRIORS = [PathConstrainedViterbi, MeshDecoder]


def problem(seed, shape, n_classes, masked=0.0, forbidden=0.0):
    """Costs, states, and transitions that matter as much as the costs do."""
    rng = np.random.default_rng(seed)
    costs = rng.normal(size=(n_classes, *shape)).astype(np.float32)
    labels = rng.integers(n_classes, size=shape, dtype=np.int32)
    banned = rng.random(costs.shape) < forbidden
    np.put_along_axis(banned, labels[None], False, axis=0)
    costs[banned] = np.inf
    labels[rng.random(shape) < masked] = -1
    transitions = rng.exponential(size=(n_classes + 1,) * 3)
    transitions[:, :, -1] = 0
    return costs, labels, transitions


def naive_energy(costs, labels, transitions):
    padded = np.pad(labels, 1, constant_values=-1)
    own = np.take_along_axis(costs, labels[None], axis=0)[0]
    return (own + transitions[padded[:-2, 1:-1], padded[1:-1, :-2], labels])[labels >= 0].sum()


def naive_viterbi(costs, labels, transitions, n_paths):
    height, width = labels.shape
    likelihood = costs + transitions[-1, -1, :-1, None, None]
    paths = [(0.0, {})]
    for diagonal in range(height + width - 1):
        pixels = [(row, diagonal - row) for row in range(height) if 0 <= diagonal - row < width]
        base = {pixel: likelihood[:, *pixel].argmin() for pixel in pixels if labels[pixel] >= 0}
        flips = sorted(
            (likelihood[label, *pixel] - likelihood[best, *pixel], pixel, label)
            for pixel, best in base.items()
            for label in range(len(costs))
            if label != best and np.isfinite(costs[label, *pixel])
        )
        candidates = [base] + [base | {pixel: label} for _, pixel, label in flips[: n_paths - 1]]
        extended = []
        for candidate in candidates:
            totals = [
                score
                + sum(
                    transitions[past.get((i - 1, j), -1), past.get((i, j - 1), -1), label]
                    + costs[label, i, j]
                    for (i, j), label in candidate.items()
                )
                for score, past in paths
            ]
            extended.append((min(totals), paths[np.argmin(totals)][1] | candidate))
        paths = extended
    decoded = np.full_like(labels, -1)
    for pixel, label in min(paths, key=lambda path: path[0])[1].items():
        decoded[pixel] = label
    return decoded


@pytest.mark.parametrize("seed", range(80))
def test_pcvt_equals_naive_viterbi(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    shape = (23, 26) if seed < 3 else tuple(rng.integers(1, 11, 2))
    n_paths = int(rng.choice([1, 2, 3, 7, 20, 250]))
    costs, labels, transitions = problem(
        seed, shape, int(rng.integers(1, 5)), rng.choice([0, 0.3]), rng.choice([0, 0.4])
    )
    if seed % 3 == 1:
        costs = costs.round()  # Ties among the candidates, as 8-bit images have.
    if seed % 2:
        monkeypatch.setattr(pcvt, "_COSTS_PER_CALL", 1)
    states = model.framed(costs, labels)
    pcvt.decode(costs, states, transitions, n_paths)
    decoded = model.unframed(states, labels)
    expected = naive_viterbi(costs, labels, transitions, n_paths)
    np.testing.assert_array_equal(decoded, expected)


@pytest.mark.parametrize("direction", range(3))
@pytest.mark.parametrize("seed", range(6))
def test_a_sweep_solves_each_line_exactly(direction, seed):
    shape, n_classes = [
        ((4, 5), 3),
        ((1, 6), 3),
        ((6, 1), 3),
        ((5, 4), 3),
        ((3, 2), 4),
        ((7, 8), 2),
    ][seed]
    costs, labels, transitions = problem(seed, shape, n_classes, 0.2 * (seed % 2), 0.2)
    states = model.framed(costs, labels)
    for _ in range(30):
        decoder.sweep(costs, states, transitions, decoder.LINES[direction])
    swept = model.unframed(states, labels)
    reached = naive_energy(costs, swept, transitions)
    rows, columns = np.indices(shape)
    lines = [rows, columns, rows + columns][direction]
    for line in np.unique(lines):
        trial, free = swept.copy(), (lines == line) & (labels >= 0)
        for values in itertools.product(range(n_classes), repeat=free.sum()):
            trial[free] = values
            assert naive_energy(costs, trial, transitions) >= reached - 1e-9


def test_sweeps_lower_the_energy_however_they_are_batched(monkeypatch):
    costs, labels, transitions = problem(0, (70, 300), 5, 0.1, 0.2)
    states, batched = model.framed(costs, labels), model.framed(costs, labels)
    energies = [naive_energy(costs, labels, transitions)]
    for line in decoder.LINES:
        decoder.sweep(costs, states, transitions, line)
        energies.append(naive_energy(costs, model.unframed(states, labels), transitions))
    assert (np.diff(energies) < 0).all()
    assert model.energy(costs, states, transitions) == pytest.approx(energies[-1])
    monkeypatch.setattr(decoder, "_STEPS_PER_CALL", 1)
    for line in decoder.LINES:
        decoder.sweep(costs, batched, transitions, line)
    np.testing.assert_array_equal(batched, states)


def test_transitions_are_smoothed_relative_frequencies():
    costs, labels, _ = problem(0, (40, 300), 3, masked=0.1)
    chances = np.exp(-model.estimate(model.count(model.framed(costs, labels), 3)))[:, :, :3]
    padded = np.pad(labels, 1, constant_values=-1)
    for above, left in itertools.product(range(-1, 3), repeat=2):
        follows = ((padded[:-2, 1:-1] == above) | (above < 0)) & (labels >= 0)
        follows &= (padded[1:-1, :-2] == left) | (left < 0)
        expected = (np.bincount(labels[follows]) + 1 / 3) / (follows.sum() + 1)
        np.testing.assert_allclose(chances[above, left], expected)


def test_probabilities_are_the_conditionals_of_the_energy():
    costs, labels, _ = problem(1, (6, 70), 3, 0.2, 0.2)
    transitions = model.estimate(model.count(model.framed(costs, labels), 3))
    expected = np.zeros(costs.shape)
    for pixel in zip(*np.nonzero(labels >= 0), strict=True):
        trial, energies = labels.copy(), []
        for trial[pixel] in range(3):
            energies.append(naive_energy(costs, trial, transitions))
        odds = np.exp(min(energies) - np.array(energies))
        expected[:, *pixel] = odds / odds.sum()
    probabilities = MeshDecoder().probabilities(lambda: costs, labels)
    assert probabilities.dtype == np.float32
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1), (2, 300), (30, 40)])
@pytest.mark.parametrize("n_classes", [1, 3, model.MAX_CLASSES])
def test_masks_and_forbidden_labels_hold(prior, shape, n_classes):
    costs, labels, _ = problem(2, shape, n_classes, 0.2, 0.5)
    before = costs.copy(), labels.copy()
    result = prior().label(costs, labels)
    assert result.labels.dtype == np.int32
    np.testing.assert_array_equal(result.labels < 0, labels < 0)
    assert np.isfinite(np.take_along_axis(costs, result.labels[None], 0)[0][labels >= 0]).all()
    assert np.isfinite(result.energy)
    np.testing.assert_allclose(
        prior().probabilities(lambda: costs, result.labels).sum(0), labels >= 0, 1e-5
    )
    np.testing.assert_equal((costs, labels), before)


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_the_decoder_cleans_a_speckled_start(setting):
    truth = two_circles()
    means, deviations = (np.reshape(values, (2, 1, 1)) for values in setting)
    costs = ((noisy(truth, setting) - means) / deviations) ** 2 / 2 + np.log(deviations)
    labels, prior = costs.argmin(axis=0).astype(np.int32), MeshDecoder()
    for _ in range(4):
        labels = prior.label(costs.astype(np.float32), labels).labels
    assert (labels + 1 == truth).mean() > 0.985


def test_the_decoder_keeps_a_fine_texture():
    truth = np.indices((60, 60))[1] % 2
    image = np.random.default_rng(0).normal(truth, 0.5)
    costs = (2 * (image - np.arange(2)[:, None, None]) ** 2).astype(np.float32)
    labels, prior = costs.argmin(axis=0).astype(np.int32), MeshDecoder()
    for _ in range(4):
        labels = prior.label(costs, labels).labels
    assert (labels == truth).mean() > 0.99


@pytest.mark.parametrize("prior", PRIORS)
def test_refusals(prior):
    with pytest.raises(InputError, match=r"2-D images.*\(4, 5, 6\)"):
        prior().label(*problem(0, (4, 5, 6), 2)[:2])
    with pytest.raises(InputError, match="at most 64 classes"):
        prior().label(*problem(0, (4, 5), 65)[:2])


@pytest.mark.parametrize("n_paths", [0, -3, 2.5])
def test_bad_path_counts(n_paths):
    with pytest.raises(InputError, match="n_paths"):
        PathConstrainedViterbi(n_paths)
