"""The networks that video colorization uses, and their features of working frames."""

from collections.abc import Callable, Sequence
from functools import cached_property

import cv2
import numpy as np

from chromist.color.contrast import normalize_contrast
from chromist.color.conversion import gray_to_lightness
from chromist.engines.base import Observations, WorkingImage, fit_shape_to_area, has_posterior
from chromist.engines.feature_matching import normalize_tokens
from chromist.engines.kernel.engine import KernelEngine
from chromist.engines.registry import load_engine
from chromist.errors import ModelError
from chromist.geometry import Box, Shape
from chromist.guides.references import Reference
from chromist.solver.default_engine import resolve_default_engine
from chromist.utils.filesystem import StrPath
from chromist.utils.typing import Array
from chromist.video.config import VideoConfig
from chromist.video.optical_flow import resize_image

_CELL_SIDE_PX = 8  # of the network's input


class VideoNetworks:
    """The engines of one job.

    By default `kernel` serves within shots, where DINOv2 adds time but little accuracy, and
    `semantic` matches different views and references. An engine that is named serves for both.

    Raises:
        ModelError: `engine_name` is not like `kernel` or `semantic`.
    """

    def __init__(
        self,
        engine_name: StrPath | None,
        config: VideoConfig,
        on_warning: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.engine_name, self._config, self._on_warning = engine_name, config, on_warning
        self._frame_engine = _load_kernel_engine(engine_name or "kernel")

    @cached_property
    def semantic_engine(self) -> KernelEngine | None:
        """The engine that accepts references, or None if there is none."""
        if self.engine_name:
            return (
                self._frame_engine if self._frame_engine.capabilities.accepts_references else None
            )
        default_engine = resolve_default_engine(needs_segmentation=False)
        if default_engine.warning:
            self._on_warning(default_engine.warning)
        return None if default_engine.warning else _load_kernel_engine(default_engine.name)

    def require_semantic_engine(self) -> KernelEngine:
        """Return `semantic_engine`. Without one, ModelError is raised now or on first use."""
        if self.engine_name and not self.semantic_engine:
            raise ModelError(f"engine {self.engine_name} accepts no reference; semantic does")
        return self.semantic_engine or _load_kernel_engine("semantic")

    def extract_tokens(self, gray: Array) -> Array:
        """Return DINOv2's unit-length patch tokens (256, 384) of a uint8 image (H, W)."""
        normalized = normalize_contrast(gray_to_lightness(gray))
        return normalize_tokens(
            self.require_semantic_engine().model.extract_patch_tokens(normalized)
        )

    def extract_cell_features(
        self, gray: Array, references: Sequence[Reference] = ()
    ) -> tuple[Array, Array]:
        """Return the features (h, w, C) and predicted ab (h, w, 2) of a uint8 image (H, W).

        The prediction takes its colours from `references`, if there are any.
        """
        box = Box(0, 0, gray.shape[1], gray.shape[0])
        shape = fit_shape_to_area(box, self._config.feature_image_side_px**2)
        cell_shape = shape[0] // _CELL_SIDE_PX, shape[1] // _CELL_SIDE_PX
        gray = resize_image(gray, shape)
        if references:
            engine = self.require_semantic_engine()
            embedding = engine.encode_image(WorkingImage(box, gray), skip_upsampling=True)
            field = embedding.solve_field(Observations.without_hints(references))
            lightness = resize_image(gray_to_lightness(gray), cell_shape)
            features = embedding.get_decoder_features()
            ab = field.evaluate_grid(lightness, *box.get_cell_centers(cell_shape))
        else:
            features, ab = self._frame_engine.extract_features(gray, cell_shape)
        return _pool_channels(features, cell_shape), cv2.merge(list(ab))


def _load_kernel_engine(engine_name: StrPath) -> KernelEngine:
    engine = load_engine(engine_name)
    if not has_posterior(engine):
        raise ModelError(
            f"engine must be kernel, semantic or a model trained like them, not {engine_name}"
        )
    return engine


def _pool_channels(features: Array, shape: Shape) -> Array:
    """Resize (C, H, W) to (*shape, C)."""
    return np.dstack([resize_image(channel, shape) for channel in features])
