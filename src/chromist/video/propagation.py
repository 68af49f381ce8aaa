"""Temporal propagation of a keyframe's chroma through the frames that follow it.

Optical flow warps ab from frame to frame, together with the L* that it belongs to and an error
variance. At the end of each block of frames a `ChromaCorrector` re-estimates the chroma. The
corrected chroma is warped back through the block and blended in by inverse variance, so that the
correction causes no temporal discontinuity.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from chromist.color.conversion import gray_to_lightness
from chromist.utils.parallel import async_map
from chromist.utils.typing import Array, FloatArray
from chromist.video.config import VideoConfig
from chromist.video.correction import (
    ChromaCorrector,
    FeatureExtractor,
    FrameFeatures,
    Keyframe,
    WarpedChroma,
)
from chromist.video.fusion import Fusion, fuse_estimates
from chromist.video.optical_flow import (
    compute_divergence,
    compute_flow,
    compute_inside_mask,
    compute_squared_error,
    flow_to_coordinates,
    get_pixel_coordinates,
    resize_image,
    warp_image,
)

_DISPLACEMENT_STRIDE_PX = 4


@dataclass(frozen=True, eq=False)
class PropagatedChroma:
    """A frame's `ab` (H, W, 2), and the fraction of it that came from the keyframe.

    `keyframe_weight` is in 0..1, on a coarser grid.
    """

    ab: FloatArray
    keyframe_weight: FloatArray


class _Motion(NamedTuple):
    """A frame, and the warps between it and the previous frame with the variance that they add."""

    gray: Array
    lightness: FloatArray
    flow: FloatArray
    forward_xy: FloatArray
    forward_variance: Array
    backward_xy: FloatArray
    backward_variance: Array


class _WarpState:
    """ab, its L* and its accumulated variance, as one image so that one warp moves them all."""

    def __init__(self, ab: Array, lightness: FloatArray, config: VideoConfig) -> None:
        self._config, self._warp_count = config, 0
        self._image = cv2.merge([*cv2.split(ab), lightness, np.zeros_like(lightness)])

    def advance_frame(
        self, source_xy: FloatArray, added_variance: Array, lightness: FloatArray
    ) -> tuple[Array, Array, Array]:
        """Warp to a frame of `lightness`. Return its ab, motion variance and squared L* error."""
        is_bicubic = self._warp_count % self._config.bicubic_interval_frames == 0
        self._warp_count += 1
        interpolation = cv2.INTER_CUBIC if is_bicubic else cv2.INTER_LINEAR
        self._image = warp_image(self._image, source_xy, interpolation=interpolation)
        a, b, warped_lightness, variance = cv2.split(self._image)
        variance = np.maximum(variance, 0) + added_variance
        cv2.insertChannel(variance, self._image, 3)
        return cv2.merge([a, b]), variance, compute_squared_error(lightness, warped_lightness)


def propagate_chroma(
    keyframe: Keyframe,
    grays: Iterable[Array],
    config: VideoConfig,
    extract_features: FeatureExtractor | None = None,
    related_keyframes: Sequence[Keyframe] = (),
    fuse: Fusion = fuse_estimates,
) -> Iterator[PropagatedChroma]:
    """Yield the chroma of each of `grays`, the uint8 (H, W) frames that follow `keyframe`.

    The frames may run backward in time. The last three arguments are those of `ChromaCorrector`;
    without `extract_features`, chroma follows the flow alone.
    """
    blocks = _prefetch_blocks(keyframe.gray, grays, extract_features, config)
    corrector = None
    if extract_features:
        corrector = ChromaCorrector(keyframe, related_keyframes, extract_features, config, fuse)
    ab, lightness = keyframe.ab.astype(np.float32), gray_to_lightness(keyframe.gray)
    keyframe_weight = np.ones((1, 1), np.float32)
    for block, network_output in blocks:
        state = _WarpState(ab, lightness, config)
        forward_pass = [
            state.advance_frame(motion.forward_xy, motion.forward_variance, motion.lightness)
            for motion in block
        ]
        block_ab = [frame_ab for frame_ab, _, _ in forward_pass]
        lightness, start_weight = block[-1].lightness, keyframe_weight
        if corrector and network_output:
            warped = WarpedChroma(*forward_pass[-1], _accumulate_flow(block))
            block_ab[-1] = corrector.correct_chroma(block[-1].gray, network_output, warped)
            keyframe_weight = corrector.keyframe_weight
            if config.use_backward_smoothing:
                _smooth_backward(block_ab, forward_pass, block, config)
        for number, ab in enumerate(block_ab, 1):
            progress = number / len(block)
            yield PropagatedChroma(ab, start_weight + (keyframe_weight - start_weight) * progress)


def blend_bidirectional(
    forward: PropagatedChroma, backward: PropagatedChroma, progress: float, config: VideoConfig
) -> Array:
    """Blend the chroma of two keyframes at `progress`, from 0 at the first to 1 at the second."""
    shape = forward.ab.shape[:2]
    weights = (
        resize_image((chroma.keyframe_weight + config.indirect_weight) * nearness, shape)
        for chroma, nearness in ((forward, 1 - progress), (backward, progress))
    )
    return cv2.blendLinear(forward.ab, backward.ab, *weights)


def _smooth_backward(
    block_ab: list[Array],
    forward_pass: list[tuple[Array, Array, Array]],
    block: list[_Motion],
    config: VideoConfig,
) -> None:
    """Blend the last frame's corrected chroma into the other frames of `block_ab`, in place."""

    def get_total_variance(variance: Array, squared_error: Array) -> Array:
        error_weight = config.variance_per_squared_lightness_error
        return cv2.scaleAdd(cv2.blur(squared_error, (5, 5)), error_weight, variance)

    state = _WarpState(block_ab[-1], block[-1].lightness, config)
    for index in reversed(range(len(block) - 1)):
        motion = block[index + 1]
        backward_ab, *backward_errors = state.advance_frame(
            motion.backward_xy, motion.backward_variance, block[index].lightness
        )
        forward_ab, *forward_errors = forward_pass[index]
        block_ab[index] = cv2.blendLinear(
            backward_ab,
            forward_ab,
            get_total_variance(*forward_errors),
            get_total_variance(*backward_errors) * config.backward_variance_scale,
        )


