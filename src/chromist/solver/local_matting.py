"""Alpha mattes for local hints and selections, from crops that are encoded on demand.

A matte does not depend on the hint's colour, so changing the colour needs no encoding.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from chromist.color.conversion import linear_to_lab, srgb_samples_to_linear
from chromist.engines.base import WorkingImage
from chromist.engines.kernel.engine import KernelEmbedding
from chromist.geometry import Box
from chromist.guides.lasso import Lasso
from chromist.guides.mask_sources import OpenedMask
from chromist.image_io.image import LazyImage
from chromist.rendering.matte import Matte, smoothstep
from chromist.solver.config import MattingConfig
from chromist.solver.routing import MAX_LOCAL_HINTS
from chromist.solver.sampling import AnnotationGeometry, rasterize_geometries
from chromist.solver.superseding import compute_polyline_distance
from chromist.utils.cache import GenerationalCache
from chromist.utils.subsampling import subsample_labeled_points
from chromist.utils.typing import Array, FloatArray

# The second argument is the working image's side in pixels, or None for the engine's own.
CropEncoder = Callable[[Box, int | None], tuple[WorkingImage, KernelEmbedding]]

_MAX_STROKE_POINTS, _MAX_PROMPT_POINTS, _MAX_RING_POINTS = 1024, 600, 48
_CONNECTIVITY_LEVELS = (0.15, 0.25, 0.35, 0.45, 0.55, 0.65)  # affinities
_OUTLINE_SIDE_PX = 1024


class LocalMatteEstimator:
    """The mattes of one `image`. With `use_color`, its own colours help to separate objects."""

    def __init__(
        self, image: LazyImage, encode_crop: CropEncoder, config: MattingConfig, *, use_color: bool
    ) -> None:
        self._image, self._config = image, config
        self._fitter = _MatteFitter(
            image, encode_crop, config, use_color and image.channel_count >= 3
        )
        self._get_matte = GenerationalCache(self._fitter.fit_matte)
        self.find_enclosing_radius = lru_cache(MAX_LOCAL_HINTS)(self._fitter.find_enclosing_radius)

    def advance_generation(self) -> None:
        """Mark the start of a solve. Mattes that recent solves did not use are evicted."""
        self._get_matte.advance_generation()

    def estimate_mattes(
        self,
        geometry: AnnotationGeometry,
        radius_px: float | None,
        mask: OpenedMask | None,
        negatives: Sequence[AnnotationGeometry],
    ) -> list[Matte]:
        """Return mattes whose union is the object under `geometry`; several for a long stroke.

        Args:
            geometry: The click or stroke.
            radius_px: The alpha is 0 beyond this distance from `geometry`.
            mask: The alpha is 0 outside this mask.
            negatives: Clicks and strokes on other objects.
        """
        image_box, config = self._image.box, self._config
        if radius_px is not None:
            crops = [
                (part, part.get_bounding_box(config.context_radii * radius_px, image_box))
                for part in split_stroke(geometry, radius_px, config)
            ]
        elif mask is not None:
            margin_px = math.ceil(config.mask_context * max(mask.box.shape))
            crops = [(geometry, mask.box.expand(margin_px, bounds=image_box))]
        else:
            crops = [(geometry, image_box)]
        mattes = [
            self._get_matte(part, radius_px, box, tuple(negatives))
            for part, box in crops
            if min(part.get_bounding_box(0, box).shape) > 0
        ]
        return mattes if mask is None else [matte.clip_to_mask(mask) for matte in mattes]

    def select_object(self, x: float, y: float, radius_px: float | None) -> Lasso:
        """Return the outline of the object at (x, y). A small one is encoded again in a crop."""
        geometry, box = AnnotationGeometry(((x, y),)), self._image.box
        if radius_px is not None:
            box = geometry.get_bounding_box(self._config.context_radii * radius_px, box)
        outline = self._trace_outline(self._fitter.fit_matte(geometry, radius_px, box, ()), x, y)
        crop = outline.box.expand(max(outline.box.shape) // 2 + 8, bounds=box)
        if radius_px is None and 6 * math.prod(crop.shape) < math.prod(box.shape):
            return self._trace_outline(self._fitter.fit_matte(geometry, None, crop, ()), x, y)
        return outline

    def _trace_outline(self, matte: Matte, x: float, y: float) -> Lasso:
        box = matte.extent
        viewport = self._image.get_viewport(box, box.fit_shape(_OUTLINE_SIDE_PX))
        is_inside = matte.render_alpha(viewport, viewport.pixel_box) > 240
        pixel = (box.to_grid_coordinates(np.array([x, y]), viewport.shape) + 0.5).astype(int)
        column, row = pixel.clip(0, np.subtract(viewport.shape[::-1], 1)).tolist()
        smoothed = cv2.medianBlur(is_inside.view(np.uint8), 5)
        cv2.circle(smoothed, (column, row), 2, (1,), cv2.FILLED)
        _, labels = cv2.connectedComponents(smoothed)
        return Lasso.from_mask(labels == labels[row, column], box)


@dataclass(frozen=True, eq=False)
class _MatteFitter:
    """The uncached computations, kept apart so that the caches form no reference cycle."""

    image: LazyImage
    encode_crop: CropEncoder
    config: MattingConfig
    use_color: bool

    def find_enclosing_radius(self, geometry: AnnotationGeometry) -> float | None:
        """Return the radius in pixels round the object under a short stroke, if it is small."""
        config = self.config
        for factor in config.short_stroke_radii if config.use_short_stroke_radius else ():
            radius_px = geometry.size_px * factor
            crop, embedding = self.encode_crop(
                geometry.get_bounding_box(config.context_radii * radius_px, self.image.box),
                _get_crop_side(geometry, radius_px, config),
            )
            seeds, is_positive = _sample_prompts(crop, geometry, ())
            affinity = _compute_pixel_affinity(embedding, seeds, is_positive)
            distance = _compute_distance_map(crop, geometry) / radius_px
            if _compute_boundary_coverage(affinity, seeds, distance) < config.max_enclosed_coverage:
                return radius_px * config.short_stroke_margin
        return None

    def fit_matte(
        self,
        geometry: AnnotationGeometry,
        radius_px: float | None,
        box: Box,
        negatives: tuple[AnnotationGeometry, ...],
    ) -> Matte:
        """Return the matte of the object under `geometry`, from the crop `box`."""
        config = self.config
        side_px = None if radius_px is None else _get_crop_side(geometry, radius_px, config)
        crop, embedding = self.encode_crop(box, side_px)
        pixels, is_positive = _sample_prompts(crop, geometry, negatives)
        seeds = pixels[is_positive]
        if not len(seeds):  # this part of a stroke passes outside the crop
            return Matte.from_affinity(box, crop.gray, np.zeros(crop.shape, np.float32))
        affinity = _compute_pixel_affinity(
            embedding, pixels, is_positive, cluster=radius_px is None
        )
        if radius_px is None:
            return Matte.from_affinity(
                box, *self._refine_by_color(crop, embedding, affinity, seeds)
            )
        distance = _compute_distance_map(crop, geometry) / radius_px
        single_affinity = affinity
        if len(pixels) > 1:
            middle = seeds[len(seeds) // 2, None]
            single_affinity = _compute_pixel_affinity(embedding, middle, np.ones(1, bool))
        coverage = _compute_boundary_coverage(single_affinity, seeds, distance)
        unboundedness = np.interp(coverage, config.boundary_coverage_range, [0, 1]).item()
        if config.use_negative_ring:
            prompts = np.concatenate([_sample_negative_ring(distance, config), seeds])
            is_seed = np.arange(len(prompts)) >= len(prompts) - len(seeds)
            gain = 1 + config.negative_ring_gain / len(seeds) ** 0.25
            enclosed_affinity = gain * _compute_pixel_affinity(embedding, prompts, is_seed)
            affinity += (1 - unboundedness) * (enclosed_affinity - affinity)
        guide, affinity = self._refine_by_color(crop, embedding, affinity, seeds)
        if config.use_connectivity:
            affinity = _limit_to_connected(affinity, seeds, distance)
        matte = Matte.from_affinity(box, guide, affinity)
        # Interpolation spreads a cell's value by one cell, so the falloff ends that much early.
        end = 1 - math.hypot(*np.divide(box.shape, crop.shape)) / radius_px
        # An object that extends beyond the radius fades slowly, or the radius would show as a disc.
        start = np.interp(unboundedness, [0, 1], config.falloff_start_range).item()
        falloff = smoothstep((end - distance) / max(end - start, 1e-3)).astype(np.float16)
        bounds = matte.box.intersect(geometry.get_bounding_box(radius_px, box))
        return replace(matte, box=bounds, falloff=falloff)

    def _refine_by_color(
        self, crop: WorkingImage, embedding: KernelEmbedding, affinity: FloatArray, seeds: Array
    ) -> tuple[Array, FloatArray]:
        """Return the guide image for the matte, and the affinity refined by the image's colours."""
        if not self.use_color:
            return crop.gray, affinity
        config, rgb = self.config, self.image.read_rgb8(crop.box, crop.shape)
        # Colour similarity is not local, so geodesic distance must separate similar objects first.
        cost = embedding.compute_geodesic_distance(seeds) / config.half_geodesic_cost
        proximity = cv2.resize(1 / (1 + np.square(cost)), crop.shape[::-1])
        affinity = proximity * (affinity + config.proximity_affinity * proximity)
        return rgb, _weight_by_color_similarity(affinity, rgb, seeds, config)


