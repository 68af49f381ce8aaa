"""The kernel engine: a network encodes the image once, and each edit solves a linear system."""

import math
from collections.abc import Iterator
from functools import cache, cached_property, partial

import cv2
import numpy as np

from chromist.color.contrast import normalize_contrast
from chromist.color.conversion import gray_to_lightness
from chromist.engines.base import (
    WORKING_SIDE_PX,
    Capabilities,
    Engine,
    Observations,
    WorkingImage,
    fit_shape_to_area,
)
from chromist.engines.config import EngineConfig
from chromist.engines.kernel.ab_bins import AB_BIN_CENTERS
from chromist.engines.kernel.automatic import AutomaticColorizer
from chromist.engines.kernel.gaussian_process import AB_UNIT, compute_loo_residuals
from chromist.engines.kernel.global_solver import GlobalSolver
from chromist.engines.kernel.hint_clustering import count_distinct_colors
from chromist.engines.kernel.network import FeatureMaps, KernelModel, get_object_embedding
from chromist.engines.kernel.posterior import Posterior, normalize_noise_variance
from chromist.geometry import Box, Shape, make_cell_centers
from chromist.models.archive import Model
from chromist.rendering.chroma_field import AffineChromaField
from chromist.utils.cache import LastValueCache
from chromist.utils.parallel import limit_blas_threads, parallel_map
from chromist.utils.typing import Array, FloatArray

_MAX_AREA_FACTOR = 8  # working area of a panorama, relative to that of an ordinary image
_BLOCK_SIDE_RANGE_CELLS = 8, 64
_VARIANCE_BATCH_SIZE, _PROBABILITY_BATCH_SIZE = 64, 2048  # points


def get_upsampled_shape(shape: Shape) -> Shape:
    """Return 1.5 times `shape` in multiples of 32, at which the network separates objects best."""
    return shape[0] * 3 // 64 * 32, shape[1] * 3 // 64 * 32


class KernelEngine(Engine):
    """The engine of a model whose card names "kernel"."""

    # The solve is cubic in the hint count, and each hint caches 128 KiB of kernel rows.
    capabilities = Capabilities(
        max_hint_count=2000,
        max_click_count=640,
        has_posterior=True,
        has_variants=True,
        local_engine=None,
    )

    def __init__(self, name: str, model: Model, config: EngineConfig) -> None:
        self.name, self.model, self._config = name, KernelModel(model), config

    def get_working_shape(self, box: Box) -> Shape:
        """About 256x256 pixels. A panorama gets more, up to its own pixel count."""
        aspect = max(box.shape) / min(box.shape)
        available = math.prod(box.shape) / WORKING_SIDE_PX**2
        area_factor = max(1, min(2 * aspect - 3, aspect, _MAX_AREA_FACTOR, available))
        return fit_shape_to_area(box, area_factor * WORKING_SIDE_PX**2)

    def encode_image(
        self, image: WorkingImage, *, skip_upsampling: bool = False
    ) -> "KernelEmbedding":
        """Run the encoder. `skip_upsampling` halves its cost, for jobs with many images."""
        return KernelEmbedding(self.model, self._config, image, skip_upsampling=skip_upsampling)

    def extract_features(self, gray: Array, grid_shape: Shape) -> tuple[FloatArray, FloatArray]:
        """Run the encoder without upsampling, and evaluate its head on a coarse grid only.

        Args:
            gray: (H, W) 8- or 16-bit sRGB gray, with sides that are multiples of 32.
            grid_shape: The grid on which to predict colours.

        Returns:
            The decoder's features (C, H / 4, W / 4), and the network's mean ab (2, *grid_shape).
        """
        normalized = normalize_contrast(gray_to_lightness(gray))
        image = WorkingImage(Box(0, 0, gray.shape[1], gray.shape[0]), gray)
        pixels = make_cell_centers(grid_shape) * np.divide(image.shape, grid_shape)[::-1] - 0.5
        size = 2 * grid_shape[1], 2 * grid_shape[0]
        maps, descriptors = self.model.encode_image(
            np.asarray(cv2.resize(normalized, size, interpolation=cv2.INTER_AREA)),
            normalized,
            _normalize_coordinates(image, pixels),
            partial(self.model.extract_patch_tokens, normalized),
        )
        return maps.coarse[0], descriptors[0, :, :2].T.reshape(2, *grid_shape)


