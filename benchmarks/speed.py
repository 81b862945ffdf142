"""The speed of the whole product, each job beside its fastest peer in the same run."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image

import mrfseg
from benchmarks import accuracy, cutout, solver
from benchmarks.problems import blobs
from benchmarks.timing import describe_machine, fastest

Call = Callable[[], Any]
TRIVIAL_NUMBA = "import numba\n@numba.njit(cache=True)\ndef add(x):\n    return x + 1\nadd(1)\n"


def noisy(shape: tuple[int, ...], k: int, sigma: float = 0.5) -> np.ndarray:
    """Classes one unit apart. Large images repeat one layout under fresh noise."""
    rng = np.random.default_rng()
    layout = blobs(tuple(min(side, 1000) for side in shape), k, 12, rng).astype(np.uint8)
    layout = np.pad(layout, [(0, max(side - 1000, 0)) for side in shape], "wrap")
    return layout + sigma * rng.standard_normal(shape, np.float32)


def race(job: str, peer: str, pairs: list[tuple[Call, Call]], peer_runs: int = 2) -> None:
    rows = []
    for ours, theirs in pairs:
        with mrfseg.threads(1):
            alone = fastest(ours, 3)[0]
        rows.append((fastest(ours, 3)[0], alone, fastest(theirs, peer_runs)[0]))
    ours, alone, theirs = (geometric_mean(column) for column in zip(*rows, strict=True))
    print(f"| {job} | {peer} | {1000 * ours:.0f} | {theirs / ours:.1f} | {theirs / alone:.1f} |")


def jobs(data: Path) -> None:
    from skimage.segmentation import felzenszwalb
    from sklearn.mixture import GaussianMixture

    print("| job | peer | ms | x peer | on one thread |\n" + "| --- " * 5 + "|")
    image, mask = accuracy.load_brain(data, "t1", "mask")
    pair = partial(mrfseg.segment, image, 3, mask=mask), partial(accuracy.atropos, image, mask, 3)
    race("`segment`, BrainWeb", "Atropos", [pair], peer_runs=1)
    for side in (256, 1000):
        image = noisy((side, side), 3)
        mixture = partial(GaussianMixture(3).fit_predict, image.reshape(-1, 1))
        pair = partial(mrfseg.segment, image, 3), mixture
        race(f"`segment`, {side}x{side}, 3 classes", "GaussianMixture", [pair])
    photos = [np.array(Image.open(p)) for p in sorted(data.glob("bsds/images/val/*.jpg"))[::20]]
    pairs = [(partial(mrfseg.regions, p), partial(felzenszwalb, p, 500, 0.8, 1000)) for p in photos]
    race("`regions`, 481x321", "Felzenszwalb", pairs)
    hints = [(p.rgb, p.scribbles, None) for p in cutout.photographs(data, "held-out")][::3]
    pairs = [(partial(cutout.with_mrfseg, *h), partial(cutout.with_opencv, *h)) for h in hints]
    race("`cutout`, from strokes", "OpenCV grabCut", pairs, peer_runs=1)


def commands(data: Path) -> None:
    def seconds(*arguments: object, runs: int = 5, **variables: str) -> float:
        command = [sys.executable, *map(str, arguments)]
        options = {"check": True, "capture_output": True, "env": os.environ | variables}
        return fastest(partial(subprocess.run, command, **options), runs)[0]

    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), ("-m", "mrfseg.cli")
        (folder / "trivial.py").write_text(TRIVIAL_NUMBA)
        pixels = (noisy((256, 256), 3) * 40 + 80).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / "in.png")
        segment = (*command, "segment", "--overwrite", "-k", 3)
        small = (*segment, folder / "in.png", "-o", folder / "out.png")
        brain = (*segment, data / "brainweb/t1.nii.gz", "--mask", data / "brainweb/mask.nii.gz")
        numpy, numba = seconds("-c", "import numpy"), seconds(folder / "trivial.py")
        first = seconds(*small, runs=1, NUMBA_CACHE_DIR=str(folder / "cache"))
        rows = [
            ("`--help`", seconds(*command, "--help"), "`import numpy`", numpy),
            ("`segment`, 256x256", seconds(*small), "one cached Numba call", numba),
            ("the same, on its first run", first, "the same", numba),
            (
                "`segment`, BrainWeb",
                seconds(*brain, "-o", folder / "out.nii.gz"),
                "the same",
                numba,
            ),
        ]
    print("| command | seconds | against | times as long |\n" + "| --- " * 4 + "|")
    for job, taken, yardstick, length in rows:
        print(f"| {job} | {taken:.2f} | {yardstick} | {taken / length:.2f} |")


def scaling(data: Path) -> None:
    print("| megapixels | classes | method | seconds | peak bytes a pixel |\n" + "| --- " * 5 + "|")
    cases = [(side, 3, "meanfield") for side in (1000, 3163, 4000, 10000)]
    cases += [(4000, 3, "graphcut"), (1000, 2, "meanfield"), (1000, 20, "meanfield")]
    for side, k, method in cases:
        mrfseg.segment(noisy((99, 99), 3), 3, method=method)
        call = partial(mrfseg.segment, noisy((side, side), k), k, method=method)
        taken = fastest(call, 2 if side < 4000 else 1)[0]
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1] / side**2
        tracemalloc.stop()
        print(f"| {side**2 / 1e6:.0f} | {k} | {method} | {taken:.2f} | {peak:.0f} |", flush=True)


PARTS: dict[str, Callable[[Path], None]] = {
    "solver": solver.main,
    "awkward": partial(solver.main, hard=True),
    "jobs": jobs,
    "commands": commands,
    "scaling": scaling,
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Some of: {', '.join(PARTS)}.")] = None,
    data: Path = Path("../shared/data"),
) -> None:
    print(describe_machine("antspyx", "scikit-learn", "scikit-image", "opencv-python-headless"))
    for name in parts or PARTS:
        print()
        PARTS[name](data)


if __name__ == "__main__":
    typer.run(main)
