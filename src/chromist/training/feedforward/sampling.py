"""Training batches for the feed-forward networks: crops with hints at random pixels."""

from dataclasses import dataclass

import numpy as np

from chromist.color.contrast import normalize_contrast
from chromist.color.conversion import linear_to_lab, srgb_samples_to_linear
from chromist.engines.feedforward_input import (
    MAX_HINT_FRACTION,
    TILE_PX,
    build_histogram_hint,
    build_network_input,
)
from chromist.training.augmentation import simulate_film_lightness
from chromist.training.feedforward.copy_paste import paste_object_copies
from chromist.training.image_cache import ImageCache
from chromist.utils.typing import Array

_PROGRESSIVE_SIDES_PX = ((0.35, 64), (0.8, 128), (np.inf, TILE_PX))  # (until progress, side)
_DEFAULT_HINT_FRACTIONS, _SPARSE_HINT_FRACTIONS = (6e-4, MAX_HINT_FRACTION), (1e-5, 6e-4)
_SPARSE_PROBABILITY = 0.2
_COPY_PASTE_PROBABILITY, _COPY_HINT_FRACTIONS = 0.2, (1e-3, 9e-3)


@dataclass(frozen=True, kw_only=True)
class BatchSampler:
    """Samples batches of network inputs with their true ab.

    Attributes:
        hint_fraction: The fraction of pixels with a hint; None samples one for each crop.
        is_progressive: Whether the run starts on small crops, which train a new network faster.
        use_augmentation: Whether to simulate film, and to paste copies of a cutout.
        use_histogram: Whether half of the crops get their own colour histogram as a global hint.
    """

    hint_fraction: float | None
    is_progressive: bool
    use_augmentation: bool
    use_histogram: bool

    def __call__(
        self, images: ImageCache, batch_size: int, rng: np.random.Generator, progress: float
    ) -> dict[str, Array]:
        """Return "inputs" (B, 4, S, S), "ab" (B, 2, S, S) and optionally "histogram".

        The batch has as many pixels as `batch_size` tiles.
        """
        side_px = TILE_PX
        if self.is_progressive:
            side_px = next(side for end, side in _PROGRESSIVE_SIDES_PX if progress < end)
        crop_count = batch_size * (TILE_PX // side_px) ** 2
        paste_copies = self.use_augmentation and progress < 1  # validation is on natural images
        rows = [self._sample_row(images, side_px, paste_copies, rng) for _ in range(crop_count)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def _sample_row(
        self, images: ImageCache, side_px: int, paste_copies: bool, rng: np.random.Generator
    ) -> dict[str, Array]:
        def sample_linear_rgb() -> Array:
            zoom = TILE_PX / side_px * (1 + 0.3 * rng.random() ** 2)
            crop = images.sample_image(rng).sample_crop((side_px, side_px), zoom, rng)
            return srgb_samples_to_linear(crop.rgb)

        linear = sample_linear_rgb()
        lab = linear_to_lab(linear)
        lightness = lab[..., 0]
        hint_probability: Array | float = self.hint_fraction or _sample_hint_fraction(rng)
        if paste_copies and rng.random() < _COPY_PASTE_PROBABILITY:
            lab, copy_ids = paste_object_copies(lab, linear_to_lab(sample_linear_rgb()), rng)
            lightness = lab[..., 0]
            # The copy gets as many hints on a small crop, or its colour would often be unknowable.
            copy_fraction = rng.uniform(*_COPY_HINT_FRACTIONS) * (TILE_PX / side_px) ** 2
            on_first_copy = (copy_ids == 1) * copy_fraction
            hint_probability = np.where(copy_ids == 0, hint_probability, on_first_copy)
        elif self.use_augmentation:
            lightness = simulate_film_lightness(linear, rng)
        ab = lab[..., 1:]
        ys, xs = np.nonzero(rng.random(lightness.shape) < hint_probability)
        is_tile = side_px == TILE_PX  # the engine normalizes whole images, not small crops
        gray = normalize_contrast(lightness) if is_tile else lightness / 100
        inputs = build_network_input(gray, np.column_stack([xs, ys]), ab[ys, xs])
        row = {"inputs": inputs, "ab": np.moveaxis(ab, -1, 0)}
        if self.use_histogram:
            colors = ab[::2, ::2].reshape(-1, 2)
            row["histogram"] = build_histogram_hint(colors if rng.random() < 0.5 else colors[:0])
        return row


def _sample_hint_fraction(rng: np.random.Generator) -> float:
    is_sparse = rng.random() < _SPARSE_PROBABILITY
    bounds = _SPARSE_HINT_FRACTIONS if is_sparse else _DEFAULT_HINT_FRACTIONS
    return float(np.exp(rng.uniform(*np.log(bounds))))
