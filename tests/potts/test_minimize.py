import os
import subprocess
import sys
import threading
import time

import numpy as np
import potts_reference as reference
import pytest
from potts_reference import random_problem

import mrfseg
from mrfseg import resources
from mrfseg.maxflow import diffusion
from mrfseg.potts import graphcut
from mrfseg.potts.graphcut import GraphCut

NEIGHBOURHOODS = [(2, 1), (2, 2), (3, 1), (3, 2), (3, 3)]


@pytest.mark.parametrize(("ndim", "connectivity"), [(1, 1), *NEIGHBOURHOODS])
def test_two_labels_equal_brute_force(ndim, connectivity):
    rng = np.random.default_rng([ndim, connectivity])
    for _ in range(15):
        shape = tuple(rng.integers(1, [0, 9, 4, 3][ndim], ndim).tolist())
        costs, weights, mask, edges = random_problem(rng, shape, 2, connectivity)
        init = rng.integers(0, 2, shape) if rng.random() < 0.5 else None
        result = mrfseg.minimize(costs, weights, mask, init=init)
        assert result.energy == reference.energy(costs, edges, result.labels)
        assert result.energy == reference.brute_force(costs, edges, mask)
        assert np.array_equal(result.labels >= 0, np.ones(shape, bool) if mask is None else mask)


@pytest.mark.parametrize(("ndim", "connectivity"), NEIGHBOURHOODS)
@pytest.mark.parametrize("k", [2, 3, 6])
def test_no_expansion_improves(ndim, connectivity, k, many_strips):
    rng = np.random.default_rng([ndim, connectivity, k])
    for warm in (False, True):
        shape = (47, 53) if ndim == 2 else (17, 10, 12)
        costs, weights, mask, edges = random_problem(rng, shape, k, connectivity)
        init = rng.integers(0, k, shape) if warm else None
        result = mrfseg.minimize(costs, weights, mask, init=init)
        assert result.energy == reference.energy(costs, edges, result.labels)
        for alpha in range(k):
            assert reference.best_expansion(costs, edges, result.labels, alpha) == result.energy
        if k == 2:
            zeros = np.minimum(result.labels, 0)
            assert reference.best_expansion(costs, edges, zeros, 1) == result.energy
        with resources.threads(1):
            assert np.array_equal(mrfseg.minimize(costs, weights, mask, 1, init)[0], result.labels)


@pytest.mark.parametrize("shape", [(900,), (400, 1), (300, 2), (1, 500), (60, 7, 3), (40, 30, 1)])
def test_thin_grids_and_odd_offsets(shape, many_strips):
    rng = np.random.default_rng(shape)
    for k, scale in [(2, 1), (3, 1), (3, 2**30)]:
        steps = rng.integers(-1, 3, (4, len(shape))) * rng.choice([1, 1, 5], (4, len(shape)))
        offsets = [max(tuple(step), tuple(-step)) for step in steps if step.any()]
        offsets += reference.offsets(len(shape), 1)
        weights = {offset: int(rng.integers(1, 9)) for offset in offsets}
        costs, edges = rng.integers(0, 40, (*shape, k)), reference.pairs(shape, weights)
        result = mrfseg.minimize(costs * scale, {o: w * scale for o, w in weights.items()})
        for alpha in range(k):
            best = reference.best_expansion(costs, edges, result.labels, alpha)
            assert best * scale == result.energy


