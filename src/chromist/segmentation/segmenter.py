"""From prompts to one alpha matte for each object."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from chromist.geometry import Box
from chromist.guides.validation import Points
from chromist.rendering.matte import Matte, smoothstep
from chromist.segmentation.config import SegmentationConfig
from chromist.segmentation.fusion import (
    ScoredCandidates,
    fuse_candidates,
    get_bounding_cells,
    score_by_affinity,
    score_by_containment,
)
from chromist.segmentation.masks import ObjectMask
from chromist.segmentation.prompts import MAX_PROMPT_POINTS, Prompt, compute_point_distance
from chromist.segmentation.sam import MaskCandidates
from chromist.segmentation.views import View, ViewCache
from chromist.utils.cache import GenerationalCache
from chromist.utils.parallel import parallel_map
from chromist.utils.typing import Array, FloatArray

# Maps a box of the image and points (N, 2) in image pixels to their affinity (H, W) over the box.
AffinityFunction = Callable[[Box, FloatArray], FloatArray]

_MIN_WINDOW_RADIUS_PX = 16


@dataclass(frozen=True, eq=False)
class _Proposal:
    """A prompt's candidates in one view. It holds no embedding, so it is cheap to keep."""

    prompt: Prompt
    box: Box
    guide: Array
    predicted_iou: FloatArray
    candidates: ScoredCandidates


