"""Softmax colour transfer between images, by the similarity of their features."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from chromist.color.contrast import normalize_contrast
from chromist.color.conversion import linear_to_lab, srgb_samples_to_linear
from chromist.engines.config import ReferenceConfig
from chromist.engines.kernel.network import KernelModel
from chromist.guides.references import Reference
from chromist.models.dinov2_weights import EMBEDDING_DIM, TOKEN_GRID_SIZE
from chromist.utils.typing import Array, FloatArray

_COLOR_GRID_SIZE = 3 * TOKEN_GRID_SIZE  # a reference's colours are finer than its features
_RELEVANT_TOKEN_COUNT = 16  # of 256; one shared object makes a reference relevant


def softmax(logits: FloatArray) -> FloatArray:
    """Return the softmax of each row of `logits` (N, M)."""
    weights = logits - logits.max(axis=1, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(weights)


def transfer_colors(
    similarity: FloatArray,
    penalty: FloatArray,
    source_ab: FloatArray,
    *,
    inverse_temperature: float,
    similarity_range: tuple[float, float],
) -> tuple[FloatArray, FloatArray]:
    """Average source colours with the weights softmax(inverse_temperature similarity - penalty).

    Args:
        similarity: (N, M) cosine similarity of N targets to M sources.
        penalty: (N, M) in logits.
        source_ab: (M, 2) colours.
        inverse_temperature: Logits per unit of similarity.
        similarity_range: The weighted mean similarities at which the confidence is 0 and 1.

    Returns:
        Each target's ab (N, 2) and its confidence (N,) in 0..1.
    """
    weights = softmax(inverse_temperature * similarity - penalty)
    low, high = similarity_range
    confidence = (np.einsum("ij,ij->i", weights, similarity) - low) / (high - low)
    return weights @ source_ab, confidence.clip(0, 1)


@dataclass(frozen=True, eq=False)
class ReferenceFeatures:
    """A reference's unit `features` (256, 384), and its colours on a grid three times as fine.

    `opaque` (48 * 48,) selects the M cells that have a `gray` (M,) in 0..1 and an `ab` (M, 2).
    """

    features: FloatArray
    gray: Array
    ab: Array
    opaque: Array

    @classmethod
    def from_reference(cls, model: KernelModel, reference: Reference) -> "ReferenceFeatures":
        """Encode the reference's lightness, so that its features compare with a gray image's."""
        lab = linear_to_lab(srgb_samples_to_linear(reference.rgb))
        gray = normalize_contrast(lab[..., 0])
        alpha = reference.opaque[..., None].astype(np.float32)
        premultiplied = np.dstack([gray, lab[..., 1:], np.ones_like(gray)]) * alpha
        cells = cv2.resize(premultiplied, (_COLOR_GRID_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        cells = cells.reshape(-1, 4)
        opaque = cells[:, 3] >= cells[:, 3].max() / 2
        means = cells[opaque, :3] / cells[opaque, 3:]
        features = normalize_tokens(model.extract_patch_tokens(gray))
        return cls(features, means[:, 0], means[:, 1:], opaque)


def compute_relevance(tokens: FloatArray, source: ReferenceFeatures) -> float:
    """Return the mean cosine of the best matches between `tokens` (1, 384, 16, 16) and `source`."""
    similarity = (normalize_tokens(tokens) @ source.features.T).max(axis=1)
    return float(np.sort(similarity)[-_RELEVANT_TOKEN_COUNT:].mean())


def match_reference_colors(
    tokens: FloatArray,
    gray: FloatArray,
    sources: Sequence[ReferenceFeatures],
    config: ReferenceConfig,
) -> tuple[FloatArray, FloatArray]:
    """Transfer colours from references to each token of an image.

    Args:
        tokens: (1, 384, 16, 16) DINOv2 tokens of the image.
        gray: (256,) the image's normalized gray at each token, in 0..1.
        sources: One or more references.
        config: The constants.

    Returns:
        ab (256, 2), and a confidence (256,) that is 0 where the references lack the object.
    """
    features, size = normalize_tokens(tokens), TOKEN_GRID_SIZE
    bilinear = cv2.resize(np.eye(size, dtype=np.float32), (_COLOR_GRID_SIZE, size))
    similarities = []
    for source in sources:
        upsampled = bilinear.T @ (features @ source.features.T).reshape(-1, size, size) @ bilinear
        similarities.append(upsampled.reshape(len(features), -1)[:, source.opaque])
    source_gray = np.concatenate([source.gray for source in sources])
    return transfer_colors(
        np.hstack(similarities),
        abs(gray[:, None] - source_gray) / config.gray_scale,
        np.concatenate([source.ab for source in sources]),
        inverse_temperature=config.inverse_temperature,
        similarity_range=config.similarity_range,
    )


def normalize_tokens(tokens: FloatArray) -> FloatArray:
    """Convert DINOv2's `tokens` (1, 384, 16, 16) to unit rows (256, 384)."""
    rows = tokens.reshape(EMBEDDING_DIM, -1).T
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
