"""Automatic colorization: one colour decision for each object.

The network's mean has the least squared error, but it averages the possible colours to a dull
brown, and it drifts across a garment. So each segment of the image commits to one hue of its
predicted distribution. The distribution also tells materials apart: skin has most of its
probability in a few warm bins, and only dyed or painted objects may be both red and blue.
"""

import math

import numpy as np

from chromist.engines.config import AutomaticConfig
from chromist.engines.kernel.ab_bins import AB_BIN_CENTERS
from chromist.engines.kernel.segments import Segments
from chromist.geometry import make_grid_pixels
from chromist.rendering.matte import smoothstep
from chromist.utils.typing import Array, FloatArray

_A, _B = AB_BIN_CENTERS.T
_CHROMA = np.hypot(_A, _B)
_IS_SKIN = ((AB_BIN_CENTERS >= 5) & (AB_BIN_CENTERS <= 22)).all(axis=1).astype(np.float32)
_IS_RED, _IS_BLUE = (_A >= 22) & (_B >= -5), _B <= -12
_WARM_AXIS = np.array([0.25, 0.97], np.float32)  # the direction of a tungsten or sepia cast
_HUES = np.radians(np.arange(0, 360, 15))
_HUE_COSINES = np.cos(_HUES[:, None] - np.arctan2(_B, _A))  # (hues, bins)
# Irrational numbers near fifths, so that any five consecutive multiples are far apart modulo 1.
_VARIANT_STEPS = np.array([0.4, 0.8, 0.6, 0.2]) + math.sqrt(2) / 100
_CANDIDATE_COUNT, _SKIN_CANDIDATE_COUNT = 480, 40


def compute_skin_probability(probabilities: FloatArray) -> FloatArray:
    """Return the probability (N,) of a skin colour under the distributions (N, bins)."""
    return np.asarray(probabilities @ _IS_SKIN)


