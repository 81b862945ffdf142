"""A pydicom decoding plugin on imagecodecs, whose JPEG libraries are permissively licensed."""

from typing import Any

import imagecodecs
import numpy as np

from mrfseg.errors import InputError, require

pydicom = require("pydicom", "medical")

_PLUGIN = "mrfseg"
_JPEG = (pydicom.uid.JPEGExtended12Bit, pydicom.uid.JPEGLossless, pydicom.uid.JPEGLosslessSV1)
_JPEG_LS = tuple(pydicom.uid.JPEGLSTransferSyntaxes)
_JPEG_2000 = tuple(
    uid for uid in pydicom.uid.JPEG2000TransferSyntaxes if "Multi-component" not in uid.name
)
_SYNTAXES = (*_JPEG, *_JPEG_LS, *_JPEG_2000)
_PIXEL_DATA = 0x7FE00010


def is_available(uid: str) -> bool:
    return uid in _SYNTAXES


def decode_frame(source: bytes, runner: Any) -> bytes:
    if runner.transfer_syntax in _JPEG_LS:
        frame = imagecodecs.jpegls_decode(source)
    elif runner.transfer_syntax in _JPEG_2000:
        frame = imagecodecs.jpeg2k_decode(source)
    else:
        # Equal colour spaces leave the samples as stored, for pydicom to convert.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        frame = imagecodecs.jpeg8_decode(source, colorspace=space, outcolorspace=space)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", int(frame.shape[-1] != runner.samples_per_pixel))
    return frame.astype(f"<u{runner.bits_allocated // 8}").tobytes()


def decode_frames(dataset: Any) -> np.ndarray:
    """The stored values of every frame, with colour as RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    unread = dataset.get_item(_PIXEL_DATA, keep_deferred=True)
    try:
        plugin = _PLUGIN if is_available(syntax) else ""
        return pydicom.pixels.pixel_array(dataset, decoding_plugin=plugin)
    except NotImplementedError as error:
        raise InputError(f"its compression, {syntax.name}, cannot be decoded") from error
    finally:
        if unread is not None:
            dataset[_PIXEL_DATA] = unread  # Or the header would keep a copy of the pixels.


for _syntax in _SYNTAXES:
    pydicom.pixels.get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
