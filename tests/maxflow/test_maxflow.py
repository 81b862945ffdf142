import numba
import numpy as np
import pytest

from mrfseg.compiled import flat
from mrfseg.grid import Grid, neighbour_offsets, pair_slices
from mrfseg.lanes import (
    LANES,
    add_at,
    as_bits,
    as_flags,
    count,
    load,
    load_indices,
    lookup,
    shuffle,
    store,
    where,
)
from mrfseg.maxflow import blocks, diffusion
from mrfseg.maxflow.lattice import Lattice
from mrfseg.maxflow.network import Network

swap_pairs = shuffle(1, 0, 3, 2, 5, 4, 7, 6)


@numba.njit
def by_lanes(lefts, rights, outs, counts, totals):
    left, right, out = flat(lefts), flat(rights), flat(outs)
    for at in range(0, lefts.size, LANES):
        a, b = load(left, at), load(right, at)
        mixed = max(a + b, a * -3) - min(b >> 2, 5)
        store(out, at, where((a > b) & (a != 0) | as_flags(1), swap_pairs(mixed, mixed), a & b | 1))
        add_at(flat(totals), load_indices(left, at) + 9, lookup(right, b + 9))
        counts[at // LANES] = count(as_bits((a <= b) == (b == 0)))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_lanes_equal_numpy(dtype):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 800), dtype)
    out, counts, totals = np.zeros_like(a), np.zeros(100, int), np.zeros(18, dtype)
    by_lanes(a, b, out, counts, totals)
    assert np.array_equal(totals, np.bincount(a + 9, b[b + 9]))
    mixed = np.maximum(a + b, a * -3) - np.minimum(b >> 2, 5)
    chosen = (a > b) & (a != 0) | (np.arange(800) % LANES == 0)
    assert np.array_equal(out, np.where(chosen, mixed[np.arange(800) ^ 1], a & b | 1))
    assert np.array_equal(counts, ((a <= b) == (b == 0)).reshape(-1, LANES).sum(axis=1))


@pytest.mark.parametrize(("shape", "connectivity"), [((70, 90), 1), ((70, 5), 2), ((9, 20, 30), 3)])
def test_diffusion_keeps_a_valid_flow_inside_its_strip(shape, connectivity):
    rng = np.random.default_rng(1)
    grid = Grid(shape, neighbour_offsets(len(shape), connectivity), LANES, blocks.BLOCK)
    capacities = np.zeros((len(grid.steps), grid.size), np.int32)
    for plane, offset in zip(capacities, grid.offsets, strict=True):
        pairs = grid.pixels(plane)[pair_slices(shape, offset)[0]]
        pairs[...] = rng.integers(0, 900, pairs.shape)
    before = grid.pad(rng.integers(-999, 999, shape), 0, np.int32)
    network = Network(capacities.ravel(), np.zeros(capacities.size, np.int32), before.copy())
    marks = np.zeros(grid.size // blocks.BLOCK, np.uint8)
    strip = grid.start + blocks.BLOCK, grid.stop - blocks.BLOCK
    list(diffusion.rounds(Lattice(grid), network, marks, blocks.runs(marks + 1, *strip), strip))

    flows = network.flows.reshape(capacities.shape)
    assert (np.abs(flows) <= capacities).all()
    sent = sum(flow - np.roll(flow, s) for flow, s in zip(flows, grid.steps, strict=True))
    assert np.array_equal(network.excesses, before - sent)
    changed = np.flatnonzero(sent)
    assert strip[0] <= changed.min() and changed.max() < strip[1]
    assert marks[changed // blocks.BLOCK].all()
    assert np.abs(network.excesses[slice(*strip)]).sum() < 0.6 * np.abs(before).sum()
