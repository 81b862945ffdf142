"""A manifest against single runs, and a fading film: python -m benchmarks.studies --help"""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
import typer
from scipy.ndimage import gaussian_filter

from benchmarks.timing import describe_machine
from mrfseg import io

app = typer.Typer(add_completion=False)


def run(*words: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of one command, with its start-up."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "mrfseg.cli", "segment", *map(str, words), "--overwrite"]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@app.command()
def cohort(folder: Path, repeats: int = 2) -> None:
    """The IBSR scans in this folder, each masked by its labels."""
    print(describe_machine())
    with TemporaryDirectory() as name:
        work, scans = Path(name), sorted(folder.absolute().glob("ibsr??.nii.gz"))
        masks = [work / scan.name for scan in scans]
        for scan, mask in zip(scans, masks, strict=True):
            labels = io.read_labels(scan.with_name(scan.name.replace(".nii", "_labels.nii")))
            io.write(mask, labels.data > 0, labels)
        with (work / "study.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", "mask"), *zip(scans, masks, strict=True)])

        def singly() -> float:
            outputs = ("-o", work / "labels.nii.gz", "--table")
            return sum(
                run(scan, "--mask", mask, "-k", 3, *outputs, mask.with_suffix(".csv"))[0]
                for scan, mask in zip(scans, masks, strict=True)
            )

        def together() -> float:
            return run("--manifest", work / "study.csv", "-k", 3, "-o", work / "out")[0]

        alone, at_once = np.min([(singly(), together()) for _ in range(repeats)], axis=0)
        tables = [row for mask in masks for row in rows(mask.with_suffix(".csv"))]
        print(f"{len(scans)} single runs: {alone:.1f} s; one manifest: {at_once:.1f} s")
        print(f"the tables are equal: {tables == rows(work / 'out' / 'summary.csv')}")


@app.command()
def film(frames: list[int], noise: float = 12.0) -> None:
    """Films of these lengths that fade by half, with photon noise and this much read noise."""
    print(describe_machine())
    rng = np.random.default_rng(7)
    field = gaussian_filter(rng.normal(size=(16, 192, 192)), (2, 6, 6))
    truth = np.digitize(field, np.quantile(field, [0.6, 0.88]))
    photons, sizes = np.array([30, 110, 220])[truth], np.bincount(truth.ravel())
    for count in frames:
        with TemporaryDirectory() as name:
            source, labels, table = (Path(name, n) for n in ("film.tif", "labels.tif", "t.csv"))
            volumes = (
                (rng.poisson(photons * gain) + rng.normal(100, noise, truth.shape)).astype("u2")
                for gain in np.geomspace(1, 0.5, count)
            )
            layout = {"shape": (count, *truth.shape), "dtype": "u2", "metadata": {"axes": "TZYX"}}
            tifffile.imwrite(source, (z for each in volumes for z in each), imagej=True, **layout)
            seconds, peak = run(source, "--time", "all", "-k", 3, "-o", labels, "--table", table)
            found = np.reshape([int(row["pixels"]) for row in rows(table)], (count, -1))
            worst = np.abs(found / sizes - 1).max()
            print(f"{count} frames: {seconds:.1f} s, {peak:.0f} MB, sizes within {worst:.1%}")


if __name__ == "__main__":
    app()
