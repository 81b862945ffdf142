"""Seams, speed and peak memory of tiled runs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import tifffile
import typer

import mrfseg
from benchmarks.problems import blobs
from benchmarks.timing import describe_machine, fastest
from mrfseg.io.windows import Lazy, slabs
from mrfseg.tiled import tiling

app = typer.Typer(add_completion=False)

LEVELS, NOISE = np.array([70, 120, 170], np.float32), 22


def near_seams(chunks: tuple[tuple[int, ...], ...], reach: int = 4) -> np.ndarray:
    near = np.zeros([sum(along) for along in chunks], bool)
    for axis, along in enumerate(chunks):
        for seam in np.cumsum(along)[:-1]:
            near.swapaxes(0, axis)[seam - reach : seam + reach] = True
    return near


def phantom(shape: tuple[int, ...]) -> tuple[Lazy, Lazy]:
    """Three classes in blobs that repeat, under noise that does not; and the truth."""
    period = (1000, 1000) if len(shape) == 2 else (100, 100, 100)
    pattern = blobs(period, 3, 8 if len(shape) == 2 else 5, np.random.default_rng(0)).astype("u1")

    def truth(window):
        spans = (np.arange(at.start, at.stop) % n for at, n in zip(window, period, strict=True))
        return pattern[np.ix_(*spans)] + np.uint8(1)

    def image(window):
        means = LEVELS[truth(window) - 1]
        rng = np.random.default_rng([at.start for at in window])
        return (means + NOISE * rng.standard_normal(means.shape, "f4")).clip(0, 255).astype("u1")

    return Lazy(shape, np.dtype("u1"), image), Lazy(shape, np.dtype("u1"), truth)


def command(*words: object, threads: int | None = None) -> tuple[float, float, dict]:
    """Seconds, the peak resident megabytes of the process tree, and what it printed."""
    line = [sys.executable, "-m", "mrfseg.cli", *map(str, words), "--json", "--overwrite"]
    settings = os.environ | ({"MRFSEG_THREADS": str(threads)} if threads else {})
    start, peak = time.perf_counter(), 0
    with psutil.Popen(line, stdout=subprocess.PIPE, env=settings) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in tree))
            time.sleep(0.05)
        seconds, printed = time.perf_counter() - start, json.load(process.stdout)
    # The kernel's own record, in kilobytes, catches what falls between the samples.
    return seconds, max(peak, ended[2].ru_maxrss * 1024) / 1e6, printed


def sizes(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split("x")))


@app.command()
def seams(data: Path = Path("../shared/data")) -> None:
    """Agreement of tiled and whole labels under one model, with small tiles for many seams."""
    tiling.TILE_PIXELS = {2: 128**2, 3: 40**3}
    scans = {
        "phantom 1024x1024": (phantom((1024, 1024))[0][()], 3),
        "phantom 128x128x128": (phantom((128, 128, 128))[0][()], 3),
        "sandstone": (mrfseg.io.read(data / "sandstone/images/0000.tif"), 4),
        "Sentinel-2": (mrfseg.io.read(data / "remote/sentinel2.tif"), 4),
        "BrainWeb": (mrfseg.io.read(data / "brainweb/t1.nii.gz"), 4),
    }
    for (name, (scan, k)), masked in product(scans.items(), (False, True)):
        scan = scan if isinstance(scan, mrfseg.io.Scan) else mrfseg.io.Scan(scan)
        if masked:
            shape = scan.channels_last.shape[:-1]
            ball = np.linalg.norm(np.indices(shape).T / shape - 0.5, axis=-1).T < 0.44
            name, scan = f"{name}, masked", replace(scan, mask=ball)
        lazy = replace(scan, data=da.from_array(scan.data))
        pairs = {}
        for method in ("meanfield", "graphcut", "icm"):
            model = mrfseg.segment(scan, k, method=method).model
            pairs[method] = [mrfseg.segment(each, model=model) for each in (lazy, scan)]
        votes = mrfseg.segment(scan, k, method="ml").probabilities
        pairs["refine"] = [mrfseg.refine(each, scan) for each in (da.from_array(votes), votes)]
        cells = []
        for method, (tiled, whole) in pairs.items():
            same, inside = tiled.labels.compute() == whole.labels, whole.labels > 0
            near = same[near_seams(tiled.labels.chunks) & inside]
            cells.append(f"{method} {same[inside].mean():.3%} / {near.mean():.3%}")
        print(f"{name}: {', '.join(cells)}")


@app.command()
def speed(shape: str = "4096x4096", runs: int = 2) -> None:
    """The library: whole against tiled, and one worker against two."""
    print(describe_machine("dask"))
    image = np.asarray(phantom(sizes(shape))[0])
    lazy = Lazy(image.shape, image.dtype, image.__getitem__)

    def tiled(workers: int) -> None:
        with mrfseg.threads(workers):
            mrfseg.segment(lazy, 3).labels.compute(num_workers=workers)

    whole = fastest(lambda: mrfseg.segment(image, 3), runs)[0]
    two, one = (fastest(lambda n=workers: tiled(n), runs)[0] for workers in (2, 1))
    print(f"{shape}: whole {whole:.2f} s, tiled {two:.2f} s ({two / whole:.2f} times as long)")
    print(f"one worker {one:.2f} s, so two are {one / two:.2f} times as fast")


@app.command()
def memory(
    shapes: list[str],
    cap: str = "1GB",
    threads: list[int] | None = None,
    folder: Path | None = None,
) -> None:
    """The command on generated TIFFs: time, peak memory and accuracy."""
    for shape in shapes:
        image, truth = phantom(sizes(shape))
        with tempfile.TemporaryDirectory(dir=folder) as place:
            source, output = Path(place, "image.tif"), Path(place, "labels.tif")
            pieces = (image[window] for window in slabs(image))
            tifffile.imwrite(source, pieces, shape=image.shape, dtype=image.dtype)
            for count in threads or [None]:
                seconds, peak, printed = command(
                    "segment", source, "-k", 3, "-o", output, "--memory", cap, threads=count
                )
                labels = mrfseg.io.inspect(output).lazy().data
                right = sum(np.sum(labels[at][..., 0] == truth[at]) for at in slabs(truth))
                print(
                    f"{shape}, --memory {cap}, {count or 'all'} threads: {seconds:.1f} s, peak "
                    f"{peak:.0f} MB, {printed.get('tiles')} tiles, {right / truth.size:.2%} right"
                )


if __name__ == "__main__":
    app()
