"""Transfer of a keyframe's chroma to another shot of the same view."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from chromist.color.conversion import gray_to_lightness
from chromist.utils.typing import Array
from chromist.video.alignment import estimate_transform
from chromist.video.config import VideoConfig
from chromist.video.correction import ChromaCorrector, Keyframe, WarpedChroma, warp_keyframe
from chromist.video.features import VideoNetworks
from chromist.video.optical_flow import (
    compute_inside_mask,
    get_pixel_coordinates,
    resize_image,
    warp_image,
)


def transfer_keyframe(
    keyframes: Sequence[Keyframe],
    transform: Array,
    gray: Array,
    solve_still: Callable[[], Array],
    networks: VideoNetworks,
    config: VideoConfig,
) -> Array:
    """Return ab (H, W, 2) for a frame: from `keyframes` where they show it, and else its own.

    Args:
        keyframes: Frames of the same view, the best first.
        transform: (2, 3), from the frame's working pixels to those of the first keyframe.
        gray: The frame, as uint8 (H, W).
        solve_still: Returns its ab as a still. It is slow, and called only if much is new.
    """
    pixel_xy = get_pixel_coordinates(gray.shape)
    source_xy = cv2.transform(pixel_xy, transform)
    is_inside = compute_inside_mask(source_xy, gray.shape) > 0
    keyframe = _match_exposure(keyframes[0], source_xy, is_inside, gray)
    ab, squared_error = warp_keyframe(keyframe, gray, gray_to_lightness(gray), transform)
    # The cut stands for one step of propagation, whose flow is the transform.
    motion_variance = np.where(is_inside, 0, config.variance_outside_frame).astype(np.float32)
    warped = WarpedChroma(ab, motion_variance, squared_error, source_xy - pixel_xy)
    corrector = ChromaCorrector(keyframe, keyframes[1:], networks.extract_cell_features, config)
    ab = corrector.correct_chroma(gray, networks.extract_cell_features(gray), warped)
    low, high = config.transfer_similarity_range
    similarity = resize_image(corrector.match_similarity, gray.shape)
    is_same = 2 - cv2.blur(squared_error, (9, 9)) / config.same_content_squared_error
    weight = np.maximum((similarity - low) / (high - low), is_same)
    weight = weight.clip(0, 1)
    if 1 - weight.mean() < config.min_new_content_fraction:
        return ab
    return cv2.blendLinear(ab, solve_still(), weight, 1 - weight)


def is_contradictory(first: Keyframe, second: Keyframe, config: VideoConfig) -> bool:
    """Return whether two keyframes show the same view, and colour much of it differently."""
    transform, support = estimate_transform(first.keypoints, second.keypoints)
    if support < config.min_transform_support:
        return False
    ab, squared_error = warp_keyframe(second, first.gray, gray_to_lightness(first.gray), transform)
    is_same = cv2.blur(squared_error, (9, 9)) < config.same_content_squared_error
    is_different = np.linalg.norm(ab - first.ab, axis=2) > config.contradiction_ab_distance
    return bool((is_same & is_different).sum() > config.contradiction_fraction * is_same.sum())


def _match_exposure(
    keyframe: Keyframe, source_xy: Array, is_inside: Array, gray: Array
) -> Keyframe:
    """Give the keyframe's gray the mean and contrast that `gray` has where the two overlap."""
    if not is_inside.any():
        return keyframe
    source, target = warp_image(keyframe.gray, source_xy)[is_inside], gray[is_inside]
    gain = float((target.std() + 1) / (source.std() + 1))
    offset = float(target.mean() - gain * source.mean())
    return Keyframe(cv2.addWeighted(keyframe.gray, gain, keyframe.gray, 0, offset), keyframe.ab)
