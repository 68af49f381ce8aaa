"""Tiled inference for HCoTnet and its baselines, which take 256x256 pixels.

HCoTnet section 4.5 colorizes each tile independently, which shows seams and leaves tiles without
hints gray. Here the whole image is first colorized as one tile. That overview supplies hints where
there are none, and the tiles overlap and are cross-faded.
"""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from chromist.color.contrast import normalize_contrast
from chromist.color.conversion import gray_to_lightness, linear_to_lab, srgb_samples_to_linear
from chromist.engines.base import Capabilities, Engine, Observations, WorkingImage
from chromist.engines.config import EngineConfig
from chromist.engines.feedforward_input import (
    TILE_PX,
    build_histogram_hint,
    build_network_input,
    limit_hint_count,
)
from chromist.geometry import Box, Shape
from chromist.guides.references import Reference
from chromist.models.archive import Model
from chromist.rendering.chroma_field import AffineChromaField
from chromist.utils.typing import Array, FloatArray

_MAX_WORKING_AREA_PX = 1024**2
_MAX_HINT_COUNT = _MAX_WORKING_AREA_PX // 50  # each tile is limited further
_BLOCK_NAMES = ("encoder1", "encoder2", "bottleneck", "decoder2", "decoder1")


class FeedForwardEngine(Engine):
    """The engine of a model whose card names "direct"."""

    def __init__(self, name: str, model: Model, config: EngineConfig) -> None:
        self.name, self._model, self._config = name, model, config
        self.capabilities = Capabilities(
            max_hint_count=_MAX_HINT_COUNT,
            max_click_count=_MAX_HINT_COUNT,
            accepts_references="histogram" in model.get_input_names("forward"),
            has_attention=model.has_graph("attention_maps"),
        )

    def get_working_shape(self, box: Box) -> Shape:
        """At least one tile a side and at most a megapixel. A narrow strip is compressed."""
        area = math.prod(box.shape)
        scale = max(TILE_PX / min(box.shape), min(1, math.sqrt(_MAX_WORKING_AREA_PX / area)))
        max_side = min(max(4 * TILE_PX, *box.shape), _MAX_WORKING_AREA_PX // TILE_PX)
        rows, columns = (min(round(side * scale), max_side) for side in box.shape)
        return rows, columns

    def encode_image(self, image: WorkingImage) -> "FeedForwardEmbedding":
        """Normalize the gray. The network itself depends on the hints, so it runs later."""
        return FeedForwardEmbedding(self._model, self._config, image)


class FeedForwardEmbedding:
    """The normalized gray of one working image."""

    def __init__(self, model: Model, config: EngineConfig, image: WorkingImage) -> None:
        self._model, self._config, self._box = model, config.feedforward, image.box
        self._lightness = gray_to_lightness(image.gray)
        self._gray = normalize_contrast(self._lightness)

    def solve_field(self, observations: Observations) -> AffineChromaField:
        """Run the network on the overview and then, for a larger image, on each tile."""
        pixels, ab, extra_inputs = observations.pixels, observations.ab, []
        if "histogram" in self._model.get_input_names("forward"):
            extra_inputs.append(_build_reference_histogram(observations.references))
        overview = self._build_overview_input(pixels, ab)
        [[planes]] = self._model.run_graph("forward", overview, *extra_inputs)
        if self._gray.shape != planes.shape[1:]:
            seeds = _find_unhinted_points(pixels, self._gray.shape, self._config.seed_spacing_px)
            xs, ys = self._to_overview_pixels(seeds).T
            pixels, ab = np.concatenate([seeds, pixels]), np.concatenate([planes[:, ys, xs].T, ab])
            planes = self._run_tiles(build_network_input(self._gray, pixels, ab), extra_inputs)
        return AffineChromaField.from_ab(self._box, self._lightness, planes)

    def compute_attention_maps(
        self, observations: Observations, query_xy: FloatArray
    ) -> dict[str, FloatArray]:
        """Return each layer's attention (H, W) in the overview, from `query_xy` (2,) in 0..1."""
        query = query_xy.clip(0, 1 - 0.5 / TILE_PX).astype(np.float32)
        overview = self._build_overview_input(observations.pixels, observations.ab)
        blocks = self._model.run_graph("attention_maps", overview, query)
        return {
            f"{name}.{number}": weights
            for name, [block] in zip(_BLOCK_NAMES, blocks, strict=True)
            for number, weights in enumerate(block, 1)
        }

    def _build_overview_input(self, pixels: Array, ab: FloatArray) -> FloatArray:
        """Return the network's input (1, 4, 256, 256) for the whole image resized to one tile."""
        gray: Array = cv2.resize(self._gray, (TILE_PX, TILE_PX), interpolation=cv2.INTER_AREA)
        channels = build_network_input(gray, self._to_overview_pixels(pixels), ab)
        return limit_hint_count(channels)[None]

    def _to_overview_pixels(self, pixels: Array) -> Array:
        return ((pixels + 0.5) * TILE_PX / self._gray.shape[::-1]).astype(np.intp)

    def _run_tiles(self, channels: FloatArray, extra_inputs: Sequence[FloatArray]) -> FloatArray:
        shape, overlap_px = channels.shape[1:], self._config.overlap_px
        fade = (np.minimum(np.arange(TILE_PX), np.arange(TILE_PX)[::-1]) + 0.5) / overlap_px
        window = np.outer(*[fade.clip(0, 1).astype(np.float32) ** 2] * 2)
        total, weight = np.zeros((2, *shape), np.float32), np.zeros(shape, np.float32)
        for rows, columns in product(*(_split_into_tiles(side, overlap_px) for side in shape)):
            tile = limit_hint_count(channels[:, rows, columns])[None]
            [[ab]] = self._model.run_graph("forward", tile, *extra_inputs)
            total[:, rows, columns] += ab * window
            weight[rows, columns] += window
        return total / weight


def _split_into_tiles(length_px: int, overlap_px: int) -> list[slice]:
    """Return the fewest evenly spaced tiles that cover `length_px` with `overlap_px` or more."""
    count = math.ceil((length_px - overlap_px) / (TILE_PX - overlap_px))
    starts = np.linspace(0, length_px - TILE_PX, count).round().astype(int)
    return [slice(start, start + TILE_PX) for start in starts]


def _find_unhinted_points(pixels: Array, shape: tuple[int, ...], spacing_px: int) -> Array:
    """Return the points (N, 2) of a regular grid that are far from all hint `pixels`."""
    is_unhinted, offset = np.ones(shape, np.uint8), spacing_px // 2
    is_unhinted[pixels[:, 1], pixels[:, 0]] = 0
    distance = cv2.distanceTransform(is_unhinted, cv2.DIST_L2, 3)
    is_far = distance[offset::spacing_px, offset::spacing_px] > 1.5 * spacing_px
    return np.argwhere(is_far)[:, ::-1] * spacing_px + offset


def _build_reference_histogram(references: Sequence[Reference]) -> FloatArray:
    colors = [
        linear_to_lab(srgb_samples_to_linear(reference.rgb)[reference.opaque])[:, 1:]
        for reference in references
    ]
    return build_histogram_hint(np.concatenate([np.empty((0, 2), np.float32), *colors]))[None]
