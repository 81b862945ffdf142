"""Time `io.read` and `io.write` beside each format's own library."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Annotated

import nibabel
import numpy as np
import pydicom
import rasterio
import SimpleITK as sitk
import tifffile
import typer
from PIL import Image

from mrfseg import io
from tests.io.makers import UTM, dicom_series, raster

Call = Callable[[], object]


def fastest(ours: Call, theirs: Call, repeats: int, tidy: Call) -> tuple[float, float]:
    """The best time of each, taken in turns; quick calls are repeated for a second."""
    times: list[list[float]] = []
    while len(times) < repeats or np.sum(times) < 1:
        tidy()
        times.append([timeit(call, number=1) for call in (ours, theirs)])
    return tuple(np.min(times, axis=0))


def read_series(folder: Path) -> np.ndarray:
    slices = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda s: s.ImagePositionPatient[2])
    return np.stack([each.pixel_array for each in slices])


def read_raster(path: Path, masked: bool = False) -> np.ndarray:
    with rasterio.open(path) as dataset:
        return dataset.read(masked=masked)


def read_itk(path: Path) -> np.ndarray:
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def write_itk(path: Path, array: np.ndarray) -> None:
    sitk.WriteImage(sitk.GetImageFromArray(array), path)


def write_nifti(path: Path, array: np.ndarray) -> None:
    nibabel.save(nibabel.Nifti1Image(array, np.eye(4)), path)


def write_slices(folder: Path, volume: np.ndarray) -> None:
    folder.mkdir()
    for depth, plane in enumerate(volume):
        tifffile.imwrite(folder / f"{depth:04}.tif", plane)


def races(folder: Path, only: str) -> Iterator[tuple[str, Call, Call]]:
    rng = np.random.default_rng(0)
    volume = rng.integers(1000, 1064, (128, 512, 512), np.uint16)
    picture = rng.integers(100, 116, (3000, 4000, 3), np.uint8)
    scene = volume.reshape(2, 4096, 4096)

    def pillow(path: Path, array: np.ndarray) -> None:
        Image.fromarray(array).save(path, compress_level=3)

    def geotiff(path: Path, array: np.ndarray, **profile: object) -> None:
        raster(path, array.reshape(-1, *array.shape[-2:]), **UTM, **profile)

    def from_pillow(path: Path) -> np.ndarray:
        return np.asarray(Image.open(path))

    def from_nibabel(path: Path) -> np.ndarray:
        return np.asarray(nibabel.load(path, mmap=False).dataobj)

    def from_slices(path: Path) -> np.ndarray:
        return np.stack([tifffile.imread(file) for file in sorted(path.iterdir())])

    masked = partial(read_raster, masked=True)
    # The name, the image, the library's writer and reader, and whether we write the format too.
    cases = [
        ("a.png", picture, pillow, from_pillow, True),
        ("a.jpg", picture, pillow, from_pillow, False),
        ("a.tif", volume, tifffile.imwrite, tifffile.imread, True),
        ("slices", volume, write_slices, from_slices, False),
        ("a.npy", volume, np.save, np.load, True),
        ("a.nii", volume.T, write_nifti, from_nibabel, True),
        ("a.nii.gz", volume[:64].T, write_nifti, from_nibabel, True),
        ("a.nrrd", volume, write_itk, read_itk, True),
        ("a.mha", volume, write_itk, read_itk, True),
        ("dicom", volume, dicom_series, read_series, False),
        ("geo.tif", scene, geotiff, read_raster, True),
        ("nodata.tif", scene, partial(geotiff, nodata=1000), masked, False),
    ]
    for name, image, write, read, writable in cases:
        if only not in name:
            continue
        path = folder / name
        write(path, image)
        yield f"read {name}", partial(io.read, path), partial(read, path)
        if writable:
            scan = io.read(path)
            labels = (scan.channels_last[..., 0] // 8 % 3 + 1).astype(np.uint8)
            ours, theirs = folder / f"out_ours_{name}", folder / f"out_theirs_{name}"
            yield (
                f"write {name}",
                partial(io.write, ours, labels, scan),
                partial(write, theirs, labels),
            )


def main(
    only: Annotated[str, typer.Option(help="Run the files whose name holds this.")] = "",
    repeats: int = 5,
    replace: Annotated[bool, typer.Option(help="Write over the last output.")] = False,
) -> None:
    print(f"{'':22}{'mrfseg':>9}{'library':>10}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:

        def tidy() -> None:
            for output in [] if replace else Path(folder).glob("out_*"):
                output.unlink()

        for name, ours, theirs in races(Path(folder), only):
            our_time, their_time = fastest(ours, theirs, repeats, tidy)
            milliseconds = f"{our_time * 1e3:6.0f} ms{their_time * 1e3:7.0f} ms"
            print(f"{name:22}{milliseconds}{our_time / their_time:7.2f}")


if __name__ == "__main__":
    typer.run(main)
