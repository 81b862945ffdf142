"""Race `mrfseg.minimize` against bkgco and PyMaxflow on freshly drawn problems."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

import numpy as np
import typer

import mrfseg
from benchmarks import problems
from benchmarks.problems import Problem
from benchmarks.timing import describe_machine, fastest
from mrfseg.resources import threads

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


def edge_list(problem: Problem) -> Edges:
    shape = problem.costs.shape[:-1]
    index = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    firsts, seconds, weights = [], [], []
    for offset, weight in problem.weights_by_offset().items():
        for ends, sign in ((firsts, -1), (seconds, 1)):
            corner = [max(0, sign * step) for step in offset]
            box = tuple(slice(c, c + n) for c, n in zip(corner, weight.shape, strict=True))
            ends.append(index[box].ravel())
        weights.append(weight.ravel())
    return np.concatenate(firsts), np.concatenate(seconds), np.concatenate(weights)


def energy(problem: Problem, edges: Edges, labels: np.ndarray) -> int:
    """One score for every solver, sharing no code with any."""
    labels, (first, second, weight) = labels.ravel(), edges
    chosen = problem.costs.reshape(labels.size, -1)[np.arange(labels.size), labels]
    return int(chosen.sum(dtype=np.int64) + weight[labels[first] != labels[second]].sum())


def with_bkgco(problem: Problem, edges: Edges) -> np.ndarray:
    from bkgco import GCO

    k = problem.costs.shape[-1]
    with GCO(problem.costs.size // k, k) as solver:
        solver.set_data_cost(problem.costs.reshape(-1, k))
        solver.set_smooth_cost(1 - np.eye(k, dtype=np.int32))
        solver.set_neighbors(edges[:2], edges[2])
        solver.expansion()
        return solver.get_labeling()


def with_pymaxflow(problem: Problem) -> np.ndarray:
    """Two labels, one weight, nearest neighbours."""
    import maxflow

    pixels = problem.costs.size // 2
    graph = maxflow.Graph[int](pixels, (problem.costs.ndim - 1) * pixels)
    nodes = graph.add_grid_nodes(problem.costs.shape[:-1])
    ahead = maxflow.vonNeumann_structure(nodes.ndim, directed=True)
    graph.add_grid_edges(nodes, problem.weights, structure=ahead, symmetric=True)
    graph.add_grid_tedges(nodes, problem.costs[..., 1], problem.costs[..., 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes).astype(np.int32)


def usual(data: Path, rng: np.random.Generator) -> Iterator[tuple[str, Callable[[], Problem]]]:
    photos = sorted((data / "bsds/images/val").glob("*.jpg"))
    if not photos:
        raise typer.BadParameter(f"no photographs in {data}/bsds/images/val")
    yield "photograph, 10 labels, light", lambda: problems.photograph(rng.choice(photos), 100, rng)
    yield "photograph, 10 labels, heavy", lambda: problems.photograph(rng.choice(photos), 2000, rng)
    yield "1024x1024, 2 labels", lambda: problems.noisy((1024, 1024), 2, rng)
    yield "1024x1024, 4 labels", lambda: problems.noisy((1024, 1024), 4, rng)
    yield "100x100x100, 3 labels", lambda: problems.noisy((100,) * 3, 3, rng, beta=0.7)


def awkward(rng: np.random.Generator) -> Iterator[tuple[str, Callable[[], Problem]]]:
    yield "beta 100", lambda: problems.noisy((256, 256), 3, rng, beta=100)
    yield "near-tied costs", lambda: problems.near_ties(256, rng)
    yield "thin spiral", lambda: problems.spiral(256, rng)
    yield "26 neighbours", lambda: problems.noisy((48,) * 3, 3, rng, beta=0.3, connectivity=3)
    yield "50 labels", lambda: problems.noisy((256, 256), 50, rng, sigma=3)


def race(problem: Problem) -> list[float]:
    """Our time, then our lead with all cores and with one, and the ratio of energies."""
    edges = edge_list(problem)

    def ours() -> np.ndarray:
        return mrfseg.minimize(problem.costs, problem.weights, None, problem.connectivity).labels

    seconds, labels = fastest(ours)
    with threads(1):
        alone, _ = fastest(ours)
    peer, peer_labels = fastest(lambda: with_bkgco(problem, edges))
    reached = energy(problem, edges, labels)
    row = [seconds, peer / seconds, peer / alone, reached / energy(problem, edges, peer_labels)]
    if problem.costs.shape[-1] == 2:
        peer, peer_labels = fastest(lambda: with_pymaxflow(problem))
        assert energy(problem, edges, peer_labels) == reached
        row.append(peer / seconds)
    return row


def main(
    data: Path = Path("../shared/data"),
    draws: Annotated[int, typer.Option(help="Instances of each problem.")] = 3,
    seed: Annotated[int | None, typer.Option(help="Left out, instances are fresh.")] = None,
    hard: Annotated[bool, typer.Option(help="Run the awkward problems instead.")] = False,
) -> None:
    seed = time.time_ns() % 10**6 if seed is None else seed
    rng = np.random.default_rng(seed)
    print(f"{describe_machine('bkgco', 'PyMaxflow')}; seed {seed}\n")
    print("| problem | ms | x bkgco (range) | on one thread | worst energy ratio | x PyMaxflow |")
    print("| --- " * 6 + "|")
    leads = []
    for name, draw in awkward(rng) if hard else usual(data, rng):
        seconds, lead, alone, energies, *binary = zip(
            *(race(draw()) for _ in range(draws)), strict=True
        )
        leads.append((geometric_mean(lead), geometric_mean(alone)))
        print(
            f"| {name} | {1000 * geometric_mean(seconds):.0f} "
            f"| {leads[-1][0]:.1f} ({min(lead):.1f}-{max(lead):.1f}) | {leads[-1][1]:.1f} "
            f"| {max(energies):.5f} | {f'{geometric_mean(binary[0]):.1f}' if binary else ''} |",
            flush=True,
        )
    overall, alone_overall = (geometric_mean(column) for column in zip(*leads, strict=True))
    print(f"| geometric mean | | {overall:.1f} | {alone_overall:.1f} | | |")


if __name__ == "__main__":
    typer.run(main)