class ObjectSegmenter:
    """Segments one image. Caches make a repeated prompt free and never change a result."""

    def __init__(
        self, views: ViewCache, compute_affinity: AffinityFunction, config: SegmentationConfig
    ) -> None:
        self._config, self._image_box = config, views.image_box
        self._get_proposal = GenerationalCache(
            partial(_propose_masks, views, compute_affinity, config)
        )
        self._get_fused_mask = GenerationalCache(partial(_fuse_proposal, config))
        self._get_zoomed_mask = GenerationalCache(partial(_zoom_on_small_object, views, config))
        self._touches_object = GenerationalCache(ObjectMask.touches_object)
        self._build_matte = GenerationalCache(ObjectMask.build_matte)

    def advance_generation(self) -> None:
        """Mark the start of a solve. Results that recent solves did not use are evicted."""
        for cache in (
            self._get_proposal,
            self._get_fused_mask,
            self._get_zoomed_mask,
            self._touches_object,
            self._build_matte,
        ):
            cache.advance_generation()

    def estimate_coarse_mask(self, prompt: Prompt) -> ObjectMask:
        """Return one prompt's object on SAM's grid, with no window and no edge refinement."""
        return self._get_fused_mask(self._get_proposal(prompt, self._image_box, None, ()), ())

    def estimate_mattes(
        self,
        prompts: Sequence[Prompt],
        labels: Sequence[Hashable],
        *,
        bounds: Box | None = None,
        zoom: bool = True,
    ) -> list[Matte]:
        """Return the matte of each prompt's object.

        Args:
            prompts: The objects to find.
            labels: One for each prompt. Mattes with different labels do not overlap.
            bounds: The rectangle to encode for prompts without a radius; by default the image.
            zoom: Whether a small object is segmented again in a window, which takes an encoding.

        Raises:
            ModelError: SAM's weights are unavailable or corrupt.
        """
        proposals = [
            self._get_proposal(prompt, bounds or self._image_box, None, ()) for prompt in prompts
        ]
        masks = [self._get_fused_mask(proposal, ()) for proposal in proposals]
        if self._config.use_competitor_penalty:
            masks = self._avoid_competitors(proposals, masks, labels)
        if zoom and self._config.use_zoom:
            masks = [self._get_zoomed_mask(mask) for mask in masks]
        jobs = []
        for mask, label, indices in zip(masks, labels, _find_overlapping(masks), strict=True):
            neighbors = [
                (masks[i], labels[i]) for i in indices if self._touches_object(mask, masks[i])
            ]
            peers = tuple(other for other, other_label in neighbors if other_label == label)
            competitors = tuple(other for other, other_label in neighbors if other_label != label)
            jobs.append((mask, peers, competitors))
        return parallel_map(lambda job: self._build_matte(*job), jobs)

    def _avoid_competitors(
        self, proposals: list[_Proposal], masks: list[ObjectMask], labels: Sequence[Hashable]
    ) -> list[ObjectMask]:
        """Fuse again, penalizing candidates that contain large objects with other labels.

        If two prompts claim one object, the one of which SAM is less sure gives way. What it is
        left with is then too small to displace the other.
        """
        masks = masks.copy()
        points = [mask.points[len(mask.points) // 2] for mask in masks]
        xy = np.array([[point, *mask.samples] for point, mask in zip(points, masks, strict=True)])
        areas_px = np.array([mask.area_px for mask in masks])
        label_indices = {label: index for index, label in enumerate(labels)}
        label_ids = np.array([label_indices[label] for label in labels])
        for index in np.argsort([item.candidates.confidence for item in proposals], kind="stable"):
            proposal, box = proposals[index], proposals[index].box
            is_near = ((xy[:, 0] + 0.5 >= box[:2]) & (xy[:, 0] < box[2:])).all(axis=1)
            competitors = np.flatnonzero(is_near & (label_ids != label_ids[index]))
            sizes_px = areas_px[competitors] / self._config.competitor_area_fraction
            overlaps = _compute_competitor_overlaps(proposal, xy[competitors], sizes_px)
            conflicts = competitors[overlaps[proposal.candidates.scores.argmax()] >= 1]
            if self._config.use_negative_points and len(conflicts):
                negatives = tuple(
                    points[competitor] for competitor in conflicts[:MAX_PROMPT_POINTS]
                )
                proposal = self._get_proposal(proposal.prompt, box, proposal, negatives)
                overlaps = _compute_competitor_overlaps(proposal, xy[competitors], sizes_px)
            penalties = np.minimum(1, overlaps.sum(axis=1)) ** 2
            # Only differences matter. Rounding keeps the cache key when they barely change.
            penalties = (penalties - penalties.min()).round(1)
            masks[index] = self._get_fused_mask(
                proposal, tuple(penalties.tolist()) if penalties.any() else ()
            )
            areas_px[index], xy[index, 1:] = masks[index].area_px, masks[index].samples
        return masks


def _compute_competitor_overlaps(
    proposal: _Proposal, xy: FloatArray, areas_px: FloatArray
) -> FloatArray:
    """Return (K, R): each competitor's area over each candidate's, if the candidate contains it.

    `xy` (R, N, 2) holds a competitor's prompt point and then samples of its object. A candidate
    contains it if it has the point or many samples: SAM often cuts a hole at a negative point.
    """
    candidates = proposal.candidates
    cells = _to_cells(xy, proposal.box, len(candidates.correction))
    is_inside = candidates.logits[:, cells[..., 1], cells[..., 0]] > 0
    cell_area_px = math.prod(proposal.box.shape) / candidates.correction.size
    contained_px = (is_inside[..., 0] | (is_inside.mean(axis=-1) > 0.4)) * areas_px
    # A competitor must not weigh less on a candidate that is larger than the preferred one.
    areas = candidates.areas.clip(max=candidates.areas[candidates.scores.argmax()])
    return np.asarray(contained_px / (areas[:, None] * cell_area_px))


def _find_overlapping(masks: Sequence[ObjectMask]) -> list[list[int]]:
    """Return, for each mask, the indices of the others whose support intersects its own."""
    boxes = np.array([mask.support for mask in masks]).reshape(-1, 4)
    overlapping = []
    for index, box in enumerate(boxes):
        intersects = ((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(axis=1)
        overlapping.append(
            [other for other in np.flatnonzero(intersects).tolist() if other != index]
        )
    return overlapping


def _propose_masks(
    views: ViewCache,
    compute_affinity: AffinityFunction,
    config: SegmentationConfig,
    prompt: Prompt,
    bounds: Box,
    previous: _Proposal | None,
    negatives: Points,
) -> _Proposal:
    """Decode `prompt` with `negatives`, and pool its candidates with those of `previous`."""
    if prompt.radius_px is not None:
        bounds = _get_window(
            prompt.points, config.context_radii * prompt.radius_px, views.image_box
        )
    view = views.get_view(bounds)
    size, xy = view.embedding.mask_size, np.array(prompt.points)
    masks = _predict_masks(view, prompt.points, negatives)
    if previous is not None:
        # Negative points on the same object often leave only noise, which SAM itself rates low.
        is_usable = masks.predicted_iou > config.min_predicted_iou
        masks = MaskCandidates(
            np.concatenate([previous.candidates.logits, masks.logits[is_usable]]),
            np.concatenate([previous.predicted_iou, masks.predicted_iou[is_usable]]),
        )
    cells = _to_cells(xy, view.box, size)
    if prompt.radius_px is None:
        affinity = np.asarray(cv2.resize(compute_affinity(view.box, xy), (size, size)), np.float32)
        candidates = score_by_affinity(masks, affinity, cells, config)
    else:
        disc = compute_point_distance(prompt.points, view.box, size) < prompt.radius_px
        candidates = score_by_containment(masks, disc, cells, config)
    return _Proposal(prompt, view.box, view.samples, masks.predicted_iou, candidates)


def _predict_masks(view: View, points: Points, negatives: Points = ()) -> MaskCandidates:
    xy = view.box.to_grid_coordinates(np.array(points + negatives), (1, 1)) + 0.5
    return view.embedding.predict_masks(xy, np.arange(len(xy)) < len(points))


def _fuse_proposal(
    config: SegmentationConfig, proposal: _Proposal, penalties: tuple[float, ...]
) -> ObjectMask:
    prompt = proposal.prompt
    logits = fuse_candidates(
        proposal.candidates,
        np.array(penalties or [0] * len(proposal.predicted_iou)),
        prompt.level,
        config,
    )
    mask = ObjectMask(proposal.box, logits, proposal.guide, prompt.points)
    return mask if prompt.radius_px is None else _apply_radius(mask, prompt.radius_px, config)


def _apply_radius(mask: ObjectMask, radius_px: float, config: SegmentationConfig) -> ObjectMask:
    """Fade the mask out within `radius_px`: slowly if it extends beyond, so that no disc shows."""
    size = len(mask.logits)
    distance = compute_point_distance(mask.points, mask.box, size) / radius_px
    ring = abs(distance - 0.9) < 0.1
    coverage = float((mask.logits[ring] > 0).mean()) if ring.any() else 0
    start = np.interp(coverage, config.boundary_coverage_range, config.falloff_start_range).item()
    # Each of two interpolations spreads a sample's value, so the falloff ends that much early.
    cell_px = math.hypot(*mask.box.shape) / size
    end = 1 - (cell_px + max(cell_px / 2, 1)) / radius_px
    falloff = smoothstep((end - distance) / max(end - start, 1e-3))
    logits = np.where(distance < 1, mask.logits, np.float32(-config.max_logit))
    return replace(mask, logits=logits, falloff=falloff)


def _zoom_on_small_object(
    views: ViewCache, config: SegmentationConfig, mask: ObjectMask
) -> ObjectMask:
    """Segment a small object again in a window, where its coarse mask selects the candidate."""
    size = len(mask.logits)
    extent = get_bounding_cells(mask.logits > 0)
    is_resolved = max(mask.box.shape) < 2 * size  # a cell is about one pixel already
    if mask.falloff is not None or is_resolved or max(extent.shape) > config.max_zoom_extent * size:
        return mask
    extent_px = max(mask.box.cells_to_pixels(extent, (size, size)).shape)
    # A power of two, so that a slightly different mask reuses the window's embedding.
    margin_px = 2 ** math.ceil(math.log2(0.75 * config.context_radii * extent_px))
    view = views.get_view(_get_window(mask.points, margin_px, views.image_box))
    size = view.embedding.mask_size
    affinity = smoothstep(mask.sample_logits(view.box, (size, size)) / config.max_logit + 0.5)
    cells = _to_cells(np.array(mask.points), view.box, size)
    candidates = score_by_affinity(_predict_masks(view, mask.points), affinity, cells, config)
    logits = fuse_candidates(candidates, np.zeros_like(candidates.scores), None, config)
    return ObjectMask(view.box, logits, view.samples, mask.points)


def _get_window(points: Points, margin_px: float, image_box: Box) -> Box:
    left, top = np.floor(np.min(points, axis=0)).astype(int).tolist()
    right, bottom = np.ceil(np.max(points, axis=0) + 1).astype(int).tolist()
    margin_px = max(math.ceil(margin_px), _MIN_WINDOW_RADIUS_PX)
    return Box(left, top, right, bottom).expand(margin_px, bounds=image_box)


def _to_cells(xy: FloatArray, box: Box, size: int) -> Array:
    cells = np.floor(box.to_grid_coordinates(xy, (size, size)) + 0.5)
    return np.asarray(cells.clip(0, size - 1), np.intp)
