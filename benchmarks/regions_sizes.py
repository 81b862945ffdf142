"""Do large and small copies of a photograph give the same regions, and at what cost?"""

import time
import tracemalloc
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image

import mrfseg
from benchmarks.bsds import photographs
from benchmarks.timing import describe_machine
from mrfseg.metrics import region_scores


def main(
    data: Annotated[Path, typer.Option(help="The folder with bsds/.")] = Path("../shared/data"),
    most: int = 20,
    megapixels: float = 12,
) -> None:
    print(describe_machine())
    rng = np.random.default_rng(0)
    rows = []
    for _, rgb, truths in photographs(data, "val", most):
        picture, own = Image.fromarray(rgb), mrfseg.regions(rgb).labels
        zoom = (megapixels * 1e6 / own.size) ** 0.5
        resized = np.array(picture.resize([round(zoom * side) for side in picture.size]))
        # Sensor noise, which an enlargement lacks.
        resized = (resized + rng.integers(-6, 7, resized.shape, np.int16)).clip(0, 255)
        resized = resized.astype(np.uint8)
        start = time.perf_counter()
        labels = mrfseg.regions(resized).labels
        seconds = time.perf_counter() - start
        back = np.array(Image.fromarray(labels).resize(picture.size, Image.Resampling.NEAREST))
        scores = (region_scores(own, back), region_scores(truths, back), region_scores(truths, own))
        rows.append([seconds, *np.ravel(scores)])
    tracemalloc.start()
    mrfseg.regions(resized)
    peak = tracemalloc.get_traced_memory()[1]
    seconds, *means = np.mean(rows, 0).round(3).tolist()
    print(f"{len(rows)} photographs at {megapixels} MP: {seconds} s each, {peak / 1e6:.0f} MB")
    print("PRI, VoI, covering")
    print(f"  copy against original: {means[:3]}; lowest covering {min(r[3] for r in rows):.2f}")
    print(f"  copy against people: {means[3:6]}\n  original against people: {means[6:]}")


if __name__ == "__main__":
    typer.run(main)
