"""Levin, Lischinski and Weiss 2004, "Colorization using optimization": the classical baseline."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chromist.color.conversion import gray_to_lightness, to_float
from chromist.engines.base import Capabilities, Engine, Observations, WorkingImage
from chromist.engines.config import EngineConfig
from chromist.errors import require_extra
from chromist.geometry import Box, Shape
from chromist.rendering.chroma_field import AffineChromaField
from chromist.utils.typing import Array, FloatArray

with require_extra("evaluate", "the levin engine: "):
    from scipy import sparse
    from scipy.sparse.linalg import splu

_MAX_WORKING_AREA_PX = 512**2  # the sparse factorization grows faster than the pixel count
# The constants of the authors' reference implementation.
_VARIANCE_FACTOR, _MIN_VARIANCE, _MIN_NEAREST_WEIGHT = 0.6, 2e-6, 0.01
_DAMPING = 1e-12  # towards gray; keeps the system regular where no hint is reachable


class LevinEngine(Engine):
    """Makes each pixel's ab the weighted mean of its 8 neighbours', except at the hints."""

    name = "levin"
    capabilities = Capabilities(
        max_hint_count=_MAX_WORKING_AREA_PX,
        max_click_count=_MAX_WORKING_AREA_PX,
        requires_guides=True,
    )

    def __init__(self, config: EngineConfig) -> None:
        """The method has no tuned constants, so `config` is unused."""

    def get_working_shape(self, box: Box) -> Shape:
        """The image's own shape, reduced to at most the area of 512x512 pixels."""
        scale = math.sqrt(_MAX_WORKING_AREA_PX / math.prod(box.shape))
        return box.fit_shape(math.ceil(scale * max(box.shape)))

    def encode_image(self, image: WorkingImage) -> "LevinEmbedding":
        """Compute the weights between neighbouring pixels."""
        return LevinEmbedding(image)


class LevinEmbedding:
    """The neighbour weights of one working image."""

    def __init__(self, image: WorkingImage) -> None:
        self._image, self._weights = image, compute_neighbor_weights(to_float(image.gray))

    def solve_field(self, observations: Observations) -> AffineChromaField:
        """Solve the sparse linear system, with the hints as boundary conditions."""
        gray = self._image.gray
        hinted = observations.pixels @ [1, gray.shape[1]]
        is_free, rhs = np.ones(gray.size), np.zeros((gray.size, 2))
        is_free[hinted], rhs[hinted] = 0, observations.ab
        averaging = sparse.diags_array(is_free * (1 - _DAMPING)) @ self._weights
        system = (sparse.eye_array(gray.size) - averaging).tocsc()
        # The system is diagonally dominant and its pattern nearly symmetric.
        lu = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        ab = lu.solve(rhs).T.reshape(2, *gray.shape).astype(np.float32)
        return AffineChromaField.from_ab(self._image.box, gray_to_lightness(gray), ab)


def compute_neighbor_weights(gray: FloatArray) -> "sparse.csr_array":
    """Levin eq. 2: a Gaussian of the gray difference, scaled by the variance of the 3x3 window.

    Args:
        gray: (H, W) in 0..1.

    Returns:
        (H W, H W) weights whose rows sum to 1; to 0 if the image is a single pixel.
    """

    def extract_windows(plane: Array, fill_value: float) -> Array:
        padded = np.pad(plane, 1, constant_values=fill_value)
        return sliding_window_view(padded, (3, 3)).reshape(-1, 9)

    if gray.size == 1:
        return sparse.csr_array((1, 1))
    windows = extract_windows(gray.astype(np.float64), np.nan)
    squared_differences = np.nan_to_num(np.square(windows - windows[:, 4:5]), nan=np.inf)
    squared_differences[:, 4] = np.inf
    variance = np.maximum(
        _VARIANCE_FACTOR * np.nanvar(windows, axis=1),
        squared_differences.min(axis=1) / -np.log(_MIN_NEAREST_WEIGHT),
    ).clip(_MIN_VARIANCE)
    weights = np.exp(-squared_differences / variance[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    columns = extract_windows(np.arange(gray.size).reshape(gray.shape), 0)
    is_nonzero = weights > 0
    indices = np.nonzero(is_nonzero)[0], columns[is_nonzero]
    return sparse.csr_array((weights[is_nonzero], indices), shape=(gray.size, gray.size))