class KernelEmbedding:
    """The network's output for one working image. Colours are solved on cells of 2x2 pixels.

    All `pixels` arguments are integer x, y (N, 2) in the working image.
    """

    def __init__(
        self,
        model: KernelModel,
        config: EngineConfig,
        image: WorkingImage,
        *,
        skip_upsampling: bool = False,
    ) -> None:
        self._model, self._config, self._image = model, config, image
        lightness = gray_to_lightness(image.gray)
        self._cell_lightness: Array = cv2.resize(
            lightness, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
        )
        self._cell_shape = self._cell_lightness.shape
        gray = normalize_contrast(lightness)
        input_shape = image.shape if skip_upsampling else get_upsampled_shape(image.shape)
        self._get_tokens = cache(partial(model.extract_patch_tokens, gray))
        self._maps, cell_descriptors = model.encode_image(
            gray,
            np.asarray(cv2.resize(gray, input_shape[::-1], interpolation=cv2.INTER_CUBIC)),
            _normalize_coordinates(image, make_cell_centers(self._cell_shape) * 2 - 0.5),
            self._get_tokens,
        )
        self._automatic_cache: LastValueCache[FloatArray] = LastValueCache()
        # A bound method would form a reference cycle that delays freeing the kernel rows.
        self._sample_descriptors = partial(_sample_descriptors, model, image, self._maps)
        self._solver = GlobalSolver(
            model, config.kernel, cell_descriptors, self._cell_shape, self._sample_descriptors
        )

    def is_likely_negative(self) -> bool:
        """Return whether the encoder's features indicate a negative; only DINOv2's can."""
        return False

    def solve_field(self, observations: Observations) -> AffineChromaField:
        """Return the chroma field over the working image's box."""
        with limit_blas_threads():
            planes = self._solve_cells(observations).reshape(2, *self._cell_shape)
        return AffineChromaField.from_ab(self._image.box, self._cell_lightness, planes)

    def solve_blockwise(self, observations: Observations, cell_box: Box) -> FloatArray:
        """Return ab (2, H, W) of the cells in `cell_box`, in time linear in the hint count.

        Each block of cells is solved from its nearest hints only.
        """
        model, config = self._model, self._config.kernel
        descriptors = self._sample_descriptors(observations.pixels)
        descriptors[0, :, 2] += normalize_noise_variance(observations.noise_variance)
        features = model.build_kernel_features(descriptors)
        network_mean = self._solver.network_mean.reshape(2, *self._cell_shape)
        cell_features = self._solver.cell_features.reshape(*features.shape[:3], *self._cell_shape)
        hint_xy, ab = observations.pixels / 2, network_mean.copy()

        def solve_block(block: Box) -> None:
            gaps = np.maximum(np.maximum(block[:2] - hint_xy, hint_xy - block[2:]), 0)
            nearest = np.square(gaps).sum(axis=1).argsort(kind="stable")[: config.neighbor_count]
            hint_features, hint_ab = features.take(nearest, axis=-1), observations.ab[nearest]
            posterior = Posterior.from_hints(
                model, config, descriptors[:, nearest], hint_features, hint_ab
            )
            covariance, affinity = model.compute_kernel(
                hint_features, cell_features[..., *block.slices].reshape(*features.shape[:3], -1)
            )
            prior_mean = network_mean[:, *block.slices].reshape(2, -1)
            update = posterior.weights[:, ::2] @ covariance + posterior.weights[:, 1::2] @ affinity
            update += posterior.gain / AB_UNIT * prior_mean
            ab[:, *block.slices] = (prior_mean + AB_UNIT * update).reshape(2, *block.shape)

        with limit_blas_threads():
            parallel_map(solve_block, _split_blocks(cell_box, hint_xy, config.max_hints_per_block))
        return ab[:, *cell_box.slices]

    def compute_object_affinity(
        self, pixels: Array, is_positive: Array, *, cluster: bool
    ) -> FloatArray:
        """Return how much each cell (H, W) belongs to the object at the positive pixels, in 0..1.

        This is the solver's impulse response: the fraction of a colour offset that reaches a cell.

        Args:
            pixels: (N, 2) distinct prompt points.
            is_positive: (N,) booleans; the other points are outside the object.
            cluster: Whether adjacent points act as one stroke.
        """
        impulse_ab = np.array(self._config.kernel.impulse_ab, np.float32)
        ab = self._get_network_mean(pixels) + is_positive[:, None] * impulse_ab
        mean, labels = self._solver.network_mean, is_positive if cluster else None
        response = self._solver.solve_cells(
            Observations(pixels, ab), mean, fit_gain=False, labels=labels
        )
        fraction = (impulse_ab / (impulse_ab @ impulse_ab)) @ (response - mean)
        return np.asarray(fraction.clip(0, 1).reshape(self._cell_shape))

    def compute_affinity_maps(self, pixels: Array) -> FloatArray:
        """Return the network's object affinity (N, H, W) of `pixels` to each cell, in (0, 1]."""
        features = self._model.build_kernel_features(self._sample_descriptors(pixels))
        _, affinity = self._model.compute_kernel(features, self._solver.cell_features)
        return affinity.reshape(-1, *self._cell_shape)

    def compute_geodesic_distance(self, pixels: Array) -> FloatArray:
        """Return the geodesic cost (H, W) from the nearest of `pixels` to each cell."""
        return self._solver.compute_geodesic_distance(self._solver.get_cell_indices(pixels))

    def compute_covariance(
        self, pixels: Array, other_pixels: Array
    ) -> tuple[FloatArray, FloatArray]:
        """Return the prior covariance (N, P) and the noise variance (N,), in AB_UNIT squared."""
        descriptors = self._sample_descriptors(pixels)
        covariance, _ = self._model.compute_kernel(
            self._model.build_kernel_features(descriptors),
            self._model.build_kernel_features(self._sample_descriptors(other_pixels)),
        )
        return covariance, descriptors[0, :, 2]

    def compute_variance(self, pixels: Array) -> FloatArray:
        """Return the prior variance (N,), the diagonal of `compute_covariance`."""
        features = self._model.build_kernel_features(self._sample_descriptors(pixels))
        batches = np.array_split(features, math.ceil(len(pixels) / _VARIANCE_BATCH_SIZE), axis=-1)
        return np.concatenate(
            [self._model.compute_kernel(batch, batch)[0].diagonal() for batch in batches]
        )

    def compute_loo_residuals(self, observations: Observations) -> tuple[FloatArray, FloatArray]:
        """Predict each hint from the others and the network's mean.

        Returns:
            The leave-one-out error (N, 2) in ab, and its variance (N,) in ab squared.
        """
        descriptors = self._sample_descriptors(observations.pixels)
        features = self._model.build_kernel_features(descriptors)
        covariance, _ = self._model.compute_kernel(features, features)
        noise = descriptors[0, :, 2] + normalize_noise_variance(observations.noise_variance)
        with limit_blas_threads():
            precision = np.linalg.inv(covariance.astype(np.float64) + np.diag(noise))
        error, variance = compute_loo_residuals(precision, observations.ab - descriptors[0, :, :2])
        return error.astype(np.float32), (AB_UNIT**2 * variance[:, 0]).astype(np.float32)

    def get_decoder_features(self) -> FloatArray:
        """Return the decoder's features (C, H, W), at a quarter of the encoder's resolution."""
        return np.asarray(self._maps.coarse[0])

    def predict_color_probabilities(self, pixels: Array) -> FloatArray:
        """Return each pixel's distribution (N, bins) over `AB_BIN_CENTERS`."""
        grid, _ = _normalize_coordinates(self._image, pixels)
        return self._model.predict_color_probabilities(self._maps, grid)

    def predict_mean_colors(self, pixels: Array) -> FloatArray:
        """Return the network's mean ab (N, 2) at `pixels`."""
        return self._sample_descriptors(pixels)[0, :, :2]

    def _solve_cells(self, observations: Observations) -> FloatArray:
        """Return ab (2, cells).

        Hints correct the network's mean, which has the lowest error. Objects without a hint then
        get their automatic colour, until the hints are so many that they describe the whole image.
        """
        config, weight = self._config.kernel, observations.automatic_weight
        if weight is None:
            fade_range, colors = config.automatic_fade_range, observations.colors
            count = len(observations.pixels)
            if colors is not None and count > fade_range[0]:
                count = count_distinct_colors(
                    colors, config.clustering.color_tolerance, fade_range[1]
                )
            weight = np.interp(count, fade_range, [1, 0]).item()
        if not weight:
            return self._solver.solve_cells(observations)
        offset = self._get_automatic_colors(observations.variant) - self._solver.network_mean
        return self._solver.solve_cells(observations, unhinted_offset=weight * offset)

    def _get_automatic_colors(self, variant: int) -> FloatArray:
        """Return ab (2, cells) without any hint."""
        if not self._config.kernel.use_automatic_color:
            return self._solver.network_mean
        return self._automatic_cache.get_or_compute(
            variant, lambda: np.ascontiguousarray(self._colorizer.compute_colors(variant).T)
        )

    @cached_property
    def _colorizer(self) -> AutomaticColorizer:
        embedding, config = get_object_embedding(self._solver.cell_features), self._config.kernel
        return AutomaticColorizer(
            embedding, self._cell_lightness, *self._predict_cell_colors(), config.automatic
        )

    def _predict_cell_colors(self) -> tuple[FloatArray, FloatArray]:
        """Return each cell's mean ab (cells, 2) and distribution (cells, bins)."""
        centers = make_cell_centers(self._cell_shape) * 2 - 0.5
        probabilities = np.empty((len(centers), len(AB_BIN_CENTERS)), np.float32)

        def predict_batch(start: int) -> None:
            batch = slice(start, start + _PROBABILITY_BATCH_SIZE)
            probabilities[batch] = self.predict_color_probabilities(centers[batch])

        parallel_map(predict_batch, range(0, len(centers), _PROBABILITY_BATCH_SIZE))
        return self._solver.network_mean.T.copy(), probabilities

    def _get_network_mean(self, pixels: Array) -> FloatArray:
        return self._solver.network_mean[:, self._solver.get_cell_indices(pixels)].T


