"""TIFF reader: page selection, and the interpretation of stored samples as gray, RGB or CMYK."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from chromist.color.conversion import from_float, linear_to_srgb, to_float
from chromist.errors import ImageError
from chromist.image_io.bit_depth import (
    MAX_INFERRED_WHITE_LEVEL,
    describe_bit_depth_scaling,
    find_peak_sample,
    infer_white_level,
    scale_bit_depth,
)
from chromist.image_io.decoding import EncodedImage
from chromist.image_io.image import MAX_EAGER_PIXELS, MAX_PAGES, validate_page, validate_size
from chromist.image_io.metadata import parse_metadata
from chromist.image_io.readers.tiff_segments import decode_stored_strips, decode_with_libtiff
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array

_MAX_SAMPLE_VALUE, _XMP, _IPTC, _PHOTOSHOP, _ICC, _DNG_VERSION = (
    281,
    700,
    33723,
    34377,
    34675,
    50706,
)
_REDUCED_OR_MASK = 0b101  # bits of NewSubfileType
_LAB_SPACES = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_SAMPLE_FORMATS = (SAMPLEFORMAT.UINT, SAMPLEFORMAT.IEEEFP, SAMPLEFORMAT.VOID)
_COLOR_CHANNEL_COUNTS = {
    **dict.fromkeys((PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE), 1),
    **dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, *_LAB_SPACES), 3),
    PHOTOMETRIC.SEPARATED: 4,
}
# XYZ relative to the D50 white point, to linear sRGB with Bradford adaptation. Rows sum to 1.
_D50_XYZ_TO_LINEAR = np.array(
    [[3.0217, -1.6169, -0.4048], [-0.9438, 1.9162, 0.0276], [0.0694, -0.2290, 1.1596]], np.float32
)
_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)

logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read_header(source: ImageSource, page: int) -> EncodedImage:
    with _open_page(source, page) as (tiff_page, page_count):
        _validate_layout(source.name, tiff_page)
        declared_white = _get_declared_white_level(tiff_page)
        palette = tiff_page.colormap
    with source.open_file() as file:
        data = {
            tag: _read_tag_bytes(file, tiff_page, tag) for tag in (_XMP, _IPTC, _PHOTOSHOP, _ICC)
        }
        parsed = parse_metadata(
            exif=file,
            ifd_offset=tiff_page.offset,
            xmp_packets=[data[_XMP]],
            iptc=data[_IPTC] or data[_PHOTOSHOP],
        )
    color_count = _COLOR_CHANNEL_COUNTS[tiff_page.photometric]
    alpha_index = _find_alpha_channel(tiff_page, color_count)
    uses_libtiff = _needs_libtiff(tiff_page)
    if uses_libtiff:
        validate_size(
            source.name, tiff_page.imagewidth, tiff_page.imagelength, max_pixels=MAX_EAGER_PIXELS
        )

    def decode_stored() -> Iterator[Array]:
        with _open_page(source, page) as (reopened_page, _):
            if uses_libtiff:
                yield decode_with_libtiff(source, reopened_page, parsed.orientation)
            else:
                yield from decode_stored_strips(reopened_page)

    white_level = 2**tiff_page.bitspersample - 1
    warnings: list[str] = []
    is_inverted = tiff_page.photometric == PHOTOMETRIC.MINISWHITE
    # The white level must be known before inversion or an ICC profile changes the samples.
    if tiff_page.dtype == np.uint16 and white_level == 65535 and (declared_white or is_inverted):
        strips = (strip[..., :color_count] for strip in decode_stored())
        peak = find_peak_sample(strips, declared_white or MAX_INFERRED_WHITE_LEVEL)
        white_level = declared_white if peak <= declared_white > 0 else infer_white_level(peak)
        warnings += describe_bit_depth_scaling(white_level)
    if tiff_page.samplesperpixel > color_count + (alpha_index is not None):
        warnings.append("has an extra channel, such as infrared, which is left out")

    def convert_strip(stored: Array) -> Array:
        color = _convert_color(
            stored[..., :color_count], tiff_page.photometric, palette, white_level
        )
        if alpha_index is None:
            return color
        alpha = _scale_samples(stored[..., alpha_index], 2**tiff_page.bitspersample - 1)
        if EXTRASAMPLE.ASSOCALPHA in tiff_page.extrasamples:
            opacity = np.maximum(to_float(alpha), 1e-6)[..., None]
            color = from_float(to_float(color) / opacity, color.dtype)
        if alpha.dtype != color.dtype:
            alpha = from_float(to_float(alpha), color.dtype)
        return np.dstack([color, alpha])

    probe = convert_strip(np.zeros((1, 1, tiff_page.samplesperpixel), tiff_page.dtype))
    return EncodedImage(
        shape=(tiff_page.imagelength, tiff_page.imagewidth),
        channel_count=probe.shape[2],
        dtype=probe.dtype,
        decode_strips=lambda: map(convert_strip, decode_stored()),
        is_cmyk=tiff_page.photometric == PHOTOMETRIC.SEPARATED,
        icc_profile=b"" if tiff_page.photometric in _LAB_SPACES else data[_ICC],
        page_count=page_count,
        parsed_metadata=parsed,
        warnings=tuple(warnings),
    )


@contextmanager
def _open_page(source: ImageSource, page: int) -> Iterator[tuple[Any, int]]:
    """Yield the `TiffPage` and the page count. Thumbnails, overviews and masks are not pages."""
    with source.open_file() as file, tifffile.TiffFile(file, name="image.tif") as tiff:
        directories = [directory.aspage() for directory in islice(tiff.pages, 2 * MAX_PAGES)]
        # A directory may hold a thumbnail, with the full image in one of its SubIFDs.
        groups: list[list[Any]] = [[parent, *(parent.pages or ())] for parent in directories]
        file.seek(8)
        if file.read(3) == b"CR\2" or any(_is_raw(child) for group in groups for child in group):
            raise ImageError(
                f"{source.name}: is a camera raw file, such as DNG; develop it and export a TIFF"
            )
        largest = [
            max(group, key=lambda child: child.shaped[2] * child.shaped[3]) for group in groups
        ]
        pages = [child for child in largest if not child.subfiletype & _REDUCED_OR_MASK]
        if not (pages := pages or largest[:1]):
            raise ValueError("no image directory")
        validate_page(source.name, page, len(pages))
        yield pages[page - 1], len(pages)


def _is_raw(page: Any) -> bool:
    is_mosaic = page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    return is_mosaic or _DNG_VERSION in page.tags


def _validate_layout(name: str, page: Any) -> None:
    """Raise `ImageError` for a valid layout that is not supported."""
    validate_size(name, page.imagewidth, page.imagelength)
    if page.photometric not in _COLOR_CHANNEL_COUNTS:
        feature = (
            f"photometric interpretation {getattr(page.photometric, 'name', page.photometric)}"
        )
    elif page.samplesperpixel < _COLOR_CHANNEL_COUNTS[page.photometric]:
        feature = f"{page.photometric.name} in {page.samplesperpixel} channels"
    elif page.sampleformat not in _SAMPLE_FORMATS and page.photometric not in _LAB_SPACES:
        feature = "signed or complex samples"
    elif page.dtype is None or isinstance(page.bitspersample, tuple):
        feature = f"{page.bitspersample} bits per sample"
    elif page.compression not in tifffile.TIFF.DECOMPRESSORS:
        feature = f"compression {getattr(page.compression, 'name', page.compression)}"
    elif page.imagedepth > 1:
        feature = "a volume"
    else:
        return
    raise ImageError(f"{name}: TIFF with {feature} is not supported; save it as gray or RGB")


def _needs_libtiff(page: Any) -> bool:
    """tifffile converts YCbCr only in interleaved JPEG, and does not read old-style JPEG."""
    is_converted = page.compression == tifffile.COMPRESSION.JPEG and page.planarconfig == 1
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    return bool(page.compression == tifffile.COMPRESSION.OJPEG or (is_ycbcr and not is_converted))


def _read_tag_bytes(file: BinaryIO, page: Any, code: int) -> bytes:
    """Read a tag without decoding it: Photoshop declares its IPTC bytes as LONG values."""
    if (tag := page.tags.get(code)) is None:
        return b""
    file.seek(tag.valueoffset)
    return file.read(tag.valuebytecount)


def _get_declared_white_level(page: Any) -> int:
    """Return MaxSampleValue if it states a bit depth of 9 to 15, else 0."""
    white_level = int(np.max(page.tags.valueof(_MAX_SAMPLE_VALUE, 0)))
    # Some programs store the image's own maximum in this tag.
    return white_level if 255 < white_level < 65535 and not white_level & (white_level + 1) else 0


def _find_alpha_channel(page: Any, color_count: int) -> int | None:
    if page.samplesperpixel == color_count + 1 and not page.extrasamples:
        return color_count
    first_index = page.samplesperpixel - len(page.extrasamples)
    indices = (index for index, kind in enumerate(page.extrasamples, first_index) if kind)
    return next(indices, None)


def _scale_samples(stored: Array, white_level: int) -> Array:
    if stored.dtype.kind == "f":
        return stored.astype(np.promote_types(stored.dtype, np.float32), copy=False)
    return scale_bit_depth(stored.view(np.uint8) if stored.dtype == bool else stored, white_level)


def _convert_color(stored: Array, photometric: int, palette: Array, white_level: int) -> Array:
    if photometric == PHOTOMETRIC.PALETTE:
        return _apply_palette(stored[..., 0], palette)
    if photometric in _LAB_SPACES:
        return _convert_lab(stored, is_signed=photometric == PHOTOMETRIC.CIELAB)
    samples = _scale_samples(stored, white_level)
    if photometric == PHOTOMETRIC.MINISWHITE:
        return 1 - samples if samples.dtype.kind == "f" else ~samples
    return samples


def _apply_palette(indices: Array, colormap: Array) -> Array:
    # Some programs store 8-bit entries, although the format requires 16.
    palette = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8).T
    return palette.take(indices, axis=0, mode="clip")


def _convert_lab(stored: Array, *, is_signed: bool) -> Array:
    """Convert CIELAB (D50) to sRGB: uint8 for 8-bit samples, else uint16."""
    lightness, ab = stored[..., 0], stored[..., 1:]
    if stored.dtype.kind != "f":  # L* is unsigned, whichever sample format is declared
        lightness = lightness.view(f"u{stored.itemsize}")
        lightness, step = 100 * to_float(lightness), np.float32(256 ** (stored.itemsize - 1))
        ab = ab.view(f"i{stored.itemsize}") / step if is_signed else ab / step - 128
    fy = (lightness + 16) / 116
    f_xyz = np.dstack([fy + ab[..., 0] / 500, fy, fy - ab[..., 1] / 200])
    xyz = np.where(f_xyz > 6 / 29, f_xyz**3, (f_xyz - 4 / 29) * 3 * (6 / 29) ** 2)
    srgb = linear_to_srgb(xyz @ _D50_XYZ_TO_LINEAR.T)
    return from_float(srgb, _UINT8 if stored.itemsize == 1 else _UINT16)
