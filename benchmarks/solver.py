"""Race `mrfseg.minimize` against bkgco and PyMaxflow on freshly drawn problems.

Each side gets the same number of runs, and keeps its fastest. Our time is the whole call. A peer's
is for building its graph from a ready list of edges, solving, and reading the labels.
"""

import time
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

import numpy as np
import typer
from scipy import sparse

import mrfseg
from benchmarks import problems
from benchmarks.problems import Problem, truncated
from benchmarks.timing import describe_machine, fastest
from mrfseg.resources import threads

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]
Draws = dict[str, Callable[[], Problem]]

_SMALL = 50_000  # Problems with fewer costs take milliseconds, so both sides run more often.


def edge_list(problem: Problem) -> Edges:
    if sparse.issparse(problem.weights):
        pairs = problem.weights.tocoo()
        return pairs.row.astype(np.int32), pairs.col.astype(np.int32), pairs.data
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


def table_of(problem: Problem) -> np.ndarray:
    potts = 1 - np.eye(problem.costs.shape[-1], dtype=np.int32)
    return potts if problem.pair_costs is None else problem.pair_costs


def energy(problem: Problem, edges: Edges, labels: np.ndarray) -> int:
    """One score for every solver, sharing no code with any."""
    labels, (first, second, weight) = labels.ravel(), edges
    chosen = problem.costs.reshape(labels.size, -1)[np.arange(labels.size), labels]
    paired = weight * table_of(problem)[labels[first], labels[second]]
    return int(chosen.sum(dtype=np.int64) + paired.sum(dtype=np.int64))


