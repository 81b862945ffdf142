import itertools
import tracemalloc

import numpy as np
import potts_reference as reference
import pytest
from scipy import sparse

import mrfseg
from benchmarks import problems
from mrfseg import resources
from mrfseg.potts import graphcut

KINDS = ["grid", "graph", "renumbered"]


@pytest.fixture(params=KINDS)
def draw(request, monkeypatch):
    """Problems of about so many pixels: costs, weights, mask and the reference's edges."""
    if request.param == "renumbered":
        monkeypatch.setattr("mrfseg.potts.matrix._RENUMBERED_NODES", 0)

    def problem(rng, pixels, k):
        shape = (round(pixels**0.5), pixels // round(pixels**0.5))
        costs, weights, mask, _ = reference.random_problem(rng, shape, k, rng.integers(1, 3))
        weights = {tuple(rng.choice([1, -1]) * np.array(o)): w for o, w in weights.items()}
        if request.param == "grid":
            return costs, weights, mask, reference.pairs(shape, weights, mask)
        numbers = rng.permutation(costs.size // k)
        first, second, weight = reference.pairs(shape, weights)
        first, second = numbers[first], numbers[second]
        matrix = sparse.coo_array((weight, (first, second)), (len(numbers),) * 2)
        inside = np.ones(len(numbers), bool) if mask is None else mask.ravel()
        kept = inside[first] & inside[second]
        return costs.reshape(-1, k), matrix, inside, (first[kept], second[kept], weight[kept])

    return problem


def metrics(rng, k):
    """Potts, truncated linear, and shortest paths along one-way streets above a constant."""
    streets = sparse.csgraph.floyd_warshall(rng.integers(1, 9, (k, k))).astype(int)
    return [None, problems.truncated(k, 1, 2), streets - 3]


def best_of_all(costs, edges, mask, table):
    costs = costs.reshape(-1, len(table))
    inside = np.ones(len(costs), bool) if mask is None else mask.ravel()
    labels = np.array([*itertools.product(*(range(len(table)) if i else [0] for i in inside))])
    first, second, weight = (each[edges[2] > 0] for each in edges)
    chosen = costs[np.arange(len(costs)), labels][:, inside].sum(axis=1)
    return (chosen + (weight * table[labels[:, first], labels[:, second]]).sum(axis=1)).min()


@pytest.mark.parametrize("scale", [1, 0.37, 10**9])
def test_two_labels_with_a_submodular_table_equal_brute_force(draw, scale):
    rng = np.random.default_rng(0)
    for _ in range(20):
        costs, weights, mask, edges = draw(rng, 9, 2)
        table = rng.integers(-3, 6, (2, 2))
        table[0, 1] += max(table.trace() - table[::-1].trace(), 0)
        costs, table = costs * scale, table * scale
        init = rng.integers(0, 2, costs.shape[:-1]) if rng.random() < 0.5 else None
        found = mrfseg.minimize(costs, weights, mask, init=init, pair_costs=table)
        tolerance = {"rel": 0, "abs": 1e-4 if scale < 1 else 0}
        assert found.energy == pytest.approx(best_of_all(costs, edges, mask, table), **tolerance)
        assert found.energy == pytest.approx(reference.energy(costs, edges, found.labels, table))


@pytest.mark.usefixtures("many_strips")
@pytest.mark.parametrize("k", [2, 5])
def test_no_expansion_improves_under_a_metric(draw, k):
    rng = np.random.default_rng(k)
    for table in metrics(rng, k):
        costs, weights, mask, edges = draw(rng, 1600, k)
        found = mrfseg.minimize(costs, weights, mask, pair_costs=table)
        assert found.energy == reference.energy(costs, edges, found.labels, table)
        for alpha in range(k):
            assert (
                reference.best_expansion(costs, edges, found.labels, alpha, table) == found.energy
            )
        with resources.threads(1):
            alone = mrfseg.minimize(costs, weights, mask, pair_costs=table)
        assert np.array_equal(alone.labels, found.labels)


@pytest.mark.usefixtures("many_strips")
def test_other_tables_never_raise_the_energy(draw):
    rng = np.random.default_rng(1)
    for table in problems.truncated(6, 2, 9), rng.integers(-5, 9, (6, 6)), np.eye(2, dtype=int):
        costs, weights, mask, edges = draw(rng, 900, len(table))
        found = mrfseg.minimize(costs, weights, mask, pair_costs=table)
        assert found.energy == reference.energy(costs, edges, found.labels, table)
        with resources.threads(1):
            alone = mrfseg.minimize(costs, weights, mask, pair_costs=table)
        assert np.array_equal(alone.labels, found.labels)
        for start in (found.labels, np.where(found.labels < 0, -1, costs.argmin(axis=-1))):
            again = mrfseg.minimize(costs, weights, mask, init=start, pair_costs=table)
            assert again.energy <= reference.energy(costs, edges, start, table)


def test_a_convex_table_on_a_slope_reaches_the_minimum():
    rng = np.random.default_rng(2)
    costs = np.rint((rng.normal(np.linspace(0, 19, 200), 3)[:, None] - np.arange(20)) ** 2)
    table, best = problems.truncated(20, 2, 400), costs[0]
    for row in costs[1:]:
        best = (best[:, None] + 4 * table).min(axis=0) + row
    assert mrfseg.minimize(costs, 4, pair_costs=table).energy == best.min()


@pytest.mark.parametrize("huge", [np.inf, 1e30])
def test_forbidden_pairs_with_two_labels_equal_brute_force(draw, huge):
    rng = np.random.default_rng(3)
    for _ in range(15):
        costs, weights, mask, edges = draw(rng, 9, 2)
        costs = np.where((rng.random(costs.shape) < 0.2) & [True, False], huge, costs)
        table = np.array([[0, huge], [0.25, 0]])
        found = mrfseg.minimize(costs, weights, mask, pair_costs=table)
        assert found.energy == best_of_all(costs, edges, mask, table)


def test_a_finite_labelling_is_found_where_there_is_one(draw):
    rng = np.random.default_rng(4)
    for _ in range(25):
        costs, weights, mask, edges = draw(rng, 6, 3)
        costs = np.where((rng.random(costs.shape) < 0.3) & [True, True, False], np.inf, costs)
        table = np.where((rng.random((3, 3)) < 0.4) | np.diag([0, 0, 1]), np.inf, 1)
        if best_of_all(costs, edges, mask, table) < np.inf:
            assert mrfseg.minimize(costs, weights, mask, pair_costs=table).energy < np.inf
        else:
            with pytest.raises(mrfseg.InputError, match="finite energy"):
                mrfseg.minimize(costs, weights, mask, pair_costs=table)


def test_layers_are_kept_apart_whatever_they_cost():
    steps = problems.truncated(4, 1, 9)
    costs = np.broadcast_to([0, 1e6, 1e6, 0], (20, 20, 4)).copy()
    costs[0, 0, 1:] = costs[10, 10, :3] = np.inf
    found = mrfseg.minimize(costs, 0.01, pair_costs=np.where(steps > 1, np.inf, steps))
    assert (found.labels[0, 0], found.labels[10, 10]) == (0, 3) and found.energy < np.inf
    assert max(np.abs(np.diff(found.labels, axis=axis)).max() for axis in (0, 1)) == 1


def test_opposite_offsets_make_directed_edges():
    rng = np.random.default_rng(5)
    costs, table = rng.integers(0, 30, (30, 40, 2)), np.array([[0, 1], [0, 0]])
    offsets = [(0, 1), (0, -1), (1, 0), (-1, 0)]
    weights = {o: rng.integers(0, 30, (30, 40) - np.abs(o)) for o in offsets}
    edges, zeros = reference.pairs((30, 40), weights), np.zeros((30, 40), int)
    found = mrfseg.minimize(costs, weights, pair_costs=table)
    assert found.energy == reference.best_expansion(costs, edges, zeros, 1, table)


@pytest.mark.parametrize("as_graph", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
def test_seeds_alone_equal_scipy(as_graph, threads, monkeypatch):
    monkeypatch.setattr("mrfseg.maxflow._SMALLEST_STRIP", 1024)
    rng, seeds = np.random.default_rng(6), np.zeros((90, 100), int)
    seeds[40:44, 30:60], seeds[2, :50], seeds[-3, 60:] = 1, 2, 2
    image = rng.normal(problems.blobs(seeds.shape, 3, 6, rng), 0.1)
    costs, weights, *_ = problems.seeded(image[..., None], seeds)
    edges = reference.pairs(seeds.shape, weights)
    if as_graph:
        costs, weights = costs.reshape(-1, 2), sparse.coo_array((edges[2], edges[:2]), (9000, 9000))
    with resources.threads(threads):
        found = mrfseg.minimize(costs, weights)
    assert found.energy == reference.best_expansion(costs, edges, seeds * 0, 1)


def test_forms_of_a_matrix_agree():
    costs, upper, *_ = problems.scattered(300, 4, np.random.default_rng(7))
    expected, both = mrfseg.minimize(costs, upper), upper + upper.T
    pairs = upper.tocoo()
    twice = np.r_[pairs.data - 1, pairs.data * 0 + 1], np.tile(pairs.coords, 2)
    for matrix in (
        upper.T,
        both,
        sparse.coo_array((twice[0], tuple(twice[1])), upper.shape),
        sparse.lil_matrix(both),
        both.todok(),
        upper + sparse.tril(both * (1 + 1e-12)),
        both + sparse.eye_array(300, dtype=int),
        upper + sparse.tril(both, -100),
    ):
        found = mrfseg.minimize(costs, matrix)
        assert np.array_equal(found.labels, expected.labels) and found.energy == expected.energy


@pytest.mark.parametrize("table", [None, [[0, 1], [1, 0]], [[0, np.inf], [0.5, 0]], [[7, 7]] * 2])
@pytest.mark.parametrize("n", [1, 70])
def test_nodes_without_pairs_take_their_cheapest(table, n):
    costs = np.random.default_rng(8).random((n, 2))
    for weights in sparse.csr_array((n, n)), 0:
        found = mrfseg.minimize(costs, weights, pair_costs=table)
        assert np.array_equal(found.labels, costs.argmin(axis=1))


def test_hundreds_of_labels_do_not_each_keep_a_flow(monkeypatch):
    monkeypatch.setattr(graphcut, "_FLOWS_ALWAYS_KEPT_BYTES", 0)
    costs, weight, _, table = problems.ramps(
        110, problems.truncated(256, 1, 60), 40, np.random.default_rng(9)
    )
    mrfseg.minimize(costs[:3, :3], weight, pair_costs=table)
    tracemalloc.start()
    found = mrfseg.minimize(costs, weight, pair_costs=table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * costs.nbytes
    monkeypatch.undo()
    assert np.array_equal(mrfseg.minimize(costs, weight, pair_costs=table).labels, found.labels)


def corrupt(matrix, name, value):
    getattr(matrix, name)[-1] = value
    return matrix


CHAIN = sparse.csr_array([[0, 1, 0], [0, 0, 1], [0, 0, 0]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pair_costs": np.ones((3, 3))}, r"\(3, 3\), but 2 labels"),
        ({"pair_costs": [[0, np.nan], [1, 0]]}, r"pair_costs\[0, 1\] is nan"),
        ({"pair_costs": [[0, 1], [-np.inf, 0]]}, r"\[1, 0\] is -inf"),
        ({"pair_costs": np.eye(2) * 1j}, "complex"),
        ({"pair_costs": np.full((2, 2), np.inf)}, "every entry"),
        ({"pair_costs": [[np.inf, 0], [np.inf, np.inf]]}, r"each label of pixel \(1,\)"),
        ({"weights": -CHAIN}, "not negative; found -1"),
        ({"weights": CHAIN * np.nan}, "nan"),
        ({"weights": CHAIN[:2]}, r"3 nodes.*\(2, 3\)"),
        ({"weights": CHAIN + 2 * CHAIN.T}, "nodes 1 and 2 two weights, 1 above"),
        ({"weights": corrupt(CHAIN.copy(), "indices", 7)}, "index 7 out of range"),
        ({"weights": corrupt(CHAIN.tocoo(), "row", -1)}, "index -1 out of range"),
        ({"weights": corrupt(CHAIN.copy(), "indptr", 9)}, "indptr"),
        ({"weights": CHAIN.toarray()}, "sparse matrix"),
        ({"costs": np.zeros((3, 1, 2))}, r"\(N, K\)"),
        ({"costs": [[0, 1], [np.inf, np.inf], [1, 0]]}, r"every label of pixel \(1,\)"),
        ({"connectivity": 2}, "connectivity"),
    ],
)
def test_bad_tables_and_graphs_are_named(change, message):
    with pytest.raises(mrfseg.InputError, match=message):
        mrfseg.minimize(**{"costs": np.zeros((3, 2)), "weights": CHAIN, **change})


def test_edges_that_differ_by_direction_as_the_manual_folds_them():
    rng = np.random.default_rng(10)
    costs, upper, *_ = problems.scattered(200, 2, rng)
    (i, j), there = upper.tocoo().coords, upper.data
    back = rng.integers(0, 99, len(there))
    folded = costs.astype(float)
    np.add.at(folded[:, 1], np.r_[j, i], np.r_[there - back, back - there] / 2)
    found = mrfseg.minimize(folded, sparse.coo_array(((there + back) / 2, (i, j)), upper.shape))
    edges, table = (np.r_[i, j], np.r_[j, i], np.r_[there, back]), np.array([[0, 1], [0, 0]])
    assert found.energy == reference.best_expansion(costs, edges, found.labels * 0, 1, table)
