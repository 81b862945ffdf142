"""Rerun the study of Karande and Kshirsagar on BSDS500, with our default and Felzenszwalb added.

It prints their Table 1 and the time ratios, and draws their sorted curves.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure

import mrfseg
from benchmarks import region_peers
from benchmarks.bsds import Photograph, photographs
from benchmarks.timing import describe_machine
from mrfseg.components import connected
from mrfseg.io.table import write_table
from mrfseg.jobs.regions.mapml import CONSTANTS, map_ml
from mrfseg.jobs.regions.pictures import outlined
from mrfseg.jobs.regions.working_copy import WorkingCopy
from mrfseg.metrics import region_scores


def ours(method: str, **settings: object) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rgb: mrfseg.regions(rgb, method, **settings).labels


def without_shortcut(**settings: object) -> Callable[[np.ndarray], np.ndarray]:
    """MAP-ML with no draft, which is our addition, so that the two papers' algorithms race."""
    constants = CONSTANTS["calibrated"]._replace(draft_pixels=0)

    def labels(rgb: np.ndarray) -> np.ndarray:
        copy = WorkingCopy(np.moveaxis(rgb, 2, 0), None)
        return map_ml(copy.lab, copy.inside, 100, constants=constants, **settings).labelling.labels

    return labels


METHODS = {
    "merge": ours("merge"),
    "pretrained": ours("merge", features="pretrained"),
    "felzenszwalb": region_peers.felzenszwalb,
    "mapml-10": ours("mapml"),
    "mapml-20": ours("mapml", n_labels=20),
    "mapml-paper": ours("mapml", constants="paper"),
    "modified-10": without_shortcut(),
    "modified-20": without_shortcut(n_labels=20),
    "original-10": without_shortcut(original=True),
    "original-20": without_shortcut(original=True, n_labels=20),
    "ncuts": region_peers.normalised_cuts,
    "meanshift": region_peers.mean_shift,
}
FAST = ("merge", "pretrained", "felzenszwalb", "mapml-10", "mapml-20")
RACES = (("felzenszwalb", "merge"), ("original-10", "modified-10"), ("original-20", "modified-20"))
MEASURES = ("pri", "voi", "covering", "regions", "seconds", "cpu_seconds")
GALLERY_ROWS = 7

Results = dict[str, dict[str, dict[str, float]]]
"""By method, then photograph, then measure."""


def people(photograph: Photograph) -> dict[str, float]:
    """Each person against the others."""
    truths = photograph.truths
    scores = [
        (*region_scores(truths[:index] + truths[index + 1 :], own), own.max(), np.nan, np.nan)
        for index, own in enumerate(truths)
    ]
    return dict(zip(MEASURES, np.mean(scores, 0), strict=True))


def trial(method: str, photograph: Photograph) -> tuple[dict[str, float], np.ndarray]:
    wall, cpu = time.perf_counter(), time.process_time()
    labels = METHODS[method](photograph.rgb)
    times = time.perf_counter() - wall, time.process_time() - cpu
    labels, count = connected(labels)
    values = (*region_scores(photograph.truths, labels), count, *times)
    return dict(zip(MEASURES, values, strict=True)), labels


def column(results: Results, method: str, measure: str, names: list[str]) -> np.ndarray:
    return np.array([results[method][name][measure] for name in names])


def print_table(results: Results, names: list[str]) -> None:
    print(f"\n| {len(names)} photographs | {' | '.join(MEASURES)} |\n|{' --- |' * 7}")
    complete = [method for method, done in results.items() if done.keys() >= set(names)]
    for method in complete:
        means = [column(results, method, measure, names).mean() for measure in MEASURES]
        print(f"| {method} | {' | '.join(f'{mean:.3f}' for mean in means)} |")
    for race in RACES:
        if set(race) <= set(complete):
            wall, cpu = (
                np.divide(*(column(results, method, measure, names).sum() for method in race))
                for measure in ("seconds", "cpu_seconds")
            )
            print(f"{race[0]} takes {wall:.1f} times as long as {race[1]} ({cpu:.1f} in CPU time)")


def draw_curves(results: Results, path: Path) -> None:
    figure = Figure((15, 5), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 3), ("pri", "voi", "seconds"), strict=True):
        for method, done in results.items():
            values = np.sort(column(results, method, measure, list(done)))
            axes.plot(np.linspace(0, 100, len(values)), values, label=f"{method} ({len(done)})")
        axes.set(title=measure, xlabel="photographs in rising order, %")
    axes.set_yscale("log")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path)


def draw_gallery(rows: list[dict[str, np.ndarray]], path: Path) -> None:
    figure = Figure((4 * len(rows[0]), 3 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    for row, line in zip(rows, grid, strict=True):
        for (title, picture), axes in zip(row.items(), line, strict=True):
            axes.imshow(picture)
            axes.set_title(title)
            axes.set_axis_off()
    figure.savefig(path)


def main(
    data: Annotated[Path, typer.Option(help="The folder with bsds/.")] = Path("../shared/data"),
    split: str = "val",
    methods: Annotated[str, typer.Option(help="With commas between.")] = ",".join(METHODS),
    most: Annotated[int | None, typer.Option(help="Use only this many photographs.")] = None,
    slow_every: Annotated[int, typer.Option(min=1, help="Slow methods take every Nth.")] = 1,
    gallery: Annotated[bool, typer.Option(help="Draw boundaries on a few photographs.")] = False,
    output: Path = Path("results/regions"),
) -> None:
    chosen = methods.split(",")
    if unknown := set(chosen) - set(METHODS):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(METHODS)}")
    print(describe_machine("scikit-image", "scikit-learn", "opencv-python-headless"))
    results: Results = {method: {} for method in ("people", *chosen)}
    rows = []
    for index, photograph in enumerate(photographs(data, split, most)):
        name, rgb, truths = photograph
        results["people"][name] = people(photograph)
        found = {"one person": truths[0]}
        for method in chosen:
            if index == 0:
                METHODS[method](rgb[::2, ::2])  # Leaves imports and compilation out of the times.
            if index % slow_every == 0 or method in FAST:
                results[method][name], found[method] = trial(method, photograph)
        if gallery and index % slow_every == 0 and len(rows) < GALLERY_ROWS:
            rows.append({title: outlined(rgb.copy(), labels) for title, labels in found.items()})

    for names in dict.fromkeys(tuple(done) for done in results.values()):
        print_table(results, list(names))
    output.mkdir(parents=True, exist_ok=True)
    lines = [
        {"method": method, "photograph": name, **values}
        for method, done in results.items()
        for name, values in done.items()
    ]
    write_table(output / "scores.csv", lines)
    draw_curves(results, output / "curves.png")
    if gallery:
        draw_gallery(rows, output / "gallery.png")


if __name__ == "__main__":
    typer.run(main)