def split_stroke(
    geometry: AnnotationGeometry, radius_px: float, config: MattingConfig
) -> Iterator[AnnotationGeometry]:
    """Resample `geometry` evenly and yield it in parts that each fit one crop."""
    arc_lengths = np.cumsum([0, *(math.dist(*segment) for segment in pairwise(geometry.points))])
    # With a fixed step, a stroke that is still being drawn keeps its earlier crops.
    step = max(radius_px / config.points_per_radius, arc_lengths[-1] / _MAX_STROKE_POINTS)
    stops = np.append(np.arange(0, arc_lengths[-1], step), arc_lengths[-1])
    if len(stops) <= config.points_per_crop:
        yield geometry
        return
    xs, ys = (
        np.interp(stops, arc_lengths, axis).tolist() for axis in np.transpose(geometry.points)
    )
    points = tuple(zip(xs, ys, strict=True))
    for start in range(0, len(stops) - 1, config.points_per_crop - 1):
        yield AnnotationGeometry(points[start : start + config.points_per_crop], geometry.width)


def _get_crop_side(geometry: AnnotationGeometry, radius_px: float, config: MattingConfig) -> int:
    """Return the working resolution in pixels. A stroke's crop is larger by its length."""
    diameter_px = 2 * config.context_radii * radius_px
    extent = 1 + (geometry.size_px - geometry.width) / diameter_px
    return round(float(np.clip(diameter_px / 2, *config.crop_side_range_px) * math.sqrt(extent)))


