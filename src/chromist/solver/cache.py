"""The solver's caches. They make a solve faster and never change its result."""

from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from os import PathLike, fspath
from typing import NamedTuple, overload

import numpy as np

from chromist.color.conversion import gray_to_lightness
from chromist.engines.base import (
    Engine,
    ImageEmbedding,
    WorkingImage,
    fit_shape_to_area,
    has_posterior,
)
from chromist.engines.feedforward import FeedForwardEmbedding, FeedForwardEngine
from chromist.engines.kernel.engine import KernelEmbedding, KernelEngine
from chromist.engines.registry import load_engine
from chromist.geometry import Box
from chromist.guides.colors import RGB
from chromist.guides.lasso import Lasso
from chromist.guides.mask_sources import MaskSource, OpenedMask, get_mask_path, open_mask_source
from chromist.guides.regions import MAX_REGIONS, Region
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import open_image
from chromist.rendering.chroma_field import AffineChromaField
from chromist.segmentation.segmenter import ObjectSegmenter
from chromist.segmentation.views import ViewCache
from chromist.solver.config import SolverConfig
from chromist.solver.local_matting import LocalMatteEstimator
from chromist.solver.polygon_matte import fit_polygon_matte
from chromist.solver.region_layers import compute_mean_gray
from chromist.utils.cache import LastValueCache
from chromist.utils.typing import Array, FloatArray

_MAX_ENGINE_COUNT, _MAX_CROP_COUNT, _MAX_LASSO_COUNT, _MAX_PIXEL_COUNT = 3, 8, 512, 4096


class EmbeddingCache:
    """Loads engines, and caches their embeddings of `image` and of its most recent crops."""

    def __init__(self, image: LazyImage, config: SolverConfig) -> None:
        self.image = image
        self.load_engine: Callable[..., Engine] = cache(partial(load_engine, config=config.engine))
        self._encode_whole = lru_cache(_MAX_ENGINE_COUNT)(
            partial(_encode_box, image, box=image.box)
        )
        self._encode_crop = lru_cache(_MAX_CROP_COUNT)(partial(_encode_box, image))

    @overload
    def encode_image(
        self, engine: KernelEngine, box: Box | None = None
    ) -> tuple[WorkingImage, KernelEmbedding]: ...
    @overload
    def encode_image(
        self, engine: FeedForwardEngine, box: Box | None = None
    ) -> tuple[WorkingImage, FeedForwardEmbedding]: ...
    @overload
    def encode_image(
        self, engine: Engine, box: Box | None = None
    ) -> tuple[WorkingImage, ImageEmbedding]: ...
    def encode_image(
        self, engine: Engine, box: Box | None = None
    ) -> tuple[WorkingImage, ImageEmbedding]:
        """Return the working image and embedding of `box`; by default of the whole image."""
        if box is None or box == self.image.box:
            return self._encode_whole(engine)
        return self._encode_crop(engine, box)

    def encode_with(self, engine_name: str) -> ImageEmbedding:
        """Return the embedding of the whole image by the engine named `engine_name`."""
        return self.encode_image(self.load_engine(engine_name))[1]

    def get_local_engine(self, engine: Engine) -> KernelEngine:
        """Return the engine that `Capabilities.local_engine` of `engine` names."""
        name = engine.capabilities.local_engine
        local_engine = engine if name is None else self.load_engine(name)
        assert has_posterior(local_engine)
        return local_engine


class Segmenters(NamedTuple):
    """Two segmenters over the same `views`, so that hovering evicts no object of the guides."""

    views: ViewCache
    for_solve: ObjectSegmenter
    for_selection: ObjectSegmenter


