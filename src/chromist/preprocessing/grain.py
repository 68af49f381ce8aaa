"""Detection and removal of heavy film grain, which the networks mistake for foliage or gravel.

Grain has one strength everywhere, so it sets a sharp lower bound on the local standard deviation.
In a clean photo, even a busy one, the smoothest blocks are far smoother than the rest.
"""

import cv2
import numpy as np

from chromist.color.conversion import to_uint8
from chromist.geometry import Box
from chromist.image_io.image import LazyImage
from chromist.preprocessing.resampling import build_filtered_image, read_patches
from chromist.utils.typing import Array, FloatArray

# Standard deviations are in 8-bit levels, with the picture reduced to about `_ANALYSIS_SIDE_PX`.
_ANALYSIS_SIDE_PX, _PATCH_SIDE_PX, _BLOCK_SIDE_PX = 512, 64, 8
_UNCLIPPED_LEVELS = 25, 230
_MIN_GRAIN_STD = 6.0
_MIN_FLOOR_RATIO = 0.68  # of the 3rd to the 30th percentile of the blocks' standard deviations
_TEMPLATE_SIDE_PX, _SEARCH_SIDE_PX = 5, 11


def measure_grain(image: LazyImage, box: Box) -> float:
    """Return the standard deviation of heavy grain in `box` of `image`, or 0 if there is none."""
    reduction = _get_reduction(box)
    if min(box.shape) < 2 * _PATCH_SIDE_PX * reduction or max(box.shape) < 4 * _PATCH_SIDE_PX:
        return 0
    # Three patches suffice to reject most photos.
    for grid_size, indices in ((3, (0, 4, 8)), (6, range(36))):
        stds = _compute_block_stds(
            read_patches(image, box, _PATCH_SIDE_PX, reduction, grid_size, indices)
        )
        if len(stds) < _PATCH_SIDE_PX / 2:
            return 0
        floor, typical = stds[len(stds) * 3 // 100], stds[len(stds) * 30 // 100]
        if floor < max(_MIN_FLOOR_RATIO * _MIN_GRAIN_STD, typical / 2):
            return 0
    return float(typical) if typical > _MIN_GRAIN_STD and floor > _MIN_FLOOR_RATIO * typical else 0


def remove_grain(image: LazyImage, box: Box, grain_std: float) -> LazyImage:
    """Denoise `image` by non-local means, at the scale of `measure_grain` for `box`."""

    def denoise_samples(samples: Array) -> Array:
        return cv2.fastNlMeansDenoising(
            to_uint8(samples), None, grain_std, _TEMPLATE_SIDE_PX, _SEARCH_SIDE_PX
        )

    return build_filtered_image(image, 1 / _get_reduction(box), denoise_samples)


def _get_reduction(box: Box) -> int:
    return max(1, round(max(box.shape) / _ANALYSIS_SIDE_PX))


def _compute_block_stds(patches: FloatArray) -> FloatArray:
    """Return the sorted standard deviations of the unclipped blocks, without their shading."""
    gray = np.concatenate(patches)
    shape = np.array(gray.shape[::-1]) // _BLOCK_SIDE_PX
    detail = np.concatenate([patch - cv2.blur(patch, (7, 7)) for patch in patches])
    means, variances = (
        cv2.resize(plane, shape, interpolation=cv2.INTER_AREA) for plane in (gray, detail * detail)
    )
    is_unclipped = (means > _UNCLIPPED_LEVELS[0]) & (means < _UNCLIPPED_LEVELS[1])
    return np.sort(np.sqrt(variances[is_unclipped]))
