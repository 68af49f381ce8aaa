"""JPEG 2000 reader (ISO 15444-1)."""

import os
import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from chromist.errors import ImageError
from chromist.image_io.bit_depth import scale_bit_depth
from chromist.image_io.decoding import EncodedImage
from chromist.image_io.metadata import parse_metadata
from chromist.image_io.readers.pillow import read_pillow_header
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array

_UUID_BLOCK_NAMES = {
    bytes.fromhex("be7acfcb97a942e89c71999491e3afac"): "xmp",
    bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38"): "iptc",
    bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"): "geo",
    b"JpgTiffExif->JP2": "exif",
}
_MAX_BOX_BYTES = 2**24
_PRECISION_OFFSET = 42  # of the first component's Ssiz in the codestream


def read_header(source: ImageSource, page: int) -> EncodedImage:
    encoded = read_pillow_header(source, page, Jpeg2KImageFile)
    with source.open_file() as file:
        blocks = _read_blocks(file)
    parsed = parse_metadata(
        exif=blocks.get("exif", b""),
        xmp_packets=[blocks.get("xmp", b"")],
        iptc=blocks.get("iptc", b""),
        dpi=encoded.parsed_metadata.dpi,
    )
    encoded = replace(
        encoded,
        icc_profile=blocks.get("icc", b""),
        parsed_metadata=replace(parsed, orientation=1),  # JPEG 2000 viewers ignore EXIF's
        warnings=("its georeferencing is left out",) * ("geo" in blocks),
    )
    if "codestream" not in blocks:
        raise ValueError("no codestream")
    is_signed, precision = divmod(blocks["codestream"][_PRECISION_OFFSET], 0x80)
    bit_depth = precision + 1
    if bit_depth <= 8:
        return encoded
    if bit_depth > 16:
        raise ImageError(f"{source.name}: has {bit_depth}-bit samples; the maximum is 16")

    def decode_strips() -> list[Array]:
        """Pillow would reduce every layout but plain gray to 8 bits."""
        import imagecodecs

        samples = imagecodecs.jpeg2k_decode(source.read_bytes(), planar=False)
        samples = samples.view(np.uint16) + np.uint16(is_signed << precision)
        return [scale_bit_depth(samples, 2**bit_depth - 1)]

    return replace(encoded, dtype=np.dtype(np.uint16), decode_strips=decode_strips)


def _read_blocks(file: BinaryIO) -> dict[str, bytes]:
    """Return "icc", the UUID boxes and the start of the "codestream", where present (annex I)."""
    if (start := file.read(_PRECISION_OFFSET + 1)).startswith(b"\xff"):
        return {"codestream": start}
    file.seek(0)
    blocks: dict[str, bytes] = {}
    while len(header := file.read(8)) == 8:
        length, box_type = struct.unpack(">I4s", header)
        size = int.from_bytes(file.read(8)) - 16 if length == 1 else length - 8
        if box_type == b"jp2h":  # a superbox, whose children follow
            continue
        data = b""
        if box_type == b"jp2c":
            data = file.read(_PRECISION_OFFSET + 1)
            blocks.setdefault("codestream", data)
        elif box_type in (b"colr", b"uuid") and 0 < size < _MAX_BOX_BYTES:
            data = file.read(size)
            if box_type == b"colr" and data[:1] in (b"\2", b"\3"):
                blocks["icc"] = data[3:]
            elif box_type == b"uuid" and data[:16] in _UUID_BLOCK_NAMES:
                blocks[_UUID_BLOCK_NAMES[data[:16]]] = data[16:]
        if size < 0:  # the box extends to the end of the file
            break
        file.seek(size - len(data), os.SEEK_CUR)
    return blocks
