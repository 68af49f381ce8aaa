"""PNG reader. Metadata chunks are collected from both sides of the pixel data."""

import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from chromist.image_io.decoding import EncodedImage
from chromist.image_io.metadata import parse_metadata
from chromist.image_io.metadata.iptc import decode_caption
from chromist.image_io.readers.vips import read_vips_header
from chromist.image_io.source import ImageSource

_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_METADATA_CHUNKS = (*_TEXT_CHUNKS, b"eXIf", b"gAMA", b"iCCP", b"pHYs", b"sRGB")
_MAX_METADATA_BYTES = 2**26
_RAW_PROFILE_PREFIX = "Raw profile type "  # ImageMagick's hexadecimal EXIF, IPTC and XMP blocks
_XMP_KEYWORD = "XML:com.adobe.xmp"
_SRGB_GAMMA, _GAMMA_TOLERANCE, _MIN_GAMMA = 1 / 2.2, 0.02, 0.1
_METRES_PER_INCH = 0.0254


def read_header(source: ImageSource, page: int) -> EncodedImage:
    encoded = read_vips_header(source, "png")
    chunks, texts, profiles, warnings = {}, {}, {}, set()
    remaining_bytes = _MAX_METADATA_BYTES
    with source.open_file() as file:
        for chunk_type, data in _iter_metadata_chunks(file):
            if chunk_type not in _TEXT_CHUNKS:
                chunks[chunk_type] = data
                continue
            try:
                keyword, text = _parse_text_chunk(chunk_type, data, remaining_bytes)
                remaining_bytes -= len(text)
                if keyword.startswith(_RAW_PROFILE_PREFIX):
                    digits = "".join(text.split()[2:])  # after the name and the length
                    profile_type = keyword.removeprefix(_RAW_PROFILE_PREFIX).lower()
                    profiles[profile_type] = bytes.fromhex(digits)
                else:
                    texts[keyword] = text
            except (ValueError, zlib.error):
                warnings.add("has a corrupt or oversized text chunk, which is left out")
    parsed = parse_metadata(
        exif=chunks.get(b"eXIf") or profiles.get("exif") or profiles.get("app1", b""),
        xmp_packets=[texts.pop(_XMP_KEYWORD, "").encode() or profiles.get("xmp", b"")],
        iptc=profiles.get("iptc") or profiles.get("8bim", b""),
        texts=texts,
        dpi=_parse_dpi(chunks.get(b"pHYs", b"")),
    )
    return replace(
        encoded, gamma=_parse_gamma(chunks), parsed_metadata=parsed, warnings=tuple(warnings)
    )


def _iter_metadata_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        length, chunk_type = struct.unpack(">I4s", header)
        if chunk_type in _METADATA_CHUNKS and length <= _MAX_METADATA_BYTES:
            yield chunk_type, file.read(length)
            length = 0
        file.seek(length + 4, os.SEEK_CUR)


def _parse_text_chunk(chunk_type: bytes, data: bytes, max_bytes: int) -> tuple[str, str]:
    keyword, text = data.split(b"\0", 1)
    is_compressed = chunk_type == b"zTXt"
    if chunk_type == b"iTXt":
        is_compressed = text[:1] == b"\1"
        _language, _translated_keyword, text = text[2:].split(b"\0", 2)
    elif is_compressed:
        text = text[1:]
    if is_compressed:
        text = zlib.decompressobj().decompress(text, max_bytes + 1)
    if len(text) > max_bytes:
        raise ValueError(f"text exceeds {max_bytes} bytes")
    return keyword.decode("latin-1"), decode_caption(text)


def _parse_dpi(data: bytes) -> tuple[float, float] | None:
    if data[8:] != b"\1":  # the unit is not the metre
        return None
    x_density, y_density = struct.unpack(">IIx", data)
    return x_density * _METRES_PER_INCH, y_density * _METRES_PER_INCH


def _parse_gamma(chunks: dict[bytes, bytes]) -> float | None:
    if chunks.keys() & {b"sRGB", b"iCCP"}:
        return None
    gamma = int.from_bytes(chunks.get(b"gAMA", b"")[:4]) / 100_000
    return gamma if gamma > _MIN_GAMMA and abs(gamma - _SRGB_GAMMA) > _GAMMA_TOLERANCE else None
