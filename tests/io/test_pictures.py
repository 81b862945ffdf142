import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageOps

from mrfseg import InputError, io
from mrfseg.errors import SegmentationWarning
from tests.io.makers import UTM, dicom, noise, raster, save, unplaced

GREY = noise(20, 30)


def palette_picture(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


REVERSED_GREYS = np.repeat(np.arange(255, -1, -1), 3)
LOSSLESS = {
    "a.png": lambda path: Image.fromarray(GREY).save(path),
    "a.bmp": lambda path: Image.fromarray(GREY).save(path),
    "a.webp": lambda path: Image.fromarray(GREY).save(path, lossless=True),
    "rgba.png": lambda path: Image.fromarray(GREY).convert("RGBA").save(path),
    "palette.png": lambda path: palette_picture(255 - GREY, REVERSED_GREYS).save(path),
    "palette.bmp": lambda path: palette_picture(255 - GREY, REVERSED_GREYS).save(path),
    "palette.tif": lambda path: palette_picture(255 - GREY, REVERSED_GREYS).save(path),
    "cmyk.tif": lambda path: Image.fromarray(GREY).convert("CMYK").save(path),
    "white.tif": lambda path: tifffile.imwrite(
        path, 255 - GREY, photometric="miniswhite", metadata=None
    ),
    "lzw.TIF": lambda path: tifffile.imwrite(path, GREY, compression="lzw", tile=(16, 16)),
    "big.tif": lambda path: tifffile.imwrite(path, GREY.astype(">u2"), bigtiff=True),
    "a.ome.tif": lambda path: tifffile.imwrite(path, GREY),
    "geo.tif": lambda path: raster(path, GREY[None], **UTM),
    "a.img": lambda path: raster(path, GREY[None], "ENVI", **UTM),
    "a.jp2": lambda path: raster(path, GREY[None], "JP2OpenJPEG", reversible=True, quality=100),
    "a.npy": lambda path: np.save(path, np.asfortranarray(GREY)),
    "a.nii.gz": lambda path: nibabel.save(nibabel.Nifti1Image(GREY[..., None], None), path),
    "pair.hdr": lambda path: nibabel.save(nibabel.Nifti1Pair(GREY, np.eye(4)), path),
    "a.nrrd": lambda path: sitk.WriteImage(sitk.GetImageFromArray(GREY), path, True),
    "a.nhdr": lambda path: sitk.WriteImage(sitk.GetImageFromArray(GREY), path),
    "a.mhd": lambda path: sitk.WriteImage(sitk.GetImageFromArray(GREY), path),
    "a.dcm": lambda path: save(dicom(GREY), path),
}


@pytest.mark.parametrize("name", LOSSLESS)
@unplaced
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name):
    LOSSLESS[name](tmp_path / name)
    scan = io.read(tmp_path / name)
    assert scan.mask is None
    assert scan.geometry.shape == GREY.shape
    assert (scan.channels_last == GREY[..., None]).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_exif_rotation_is_applied(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise(20, 30, 3)).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    scan = io.read(tmp_path / name)
    assert np.array_equal(scan.data, upright)
    assert scan.geometry.shape == upright.shape[:2]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png_keeps_its_depth(tmp_path, channels):
    values = noise(9, 11, channels, dtype=np.uint16) * 251
    values[0, 0, -1] = 0
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values.squeeze()))
    scan = io.read(tmp_path / "a.png")
    assert np.array_equal(scan.channels_last, values[..., : 3 if channels > 2 else 1])
    assert scan.mask is None if channels % 2 else np.array_equal(scan.mask, values[..., -1] > 0)


@pytest.mark.parametrize("kind", ["palette", "grey", "colour", "rgba.tif", "rgba.webp"])
def test_transparent_pixels_are_masked(tmp_path, kind):
    clear = GREY == GREY[0, 0]  # noqa: SIM300
    path, key = tmp_path / (kind if "." in kind else "a.png"), int(GREY[0, 0])
    if kind == "palette":
        palette_picture(GREY, noise(256, 3)).save(path, transparency=key)
    elif kind == "grey":
        Image.fromarray(GREY).save(path, transparency=key)
    elif kind == "colour":
        Image.fromarray(GREY).convert("RGB").save(path, transparency=(key,) * 3)
    else:
        Image.fromarray(np.dstack([GREY] * 3 + [~clear * np.uint8(255)])).save(path)
    assert np.array_equal(io.read(path).mask, ~clear)


def test_cmyk_jpeg_becomes_rgb(tmp_path):
    Image.new("RGB", (16, 16), (200, 40, 90)).convert("CMYK").save(tmp_path / "a.jpg", quality=99)
    assert np.abs(io.read(tmp_path / "a.jpg").data - np.array([200, 40, 90])).max() <= 2


def test_a_phone_picture_with_a_second_embedded_image_is_read(tmp_path):
    first, second = Image.new("RGB", (30, 20), "red"), Image.new("RGB", (15, 10))
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second])
    assert io.read(tmp_path / "a.jpg").data.shape == (20, 30, 3)


def test_an_animation_is_refused(tmp_path):
    frames = [Image.fromarray(noise(8, 8, seed=seed)) for seed in range(2)]
    frames[0].save(tmp_path / "a.png", save_all=True, append_images=frames[1:])
    with pytest.raises(InputError, match="animation"):
        io.read(tmp_path / "a.png")


def test_a_picture_under_another_suffix_is_read_with_a_warning(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.jpg", "PNG")
    with pytest.warns(SegmentationWarning, match=r"a.jpg.*named as JPEG but holds PNG"):
        assert np.array_equal(io.read(tmp_path / "a.jpg").data, GREY)


@pytest.mark.parametrize("mode", ["LAB", "YCbCr"])
def test_a_tiff_in_another_colour_space_is_rgb(tmp_path, mode):
    rgb = noise(20, 30, 3) // 2 + 64
    Image.fromarray(rgb).convert(mode).save(tmp_path / "a.tif")
    assert np.abs(io.read(tmp_path / "a.tif").data - rgb.astype(int)).mean() < 2


def test_inks_with_transparency(tmp_path):
    rgb, opaque = noise(20, 30, 3), noise(20, 30) > 99
    inks = np.dstack([255 - rgb, opaque * np.uint8(0), opaque * np.uint8(255)])
    tifffile.imwrite(tmp_path / "a.tif", inks, photometric="separated", extrasamples=["unassalpha"])
    scan = io.read(tmp_path / "a.tif")
    assert np.array_equal(scan.data, rgb)
    assert np.array_equal(scan.mask, opaque)


def test_signed_values_as_imagej_stores_them(tmp_path):
    hounsfield = noise(20, 30, dtype=int) * 8 - 1000
    notes = "ImageJ=1.54f\ncf=0\nc0=-32768.0\nc1=1.0\n"
    stored = (hounsfield + 32768).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stored, description=notes, metadata=None, byteorder=">")
    assert np.array_equal(io.read(tmp_path / "a.tif").data, hounsfield)