class ImageCache:
    """All that is cached for one image between solves.

    Nothing here refers back to this object, so a finished image is freed at once.
    """

    def __init__(self, image: LazyImage, config: SolverConfig) -> None:
        self.image = image
        self.embeddings = EmbeddingCache(image, config)
        self.field: LastValueCache[AffineChromaField] = LastValueCache()
        self.cleaned_field: LastValueCache[AffineChromaField] = LastValueCache()
        self.get_viewport = lru_cache(2)(image.get_viewport)
        self.scaled_field: LastValueCache[AffineChromaField] = LastValueCache()
        self.measured_weight: LastValueCache[float] = LastValueCache()
        self.matched_regions: LastValueCache[list[Region]] = LastValueCache()
        self._estimators = cache(partial(_build_matte_estimator, self.embeddings, config))
        self._lasso_mean_gray = lru_cache(_MAX_LASSO_COUNT)(partial(compute_mean_gray, image))
        self.get_polygon_matte = lru_cache(MAX_REGIONS)(partial(fit_polygon_matte, image))
        self.read_lightness = lru_cache(_MAX_PIXEL_COUNT)(partial(_read_lightness, image))
        self._segmenters: dict[tuple[Engine, bool], Segmenters] = {}
        self._config = config

    def get_segmenters(self, engine: Engine, *, use_color: bool) -> Segmenters:
        """Return the segmenters for `engine`. With `use_color` they see the image's colours."""
        key = engine, use_color and self.image.channel_count >= 3
        if key not in self._segmenters:
            views = ViewCache(self.image, use_color=key[1])
            compute_affinity = partial(_compute_affinity, self.embeddings, engine)
            create = partial(ObjectSegmenter, views, compute_affinity, self._config.segmentation)
            # Another thread may have been first, and may already be encoding.
            self._segmenters.setdefault(key, Segmenters(views, create(), create()))
        return self._segmenters[key]

    def get_matte_estimator(self, engine: Engine, *, use_color: bool) -> LocalMatteEstimator:
        """Return the estimator for `engine`. With `use_color` it also uses the image's colours."""
        return self._estimators(self.embeddings.get_local_engine(engine), use_color)

    def get_mean_gray(self, mask: OpenedMask) -> float:
        """Return `compute_mean_gray`. Only a lasso is immutable, and so cached."""
        if isinstance(mask, Lasso):
            return self._lasso_mean_gray(mask)
        return compute_mean_gray(self.image, mask)


class MaskCache:
    """The masks of one solve. Each is opened once, and a label image is decoded once."""

    def __init__(self, image_box: Box) -> None:
        self._image_box = image_box
        self._open_file = cache(open_image)
        self._masks: dict[Hashable, OpenedMask] = {}

    def open_mask(self, source: MaskSource, label: RGB | None = None) -> OpenedMask:
        """Open `source`; with `label`, the pixels of a label image that have that colour."""
        opened = self._open_file(fspath(source)) if isinstance(source, str | PathLike) else source
        key = id(opened), label
        if key not in self._masks:
            self._masks[key] = open_mask_source(opened, self._image_box, label)
        return self._masks[key]

    def get_paths(self) -> list[PathLike[str] | None]:
        """Return the file of each opened mask, or None for a mask in memory."""
        return [get_mask_path(mask) for mask in self._masks.values()]


def find_nearest_pixels(image: WorkingImage, xy: FloatArray) -> Array:
    """Return the pixels (N, 2) of `image` that are nearest to the full-size coordinates `xy`."""
    pixels = np.rint(image.box.to_grid_coordinates(xy, image.shape)).astype(np.intp)
    return np.asarray(pixels.clip(0, np.subtract(image.shape[::-1], 1)))


def _compute_affinity(
    embeddings: EmbeddingCache, engine: Engine, box: Box, xy: FloatArray
) -> FloatArray:
    """Return the greatest object affinity (H, W) of each cell over `box` to the points `xy`."""
    if box != embeddings.image.box or not has_posterior(engine):
        engine = embeddings.get_local_engine(engine)
    image, embedding = embeddings.encode_image(engine, box)
    return np.asarray(embedding.compute_affinity_maps(find_nearest_pixels(image, xy)).max(axis=0))


def _read_lightness(image: LazyImage, x: float, y: float) -> float:
    return gray_to_lightness(image.read_gray(image.box.find_nearest_pixel(x, y), (1, 1))).item()


def _encode_box(image: LazyImage, engine: Engine, box: Box) -> tuple[WorkingImage, ImageEmbedding]:
    working_image = WorkingImage(box, image.read_gray(box, engine.get_working_shape(box)), image)
    return working_image, engine.encode_image(working_image)


def _build_matte_estimator(
    embeddings: EmbeddingCache, config: SolverConfig, engine: KernelEngine, use_color: bool
) -> LocalMatteEstimator:
    def encode_crop(box: Box, side_px: int | None) -> tuple[WorkingImage, KernelEmbedding]:
        if side_px is None:
            return embeddings.encode_image(engine, box)
        gray = embeddings.image.read_gray(box, fit_shape_to_area(box, side_px**2))
        return (crop := WorkingImage(box, gray)), engine.encode_image(crop)

    return LocalMatteEstimator(embeddings.image, encode_crop, config.matting, use_color=use_color)
