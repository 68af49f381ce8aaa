"""Uncertainty, suggested hint points and suggested colours, from the Gaussian process."""

import math
from typing import NamedTuple

import numpy as np

from chromist.engines.kernel.ab_bins import AB_BIN_CENTERS
from chromist.engines.kernel.engine import KernelEmbedding
from chromist.engines.kernel.gaussian_process import AB_UNIT
from chromist.geometry import make_grid_pixels
from chromist.solver.config import SuggestionConfig
from chromist.utils.typing import Array, FloatArray

_UNCERTAINTY_STRIDE_PX = 4


class PosteriorContext(NamedTuple):
    """The hints that already exist, on the working image of `embedding`.

    Attributes:
        embedding: The embedding of the whole image.
        hint_pixels: (N, 2) integer x, y of the hints.
        excluded_mask: (H, W) booleans, true where a layer would hide a new hint.
    """

    embedding: KernelEmbedding
    hint_pixels: Array
    excluded_mask: Array


def compute_uncertainty(context: PosteriorContext) -> FloatArray:
    """Return the posterior standard deviation (H / 4, W / 4), in ab."""
    shape = context.excluded_mask.shape
    rows, columns = (side // _UNCERTAINTY_STRIDE_PX for side in shape)
    pixels = make_grid_pixels(shape, rows, columns)
    variance = context.embedding.compute_variance(pixels)
    if len(context.hint_pixels):
        variance = variance - np.square(_compute_explained_factor(context, pixels)).sum(axis=0)
    variance[context.excluded_mask[*pixels.T[::-1]]] = 0
    return np.asarray(AB_UNIT * np.sqrt(variance.clip(0)), np.float32).reshape(rows, columns)


def select_hint_points(context: PosteriorContext, count: int, config: SuggestionConfig) -> Array:
    """Greedily select up to `count` pixels (x, y) whose hints would most reduce total variance."""
    shape = context.excluded_mask.shape
    stride = math.sqrt(math.prod(shape) / max(config.candidate_count, 2 * count))
    pixels = make_grid_pixels(shape, *(math.ceil(side / stride) for side in shape))
    pixels = pixels[~context.excluded_mask[*pixels.T[::-1]]]
    if not (count := min(count, len(pixels))):
        return np.empty((0, 2), np.intp)
    covariance, noise_variance = context.embedding.compute_covariance(pixels, pixels)
    if len(context.hint_pixels):
        explained = _compute_explained_factor(context, pixels)
        covariance -= explained.T @ explained
    squared_norms = np.einsum("ij,ij->j", covariance, covariance).astype(np.float64)
    variance = covariance.diagonal().astype(np.float64)
    factors = np.zeros((count, len(pixels)), np.float32)
    indices: list[int] = []
    for step in range(count):
        # A hint at p subtracts f f^T from the covariance C, where f = C[p] / sqrt(C[p, p] + noise).
        scores = squared_norms / (variance + noise_variance)
        scores[indices] = -np.inf
        indices.append(best := int(scores.argmax()))
        previous = factors[:step]
        factor = covariance[best] - previous[:, best] @ previous
        factor /= np.sqrt(max(variance[best], 0) + noise_variance[best])
        product = covariance @ factor - (previous @ factor) @ previous
        squared_norms -= factor * (2 * product - factor * (factor @ factor))
        variance -= factor * factor
        factors[step] = factor
    return np.asarray(pixels[indices])


def find_color_modes(
    probabilities: FloatArray, current_ab: FloatArray, count: int, config: SuggestionConfig
) -> FloatArray:
    """Return up to `count` distinct ab: `current_ab` (2,), then modes of `probabilities`."""
    modes, min_distance = [current_ab], config.min_color_distance_ab
    bin_distances = np.linalg.norm(AB_BIN_CENTERS[:, None] - AB_BIN_CENTERS, axis=-1)
    smoothing = np.exp(-np.square(bin_distances / min_distance))
    # A difference is less visible between saturated colours.
    thresholds = min_distance * (1 + np.linalg.norm(AB_BIN_CENTERS, axis=1) / 60)
    while len(modes) < count:
        distances = np.linalg.norm(AB_BIN_CENTERS[:, None] - np.array(modes), axis=-1).min(axis=1)
        if not (is_distinct := distances > thresholds).any():
            break
        density = smoothing @ (probabilities.astype(np.float64) * is_distinct)
        modes.append(AB_BIN_CENTERS[np.where(is_distinct, density, -1).argmax()])
    return np.array(modes, np.float32)


def _compute_explained_factor(context: PosteriorContext, pixels: Array) -> FloatArray:
    """Return E (N, P) such that the hints subtract E^T E from the covariance of `pixels`."""
    embedding, hint_pixels, _ = context
    covariance, noise_variance = embedding.compute_covariance(hint_pixels, hint_pixels)
    eigenvalues, eigenvectors = np.linalg.eigh(
        covariance.astype(np.float64) + np.diag(noise_variance)
    )
    whitening = (eigenvectors / np.sqrt(eigenvalues.clip(noise_variance.min()))).T
    cross_covariance, _ = embedding.compute_covariance(hint_pixels, pixels)
    return np.asarray(whitening.astype(np.float32) @ cross_covariance)
