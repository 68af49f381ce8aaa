"""Correction of flow-warped chroma from the keyframe memory (occlusion inpainting).

Chained flow drifts, and has no chroma for disoccluded pixels. Three other estimates complement it:
flow computed directly from a keyframe, which restores whatever reappears unchanged; feature
matching against the keyframes, which follows object boundaries; and the network's own prediction.
`fusion` weights them at each pixel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from chromist.color.conversion import gray_to_lightness
from chromist.engines.feature_matching import transfer_colors
from chromist.geometry import Shape
from chromist.utils.parallel import limit_blas_threads
from chromist.utils.typing import Array, FloatArray
from chromist.video.alignment import Keypoints, estimate_transform
from chromist.video.bilateral_grid import slice_chroma, splat_chroma
from chromist.video.config import VideoConfig
from chromist.video.fusion import Cues, Estimates, Fusion, fuse_estimates
from chromist.video.optical_flow import (
    compute_flow,
    compute_inside_mask,
    compute_squared_error,
    flow_to_coordinates,
    get_pixel_coordinates,
    resize_image,
    warp_image,
)
from chromist.video.thumbnails import extract_detail

# A frame's features (h, w, C) and predicted ab (h, w, 2), on a grid of cells.
FrameFeatures = tuple[FloatArray, FloatArray]
FeatureExtractor = Callable[[Array], FrameFeatures]  # takes a uint8 gray frame

_NO_MATCH_ERROR = 1000.0  # squared L*
_UNALIGNED_DISTANCE = 0.25  # of the frame's side; stands for all distances without an alignment


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A frame's uint8 `gray` (H, W) and its chroma `ab` (H, W, 2), on the working grid."""

    gray: Array
    ab: Array

    @cached_property
    def keypoints(self) -> Keypoints:
        return Keypoints.from_gray(self.gray)


class WarpedChroma(NamedTuple):
    """The result of chained flow since the last correction.

    `ab` is (H, W, 2). `motion_variance` and the `squared_error` of the warped L* are (H, W).
    `flow` (h, w, 2) leads back to the last corrected frame, in working pixels on a coarse grid.
    """

    ab: Array
    motion_variance: Array
    squared_error: Array
    flow: Array


class _Cells(NamedTuple):
    """N cells of a frame: `features` (N, C), `lightness` (N,), bilateral `grid` and `xy` (N, 2)."""

    features: Array
    lightness: Array
    grid: Array
    xy: Array


