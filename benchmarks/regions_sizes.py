"""Do large and small copies of a photograph give the same regions, and at what cost?"""

import tracemalloc
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image

import mrfseg
from benchmarks.bsds import photographs
from benchmarks.timing import describe_machine, fastest
from mrfseg.metrics import region_scores


def main(
    data: Annotated[Path, typer.Option(help="The folder with bsds/.")] = Path("../shared/data"),
    most: int = 20,
    megapixels: float = 12,
    method: str = "merge",
) -> None:
    print(describe_machine())
    rng, regions = np.random.default_rng(0), partial(mrfseg.regions, method=method)
    times, coverings = [], []
    for _, rgb, _ in photographs(data, "val", most):
        picture = Image.fromarray(rgb)
        zoom = (megapixels * 1e6 / rgb[..., 0].size) ** 0.5
        large = np.array(picture.resize([round(zoom * side) for side in picture.size]))
        # Sensor noise, which an enlargement lacks.
        large = (large + rng.integers(-6, 7, large.shape, np.int16)).clip(0, 255).astype(np.uint8)
        reduced = np.array(Image.fromarray(large).resize(picture.size, Image.Resampling.LANCZOS))
        small = [regions(each).labels for each in (reduced, rgb)]
        seconds, found = fastest(partial(regions, large), 1)
        back = Image.fromarray(found.labels).resize(picture.size, Image.Resampling.NEAREST)
        times.append(seconds)
        coverings.append([region_scores(each, np.array(back)).covering for each in small])
    tracemalloc.start()
    regions(large)
    peak = tracemalloc.get_traced_memory()[1]
    print(f"{len(times)} photographs: {np.mean(times):.2f} s each, {peak / 1e6:.0f} MB")
    for name, values in zip(("reduced copy", "original"), np.transpose(coverings), strict=True):
        print(f"covering of the {name}'s regions: {values.mean():.2f}, lowest {values.min():.2f}")


if __name__ == "__main__":
    typer.run(main)
