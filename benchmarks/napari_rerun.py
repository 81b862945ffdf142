"""From one more stroke to its labels in a real napari viewer, beside the forest recipe's time.

`xvfb-run -a python -m benchmarks.napari_rerun DATA`, with the data of `benchmarks.strokes`.
"""

import time
from functools import partial
from pathlib import Path

import napari
import numpy as np
import typer
from qtpy.QtWidgets import QApplication

from benchmarks.strokes import cases, forest, row
from benchmarks.timing import describe_machine, fastest


def megapixel(data: Path, name: str) -> list[np.ndarray]:
    """A set's four images, their truths and their strokes, each as one square."""
    return [
        np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])])
        for parts in zip(*cases(data, name, 10), strict=True)
    ]


def main(data: Path, sets: str = "membranes mitochondria superalloy textures") -> None:
    viewer = napari.Viewer(show=False)
    _, panel = viewer.window.add_plugin_dock_widget("mrfseg")

    def paint_and_run(truth: np.ndarray, rows: list[int]) -> None:
        stroke = np.s_[rows.pop(), 300:340]
        panel.seeds.value.data[stroke] = truth[stroke]
        panel.run.native.click()
        while not panel.run.enabled:
            time.sleep(0.002)
            QApplication.processEvents()

    print(describe_machine("napari", "scikit-image", "scikit-learn"))
    row("Set", "forest", "a further stroke", "ratio")
    for name in sets.split():
        image, truth, seeds = megapixel(data, name)
        viewer.layers.clear()
        viewer.add_image(image)
        panel.seeds.value = viewer.add_labels(seeds)
        again = partial(paint_and_run, truth, [100, 400, 700])
        again()
        own, theirs = fastest(again)[0], fastest(partial(forest, image, seeds))[0]
        row(name, theirs, own, own / theirs)
    viewer.close()


if __name__ == "__main__":
    typer.run(main)
