"""Conversion from an ICC profile, or from untagged CMYK, to sRGB at the same bit depth."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from chromist.color.conversion import convert_dtype, from_float, to_float
from chromist.utils.parallel import get_thread_count
from chromist.utils.typing import Array

Converter = Callable[[Array], Array]

_UINT16 = np.dtype(np.uint16)
_PROFILE_SPACES = {b"GRAY": "gray", b"RGB ": "rgb", b"CMYK": "cmyk"}
_RELATIVE_COLORIMETRIC = 1
_NO_OPTIMIZE, _BLACK_POINT_COMPENSATION = 0x100, 0x2000  # Little CMS flags
_CHUNK_PIXEL_COUNT = 2**19


@cache
def get_srgb_profile() -> bytes:
    """Return the profile that outputs embed: Little CMS's built-in sRGB, with a fixed date."""
    return Path(__file__).with_name("srgb.icc").read_bytes()


def build_srgb_converter(
    profile: bytes, color_channel_count: int, dtype: np.dtype[np.generic]
) -> tuple[Converter, tuple[str, ...]]:
    """Return a function that converts samples to sRGB, and warnings about what it assumes.

    Args:
        profile: The embedded ICC profile; empty if there is none.
        color_channel_count: 1 for gray, 3 for RGB, 4 for CMYK.
        dtype: The sample type.

    Returns:
        A function from (H, W, channels) to the same layout and dtype, except that CMYK becomes
        RGB. It leaves a trailing alpha channel unchanged.
    """
    convert, warnings = _select_color_conversion(profile, color_channel_count, dtype)

    def convert_samples(samples: Array) -> Array:
        if convert is None:
            return samples
        color, alpha = np.split(samples, [color_channel_count], axis=2)
        # A private pool: the shared one's threads may all be waiting for this decode.
        with ThreadPoolExecutor(get_thread_count()) as pool:
            chunk_count = min(len(color), -(-color[..., 0].size // _CHUNK_PIXEL_COUNT))
            color = np.concatenate(list(pool.map(convert, np.array_split(color, chunk_count))))
        return np.dstack([color, alpha]) if alpha.size else color

    return convert_samples, warnings


def _select_color_conversion(
    profile: bytes, color_channel_count: int, dtype: np.dtype[np.generic]
) -> tuple[Converter | None, tuple[str, ...]]:
    is_cmyk = color_channel_count == 4
    fallback = _convert_untagged_cmyk if is_cmyk else None
    if not profile:
        if is_cmyk:
            return fallback, ("is CMYK with no profile, and was read as R = (1 - C)(1 - K)",)
        warning = "has floats and no profile; they were read as sRGB values, not as linear light"
        return None, (warning,) if dtype.kind == "f" else ()
    if profile == get_srgb_profile() and not is_cmyk:
        return None, ()
    space = _PROFILE_SPACES.get(profile[16:20])
    if space and is_cmyk == (space == "cmyk"):
        try:
            return _build_profile_conversion(profile, space, color_channel_count, dtype), ()
        except (RuntimeError, ValueError):  # imagecodecs.CmsError is a RuntimeError
            pass
    return fallback, ("has an ICC profile that is corrupt or does not fit, which is ignored",)


@lru_cache(maxsize=8)
def _build_profile_conversion(
    profile: bytes, space: str, color_channel_count: int, dtype: np.dtype[np.generic]
) -> Converter | None:
    """Return None if the profile is sRGB to within the quantization step."""
    lut_dtype = dtype if dtype.kind == "u" else _UINT16
    if space == "cmyk":
        convert = partial(_transform_to_srgb, profile, space, _BLACK_POINT_COMPENSATION)
        convert(np.zeros((1, 1, 4), dtype))
        return convert
    # Little CMS's optimized transforms are up to 10 levels off in the shadows of a gray ramp.
    ramp = np.linspace(0, 65535, 256**lut_dtype.itemsize).round().astype(np.uint16)
    neutral = np.dstack([ramp] * (3 if space == "rgb" else 1))
    lut = convert_dtype(
        _transform_to_srgb(profile, space, _NO_OPTIMIZE, neutral)[0, :, 1], lut_dtype
    )

    def apply_lut(samples: Array) -> Array:
        return convert_dtype(lut[convert_dtype(samples, lut_dtype)], dtype)

    # Some programs keep an RGB profile when they drop the colour, or the reverse.
    if space == "gray" or color_channel_count == 1:
        return apply_lut
    grid = np.indices((16, 16, 16), np.uint8).reshape(3, 1, -1).transpose(1, 2, 0) * np.uint8(17)
    if (
        dtype == np.uint8
        and cv2.absdiff(_transform_to_srgb(profile, space, 0, grid), grid).max() <= 1
    ):
        return None

    def convert_rgb(rgb: Array) -> Array:
        red, green, blue = np.moveaxis(rgb, -1, 0)
        is_neutral = np.array_equal(red, green) and np.array_equal(green, blue)
        return apply_lut(rgb) if is_neutral else _transform_to_srgb(profile, space, 0, rgb)

    return convert_rgb


def _transform_to_srgb(profile: bytes, space: str, flags: int, samples: Array) -> Array:
    import imagecodecs

    unsigned = samples if samples.dtype.kind == "u" else convert_dtype(samples, _UINT16)
    rgb = imagecodecs.cms_transform(
        np.ascontiguousarray(unsigned[..., 0] if space == "gray" else unsigned),
        profile,
        get_srgb_profile(),
        colorspace=space,
        outcolorspace="rgb",
        intent=_RELATIVE_COLORIMETRIC,
        flags=flags,
    )
    return convert_dtype(rgb, samples.dtype)


def _convert_untagged_cmyk(cmyk: Array) -> Array:
    transmittance = 1 - to_float(cmyk)
    return from_float(transmittance[..., :3] * transmittance[..., 3:], cmyk.dtype)
