"""Time `io.read` and `io.write` beside each format's own library."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Annotated

import czifile
import h5py
import liffile
import mrcfile
import nd2
import nibabel
import numpy as np
import pydicom
import rasterio
import rasterio.shutil
import SimpleITK as sitk
import tifffile
import typer
from PIL import Image

from mrfseg import io
from mrfseg.io.formats import tiff
from tests.io import instruments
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


def write_hdf5(path: Path, array: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["data"] = array


def read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["data"][()]


def write_czi(path: Path, volume: np.ndarray) -> None:
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for depth, plane in enumerate(volume):
            file.write(plane[..., None], plane={"Z": depth})


def write_vrt(path: Path, scene: np.ndarray) -> None:
    rasterio.shutil.copy(raster(path.with_suffix(".source.tif"), scene, **UTM), path, "VRT")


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

    def write_mgz(path: Path, array: np.ndarray) -> None:
        nibabel.save(nibabel.MGHImage(array.astype(np.int16), np.eye(4)), path)

    # Labels are written with the same compression on both sides.
    level = tiff.DEFLATE_LEVEL
    deflated = partial(tifffile.imwrite, compression="zlib", compressionargs={"level": level})

    def map_of_labels(path: Path, array: np.ndarray) -> None:
        geotiff(path, array, tiled=True, compress="deflate", zlevel=level, num_threads="all_cpus")
        with rasterio.open(path, "r+") as dataset:
            dataset.build_overviews([2, 4, 8, 16])

    for_labels = {"a.tif": deflated, "geo.tif": map_of_labels}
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
        ("a.vrt", scene, write_vrt, read_raster, False),
        ("a.img", scene, partial(geotiff, driver="HFA"), read_raster, False),
        ("a.h5", volume, write_hdf5, read_hdf5, False),
        ("a.mrc", volume, mrcfile.write, mrcfile.read, False),
        ("a.mgz", volume[:64].T, write_mgz, from_nibabel, False),
        ("a.czi", volume, write_czi, czifile.imread, False),
        ("a.lif", [volume[None, :, None]], instruments.lif, liffile.imread, False),
        ("a.nd2", volume.reshape(1, 1, 64, 2, 512, 512), instruments.nd2, nd2.imread, False),
    ]
    for name, image, write, read, writable in cases:
        if only not in name:
            continue
        path = folder / name
        write(path, image)
        yield f"read {name}", partial(io.read, path), partial(read, path)
        if writable:
            scan = io.read(path)
            # Patches 16 pixels a side, since labels of pure noise would not compress.
            patches = np.ix_(*(np.arange(length) // 16 for length in scan.geometry.shape))
            labels = (scan.channels_last[..., 0][patches] % 3 + 1).astype(np.uint8)
            ours, theirs = folder / f"out_ours_{name}", folder / f"out_theirs_{name}"
            yield (
                f"write {name}",
                partial(io.write, ours, labels, scan),
                partial(for_labels.get(name, write), theirs, labels),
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
