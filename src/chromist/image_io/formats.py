"""Input format detection from a file's content, independent of its name."""

import re
from pathlib import Path

from chromist.errors import ImageError
from chromist.image_io.source import ImageSource

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "dicom": rb".{128}DICM",  # precedes TIFF: a DICOM preamble may hold a TIFF header
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF....WEBP",
    "gif": rb"GIF8",
    "avif": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "heic": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "jpeg2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "bmp": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "pnm": rb"P[1-6]\s",
}
_SIGNATURE_BYTE_COUNT = 132
IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".dcm", ".dicom", ".gif", ".heic", ".heif", ".j2c", ".j2k", ".jfif"),
    *(".jp2", ".jpe", ".jpeg", ".jpf", ".jpg", ".jpx", ".pbm", ".pgm", ".png", ".pnm", ".ppm"),
    *(".tif", ".tiff", ".webp"),
}


def detect_format(source: Path | ImageSource) -> str | None:
    """Return the name of the source's format, or None if it is not a supported image.

    Raises:
        ImageError: The source is empty or cannot be opened.
    """
    if isinstance(source, Path):
        source = ImageSource.from_path(source)
    with source.open_file() as file:
        header = file.read(_SIGNATURE_BYTE_COUNT)
    if not header:
        raise ImageError(f"{source.name}: is empty")
    matches = (name for name, pattern in _SIGNATURES.items() if re.match(pattern, header, re.S))
    return next(matches, None)
