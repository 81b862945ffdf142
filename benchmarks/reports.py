"""The size of reports, and the time that they add: python -m benchmarks.reports"""

import re
import time
from importlib import import_module

import numpy as np
import typer

import mrfseg
from benchmarks.timing import describe_machine, fastest
from mrfseg import samples


def main() -> None:
    cells, _ = samples.cells(256)
    photo = np.tile(cells, (12, 16))[:3000, :4000, None] // np.uint8([2, 3, 4])
    photo += np.random.default_rng(0).integers(60, size=photo.shape, dtype=np.uint8)
    waves = sum(np.sin(axis / 9, dtype=np.float32) for axis in np.indices((256,) * 3, sparse=True))
    volume = np.random.default_rng(0).normal(np.digitize(waves, [-0.6, 0.6]), 0.5).astype("f4")
    images = {"256 x 256": (cells, None), "3000 x 4000 RGB": (photo, -1), "256^3": (volume, None)}
    mrfseg.segment(cells, 3)
    start = time.perf_counter()
    import_module("mrfseg.report.charts")
    from mrfseg.report import pages, readers

    print(f"{describe_machine('matplotlib')}\nimports: {time.perf_counter() - start:.2f} s")
    for name, (image, axis) in images.items():
        result = mrfseg.segment(image, 3, channel_axis=axis)

        def page(result: mrfseg.Segmentation = result) -> str:
            vars(result).pop("uncertainty", None)  # It is cached, and its time is the page's.
            return pages.job_page(readers.findings(result), "", "")

        seconds, text = fastest(page)
        thinning = re.search(r"thinned to ([\d x]+) of", text)
        shown = thinning[1] if thinning else "all"
        print(f"{name}: {len(text.encode()) / 1e6:.2f} MB, {shown} pixels, {seconds:.2f} s")


if __name__ == "__main__":
    typer.run(main)
