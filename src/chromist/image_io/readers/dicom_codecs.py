"""DICOM pixel decoding. This module is also a pydicom decoder plugin that uses imagecodecs.

pydicom's own plugins for lossless and 12-bit JPEG require GDCM or a GPL library.
"""

from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import as_pixel_options, get_decoder, pixel_array
from pydicom.pixels.decoders.base import Decoder

from chromist.errors import ImageError
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array

_JPEG_SYNTAXES = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
# pydicom's plugin interface requires this name and `is_available`.
DECODER_DEPENDENCIES = dict.fromkeys(
    (*_JPEG_SYNTAXES, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes), ("imagecodecs",)
)


def decode_dicom_frame(source: ImageSource, header: Any, frame_index: int) -> Array:
    """Return the stored values (H, W), or RGB (H, W, 3), of the 0-based `frame_index`.

    Raises:
        ImageError: The transfer syntax in `header` has no decoder.
    """
    syntax = header.file_meta.TransferSyntaxUID
    with source.open_file() as file:
        if is_available(syntax):
            dataset, decoder = pydicom.dcmread(file), Decoder(syntax)
            decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
            frame, _ = decoder.as_array(dataset, index=frame_index, **as_pixel_options(dataset))
            return np.asarray(frame)
        try:
            get_decoder(syntax)
        except NotImplementedError as error:
            message = f"{source.name}: the DICOM transfer syntax {syntax.name} is not supported"
            raise ImageError(message) from error
        if syntax.is_compressed and header.BitsAllocated == 1:
            raise ImageError(f"{source.name}: compressed 1-bit DICOM is not supported")
        # From an uncompressed file, pydicom can read one frame alone.
        is_seekable = not (syntax.is_deflated or syntax.is_compressed)
        dataset_or_file = file if is_seekable else pydicom.dcmread(file)
        return np.asarray(pixel_array(dataset_or_file, index=frame_index))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(data: bytes, runner: Any) -> bytearray:
    """Decode one frame, and describe the result's layout to pydicom's `runner`."""
    if runner.transfer_syntax in _JPEG_SYNTAXES:
        # Equal colour spaces disable libjpeg's conversion; pydicom applies the dataset's.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        samples = imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        samples = imagecodecs.jpegls_decode(data)
    else:
        samples = imagecodecs.jpeg2k_decode(data, planar=False)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    return bytearray(np.ascontiguousarray(samples).data)