class AutomaticColorizer:
    """Decides the colours of one image.

    Args:
        embedding: (C, P) object embedding of the P cells.
        lightness: (H, W) L* of the cells.
        mean_ab: (P, 2) the network's mean colour.
        probabilities: (P, bins) the network's distribution over `AB_BIN_CENTERS`.
        config: The constants.
    """

    def __init__(
        self,
        embedding: FloatArray,
        lightness: FloatArray,
        mean_ab: FloatArray,
        probabilities: FloatArray,
        config: AutomaticConfig,
    ) -> None:
        self._config, cell_lightness = config, lightness.reshape(-1, 1)
        skin_probability = compute_skin_probability(probabilities)
        # As one more dimension, this separates a small face from the clothes round it.
        is_skin = apply_soft_threshold(skin_probability, config.skin_range)
        self.segments = segments = Segments.from_embedding(
            np.vstack([embedding / config.segment_radius, is_skin]),
            _select_candidates(is_skin, lightness.shape),
            config.max_segment_count,
        )
        self._probabilities = segments.average_cells(probabilities)
        self._mean_ab = segments.average_cells(mean_ab)
        # Segments of one object must agree on a hue, so each consults the similar ones.
        neighbors = segments.seed_affinity * segments.areas
        self._pooled = neighbors @ self._probabilities / neighbors.sum(axis=1, keepdims=True)
        self._skin, self._dye, detail_weight = self._classify_materials()
        shading = segments.compute_shading(mean_ab, cell_lightness[:, 0])
        texture = mean_ab - shading - segments.expand_to_cells(self._mean_ab)
        self._detail = shading + texture * segments.expand_to_cells(detail_weight)
        # Near black and white, a dye or a cast has less chroma. A dye spares even doubtful skin.
        exposure = (np.minimum(cell_lightness + 5, 105 - cell_lightness) / 30).clip(0, 1)
        may_be_skin = apply_soft_threshold(1.4 * skin_probability, config.skin_range)
        self._exposure = segments.average_cells(exposure)
        self._dye_opacity = exposure * (1 - may_be_skin[:, None])

    def compute_colors(self, variant: int) -> FloatArray:
        """Return ab (P, 2). Each `variant` above 0 gives the dyed objects other hues."""
        ab = self._choose_likely_colors()
        cell_ab = self.segments.expand_to_cells(ab) + self._detail
        if variant:
            change = self._dye * (self._sample_dye_colors(variant, ab) - ab)
            cell_ab += self.segments.sharpen_weights().expand_to_cells(change) * self._dye_opacity
        return cell_ab

    def _classify_materials(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return weights (S, 1) in 0..1 for skin, for dye, and for keeping the network's detail.

        Lips, teeth and leaves need that detail. On a garment it would be blotches.
        """
        config, probabilities = self._config, self._probabilities
        skin = apply_soft_threshold(compute_skin_probability(probabilities), config.skin_range)
        # The cap keeps a surely blue sky from counting as dyed through a trace of red.
        red, blue = ((self._pooled @ bins).clip(0, 0.2) for bins in (_IS_RED, _IS_BLUE))
        dye = apply_soft_threshold(np.sqrt(red * blue), config.dye_range) * (1 - skin)
        concentration = np.hypot(*(probabilities @ AB_BIN_CENTERS).T) / (probabilities @ _CHROMA)
        natural = apply_soft_threshold(concentration, config.detail_range) * (1 - dye)
        return skin[:, None], dye[:, None], np.maximum(skin, natural)[:, None]

    def _choose_likely_colors(self) -> FloatArray:
        """Return ab (S, 2), between the mean and the annealed mean (Zhang et al. 2016, eq. 5).

        The more uncertain the network, the duller its mean, so the more the colours are saturated
        and cleared of their common warm cast.
        """
        config, probabilities, mean_ab = self._config, self._probabilities, self._mean_ab
        windows = _build_hue_windows(config.hue_concentration)
        hue_indices = self._compute_hue_density(windows).argmax(axis=1)
        annealed = np.square(probabilities) * (1 + _CHROMA / config.chroma_scale_ab)
        annealed *= np.where(_CHROMA > 0, windows[hue_indices], 1)
        ab = mean_ab + config.annealing * (_compute_mean_ab(annealed) - mean_ab)
        variance = probabilities @ _CHROMA**2 - np.square(probabilities @ AB_BIN_CENTERS).sum(1)
        mean_variance = np.average(variance, weights=self.segments.areas)
        uncertainty = min(1, mean_variance / config.full_variance) ** 1.5
        cast = max(0, np.average(ab @ _WARM_AXIS, weights=self.segments.areas)) * _WARM_AXIS
        cast_gain = np.interp(uncertainty, [0, 1], config.cast_gain_range)
        ab += uncertainty * config.chroma_gain * ab - cast_gain * self._exposure * cast
        skin_ab = config.skin_gain * (mean_ab + _compute_mean_ab(probabilities * _IS_SKIN)) / 2
        return np.asarray(ab + self._skin * (skin_ab - ab))

    def _sample_dye_colors(self, variant: int, likely_ab: FloatArray) -> FloatArray:
        """Return ab (S, 2) at a quantile of each object's hue distribution that `variant` sets."""
        windows = _build_hue_windows(self._config.variant_hue_concentration)
        likely_hues = (likely_ab @ [np.cos(_HUES), np.sin(_HUES)]).argmax(axis=1)
        # The square root spreads the variants over more than the two likeliest hues.
        cumulative = np.sqrt(self._compute_hue_density(windows)).cumsum(axis=1)
        leaders = _find_object_leaders(
            self.segments.seed_affinity, self._config.min_object_affinity
        )
        cumulative = cumulative[leaders] / cumulative[leaders, -1:]
        # Variant 0 lies at the likeliest hue. Each object steps on from there at its own rate.
        start = np.take_along_axis(cumulative, likely_hues[leaders, None], axis=1)
        ranks = np.unique(leaders, return_inverse=True)[1][:, None]
        steps = _VARIANT_STEPS[ranks % len(_VARIANT_STEPS)]
        hue_indices = (cumulative < (start + variant % 2**32 * steps) % 1).sum(axis=1)
        return _compute_mean_ab(self._pooled[leaders] * windows[hue_indices] * _CHROMA.clip(0, 20))

    def _compute_hue_density(self, windows: FloatArray) -> FloatArray:
        """Return the weight (S, hues) of each hue. Warm ones are discounted, as light adds them."""
        is_warm = AB_BIN_CENTERS @ _WARM_AXIS > 0.7 * _CHROMA
        bin_weights = _CHROMA.clip(0, 20) * np.where(is_warm, self._config.warm_hue_weight, 1)
        return np.asarray((self._pooled * bin_weights) @ windows.T)


def _build_hue_windows(concentration: float) -> FloatArray:
    """Return von Mises windows (hues, bins) with a peak of 1."""
    return np.asarray(np.exp(concentration * (_HUE_COSINES - 1)))


def _compute_mean_ab(weights: FloatArray) -> FloatArray:
    return np.asarray(weights @ AB_BIN_CENTERS / (weights.sum(axis=1, keepdims=True) + 1e-30))


def apply_soft_threshold(values: FloatArray, bounds: tuple[float, float]) -> FloatArray:
    """Return a smooth step of `values`, from 0 at the lower of `bounds` to 1 at the upper."""
    return np.asarray(smoothstep((values - bounds[0]) / (bounds[1] - bounds[0])))


def _select_candidates(skin: FloatArray, shape: tuple[int, ...]) -> Array:
    """Return the cells of a regular grid, and the likeliest skin, which the grid may miss."""
    stride = math.sqrt(skin.size / _CANDIDATE_COUNT)
    grid = make_grid_pixels(shape, *(math.ceil(side / stride) for side in shape))
    likeliest = np.argsort(-skin, kind="stable")[: skin.size // 100]
    step = math.ceil(len(likeliest) / _SKIN_CANDIDATE_COUNT)
    return np.asarray(np.union1d(grid @ [1, shape[1]], likeliest[::step]))


def _find_object_leaders(affinity: FloatArray, min_affinity: float) -> Array:
    """Return for each segment the earliest one of its object; earlier segments are larger."""
    leaders = np.arange(len(affinity))
    for index in range(1, len(affinity)):
        if affinity[index, nearest := affinity[index, :index].argmax()] > min_affinity:
            leaders[index] = leaders[nearest]
    return leaders
