"""Coarse-to-fine solve for more hints than one working image can resolve.

Each level refines the previous one: the whole image, then tiles at a higher resolution, then local
affine models of the residual. The first two have a bounded cost, and the last is linear.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, product

import cv2
import numpy as np

from chromist.color.conversion import gray_to_lightness
from chromist.engines.base import (
    SIDE_MULTIPLE_PX,
    WORKING_SIDE_PX,
    Engine,
    Observations,
    WorkingImage,
)
from chromist.engines.kernel.engine import KernelEngine
from chromist.geometry import Box, Shape
from chromist.rendering.chroma_field import AffineChromaField
from chromist.rendering.guided_filter import fit_affine
from chromist.solver.cache import EmbeddingCache
from chromist.solver.color_samples import ColorSamples
from chromist.solver.config import DenseConfig
from chromist.utils.typing import Array, FloatArray

_MAX_TILE_SIDE_PX, _TILE_MARGIN_PX = 1.15 * 512, 32
_MAX_SIDE_BLOCKS = 512
_MAX_PYRAMID_CELLS = 2**21


def solve_dense_field(
    samples: ColorSamples,
    embeddings: EmbeddingCache,
    engine: Engine,
    context: Observations,
    config: DenseConfig,
) -> AffineChromaField:
    """Return the chroma field of the whole image.

    Args:
        samples: One or more colour samples.
        embeddings: The image and its embeddings.
        engine: Solves the first level. Its local engine solves the tiles.
        context: Observations without hints, which hold the references.
        config: The constants and level switches.
    """
    image, box = embeddings.image, embeddings.image.box
    noise_variance = samples.estimate_noise_variance()

    def solve_overview() -> AffineChromaField:
        working_image, embedding = embeddings.encode_image(engine)
        spacing_px = math.sqrt(working_image.gray.size / config.overview_hint_count)
        hints = subsample_on_grid(samples, box, working_image.shape, spacing_px)
        return embedding.solve_field(
            replace(
                context,
                pixels=hints.pixels,
                ab=hints.ab,
                noise_variance=noise_variance,
                automatic_weight=0,
            )
        )

    shape = _get_tiled_shape(box, len(samples.xy), config)
    # Where samples leave no gaps, as in a colour frame, tiles add nothing.
    gap_px = max(4, 1.01 * samples.pitch_px * shape[1] / box.width)
    coverage = len(subsample_on_grid(samples, box, shape, gap_px).ab) * gap_px**2 / math.prod(shape)
    if (
        config.use_tiles
        and len(samples.xy) > config.overview_hint_count
        and coverage < config.max_coverage
    ):
        is_sparse = len(samples.xy) * config.hint_spacing_px**2 < math.prod(shape)
        hints = subsample_on_grid(samples, box, shape, 1 if is_sparse else config.hint_spacing_px)
        field = refine_tiles(
            embeddings.get_local_engine(engine),
            WorkingImage(box, image.read_gray(box, shape)),
            replace(hints, noise_variance=noise_variance),
            solve_overview,
            config,
        )
    else:
        field = solve_overview()
    return fit_residual_pyramid(samples, field, config) if config.use_residual_pyramid else field


def subsample_on_grid(
    samples: ColorSamples, box: Box, shape: Shape, spacing_px: float
) -> Observations:
    """Keep the last sample in each square of `spacing_px` on a grid of `shape` over `box`."""
    pixels = (box.to_grid_coordinates(samples.xy, shape) + 0.5).astype(np.intp)
    np.clip(pixels, 0, np.subtract(shape[::-1], 1), out=pixels)
    squares = (pixels / spacing_px).astype(np.intp)
    column_count = int(shape[1] / spacing_px) + 1
    last_indices = np.full((int(shape[0] / spacing_px) + 1) * column_count, -1)
    last_indices[squares[:, 1] * column_count + squares[:, 0]] = np.arange(len(pixels))
    indices = np.sort(last_indices[last_indices >= 0])
    return Observations(pixels[indices], samples.ab[indices])


def refine_tiles(
    engine: KernelEngine,
    image: WorkingImage,
    hints: Observations,
    solve_overview: Callable[[], AffineChromaField],
    config: DenseConfig,
) -> AffineChromaField:
    """Solve a large working `image` tile by tile. Far from `hints`, the overview is kept."""
    lightness: Array = cv2.resize(
        gray_to_lightness(image.gray), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    )
    grid_box = Box(0, 0, *image.shape[::-1])
    skip_upsampling = image.gray.size > config.max_upsampled_area_px
    is_unhinted = np.ones(lightness.shape, np.uint8)
    is_unhinted[*(hints.pixels.T[::-1] // 2)] = 0
    distance = cv2.distanceTransform(is_unhinted, cv2.DIST_L2, 3)
    confidence = (2 - distance * (2 / config.hint_range_px)).clip(0, 1)
    if confidence.mean() > 0.99 and confidence.min() > 0:  # the overview would not show
        ab, confidence = np.zeros((2, *lightness.shape), np.float32), np.ones_like(confidence)
    else:
        ab = solve_overview().evaluate_grid(lightness, *image.box.get_cell_centers(lightness.shape))
    for (top, bottom), (left, right) in product(*map(_split_side, image.shape)):
        core = Box(left, top, right, bottom)
        tile = core.expand(_TILE_MARGIN_PX, bounds=grid_box)
        inside = np.flatnonzero(((hints.pixels >= tile[:2]) & (hints.pixels < tile[2:])).all(1))
        if len(inside):
            tile_cells, core_cells = (Box(*(edge // 2 for edge in box)) for box in (tile, core))
            embedding = engine.encode_image(
                WorkingImage(tile, image.gray[tile.slices]), skip_upsampling=skip_upsampling
            )
            tile_ab = embedding.solve_blockwise(
                replace(hints, pixels=hints.pixels[inside] - tile[:2], ab=hints.ab[inside]),
                core_cells.translate(-tile_cells.left, -tile_cells.top),
            )
            core_ab = ab[:, *core_cells.slices]
            core_ab += (tile_ab - core_ab) * confidence[core_cells.slices]
    return AffineChromaField.from_ab(image.box, lightness, ab)


def fit_residual_pyramid(
    samples: ColorSamples, field: AffineChromaField, config: DenseConfig
) -> AffineChromaField:
    """Add local affine models of the samples' residuals to `field`, on successively finer grids.

    Each grid is weighted by two-fold cross-validation, which rejects noise of unknown variance.
    """
    box, area = field.box, math.prod(field.box.shape)
    folds = np.random.default_rng(0).integers(2, size=len(samples.xy))
    finest_scale = math.sqrt(min(len(samples.xy), _MAX_PYRAMID_CELLS, area) / area)
    predicted = field.evaluate_points(samples.xy, samples.lightness)
    residuals = np.ascontiguousarray((samples.ab - predicted).T)
    correction = AffineChromaField.create_neutral(box)
    for scale in finest_scale / np.array([8, 4, 2, 1]):
        rows, columns = (max(1, round(side * scale)) for side in box.shape)
        level = _fit_residual_level(samples, residuals, folds, box, (rows, columns), config)
        residuals -= level.evaluate_points(samples.xy, samples.lightness).T
        correction = level + correction.resize_grid((rows, columns))
    rows, columns = np.maximum(correction.coefficients.shape, field.coefficients.shape)[1:].tolist()
    return field.resize_grid((rows, columns)) + correction.resize_grid((rows, columns))


def _fit_residual_level(
    samples: ColorSamples,
    residuals: FloatArray,
    folds: Array,
    box: Box,
    shape: Shape,
    config: DenseConfig,
) -> AffineChromaField:
    """Fit `residuals` (2, N) on a grid of `shape`, scaled by how well the `folds` (N,) agree."""
    xs, ys = (box.to_grid_coordinates(samples.xy, shape) + 0.5).astype(np.intp).T
    cell_count = math.prod(shape)
    cells = ys.clip(0, shape[0] - 1) * shape[1] + xs.clip(0, shape[1] - 1)
    centered, bins = samples.lightness - 50, cells + cell_count * folds
    moments = np.array(
        [
            [cv2.GaussianBlur(fold, (3, 3), 0) for fold in plane.reshape(2, *shape)]
            for values in (None, centered, centered * centered, *residuals, *(residuals * centered))
            for plane in [np.bincount(bins, values, 2 * cell_count).astype(np.float32)]
        ]
    )
    fold_coefficients = _fit_coefficients(moments, config).reshape(4, -1)
    held_out = fold_coefficients.take(cells + cell_count * (1 - folds), axis=1)
    predicted = held_out[:2] * samples.lightness + held_out[2:]
    energy = max(float(np.vdot(predicted, predicted)), 1e-9)
    reliability = max(0.0, float(np.vdot(predicted, residuals)) / energy)
    # Spearman-Brown: all samples together have half the noise variance of one fold.
    weight = min(1, 2 * reliability / (1 + reliability))
    return AffineChromaField(box, _fit_coefficients(moments.sum(axis=1), config) * weight)


def _fit_coefficients(moments: FloatArray, config: DenseConfig) -> FloatArray:
    """Fit coefficients (4, ...) to sums (7, ...) of 1, l, l^2, ab and ab l; l = L* - 50."""
    count = moments[0] + 1e-9
    means, shrinkage = moments / count, count / (count + config.prior_sample_count)
    regularization = config.lightness_regularization / shrinkage
    slopes, offsets = fit_affine(means[1], means[2], means[3:5], means[5:], regularization)
    return np.concatenate([slopes, offsets - 50 * slopes - (1 - shrinkage) * means[3:5]])


def _get_tiled_shape(box: Box, sample_count: int, config: DenseConfig) -> Shape:
    area = math.prod(box.shape)
    tiled_area = np.interp(sample_count, config.tiled_hint_counts, config.tiled_areas_px)
    target_area = min(float(tiled_area), area)
    scale = math.sqrt(max(WORKING_SIDE_PX**2, target_area) / area) / SIDE_MULTIPLE_PX
    rows, columns = (min(max(2, round(side * scale)), _MAX_SIDE_BLOCKS) for side in box.shape)
    return rows * SIDE_MULTIPLE_PX, columns * SIDE_MULTIPLE_PX


def _split_side(length_px: int) -> list[tuple[int, int]]:
    tile_count = math.ceil(length_px / _MAX_TILE_SIDE_PX)
    edges = np.linspace(0, length_px // SIDE_MULTIPLE_PX, tile_count + 1).round().astype(int)
    return list(pairwise((edges * SIDE_MULTIPLE_PX).tolist()))