class ChromaCorrector:
    """Corrects successive frames of one propagation, so it must be called in order.

    Args:
        keyframe: The keyframe at which the propagation starts.
        related_keyframes: Other memory entries that show the same scene.
        extract_features: Runs the network on the keyframes.
        config: The tuned constants.
        fuse: Combines the estimates. The fitting script replaces it.

    Attributes:
        keyframe_weight: The fraction of the latest frame's chroma that flow took from a keyframe.
        match_similarity: How similar each of its cells is to those that it matched, in 0..1.
    """

    def __init__(
        self,
        keyframe: Keyframe,
        related_keyframes: Sequence[Keyframe],
        extract_features: FeatureExtractor,
        config: VideoConfig,
        fuse: Fusion = fuse_estimates,
    ) -> None:
        self._keyframes = [keyframe, *related_keyframes]
        self._config, self._fuse = config, fuse
        self._shape: Shape = keyframe.gray.shape
        self._cue_shape = self._shape[0] // 2, self._shape[1] // 2
        self.keyframe_weight: Array = np.ones(self._cue_shape, np.float32)
        features = [extract_features(entry.gray)[0] for entry in self._keyframes]
        self._cell_shape: Shape = features[0].shape[:2]
        self._cell_xy = resize_image(get_pixel_coordinates(self._shape), self._cell_shape)
        self._keyframe_xy = self._cell_xy
        with limit_blas_threads():
            self._normalize_features = _fit_whitening(features[0], config)
            self._keyframe_cells = [
                self._build_cells(self._normalize_features(entry_features), entry)
                for entry_features, entry in zip(features, self._keyframes, strict=True)
            ]
        self._previous_cells: _Cells | None = None
        self.match_similarity: Array = np.ones(self._cell_shape, np.float32)

    def correct_chroma(
        self, gray: Array, network_output: FrameFeatures, warped: WarpedChroma
    ) -> Array:
        """Return the corrected ab (H, W, 2) of the uint8 frame `gray` (H, W).

        `network_output` is `extract_features(gray)`, which the caller can compute in advance.
        """
        lightness = gray_to_lightness(gray)
        cell_flow = resize_image(warped.flow, self._cell_shape)
        keyframe_flow = self._warp_coarse(self._keyframe_xy - self._cell_xy, cell_flow)
        self._keyframe_xy = self._cell_xy + keyframe_flow + cell_flow
        transforms = self._align_keyframes(gray)
        direct_ab, direct_error = self._warp_keyframes(gray, lightness, transforms)

        # Disocclusion invalidates the tracked position, and the link to the keyframe.
        reliability = 1 / (1 + warped.motion_variance / self._config.disocclusion_variance)
        raw_features, predicted_ab = network_output
        with limit_blas_threads():
            features = self._normalize_features(raw_features)
            matched_grid, match_variance, self.match_similarity = self._match_features(
                features, lightness, reliability, transforms, self._cell_xy + cell_flow
            )
            matched_ab, match_support = slice_chroma(matched_grid, lightness)
            own_grid = splat_chroma(warped.ab, lightness, self._cell_shape)
            smoothed_ab, _ = slice_chroma(own_grid, lightness)
        estimates = Estimates(
            chained=warped.ab,
            direct=direct_ab,
            matched=matched_ab if self._config.use_feature_matching else smoothed_ab,
            predicted=resize_image(predicted_ab, self._shape),
            smoothed=smoothed_ab,
        )
        cue_flow = resize_image(warped.flow, self._cue_shape)
        keyframe_weight = self._warp_coarse(self.keyframe_weight, cue_flow)
        keyframe_weight *= resize_image(reliability, self._cue_shape)
        cues = Cues(
            lightness=lightness,
            motion_variance=warped.motion_variance,
            chained_error=warped.squared_error,
            direct_error=direct_error,
            match_variance=match_variance,
            match_similarity=self.match_similarity,
            match_support=match_support,
            keyframe_weight=keyframe_weight,
        )
        ab, chained_weight, direct_weight = self._fuse(estimates, cues)
        self.keyframe_weight = keyframe_weight * chained_weight + direct_weight
        if self._config.use_previous_correction:
            self._previous_cells = self._build_cells(features, Keyframe(gray, ab))
        return ab

    def _warp_coarse(self, image: Array, flow: Array) -> Array:
        """Warp a coarse `image` by a `flow` of its shape whose unit is the working pixel."""
        scale = np.divide(image.shape[:2], self._shape, dtype=np.float32)[::-1]
        return warp_image(image, flow_to_coordinates(flow * scale))

    def _align_keyframes(self, gray: Array) -> list[Array | None]:
        """Return the transform (2, 3) from the frame to each keyframe, or None if there is none."""
        frame = Keyframe(gray, np.empty(0))  # for its cached keypoints

        def match_keypoints(keyframe: Keyframe) -> Array | None:
            transform, support = estimate_transform(frame.keypoints, keyframe.keypoints)
            return transform if support >= self._config.min_transform_support else None

        tracked, _ = cv2.estimateAffinePartial2D(
            self._cell_xy[::3, ::3].reshape(-1, 2), self._keyframe_xy[::3, ::3].reshape(-1, 2)
        )
        # An occluder that crosses the frame drags the tracked positions along.
        anchor = self._keyframes[0]
        candidates: list[Array | None] = [tracked, np.eye(2, 3)]
        if self.keyframe_weight.mean() < self._config.lost_keyframe_weight:
            candidates.append(match_keypoints(anchor))
        best = max(
            (transform for transform in candidates if transform is not None),
            key=lambda transform: _compute_agreement(anchor.gray, gray, transform),
        )
        if best is not tracked:
            self._keyframe_xy = cv2.transform(self._cell_xy, best)
        return [best, *map(match_keypoints, self._keyframes[1:])]

    def _warp_keyframes(
        self, gray: Array, lightness: Array, transforms: Sequence[Array | None]
    ) -> tuple[Array, Array]:
        """Return ab by direct flow from the best keyframe at each pixel, and its squared error."""
        best_ab = self._keyframes[0].ab.astype(np.float32)
        best_error = np.full(self._shape, _NO_MATCH_ERROR, np.float32)
        for index, (keyframe, transform) in enumerate(
            zip(self._keyframes, transforms, strict=True)
        ):
            if transform is None or not self._config.use_direct_flow:
                continue
            ab, error = warp_keyframe(keyframe, gray, lightness, transform)
            if index:
                margin = self._config.same_content_squared_error
                is_worse = cv2.blur(error - best_error, (15, 15)) > -margin
                ab[is_worse], error[is_worse] = best_ab[is_worse], best_error[is_worse]
            best_ab, best_error = ab, error
        return best_ab, best_error

    def _match_features(
        self,
        features: Array,
        lightness: Array,
        reliability: Array,
        transforms: Sequence[Array | None],
        previous_xy: Array,
    ) -> tuple[Array, Array, Array]:
        """Return each cell's matched bilateral grid, and its variance and similarity (h, w)."""
        config = self._config
        sources: list[tuple[_Cells, Array | None, float]] = []
        sources.append((self._keyframe_cells[0], self._keyframe_xy, 0))
        for cells, transform in zip(self._keyframe_cells[1:], transforms[1:], strict=True):
            xy = None if transform is None else cv2.transform(self._cell_xy, transform)
            sources.append((cells, xy, config.secondary_entry_penalty))
        if self._previous_cells:
            sources.append((self._previous_cells, previous_xy, config.secondary_entry_penalty))
        cell_lightness = resize_image(lightness, self._cell_shape).reshape(-1, 1)
        cell_reliability = resize_image(reliability, self._cell_shape).reshape(-1, 1)
        distance_weight = cell_reliability * config.match_distance_exponent

        def compute_penalty(cells: _Cells, expected_xy: Array | None, offset: float) -> Array:
            scale = np.float32(1 / config.match_lightness_scale)
            penalty = np.abs(cell_lightness * scale - cells.lightness * scale)
            penalty += self._compute_log_distance(expected_xy, cells.xy) * distance_weight
            penalty += offset
            return np.asarray(penalty)

        source_grid = np.vstack([cells.grid for cells, _, _ in sources])
        squared_chroma = np.square(source_grid[..., :2].sum(axis=1)).sum(axis=1)
        moments, similarity = transfer_colors(
            features @ np.vstack([cells.features for cells, _, _ in sources]).T,
            np.hstack([compute_penalty(*source) for source in sources]),
            np.column_stack([source_grid.reshape(len(source_grid), -1), squared_chroma]),
            inverse_temperature=config.match_inverse_temperature,
            similarity_range=(0, 1),
        )
        moments = moments.astype(np.float32).reshape(*self._cell_shape, -1)
        grid = moments[..., :-1].reshape(*self._cell_shape, -1, 3)
        variance = moments[..., -1] - np.square(grid[..., :2].sum(axis=2)).sum(axis=2)
        similarity = similarity.astype(np.float32).reshape(self._cell_shape)
        return grid, variance, similarity

    def _compute_log_distance(self, expected_xy: Array | None, source_xy: Array) -> Array:
        """Return log(1 + d^2) (N, M), with d from a cell's expected position to a source cell."""
        config = self._config
        if expected_xy is None:
            distance = _UNALIGNED_DISTANCE / config.match_distance_scale
            return np.full((1, 1), np.log1p(distance**2), np.float32)
        scale = 1 / (config.match_distance_scale * float(np.sqrt(np.prod(self._shape))))
        rows, columns = expected_xy.reshape(-1, 2) * scale, source_xy * scale
        # 1 + |p - q|^2 = (1 + |p|^2) + |q|^2 - 2 p.q, which takes one matrix product.
        shifted = (-2 * rows) @ columns.T
        shifted += np.square(rows).sum(axis=1, keepdims=True) + 1
        shifted += np.square(columns).sum(axis=1)
        return np.asarray(np.log(shifted, out=shifted))

    def _build_cells(self, features: Array, frame: Keyframe) -> _Cells:
        """Keep a checkerboard of the cells, which halves the matching time at no loss."""
        is_kept = np.indices(self._cell_shape).sum(axis=0) % 2 == 0
        lightness = gray_to_lightness(frame.gray)
        grid = splat_chroma(frame.ab, lightness, self._cell_shape)[is_kept]
        return _Cells(
            features[is_kept.ravel()],
            resize_image(lightness, self._cell_shape)[is_kept],
            grid / np.maximum(grid[..., 2:].sum(axis=1, keepdims=True), 1e-6),
            self._cell_xy[is_kept],
        )


