"""JPEG reader, for 8- and 12-bit DCT and for lossless files (ITU-T T.81)."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from chromist.errors import ImageError
from chromist.image_io.bit_depth import scale_bit_depth
from chromist.image_io.decoding import EncodedImage
from chromist.image_io.image import MAX_EAGER_PIXELS, validate_size
from chromist.image_io.metadata import ParsedMetadata, parse_metadata
from chromist.image_io.metadata.iptc import decode_caption
from chromist.image_io.metadata.jpeg_segments import (
    APP0,
    APP1,
    APP2,
    APP13,
    COMMENT,
    EXIF_PREFIX,
    EXTENDED_XMP_PREFIX,
    ICC_PREFIX,
    JFIF_PREFIX,
    PHOTOSHOP_PREFIX,
    START_OF_SCAN,
    XMP_PREFIX,
)
from chromist.image_io.pixel_store import MAX_IN_MEMORY_BYTES
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array

_Segments = dict[int, list[bytes]]

_FRAME_MARKERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_HIERARCHICAL_MARKERS = {0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF}
_LOSSLESS_MARKERS = {0xC3, 0xCB}
_JPEG_LS_MARKER = 0xF7
_STANDALONE_MARKERS = {0x00, 0x01, *range(0xD0, 0xDA)}
_END_OF_IMAGE = b"\xff\xd9"


def read_header(source: ImageSource, page: int) -> EncodedImage:
    with source.open_file() as file:
        segments = _read_segments(file, source.name)
        scan_offset = file.tell()
    if not (frame_markers := segments.keys() & _FRAME_MARKERS):
        raise ValueError("no frame header")
    frame_marker = min(frame_markers)
    bit_depth, height, width, channel_count = struct.unpack_from(">BHHB", segments[frame_marker][0])
    is_streamable = bit_depth == 8 and frame_marker not in _LOSSLESS_MARKERS
    if not is_streamable:
        validate_size(source.name, width, height, max_pixels=MAX_EAGER_PIXELS)

    def decode_strips() -> Iterable[Array]:
        # Importing libvips takes longer than decoding a typical photo, so it is used only for
        # large images, and for CMYK, which Adobe's files store inverted.
        is_large = height * width * channel_count > MAX_IN_MEMORY_BYTES
        if is_streamable and (is_large or channel_count == 4):
            from chromist.image_io.readers.vips import decode_vips_strips, load_vips_image

            return decode_vips_strips(load_vips_image(source, "jpeg"))
        import imagecodecs

        data = source.read_bytes()
        if data.rfind(_END_OF_IMAGE, scan_offset) < 0:  # libjpeg would pad the image with gray
            raise ValueError("premature end of JPEG data")
        return [scale_bit_depth(imagecodecs.jpeg8_decode(data), 2**bit_depth - 1)]

    icc_chunks = sorted(_get_payloads(segments, APP2, ICC_PREFIX))  # by their sequence numbers
    return EncodedImage(
        shape=(height, width),
        channel_count=channel_count,
        dtype=np.dtype(np.uint8 if bit_depth <= 8 else np.uint16),
        decode_strips=decode_strips,
        is_cmyk=channel_count == 4,
        icc_profile=b"".join(chunk[2:] for chunk in icc_chunks),
        parsed_metadata=_parse_segments(segments),
    )


def _read_segments(file: BinaryIO, name: str) -> _Segments:
    """Return the payloads by marker, up to the first scan. Skips padding between segments."""
    segments: _Segments = defaultdict(list)
    previous_byte = b""
    while START_OF_SCAN not in segments:
        if not (byte := file.read(1)):
            raise ValueError("premature end of JPEG header")
        if previous_byte == b"\xff" and byte != b"\xff" and byte[0] not in _STANDALONE_MARKERS:
            if byte[0] in (*_HIERARCHICAL_MARKERS, _JPEG_LS_MARKER):
                raise ImageError(f"{name}: hierarchical JPEG and JPEG-LS files are not supported")
            segments[byte[0]].append(file.read(max(0, int.from_bytes(file.read(2)) - 2)))
        previous_byte = byte
    return segments


def _get_payloads(segments: _Segments, marker: int, prefix: bytes = b"") -> list[bytes]:
    payloads = segments.get(marker, [])
    return [payload.removeprefix(prefix) for payload in payloads if payload.startswith(prefix)]


def _parse_segments(segments: _Segments) -> ParsedMetadata:
    standard_xmp = next(iter(_get_payloads(segments, APP1, XMP_PREFIX)), b"")
    # An Extended XMP chunk starts with the GUID, the total length and its own offset.
    guid = re.search(rb"HasExtendedXMP\W+([0-9A-Fa-f]{32})", standard_xmp)
    chunks = _get_payloads(segments, APP1, EXTENDED_XMP_PREFIX + guid[1]) if guid else []
    extended_xmp = b"".join(chunk[8:] for chunk in sorted(chunks))
    comments = [decode_caption(text.rstrip(b"\0")) for text in _get_payloads(segments, COMMENT)]
    dpi = None
    for jfif in _get_payloads(segments, APP0, JFIF_PREFIX):
        unit, x_density, y_density = struct.unpack_from(">2xBHH", jfif.ljust(7, b"\0"))
        scale = {1: 1, 2: 2.54}.get(unit, 0)
        dpi = x_density * scale, y_density * scale
    return parse_metadata(
        exif=next(iter(_get_payloads(segments, APP1, EXIF_PREFIX)), b""),
        xmp_packets=[standard_xmp, extended_xmp],
        iptc=b"".join(_get_payloads(segments, APP13, PHOTOSHOP_PREFIX)),
        texts={"Comment": "\n".join(comments)} if comments else {},
        dpi=dpi,
    )
