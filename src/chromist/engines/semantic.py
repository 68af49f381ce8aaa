"""The semantic engine: the kernel engine with DINOv2 features, which also match references."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from chromist.color.contrast import normalize_contrast
from chromist.color.conversion import gray_to_lightness
from chromist.engines.base import WORKING_SIDE_PX, Observations, WorkingImage, get_references_key
from chromist.engines.feature_matching import (
    ReferenceFeatures,
    compute_relevance,
    match_reference_colors,
)
from chromist.engines.kernel.automatic import apply_soft_threshold, compute_skin_probability
from chromist.engines.kernel.engine import KernelEmbedding, KernelEngine
from chromist.engines.kernel.skin_windows import compute_window_weight, select_skin_windows
from chromist.engines.negative_probe import detect_negative
from chromist.geometry import make_cell_centers
from chromist.guides.references import Reference
from chromist.models.dinov2_weights import TOKEN_GRID_SIZE
from chromist.utils.cache import LastValueCache
from chromist.utils.typing import Array, FloatArray

_MIN_ZOOM = 1.5  # image pixels per working pixel, below which a crop shows nothing new


class SemanticEngine(KernelEngine):
    """The engine of a model whose card names "semantic"."""

    # Its encoder is too slow to run on a crop for each local hint.
    capabilities = replace(
        KernelEngine.capabilities,
        accepts_references=True,
        segments_objects=True,
        local_engine="kernel",
    )

    def encode_image(
        self, image: WorkingImage, *, skip_upsampling: bool = False
    ) -> "SemanticEmbedding":
        """Run the encoder. `skip_upsampling` halves its cost, for jobs with many images."""
        return SemanticEmbedding(self.model, self._config, image, skip_upsampling=skip_upsampling)


class SemanticEmbedding(KernelEmbedding):
    """References replace the prior mean, so hints override them as they do automatic colours."""

    @cached_property
    def _transfer_cache(self) -> LastValueCache[tuple[FloatArray, FloatArray] | None]:
        return LastValueCache()

    def is_likely_negative(self) -> bool:
        """Return whether DINOv2's tokens indicate a negative."""

        def get_inverse_tokens() -> FloatArray:
            lightness = gray_to_lightness(np.invert(self._image.gray))
            return self._model.extract_patch_tokens(normalize_contrast(lightness))

        return detect_negative(self._get_tokens(), get_inverse_tokens)

    def _solve_cells(self, observations: Observations) -> FloatArray:
        references = observations.references
        transfer = references and self._transfer_cache.get_or_compute(
            get_references_key(references), lambda: self._transfer_reference_colors(references)
        )
        if not transfer:
            return super()._solve_cells(observations)
        ab, weight = transfer
        fallback_ab = self._solver.network_mean
        if observations.automatic_weight != 0:
            fallback_ab = self._get_automatic_colors(observations.variant)
        return self._solver.solve_cells(observations, fallback_ab + weight * (ab - fallback_ab))

    def _predict_cell_colors(self) -> tuple[FloatArray, FloatArray]:
        """Predict skin again in crops round small people, if the image has the detail."""
        mean_ab, probabilities = super()._predict_cell_colors()
        image, shape, config = self._image, self._cell_shape, self._config.kernel.automatic
        if image.source is None or image.box.width < _MIN_ZOOM * image.shape[1]:
            return mean_ab, probabilities
        skin_probability = compute_skin_probability(probabilities).reshape(shape)
        for window in select_skin_windows(skin_probability, config):
            box, crop_shape = image.box.cells_to_pixels(window, shape), (WORKING_SIDE_PX,) * 2
            crop = KernelEmbedding(
                self._model,
                self._config,
                WorkingImage(box, image.source.read_gray(box, crop_shape)),
            )
            pixels = make_cell_centers(window.shape) * WORKING_SIDE_PX / window.width - 0.5
            crop_probabilities = crop.predict_color_probabilities(pixels)
            cells = np.arange(len(mean_ab)).reshape(shape)[window.slices].ravel()
            # A crop lacks context, so it counts only where it finds skin.
            is_skin = apply_soft_threshold(
                compute_skin_probability(crop_probabilities), config.skin_range
            )
            weight = (is_skin * compute_window_weight(window, shape).ravel())[:, None]
            probabilities[cells] += weight * (crop_probabilities - probabilities[cells])
            mean_ab[cells] += weight * (crop.predict_mean_colors(pixels) - mean_ab[cells])
        return mean_ab, probabilities

    def _transfer_reference_colors(
        self, references: Sequence[Reference]
    ) -> tuple[FloatArray, FloatArray] | None:
        """Return ab (2, cells) and its weight (cells,) in 0..1; None if no reference is relevant.

        The colours are regressed from one noisy hint at the centre of each token.
        """
        config, tokens = self._config.reference, self._get_tokens()
        sources = [ReferenceFeatures.from_reference(self._model, item) for item in references]
        relevance = np.array([compute_relevance(tokens, source) for source in sources])
        relevance = apply_soft_threshold(relevance, config.relevance_range)
        if not (sources := list(compress(sources, relevance))):
            return None
        centers = make_cell_centers((TOKEN_GRID_SIZE,) * 2) / TOKEN_GRID_SIZE
        pixels = (centers * self._image.shape[::-1]).astype(np.intp)
        token_gray = cv2.blur(self._maps.gray[0, 0], (3, 3))[*pixels.T[::-1]]
        ab, confidence = match_reference_colors(tokens, token_gray, sources, config)
        network_mean = self._get_network_mean(pixels)
        ab = network_mean + confidence[:, None] * (ab - network_mean)
        cell_ab = self._solver.solve_cells(
            Observations(pixels, ab, noise_variance=config.noise_variance)
        )
        segments = self._colorizer.segments.sharpen_weights()
        confidence_map: Array = cv2.resize(
            confidence.reshape(TOKEN_GRID_SIZE, -1), self._cell_shape[::-1]
        )
        segment_confidence = segments.average_cells(confidence_map.reshape(-1, 1))
        weight = apply_soft_threshold(segment_confidence, config.segment_confidence_range)
        return (
            segments.replace_outliers(cell_ab.T, config.outlier_distance_ab).T,
            segments.expand_to_cells(weight * relevance.max())[:, 0],
        )
