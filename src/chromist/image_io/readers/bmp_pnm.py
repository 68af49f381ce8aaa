"""BMP, PBM, PGM and PPM reader."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.PpmImagePlugin import PpmImageFile

from chromist.image_io.bit_depth import scale_bit_depth
from chromist.image_io.decoding import EncodedImage
from chromist.image_io.formats import detect_format
from chromist.image_io.readers.pillow import read_pillow_header
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array


def read_header(source: ImageSource, page: int) -> EncodedImage:
    if detect_format(source) == "bmp":
        return read_pillow_header(source, page, BmpImageFile)
    encoded = read_pillow_header(source, page, PpmImageFile)
    with source.open_file() as file, PpmImageFile(file) as image:
        decoder_arguments: Any = image.tile[0].args
    white_level = decoder_arguments[-1]
    if encoded.channel_count == 1 or not isinstance(white_level, int) or white_level <= 255:
        return encoded

    def decode_strips() -> list[Array]:
        """Pillow would reduce 16-bit RGB to 8 bits."""
        bgr = cv2.imdecode(np.frombuffer(source.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
        if bgr is None:
            raise ValueError("premature end of PPM data")
        return [scale_bit_depth(bgr[..., ::-1], white_level)]

    return replace(encoded, dtype=np.dtype(np.uint16), decode_strips=decode_strips)
