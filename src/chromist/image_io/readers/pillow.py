"""Decoding through one of Pillow's plugins."""

from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from PIL.ImageFile import ImageFile

from chromist.image_io.decoding import EncodedImage
from chromist.image_io.image import MAX_EAGER_PIXELS, validate_page, validate_size
from chromist.image_io.memory_readers import convert_pil_to_array, get_pil_array_mode
from chromist.image_io.metadata import parse_metadata
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array


def read_pillow_header(
    source: ImageSource, page: int, plugin: Callable[[BinaryIO], ImageFile]
) -> EncodedImage:
    """Read the header with `plugin`. `Image.open` would impose the process-wide pixel limit."""

    def decode_strips() -> list[Array]:
        with source.open_file() as file, plugin(file) as image:
            image.seek(page - 1)
            return [convert_pil_to_array(image)]

    with source.open_file() as file, plugin(file) as image:
        page_count = getattr(image, "n_frames", 1)
        validate_page(source.name, page, page_count)
        validate_size(source.name, *image.size, max_pixels=MAX_EAGER_PIXELS)
        mode = get_pil_array_mode(image)
        info: dict[Any, Any] = image.info
        is_high_bit_depth = mode.startswith("I")
        return EncodedImage(
            shape=(image.height, image.width),
            channel_count=1 if is_high_bit_depth else len(mode),
            dtype=np.dtype(np.uint16 if is_high_bit_depth else np.uint8),
            decode_strips=decode_strips,
            icc_profile=info.get("icc_profile") or b"",
            page_count=page_count,
            parsed_metadata=parse_metadata(
                exif=info.get("exif") or b"",
                xmp_packets=[info.get("xmp") or b""],
                dpi=info.get("dpi"),
            ),
        )