def with_bkgco(problem: Problem, edges: Edges, swaps: bool = False) -> np.ndarray:
    from bkgco import GCO

    k = problem.costs.shape[-1]
    with GCO(problem.costs.size // k, k) as solver:
        solver.set_data_cost(problem.costs.reshape(-1, k))
        solver.set_smooth_cost(table_of(problem))
        solver.set_neighbors(edges[:2], edges[2])
        solver.swap() if swaps else solver.expansion()
        return solver.get_labeling()


def with_pymaxflow(problem: Problem, edges: Edges) -> np.ndarray:
    """Two labels, with Potts costs."""
    import maxflow

    costs, (first, second, weight) = problem.costs.reshape(-1, 2), edges
    graph = maxflow.Graph[int](len(costs), len(weight))
    nodes = graph.add_nodes(len(costs))
    graph.add_edges(first, second, weight, weight)
    graph.add_grid_tedges(nodes, costs[:, 1], costs[:, 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes).astype(np.int32)


def _files(folder: Path) -> list[Path]:
    if not (found := sorted(folder.glob("*.*"))):
        raise typer.BadParameter(f"no photographs in {folder}")
    return found


def usual(data: Path, rng: np.random.Generator) -> Draws:
    photos = _files(data / "bsds/images/val")
    return {
        "photograph, 10 labels, light": lambda: problems.photograph(rng.choice(photos), 100, rng),
        "photograph, 10 labels, heavy": lambda: problems.photograph(rng.choice(photos), 2000, rng),
        "1024x1024, 2 labels": partial(problems.noisy, (1024, 1024), 2, rng),
        "1024x1024, 4 labels": partial(problems.noisy, (1024, 1024), 4, rng),
        "100x100x100, 3 labels": partial(problems.noisy, (100,) * 3, 3, rng, beta=0.7),
    }


def awkward(data: Path, rng: np.random.Generator) -> Draws:
    return {
        "beta 100": partial(problems.noisy, (256, 256), 3, rng, beta=100),
        "near-tied costs": partial(problems.near_ties, 256, rng),
        "thin spiral": partial(problems.spiral, 256, rng),
        "26 neighbours": partial(problems.noisy, (48,) * 3, 3, rng, beta=0.3, connectivity=3),
        "50 labels": partial(problems.noisy, (256, 256), 50, rng, sigma=3),
    }


def tables(data: Path, rng: np.random.Generator) -> Draws:
    stereo = partial(problems.stereo, data / "stereo")
    return {
        "Tsukuba, 16 labels, linear": partial(stereo, "tsukuba", truncated(16, 1, 2), 20, 1),
        "Venus, 20 labels, quadratic": partial(stereo, "venus", truncated(20, 2, 7), 50, 2),
        "penguin, 256 labels, quadratic": partial(problems.penguin, data / "stereo"),
        "slopes, 16 labels, linear": partial(problems.ramps, 256, truncated(16, 1, 4), 3, rng),
        "slopes, 64 labels, linear": partial(problems.ramps, 200, truncated(64, 1, 16), 12, rng),
        "slopes, 256 labels, linear": partial(problems.ramps, 128, truncated(256, 1, 60), 40, rng),
        "slopes, 16 labels, quadratic": partial(problems.ramps, 256, truncated(16, 2, 9), 2, rng),
        "slopes, 64 labels, quadratic": partial(problems.ramps, 160, truncated(64, 2, 64), 6, rng),
    }


def graphs(data: Path, rng: np.random.Generator) -> Draws:
    kinds = [("mesh", 5000, 2), ("mesh", 50_000, 2), ("cloud", 200_000, 3), ("cloud", 10**6, 3)]
    return {
        f"{kind} of {n:,}, {k} labels": partial(problems.scattered, n, k, rng, ndim)
        for k in (2, 5)
        for kind, n, ndim in kinds
    }


def seeds(data: Path, rng: np.random.Generator) -> Draws:
    return {
        path.stem: partial(problems.scribbled, path) for path in _files(data / "grabcut/images")
    }


def volumes(data: Path, rng: np.random.Generator) -> Draws:
    return {
        "liver in CT, 122x101x30": partial(problems.liver, data / "organs"),
        "noisy ball, 100x100x100": partial(problems.noisy_ball, 100, rng),
    }


GROUPS = {group.__name__: group for group in (usual, awkward, tables, graphs, seeds, volumes)}
Group = StrEnum("Group", list(GROUPS))


def race(name: str, problem: Problem, binary_peer: bool) -> list[float]:
    """Our time, then our lead with all cores and with one, and the ratio of energies."""
    edges, runs = edge_list(problem), 20 if problem.costs.size < _SMALL else 2
    if binary_peer and problem.costs.shape[-1] == 2:
        peer = partial(with_pymaxflow, problem, edges)
    else:  # bkgco's expansion refuses a table that is no metric.
        peer = partial(with_bkgco, problem, edges, swaps="quadratic" in name)
    costs, weights, connectivity, table = problem
    ours = partial(mrfseg.minimize, costs, weights, None, connectivity, pair_costs=table)
    peer_seconds, peer_labels = fastest(peer, runs)
    seconds, found = fastest(ours, runs)
    with threads(1):
        alone, _ = fastest(ours, runs)
    ratio = energy(problem, edges, found.labels) / energy(problem, edges, peer_labels)
    return [seconds, peer_seconds / seconds, peer_seconds / alone, ratio]


def main(
    group: Annotated[Group, typer.Argument()] = Group.usual,
    only: Annotated[str, typer.Option(help="Run only problems with this in their name.")] = "",
    data: Path = Path("../shared/data"),
    draws: Annotated[int, typer.Option(help="Instances of each problem.")] = 1,
    seed: Annotated[int | None, typer.Option(help="Left out, instances are fresh.")] = None,
) -> None:
    """The peer is bkgco, or PyMaxflow for two labels outside the usual group."""
    seed = time.time_ns() % 10**6 if seed is None else seed
    print(f"{describe_machine('bkgco', 'PyMaxflow')}; seed {seed}\n")
    print("| problem | ms | x peer | slowest draw | on one thread | worst energy ratio |")
    print("| --- " * 6 + "|")
    leads = []
    for name, draw in GROUPS[group](data, np.random.default_rng(seed)).items():
        if only not in name:
            continue
        rows = [race(name, draw(), group != "usual") for _ in range(draws)]
        seconds, lead, alone, energies = zip(*rows, strict=True)
        leads.append((geometric_mean(lead), geometric_mean(alone)))
        print(
            f"| {name} | {1000 * geometric_mean(seconds):.1f} | {leads[-1][0]:.1f} "
            f"| {min(lead):.1f} | {leads[-1][1]:.1f} | {max(energies):.4f} |",
            flush=True,
        )
    if not leads:
        raise typer.BadParameter(f"no problem of {group} has {only!r} in its name")
    overall, alone_overall = (geometric_mean(column) for column in zip(*leads, strict=True))
    print(f"| geometric mean | | {overall:.1f} | | {alone_overall:.1f} | |")


if __name__ == "__main__":
    typer.run(main)