def warp_keyframe(
    keyframe: Keyframe, gray: Array, lightness: Array, transform: Array
) -> tuple[Array, Array]:
    """Return a keyframe's ab (H, W, 2) in the frame `gray`, and the squared L* error (H, W).

    `transform` (2, 3) maps the frame's pixels roughly to the keyframe's. Optical flow refines it.
    """
    rough_xy = cv2.transform(get_pixel_coordinates(gray.shape), transform)
    flow = compute_flow(warp_image(keyframe.gray, rough_xy), gray)
    source_xy = cv2.transform(flow_to_coordinates(flow), transform)
    warped_lightness = warp_image(gray_to_lightness(keyframe.gray), source_xy)
    is_outside = compute_inside_mask(source_xy, gray.shape) == 0
    warped_lightness[is_outside] = lightness[is_outside]
    error = compute_squared_error(lightness, warped_lightness)
    error[is_outside] = _NO_MATCH_ERROR
    ab = warp_image(keyframe.ab.astype(np.float32), source_xy, interpolation=cv2.INTER_CUBIC)
    return ab, error


def _compute_agreement(source_gray: Array, gray: Array, transform: Array) -> float:
    """Return how much of the detail in `gray` the transformed `source_gray` explains."""
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, gray.shape[::-1]
    warped = cv2.warpAffine(
        source_gray, transform, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    detail, warped_detail = (extract_detail(resize_image(g, (64, 64))) for g in (gray, warped))
    return float(
        (np.abs(detail) + np.abs(warped_detail) - 2 * np.abs(detail - warped_detail)).clip(0).sum()
    )


def _fit_whitening(features: Array, config: VideoConfig) -> Callable[[Array], Array]:
    """Return a function from features (h, w, C) to unit rows (h * w, C).

    The rows are partly whitened, so that a few strong channels do not decide every match.
    """
    rows = features.reshape(-1, features.shape[2])
    mean = rows.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(rows.T).astype(np.float32))
    scales = (variances + 0.1 * variances.mean() + 1e-6) ** config.feature_whitening_exponent

    def normalize_features(features: Array) -> Array:
        whitened = (features.reshape(-1, len(mean)) - mean) @ (axes / scales)
        return np.asarray(whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-6))

    return normalize_features