def _sample_prompts(
    crop: WorkingImage, geometry: AnnotationGeometry, negatives: Sequence[AnnotationGeometry]
) -> tuple[Array, Array]:
    """Return pixels (N, 2) of `crop`, and whether each belongs to `geometry`."""
    visible = [item for item in negatives if min(item.get_bounding_box(0, crop.box).shape) > 0]
    is_positive = np.arange(len(visible) + 1) == len(visible)
    pixels, indices = rasterize_geometries(
        [*visible, geometry], is_positive, crop.box, crop.shape, max_count=_MAX_PROMPT_POINTS
    )
    return pixels, is_positive[indices]


def _sample_negative_ring(distance: FloatArray, config: MattingConfig) -> Array:
    """Return pixels (N, 2) just beyond the radius, where the object has ended by definition."""
    ring = np.argwhere(abs(distance - config.negative_ring_radii) < 0.02)[:, ::-1]
    labels = np.zeros(len(ring), bool)
    return np.asarray(
        ring[subsample_labeled_points(ring, labels, spacing=24, max_count=_MAX_RING_POINTS)]
    )


def _compute_pixel_affinity(
    embedding: KernelEmbedding, pixels: Array, is_positive: Array, *, cluster: bool = False
) -> FloatArray:
    cell_affinity = embedding.compute_object_affinity(pixels, is_positive, cluster=cluster)
    return np.asarray(cv2.resize(cell_affinity, None, fx=2, fy=2), np.float32)


def _limit_to_connected(affinity: FloatArray, seeds: Array, distance: FloatArray) -> FloatArray:
    """Limit each pixel's affinity to that of the widest path from a seed, within the radius."""
    limit = np.full_like(affinity, _CONNECTIVITY_LEVELS[0])
    for level, next_level in pairwise([*_CONNECTIVITY_LEVELS, 1]):
        is_open = (affinity > level) & (distance < 1)
        labels: Array = cv2.connectedComponents(is_open.view(np.uint8))[1]
        has_seed = np.zeros(labels.max() + 1, bool)
        has_seed[labels[seeds[:, 1], seeds[:, 0]]] = True
        has_seed[0] = False
        limit[has_seed[labels]] = next_level
    return np.minimum(affinity, limit)


def _weight_by_color_similarity(
    affinity: FloatArray, rgb: Array, seeds: Array, config: MattingConfig
) -> FloatArray:
    """Lower the affinity where the colour differs from every seed's, and raise it elsewhere."""
    lab = linear_to_lab(srgb_samples_to_linear(cv2.blur(rgb, (2, 2))))
    chromaticity = lab[..., 1:] / (lab[..., :1] + 16).clip(30)  # nearly invariant to shading
    seed_colors = np.unique((chromaticity[seeds[:, 1], seeds[:, 0]] * 20).round() / 20, axis=0)
    min_distance = np.full(affinity.shape, np.inf, np.float32)
    for color in seed_colors:
        distance = np.hypot(*np.moveaxis(chromaticity - color, -1, 0))
        min_distance = np.minimum(min_distance, distance / (1 + 2.5 * np.hypot(*color)))
    low, high = config.chromaticity_range
    similarity = smoothstep((high - min_distance) / (high - low))
    # The rarer the colour outside the object, the more it outweighs a low affinity.
    gain = np.interp(similarity[affinity < 0.1].sum() / similarity.size, [0.15, 0.5], [4, 1])
    return np.asarray(similarity * (affinity * gain).clip(0, 1), np.float32)


def _compute_distance_map(crop: WorkingImage, geometry: AnnotationGeometry) -> FloatArray:
    """Return the distance (H, W) from each pixel of `crop` to `geometry`, in image pixels."""
    xs, ys = (axis.astype(np.float32) for axis in crop.box.get_cell_centers(crop.shape))
    return compute_polyline_distance(np.array(geometry.points), xs, ys[:, None])


def _compute_boundary_coverage(affinity: FloatArray, seeds: Array, distance: FloatArray) -> float:
    """Return the fraction of the ring just inside `distance` 1 that the object covers."""
    ring = (distance > 0.85) & (distance < 1)
    if not ring.any():
        return 0
    connected = _limit_to_connected(affinity, seeds, distance)
    return float((connected[ring] > _CONNECTIVITY_LEVELS[-1]).mean())