def _sample_descriptors(
    model: KernelModel, image: WorkingImage, maps: FeatureMaps, pixels: Array
) -> FloatArray:
    return model.sample_descriptors(maps, *_normalize_coordinates(image, pixels))


def _normalize_coordinates(image: WorkingImage, pixels: Array) -> tuple[FloatArray, FloatArray]:
    """Convert pixels (N, 2) to the `grid` and `positions` of `KernelModel.sample_descriptors`."""
    grid = ((2 * pixels[None] + 1) / image.shape[::-1] - 1).astype(np.float32)
    aspect = math.sqrt(image.box.width / image.box.height)
    # Positions are in units of an ordinary working image; a larger one spans several.
    extent = max(1, 0.9 * math.sqrt(image.gray.size) / WORKING_SIDE_PX)
    return grid, grid * np.array([extent * aspect / 2, extent / 2 / aspect], np.float32)


def _split_blocks(box: Box, hint_xy: FloatArray, max_hint_count: int) -> Iterator[Box]:
    """Bisect `box` of cells until each block holds at most `max_hint_count` of `hint_xy`."""
    inside_xy = hint_xy[((hint_xy >= box[:2]) & (hint_xy < box[2:])).all(axis=1)]
    min_side, max_side = _BLOCK_SIDE_RANGE_CELLS
    if max(box.shape) <= (max_side if len(inside_xy) <= max_hint_count else min_side):
        yield box
        return
    left, top, right, bottom = box
    x, y = (left + right) // 2, (top + bottom) // 2
    if box.width > box.height:
        halves = Box(left, top, x, bottom), Box(x, top, right, bottom)
    else:
        halves = Box(left, top, right, y), Box(left, y, right, bottom)
    for half in halves:
        yield from _split_blocks(half, inside_xy, max_hint_count)