def test_winning_ties_leads_to_a_lower_minimum():
    costs = np.random.default_rng(12).integers(0, 4, (100, 100, 3))
    given_start = mrfseg.minimize(costs, 1, init=np.ones((100, 100), int))
    assert mrfseg.minimize(costs, 1).energy < 0.999 * given_start.energy


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 0.37, 1e12, 1e300, 10**15])
def test_any_scale_gives_the_same_minimum(scale):
    costs, weights, mask, edges = random_problem(np.random.default_rng(1), (40, 41), 2, 2)
    result = mrfseg.minimize(costs * scale, {o: w * scale for o, w in weights.items()}, mask)
    exact = mrfseg.minimize(costs, weights, mask).energy
    assert reference.energy(costs, edges, result.labels) == exact
    assert result.energy == pytest.approx(exact * scale, rel=1e-12, abs=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_within_the_documented_tolerance(dtype):
    rng = np.random.default_rng(2)
    for _ in range(20):
        costs = (10 ** rng.uniform(-9, rng.choice([0, 12]), (3, 3, 2))).astype(dtype)
        weight = 10 ** rng.uniform(-9, 3)
        edges = reference.pairs((3, 3), {(1, 0): weight, (0, 1): weight})
        found = reference.energy(costs, edges, mrfseg.minimize(costs, weight).labels)
        assert found <= reference.brute_force(costs, edges) * (1 + 1e-15) + 21 * weight * 2**-22


def test_one_huge_number_does_not_round_the_rest_away():
    rng = np.random.default_rng(3)
    costs = rng.random((30, 30, 3))
    weights = [np.full((29, 30), 0.3), np.full((30, 29), 0.3)]
    costs[4, 4, 1], weights[0][9, 9] = 100, 100
    expected = mrfseg.minimize(costs, weights).labels
    costs[4, 4, 1], weights[0][9, 9] = 1e12, 1e9
    assert np.array_equal(mrfseg.minimize(costs, weights).labels, expected)


def test_a_huge_weight_leaves_the_best_single_label():
    costs = np.random.default_rng(4).random((20, 20, 4))
    assert (mrfseg.minimize(costs, 1e9).labels == costs.sum(axis=(0, 1)).argmin()).all()


def test_the_whole_range_of_integers():
    costs = np.array([[[2**63 - 1, -(2**63)], [2**62 + 3, 2**62], [2**62, 2**62 + 3]]])
    result = mrfseg.minimize(costs, 2)
    assert (result.labels.tolist(), result.energy) == ([[1, 1, 0]], 2)


@pytest.mark.parametrize("weights", [0, 0.0, [np.zeros((19, 20)), np.zeros((20, 19))]])
def test_without_weights_each_pixel_takes_its_cheapest(weights):
    costs = np.random.default_rng(5).random((20, 20, 300)) * 1e-30
    assert np.array_equal(mrfseg.minimize(costs, weights).labels, costs.argmin(axis=-1))


def test_infinite_costs_forbid_labels():
    rng = np.random.default_rng(6)
    costs = rng.random((25, 25, 3))
    forbidden = rng.integers(0, 3, (25, 25))
    np.put_along_axis(costs, forbidden[..., None], np.inf, axis=-1)
    for init in (None, forbidden):
        result = mrfseg.minimize(costs, 50.0, init=init)
        assert (result.labels != forbidden).all() and np.isfinite(result.energy)


def test_masked_costs_are_not_read():
    costs = np.array([[[0, 1], [np.nan, -np.inf], [1, 0]]])
    result = mrfseg.minimize(costs, 9, mask=np.array([[1, 0, 1]]))
    assert (result.labels.tolist(), result.energy) == ([[0, -1, 1]], 0)
    assert (mrfseg.minimize(costs, 9, mask=np.zeros((1, 3))).labels == -1).all()


def test_forms_of_weights_agree():
    rng = np.random.default_rng(7)
    costs, down, right = rng.integers(0, 9, (3, 20, 30, 3))
    down, right = down[..., 0], right[..., 0]
    expected = mrfseg.minimize(costs, [down[:-1], right[:, :-1]]).energy
    assert mrfseg.minimize(costs, {(-1, 0): down[:-1], (0, 1): right}).energy == expected
    everywhere = dict.fromkeys(reference.offsets(2, 2), 2)
    assert mrfseg.minimize(costs, 2, connectivity=2)[1] == mrfseg.minimize(costs, everywhere)[1]


def test_far_neighbours():
    costs = np.random.default_rng(8).integers(0, 9, (3, 4, 2))
    weights = {(0, 2): 3, (2, -3): 4, (0, 7): 9}
    expected = reference.brute_force(costs, reference.pairs((3, 4), weights))
    assert mrfseg.minimize(costs, weights).energy == expected


@pytest.mark.parametrize("dtype", ["u1", ">i2", "u4", "u8", "f2", ">f8", np.longdouble])
def test_layout_and_type_do_not_matter(dtype):
    costs = np.random.default_rng(9).integers(0, 99, (20, 30, 3))
    awkward = np.asfortranarray(costs[::-1].astype(dtype))[::-1]
    awkward.flags.writeable = False
    assert np.array_equal(mrfseg.minimize(awkward, 20).labels, mrfseg.minimize(costs, 20).labels)


def test_flows_that_are_shared_or_kept_give_the_same_labels(monkeypatch):
    rng = np.random.default_rng(10)
    solver = GraphCut((40, 50), 0.4)
    labels = np.zeros((40, 50), np.int32)
    monkeypatch.setattr(graphcut, "_FLOWS_ALWAYS_KEPT_BYTES", 0)
    for k, beta in [(3, 1), (5, 2), (5, 0.5)]:
        costs = rng.random((k, 40, 50), np.float32)
        kept = solver.label(costs, labels, beta)
        with monkeypatch.context() as short_of_memory:
            short_of_memory.setattr(graphcut, "available_memory", lambda: 0)
            shared = GraphCut((40, 50), 0.4).label(costs, labels, beta)
        assert np.array_equal(kept.labels, shared.labels)
        labels = kept.labels


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"costs": np.full((2, 3, 2), [0, np.nan])}, r"pixel \(0, 0\) has a cost of NaN"),
        ({"costs": np.full((2, 3, 2), [0, -np.inf])}, "minus infinity"),
        ({"costs": np.full((2, 3, 2), np.inf)}, "every label"),
        ({"costs": np.zeros((0, 3, 2))}, r"\(0, 3, 2\)"),
        ({"costs": np.zeros((2, 3, 2), complex)}, "complex"),
        ({"costs": np.broadcast_to(0, (10**5, 10**5, 9))}, "GB"),
        ({"weights": -1.5}, "-1.5"),
        ({"weights": np.nan}, "nan"),
        ({"weights": [np.ones((3, 3)), np.ones((2, 2))]}, r"\(3, 3\); expected \(1, 3\)"),
        ({"weights": [1, 1, 1]}, "2 axes"),
        ({"weights": {(0, 0): 1}}, r"\(0, 0\)"),
        ({"weights": {(0, 1): 1, (0, -1): 1}}, "opposite"),
        ({"connectivity": 3}, "not 3"),
        ({"mask": np.ones((3, 2))}, r"\(3, 2\)"),
        ({"init": np.full((2, 3), 2)}, "label 2"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(mrfseg.InputError, match=message):
        mrfseg.minimize(**{"costs": np.zeros((2, 3, 2)), "weights": 1, **change})


def test_ctrl_c_ends_a_long_solve(monkeypatch):
    costs = np.random.default_rng(11).integers(0, 4, (1000, 1000, 3), np.int32)
    rounds = diffusion.rounds

    def interrupted(*arguments):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        return rounds(*arguments)

    monkeypatch.setattr(diffusion, "rounds", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mrfseg.minimize(costs, 5)
    # The pool is free again, so its threads have stopped too.
    assert resources.in_parallel(time.sleep, [0, 0]) == [None, None]


def test_with_bounds_checks(tmp_path):
    checked = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "brute_force or no_expansion or far_neighbours or thin_grids or never_raise or seeds"
    chosen = f"({chosen}) and not (0.37 or 1000000000 or forbidden)"  # Those only compile more.
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen]
    command += [__file__, __file__.replace("test_minimize", "test_tables_and_graphs")]
    run = subprocess.run(command, env=checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
