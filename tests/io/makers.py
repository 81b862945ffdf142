"""Files made with each field's own library."""

import numpy as np
import pydicom
import pytest
import rasterio
from pydicom import uid
from rasterio.transform import Affine

PATIENT = "Zzyzx^Placeholder"
UTM = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500000, 0, -10, 4650000)}
unplaced = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(1, 250, shape).astype(dtype)


def blocks(*shape, seed=0):
    """A noisy image of three bands along its last axis, and its labels."""
    truth = np.broadcast_to(1 + np.arange(shape[-1]) * 3 // shape[-1], shape)
    image = 60 * truth + np.random.default_rng(seed).normal(0, 8, shape)
    return image.round().astype(np.uint8), truth


def rotation(about_z, about_x):
    (cz, cx), (sz, sx) = np.cos([about_z, about_x]), np.sin([about_z, about_x])
    return np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]) @ [[1, 0, 0], [0, cx, -sx], [0, sx, cx]]


def dicom(pixels, **elements):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.Modality = uid.CTImageStorage, "CT"
    dataset.PatientName = dataset.SeriesDescription = PATIENT
    dataset.SeriesInstanceUID, dataset.InstanceNumber = "1.2.3", 1
    colour = elements.pop("PhotometricInterpretation", "MONOCHROME2")
    dataset.set_pixel_data(pixels, colour, 8 * pixels.itemsize)
    for name, value in elements.items():
        setattr(dataset, name, value)
    return dataset


def save(dataset, path):
    dataset.save_as(path, enforce_file_format=True)
    return path


def dicom_series(folder, volume, axes=None, stride=None, prefix="I", each=None, **elements):
    """Slices under shuffled names, all with one instance number. Returns them in slice order."""
    folder.mkdir(parents=True, exist_ok=True)
    axes = np.eye(3) if axes is None else axes
    stride = 2.5 * axes[:, 2] if stride is None else np.array(stride)
    names = np.random.default_rng(1).permutation(len(volume))
    return [
        save(
            dicom(
                plane,
                ImagePositionPatient=np.round([-20, 30, 5] + depth * stride, 6).tolist(),
                ImageOrientationPatient=np.round(axes[:, :2].T.ravel(), 8).tolist(),
                PixelSpacing=[0.5, 0.8],
                **elements | (each(depth) if each else {}),
            ),
            folder / f"{prefix}{name}",
        )
        for depth, (plane, name) in enumerate(zip(volume, names, strict=True))
    ]


def raster(path, bands, driver="GTiff", names=(), **profile):
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", driver, width, height, count, dtype=bands.dtype, **profile
    ) as dataset:
        dataset.write(bands)
        for band, name in enumerate(names, 1):
            dataset.set_band_description(band, name)
    return path
