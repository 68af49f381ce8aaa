"""Welsh, Ashikhmin and Mueller 2002, "Transferring color to greyscale images".

This is the PCA paper's baseline. It works in CIELAB, where the paper uses Ruderman's space.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chromist.color.contrast import compute_local_std
from chromist.color.conversion import gray_to_lightness, linear_to_lab, srgb_samples_to_linear
from chromist.color.swatch import Swatch
from chromist.engines.base import Capabilities, Engine, Observations, WorkingImage
from chromist.engines.config import EngineConfig
from chromist.geometry import Box, Shape
from chromist.guides.references import Reference
from chromist.rendering.chroma_field import AffineChromaField
from chromist.utils.typing import Array, FloatArray

_WORKING_SIDE_PX = 640
_REFERENCE_SAMPLE_COUNT, _PATCH_SAMPLE_COUNT = 200, 400
_BATCH_SIZE = 4096


class WelshEngine(Engine):
    """Gives each pixel the chroma of the sample with the nearest lightness and texture."""

    name = "welsh"
    capabilities = Capabilities(
        accepts_references=True, requires_guides=True, region_mode="observations"
    )

    def __init__(self, config: EngineConfig) -> None:
        """The method has no tuned constants, so `config` is unused."""

    def get_working_shape(self, box: Box) -> Shape:
        """At most 640 pixels a side."""
        return box.fit_shape(_WORKING_SIDE_PX)

    def encode_image(self, image: WorkingImage) -> "WelshEmbedding":
        """Compute each pixel's lightness and local standard deviation."""
        return WelshEmbedding(image)


class WelshEmbedding:
    """The matching features of one working image."""

    def __init__(self, image: WorkingImage) -> None:
        self._box, self._lightness = image.box, gray_to_lightness(image.gray)
        features = np.dstack([self._lightness, compute_local_std(self._lightness)])
        self._features = features.reshape(-1, 2)

    def solve_field(self, observations: Observations) -> AffineChromaField:
        """Regions are Welsh's swatches. Other pixels follow the references, or else the regions."""
        ab = np.zeros((self._lightness.size, 2), np.float32)
        if observations.references:
            ab = _transfer_chroma(self._features, _sample_references(observations.references))
        is_covered = np.zeros(len(ab), bool)
        for region, alpha in observations.regions:
            is_inside = alpha.ravel() >= max(1, alpha.max() / 2)
            if is_inside.any():
                chroma = _transfer_chroma(self._features[is_inside], _sample_swatch(region.swatch))
                ab[is_inside] = region.strength * chroma
                is_covered |= is_inside
        if not observations.references and is_covered.any():
            ab[~is_covered] = ab[self._find_nearest_patches(is_covered)]
        planes = ab.T.reshape(2, *self._lightness.shape)
        return AffineChromaField.from_ab(self._box, self._lightness, planes)

    def _find_nearest_patches(self, is_covered: Array) -> Array:
        """For each uncovered pixel, return the covered one with the most similar 5x5 patch."""
        padded = np.pad(self._lightness, 2, mode="edge")
        patches = sliding_window_view(padded, (5, 5)).reshape(-1, 25)
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_covered))
        sources = shuffled[:_PATCH_SAMPLE_COUNT]
        return np.asarray(sources[_find_nearest_neighbors(patches[~is_covered], patches[sources])])


def _transfer_chroma(features: FloatArray, samples: FloatArray) -> FloatArray:
    """Return ab for `features` (N, 2: L*, texture) from the nearest `samples` (L*, texture, a, b).

    The samples' L* is first remapped to the mean and standard deviation of the features'.
    """
    source, target = samples[:, 0], features[:, 0]
    scale = target.std() / max(source.std(), 1)
    remapped_lightness = (source - source.mean()) * scale + target.mean()
    remapped = np.column_stack([remapped_lightness, samples[:, 1] * scale])
    return np.asarray(samples[_find_nearest_neighbors(features, remapped), 2:], np.float32)


def _find_nearest_neighbors(points: FloatArray, candidates: FloatArray) -> Array:
    half_norms = np.square(candidates).sum(axis=1) / 2
    batches = np.array_split(points, len(points) // _BATCH_SIZE + 1)
    return np.concatenate([(batch @ candidates.T - half_norms).argmax(axis=1) for batch in batches])


def _sample_references(references: Sequence[Reference]) -> FloatArray:
    """Jittered sampling: one random pixel from each of equally long runs."""
    rng, samples, count = np.random.default_rng(0), [], _REFERENCE_SAMPLE_COUNT
    for reference in references:
        lab = linear_to_lab(srgb_samples_to_linear(reference.rgb))
        planes = np.dstack([lab[..., 0], compute_local_std(lab[..., 0]), lab[..., 1:]])
        pixels = planes[reference.opaque]
        fractions = (np.arange(count) + rng.random(count)) / count
        samples.append(pixels[(fractions * len(pixels)).astype(np.intp)])
    return np.concatenate(samples)


def _sample_swatch(swatch: Swatch) -> FloatArray:
    samples = np.array(swatch.samples or [(*swatch.mean, 0)], np.float32)
    lab = linear_to_lab(srgb_samples_to_linear(np.rint(samples[:, :3]).astype(np.uint8)))
    return np.column_stack([lab[:, 0], samples[:, 3], lab[:, 1:]])
