"""A resolution-independent alpha matte.

Each cell of a coarse grid holds a guided filter's affine model from the image's own pixels to an
object affinity. Evaluated at any scale, the matte therefore has the image's edges.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import cv2
import numpy as np

from chromist.color.conversion import rgb_to_gray, to_float
from chromist.geometry import Box
from chromist.rendering.compositing import Mask
from chromist.rendering.guided_filter import apply_box_filter, fit_affine, fit_local_affine
from chromist.rendering.interpolation import interpolate_operands, make_row_operands
from chromist.rendering.jit.kernel import PixelKernel, RowOperand
from chromist.rendering.viewport import Viewport
from chromist.utils.parallel import parallel_map
from chromist.utils.typing import Array, FloatArray

# The affinities at which alpha is 0 and 1. A low alpha round an object would show as a halo.
ALPHA_LOW, ALPHA_HIGH = 0.28, 0.62
_REGULARIZATION = 4e-4  # variance of the guide in 0..1
_SNAP_RADIUS_CELLS, _SNAP_ITERATION_COUNT, _SNAP_REGULARIZATION = 5, 2, 1e-4
_SNAP_FULL_R_SQUARED = 0.3  # fraction of the affinity's variance that the gray must explain
_TILE_PIXEL_COUNT = 2**18
_ALPHA_LUT = np.arange(256, dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class Matte:
    """A `Mask` that follows the image's edges. Mattes that share their arrays can be equal.

    Attributes:
        extent: The part of the image that the grid covers.
        box: The part of `extent` outside which alpha is 0.
        coefficients: (C + 1, H, W): a slope for gray, or for each of R, G and B; then the offset.
        falloff: An optional grid over `extent`, in 0..1, that multiplies alpha.
        clip: An optional mask that multiplies alpha.
    """

    extent: Box
    box: Box
    coefficients: FloatArray
    falloff: FloatArray | None = None
    clip: Mask | None = None

    @classmethod
    def from_affinity(cls, extent: Box, guide: Array, affinity: FloatArray) -> "Matte":
        """Fit a matte with the guided filter.

        Args:
            extent: The part of the image that the arrays cover.
            guide: The image's gray (H, W) or RGB (H, W, 3) samples.
            affinity: (H, W) in 0..1.
        """
        guide_planes = np.moveaxis(np.atleast_3d(to_float(guide)), -1, 0)
        [slopes], offsets = fit_local_affine(guide_planes, affinity[None], _REGULARIZATION)
        coefficients = apply_box_filter(np.concatenate([slopes, offsets]))
        coefficients *= abs(coefficients) > 1e-4  # conversion to float16 is slow on underflow
        support = cv2.dilate((affinity > ALPHA_LOW / 2).view(np.uint8), np.ones((7, 7), np.uint8))
        box = extent.cells_to_pixels(Box.from_rect(cv2.boundingRect(support)), affinity.shape)
        return cls(extent, box, coefficients.astype(np.float16))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matte) and self._get_key() == other._get_key()

    def __hash__(self) -> int:
        return hash(self._get_key())

    def clip_to_mask(self, mask: Mask) -> "Matte":
        """Return the matte with `mask` as its `clip`."""
        return replace(self, box=self.box.intersect(mask.box), clip=mask)

    def render_alpha(self, viewport: Viewport, pixel_box: Box) -> Array:
        channel_count = len(self.coefficients) - 1
        guide = viewport.gray if channel_count == 1 else viewport.rgb
        grids = [self.coefficients, *(() if self.falloff is None else [self.falloff[None]])]
        kernel = _get_kernel(channel_count)
        alpha = np.empty((*pixel_box.shape, 1), np.uint8)

        def render_tile(tile: Box) -> None:
            xs, ys = viewport.xs[tile.left : tile.right], viewport.ys[tile.top : tile.bottom]
            kernel.run_kernel(
                alpha[tile.get_slices_within(pixel_box)],
                _ALPHA_LUT,
                *map(RowOperand, cv2.split(to_float(guide[tile.slices]))),
                *(op for grid in grids for op in make_row_operands(grid, self.extent, xs, ys)),
            )

        # NumPy evaluates this kernel about four times as fast as the renderer's.
        kernel.add_pixel_count(alpha.size // 4)
        parallel_map(render_tile, pixel_box.iter_strips(_TILE_PIXEL_COUNT))
        if self.clip is None:
            return alpha[..., 0]
        clip_alpha = self.clip.render_alpha(viewport, pixel_box)
        return cv2.multiply(alpha[..., 0], clip_alpha, scale=1 / 255)

    def _get_key(self) -> tuple[object, ...]:
        return self.extent, self.box, id(self.coefficients), id(self.falloff), self.clip


def snap_to_edges(guide: Array, affinity: FloatArray) -> FloatArray:
    """Move the boundary of `affinity` (H, W) onto an edge of `guide` up to a few cells away.

    A matte's 3x3 fit cannot correct a larger error, which would show as a fringe. This applies a
    wider guided filter, weighted by its R^2, so that a boundary with no edge nearby stays.

    Args:
        guide: The image's gray (H, W) or RGB (H, W, 3) samples.
        affinity: (H, W) in 0..1.
    """
    blur = partial(apply_box_filter, radius=_SNAP_RADIUS_CELLS)
    gray = to_float(guide if guide.ndim == 2 else rgb_to_gray(guide))
    gray_mean, gray_square_mean = blur(gray), blur(gray * gray)
    for _ in range(_SNAP_ITERATION_COUNT):
        mean, product_mean = blur(affinity), blur(gray * affinity)
        slopes, offsets = fit_affine(
            gray_mean, gray_square_mean, mean, product_mean, _SNAP_REGULARIZATION
        )
        explained_variance = blur(slopes * (product_mean - gray_mean * mean))
        variance = blur(blur(affinity * affinity) - mean * mean) + 1e-4
        weight = (explained_variance / (_SNAP_FULL_R_SQUARED * variance)).clip(0, 1)
        filtered = (blur(slopes) * gray + blur(offsets) - ALPHA_LOW) / (ALPHA_HIGH - ALPHA_LOW)
        affinity = affinity + weight * (filtered.clip(0, 1) - affinity)
    return affinity


def smoothstep(value: Any) -> Any:
    """Return 3 t^2 - 2 t^3 for t = `value` clipped to 0..1. A `PixelKernel` may call it."""
    t = np.minimum(np.maximum(value, 0), 1)
    return t * t * (3 - 2 * t)


@cache
def _get_kernel(channel_count: int) -> PixelKernel:
    falloff_start = 3 * channel_count + 3

    def render_pixel(*operands: Any) -> list[Any]:
        """The operands are the guide's channels, the coefficients and, if it is set, `falloff`."""
        *slopes, affinity = interpolate_operands(operands[channel_count:falloff_start])
        for slope, channel in zip(slopes, operands[:channel_count], strict=True):
            affinity = affinity + slope * channel
        alpha = smoothstep((affinity - ALPHA_LOW) * (1 / (ALPHA_HIGH - ALPHA_LOW)))
        if falloff_operands := operands[falloff_start:]:
            alpha = alpha * interpolate_operands(falloff_operands)[0]
        return [alpha * 255 + 0.5]

    return PixelKernel(render_pixel)
