"""The time of a rerun after one more stroke, beside the first run's, in a real napari viewer."""

import time
from statistics import median
from unittest.mock import patch

import napari
import numpy as np
import typer
from qtpy.QtWidgets import QApplication
from skimage import data

import mrfseg
from benchmarks.timing import describe_machine
from mrfseg import samples

SIDE = 1024
STROKES = np.s_[330:336, :300], np.s_[720:726, 500:700]


def problems() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Images, and the labels that their strokes are taken from."""
    tissue = np.tile(data.immunohistochemistry(), (2, 2, 1))
    return {
        "cells, noise 30": samples.cells(SIDE, 30),
        "cells, noise 60": samples.cells(SIDE, 60),
        "stained tissue, RGB": (tissue, mrfseg.segment(tissue, 3, channel_axis=-1).labels),
    }


def main(repeats: int = 2) -> None:
    viewer = napari.Viewer(show=False)
    _, panel = viewer.window.add_plugin_dock_widget("mrfseg")
    inside: list[float] = []

    def timed_segment(*args, **options):
        start = time.perf_counter()
        result = mrfseg.segment(*args, **options)
        inside.append(time.perf_counter() - start)
        return result

    def runs(image: np.ndarray, truth: np.ndarray) -> list[float]:
        """From click to labels for each stroke, and then the part of that spent in `segment`."""
        viewer.layers.clear()
        inside.clear()
        viewer.add_image(image)
        panel.new_seeds.native.click()
        seconds = []
        for stroke in STROKES:
            panel.seeds.value.data[stroke] = truth[stroke]
            QApplication.processEvents()
            start = time.perf_counter()
            panel.run.native.click()
            while not panel.run.enabled:
                time.sleep(0.002)
                QApplication.processEvents()
            seconds.append(time.perf_counter() - start)
        return seconds + inside

    print(describe_machine("napari"))
    print("| Image | First run | Rerun | Ratio | Ratio within `segment` |\n|---|---|---|---|---|")
    with patch("mrfseg.napari.panel.segment", timed_segment):
        for name, problem in problems().items():
            runs(*problem)  # Compiles.
            times = [runs(*problem) for _ in range(repeats)]
            first, again, first_inside, again_inside = map(median, zip(*times, strict=True))
            ratios = f"{again / first:.2f} | {again_inside / first_inside:.2f}"
            print(f"| {name} | {first:.2f} s | {again:.2f} s | {ratios} |")
    viewer.close()


if __name__ == "__main__":
    typer.run(main)
