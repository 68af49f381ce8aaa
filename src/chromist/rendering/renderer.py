"""Rendering a chroma field and a gray image to sRGB."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from chromist.color.conversion import (
    convert_dtype,
    from_float,
    get_lightness_lut,
    linear_to_srgb,
    linear_to_srgb_samples,
)
from chromist.color.gamut import lab_to_linear_in_gamut
from chromist.geometry import Box
from chromist.rendering.chroma_field import AffineChromaField
from chromist.rendering.interpolation import interpolate_operands, make_row_operands
from chromist.rendering.jit.kernel import LutOperand, PixelKernel, RowOperand
from chromist.utils.parallel import get_thread_count, must_run_inline, parallel_map
from chromist.utils.typing import Array, FloatArray

_MIN_TILE_PIXEL_COUNT, _MAX_TILE_PIXEL_COUNT = 2**16, 2**19


def render_field(
    field: AffineChromaField, gray: Array, xs: FloatArray, ys: FloatArray, out: Array
) -> None:
    """Colour `gray` by `field`, keeping its luminance.

    Args:
        field: The chroma.
        gray: (H, W) 8- or 16-bit sRGB gray.
        xs, ys: The ascending image coordinates of its columns and rows.
        out: (H, W, 3 or 4) of any sample type. Its alpha channel is left undefined.
    """
    if field.coefficients.size == 4 and not field.coefficients.any():
        cv2.merge([convert_dtype(gray, out.dtype)] * out.shape[2], out)
        return
    gray = np.ascontiguousarray(gray)
    encoding_lut = _get_encoding_lut(out.dtype)
    kernel = _get_kernel(len(encoding_lut))

    def render_tile(tile: Box) -> None:
        rows = tile.slices[0]
        kernel.run_kernel(
            out[rows],
            encoding_lut,
            LutOperand(get_lightness_lut(gray.dtype)),
            RowOperand(gray[rows]),
            *make_row_operands(field.coefficients, field.box, xs, ys[rows]),
        )

    kernel.add_pixel_count(gray.size)
    tile_count = 1 if must_run_inline() else 2 * get_thread_count()
    tile_pixel_count = max(gray.size // tile_count + len(xs), _MIN_TILE_PIXEL_COUNT)
    tiles = Box(0, 0, len(xs), len(ys)).iter_strips(min(tile_pixel_count, _MAX_TILE_PIXEL_COUNT))
    parallel_map(render_tile, tiles)


def lab_to_srgb8(lightness: float, ab: FloatArray) -> Array:
    """Convert `ab` (N, 2) at one L* to 8-bit sRGB (N, 3), with chroma reduced to the gamut."""
    linear = np.stack(lab_to_linear_in_gamut(lightness, *ab.T), axis=1)
    return linear_to_srgb_samples(linear, np.dtype(np.uint8))


@cache
def _get_kernel(lut_length: int) -> PixelKernel:
    def render_pixel(lightness_lut: LutOperand, gray: Any, *field_operands: Any) -> list[Any]:
        lightness = lightness_lut[gray]
        slope_a, slope_b, offset_a, offset_b = interpolate_operands(field_operands)
        a, b = slope_a * lightness + offset_a, slope_b * lightness + offset_b
        return [
            np.sqrt(np.maximum(channel, 0)) * (lut_length - 1) + 0.5
            for channel in lab_to_linear_in_gamut(lightness, a, b)
        ]

    return PixelKernel(render_pixel)


@cache
def _get_encoding_lut(dtype: np.dtype[np.generic]) -> Array:
    """Return sRGB samples indexed by the square root of linear light, which is nearly uniform."""
    roots = np.linspace(0, 1, 2**13 if dtype == np.uint8 else 2**18, dtype=np.float32)
    return from_float(linear_to_srgb(roots * roots), dtype)