def _accumulate_flow(block: list[_Motion]) -> Array:
    """Return the coarse flow from the block's last frame to the frame before the block."""
    stride = _DISPLACEMENT_STRIDE_PX
    total, *flows = (m.flow[stride // 2 :: stride, stride // 2 :: stride] for m in block)
    for flow in flows:
        total = warp_image(total, flow_to_coordinates(flow / stride)) + flow
    return total


def _prefetch_blocks(
    first_gray: Array,
    grays: Iterable[Array],
    extract_features: FeatureExtractor | None,
    config: VideoConfig,
) -> Iterator[tuple[list[_Motion], FrameFeatures | None]]:
    """Return each block's motion with its last frame's features, computed one block in advance.

    This is not a generator, so that the first block starts before the caller reads it.
    """
    gray_pairs = pairwise(chain([first_gray], grays))

    def submit_block() -> tuple[Iterator[_Motion], Iterator[FrameFeatures]]:
        pairs = list(islice(gray_pairs, config.correction_interval_frames))
        last_grays = [gray for _, gray in pairs[-1:]]
        features = async_map(extract_features, last_grays) if extract_features else iter(())
        return async_map(lambda pair: _compute_motion(*pair, config), pairs), features

    def iter_blocks() -> Iterator[tuple[list[_Motion], FrameFeatures | None]]:
        while True:
            pending.append(submit_block())
            motions, features = pending.popleft()
            if not (block := list(motions)):
                return
            yield block, next(features, None)

    pending = deque([submit_block()])
    return iter_blocks()


def _compute_motion(previous_gray: Array, gray: Array, config: VideoConfig) -> _Motion:
    flow = compute_flow(previous_gray, gray)
    divergence = compute_divergence(flow)

    def get_added_variance(source_xy: Array, disocclusion: Array) -> Array:
        variance = np.square(disocclusion) * config.variance_per_squared_divergence
        variance += config.variance_per_frame
        variance[compute_inside_mask(source_xy, gray.shape) == 0] = config.variance_outside_frame
        return np.asarray(variance)

    # The negated flow approximates the inverse warp.
    forward_xy, backward_xy = flow_to_coordinates(flow), get_pixel_coordinates(gray.shape) - flow
    return _Motion(
        gray,
        gray_to_lightness(gray),
        flow,
        forward_xy,
        get_added_variance(forward_xy, np.minimum(divergence, 0)),
        backward_xy,
        get_added_variance(backward_xy, np.maximum(divergence, 0)),
    )
