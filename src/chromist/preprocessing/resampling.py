"""Sampling of patches from a `LazyImage`, and filtering it at a reduced resolution."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from chromist.color.conversion import convert_dtype, to_float
from chromist.geometry import Box
from chromist.image_io.image import LazyImage
from chromist.rendering.interpolation import upsample_region
from chromist.utils.typing import Array, FloatArray


def read_patches(
    image: LazyImage, box: Box, side_px: int, reduction: int, grid_size: int, indices: Iterable[int]
) -> FloatArray:
    """Return square gray patches (N, `side_px`, `side_px`) of `box`, in 8-bit levels.

    Args:
        reduction: Image pixels per patch pixel. `box` must hold one patch at this scale.
        grid_size: The number of patch positions along each side of `box`.
        indices: The positions to read, in row-major order.
    """
    extent_px, patches = side_px * reduction, []
    for row, column in (divmod(index, grid_size) for index in indices):
        left = box.left + round((box.width - extent_px) * (column + 0.5) / grid_size)
        top = box.top + round((box.height - extent_px) * (row + 0.5) / grid_size)
        patch_box = Box(left, top, left + extent_px, top + extent_px)
        patches.append(image.read_gray(patch_box, (side_px, side_px)))
    return 255 * to_float(np.stack(patches))


def build_filtered_image(
    image: LazyImage, scale: float, apply_filter: Callable[[Array], Array]
) -> LazyImage:
    """Return `image` filtered at `scale` (at most 1) and interpolated back to its size.

    `apply_filter` is called once, on first use, with unsigned gray (H, W) or RGB (H, W, 3).
    """
    shape = image.box.fit_shape(round(scale * max(image.box.shape)))

    @cache
    def compute_filtered() -> Array:
        read = image.read_gray if image.channel_count < 3 else image.read_rgb
        samples = read(image.box, shape)
        is_float = samples.dtype.kind == "f"
        return apply_filter(convert_dtype(samples, np.dtype(np.uint16)) if is_float else samples)

    def read_region(box: Box) -> Array:
        color = upsample_region(compute_filtered(), image.box, box)
        color = np.atleast_3d(convert_dtype(color, image.dtype))
        return np.dstack([color, image.read_region(box)[..., -1]]) if image.has_alpha else color

    return replace(image, read_region=read_region)
