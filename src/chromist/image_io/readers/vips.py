"""Streaming decoding through libvips, on the calling thread.

Only sequential loads and `Region.fetch` are used. Random access, statistics and savers all start
libvips' thread pool, which deadlocks in a forked process, and its operation cache keeps files open.
"""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyvips

from chromist.geometry import Box
from chromist.image_io.decoding import EncodedImage
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array

_DTYPES: dict[str, np.dtype[np.generic]] = {
    "uchar": np.dtype(np.uint8),
    "ushort": np.dtype(np.uint16),
}


def load_vips_image(source: ImageSource, loader_name: str, **options: Any) -> pyvips.Image:
    """Read the header with a libvips loader such as "png", passing it `options`."""
    if source.data is not None:
        vips_source = pyvips.Source.new_from_memory(source.data)
    else:
        source.open_file().close()  # reports a file that has disappeared as such
        # `Image.new_from_file` would parse the end of a name such as "scan[1]" as options.
        vips_source = pyvips.Source.new_from_file(os.fsencode(source.path or ""))
    operation_name = f"{loader_name}load_source"
    return pyvips.Operation.call(
        operation_name, vips_source, access="sequential", fail_on="error", **options
    )


def read_vips_header(source: ImageSource, loader_name: str, **options: Any) -> EncodedImage:
    """Describe the pixels, without metadata. See `load_vips_image` for the arguments."""
    image = load_vips_image(source, loader_name, **options)
    return EncodedImage(
        shape=(image.height, image.width),
        channel_count=image.bands,
        dtype=_DTYPES[image.format],
        decode_strips=lambda: decode_vips_strips(load_vips_image(source, loader_name, **options)),
        icc_profile=get_vips_blob(image, "icc-profile-data"),
        page_count=image.get_n_pages(),
    )


def decode_vips_strips(image: pyvips.Image) -> Iterator[Array]:
    """Yield the strips (rows, W, channels) of a sequentially loaded `image`."""
    region = pyvips.Region.new(image)
    for strip in Box(0, 0, image.width, image.height).iter_strips():
        data = region.fetch(0, strip.top, strip.width, strip.height)
        yield np.frombuffer(data, _DTYPES[image.format]).reshape(*strip.shape, image.bands)


def get_vips_blob(image: pyvips.Image, field_name: str) -> bytes:
    return bytes(image.get(field_name)) if image.get_typeof(field_name) else b""
