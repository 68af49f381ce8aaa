"""Assembly of a file's raw metadata blocks. A corrupt block is dropped with a warning."""

import io
import struct
from collections.abc import Iterable, Mapping
from typing import BinaryIO

from chromist.image_io.metadata.exif import read_descriptive_fields, read_geometry
from chromist.image_io.metadata.ifd import read_ifd
from chromist.image_io.metadata.iptc import extract_iptc_records
from chromist.image_io.metadata.model import Ifd, Metadata, ParsedMetadata
from chromist.image_io.metadata.xmp import filter_descriptions

_GEOTIFF_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 42113, 50844}
_PLACEHOLDER_DPI = {(72, 72), (96, 96)}


def parse_metadata(
    *,
    exif: bytes | BinaryIO = b"",
    ifd_offset: int | None = None,
    xmp_packets: Iterable[bytes] = (),
    iptc: bytes = b"",
    texts: Mapping[str, str] | None = None,
    dpi: tuple[float, float] | None = None,
) -> ParsedMetadata:
    """Parse the blocks that a reader found.

    Args:
        exif: An EXIF block, or a TIFF file.
        ifd_offset: Position of the page's directory in a TIFF file.
        xmp_packets: XMP packets; empty ones are skipped.
        iptc: IIM records, or a Photoshop resource block that contains them.
        texts: Text chunks by keyword.
        dpi: The container's resolution. EXIF's replaces a missing or placeholder value.
    """
    warnings = []
    orientation, exif_dpi = 1, None
    fields: Ifd = {}
    geo: Ifd = {}
    subdirectories: dict[int, Ifd] = {}
    if exif:
        file = io.BytesIO(exif.removeprefix(b"Exif\0\0")) if isinstance(exif, bytes) else exif
        try:
            orientation, exif_dpi = read_geometry(file, ifd_offset)
            geo = read_ifd(file, ifd_offset, _GEOTIFF_TAGS.__contains__)
            fields, subdirectories = read_descriptive_fields(file, ifd_offset)
        except (OSError, OverflowError, ValueError, struct.error):
            warnings.append("has corrupt EXIF data, which is left out")
    if geo and orientation != 1:
        geo = {}
        warnings.append("was rotated by its orientation tag, so its georeferencing is left out")
    packets = [packet for packet in xmp_packets if packet]
    valid_packets = tuple(packet for packet in packets if filter_descriptions(packet) is not None)
    if len(valid_packets) < len(packets):
        warnings.append("has corrupt XMP data, which is left out")
    metadata = Metadata(
        exif=fields,
        exif_subdirectories=subdirectories,
        xmp_packets=valid_packets,
        iptc=extract_iptc_records(iptc),
        texts=texts or {},
        geo=geo,
    )
    return ParsedMetadata(metadata, orientation, _select_dpi(dpi, exif_dpi), tuple(warnings))


def _select_dpi(*candidates: tuple[float, float] | None) -> tuple[float, float] | None:
    # Programs write 1 by 1 to state only the pixel aspect ratio.
    valid = [(round(x, 3), round(y, 3)) for x, y in filter(None, candidates) if min(x, y) > 1.001]
    return min(valid, key=lambda dpi: tuple(map(round, dpi)) in _PLACEHOLDER_DPI, default=None)
