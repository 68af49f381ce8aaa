"""The interface between the solver and an engine."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeGuard

import numpy as np

from chromist.color.conversion import srgb_samples_to_linear
from chromist.color.gamut import match_luminance_ab
from chromist.geometry import Box, Shape
from chromist.guides.references import Reference
from chromist.guides.regions import Region
from chromist.image_io.image import LazyImage
from chromist.rendering.chroma_field import AffineChromaField
from chromist.utils.typing import Array, FloatArray

if TYPE_CHECKING:
    from chromist.engines.feedforward import FeedForwardEngine
    from chromist.engines.kernel.engine import KernelEngine

WORKING_SIDE_PX = 256
SIDE_MULTIPLE_PX = 32  # the networks' largest stride


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """The rectangle `box` of an image, resampled to 8- or 16-bit sRGB `gray` (H, W).

    With the full-size `source`, an engine may read parts of `box` at a higher resolution.
    """

    box: Box
    gray: Array
    source: LazyImage | None = None

    @property
    def shape(self) -> Shape:
        return self.gray.shape[0], self.gray.shape[1]

    def compute_hint_ab(self, pixels: Array, colors: Array) -> FloatArray:
        """Return ab (N, 2) of 8-bit sRGB `colors` (N, 3) at the luminance of `pixels` (N, 2)."""
        xs, ys = pixels.T
        return match_luminance_ab(colors, srgb_samples_to_linear(self.gray[ys, xs]))


@dataclass(frozen=True, eq=False)
class Observations:
    """The guides, sampled on the grid of a working image.

    Attributes:
        pixels: (N, 2) distinct integer x, y.
        ab: (N, 2) CIELAB a and b at `pixels`.
        references: Colour images to take colours from.
        regions: Regions with their 8-bit alpha (H, W), if `region_mode` is "observations".
        noise_variance: Variance of `ab`, in ab squared.
        colors: (N, 3) 8-bit sRGB from which `ab` was computed, if the user chose colours.
        automatic_weight: From 0, where unhinted objects get the network's mean colour, to 1, where
            they get the automatic colorization. None lets the engine decide.
        variant: Selects among automatic colorizations; 0 is the likeliest.
    """

    pixels: Array
    ab: FloatArray
    references: Sequence[Reference] = ()
    regions: Sequence[tuple[Region, Array]] = ()
    noise_variance: float = 0
    colors: Array | None = None
    automatic_weight: float | None = None
    variant: int = 0

    @classmethod
    def without_hints(
        cls, references: Sequence[Reference] = (), regions: Sequence[tuple[Region, Array]] = ()
    ) -> "Observations":
        """Return observations that hold only `references` and `regions`."""
        return cls(np.empty((0, 2), np.intp), np.empty((0, 2), np.float32), references, regions)

    def get_cache_key(self) -> Hashable | None:
        """Return a key that is equal for equal observations, or None if there are regions."""
        if self.regions:
            return None
        arrays = tuple(map(_get_array_key, (self.pixels, self.ab, self.colors)))
        options = self.noise_variance, self.automatic_weight, self.variant
        return arrays, options, get_references_key(self.references)


def get_references_key(references: Sequence[Reference]) -> Hashable:
    """Return a key that is equal for references with equal pixels."""
    return tuple((_get_array_key(item.rgb), _get_array_key(item.opaque)) for item in references)


def _get_array_key(array: Array | None) -> Hashable:
    return None if array is None else (array.shape, array.tobytes())


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What an engine supports. Callers test these and never the engine's type.

    Attributes:
        max_hint_count: More hint pixels are subsampled before a solve. With 0, hints are rejected.
        max_click_count: More clicks are solved as dense hints.
        accepts_references: Whether reference images are accepted.
        requires_guides: Whether a solve without any guide is rejected, as it would be gray.
        region_mode: "lightness" and "norm" make each region an overlay layer that preserves L* or
            the gray of the region's norm. "observations" passes the regions to the engine.
        has_posterior: Whether the embedding is a `KernelEmbedding`, which provides uncertainty,
            colour distributions and object affinity.
        has_variants: Whether `Observations.variant` has an effect.
        segments_objects: Whether chosen colours are confined to objects by the segmentation model.
        has_attention: Whether the embedding provides attention maps.
        local_engine: Name of the engine that stands in for local hints, selection and the tiles of
            dense hints, and for suggestions if there is no posterior. None means this engine.
    """

    max_hint_count: int = 0
    max_click_count: int = 0
    accepts_references: bool = False
    requires_guides: bool = False
    region_mode: Literal["lightness", "norm", "observations"] = "lightness"
    has_posterior: bool = False
    has_variants: bool = False
    segments_objects: bool = False
    has_attention: bool = False
    local_engine: str | None = "kernel"


class ImageEmbedding(Protocol):
    """An engine's hint-independent state for one working image."""

    def solve_field(self, observations: Observations) -> AffineChromaField:
        """Return the chroma field over the working image's box."""


class ImageEncoder(Protocol):
    """One image, with cached access to each engine's embedding of it."""

    @property
    def image(self) -> LazyImage: ...

    def encode_with(self, engine_name: str) -> ImageEmbedding:
        """Return the embedding of the whole image by the engine named `engine_name`."""


class Engine(ABC):
    """Maps a working image and observations to a chroma field."""

    name: str
    capabilities: Capabilities

    @abstractmethod
    def get_working_shape(self, box: Box) -> Shape:
        """Return the (H, W) in pixels to which `box` is resampled for this engine."""

    @abstractmethod
    def encode_image(self, image: WorkingImage) -> ImageEmbedding:
        """Do all the work that does not depend on the guides."""

    def find_regions(self, encoder: ImageEncoder, references: Sequence[Reference]) -> list[Region]:
        """Return the regions that replace `references`; none if the engine uses them directly."""
        return []


def has_posterior(engine: Engine) -> TypeGuard["KernelEngine"]:
    """Return whether `engine` declares `Capabilities.has_posterior`."""
    return engine.capabilities.has_posterior


def has_attention(engine: Engine) -> TypeGuard["FeedForwardEngine"]:
    """Return whether `engine` declares `Capabilities.has_attention`."""
    return engine.capabilities.has_attention


def fit_shape_to_area(box: Box, area_px: float) -> Shape:
    """Return an (H, W) of about `area_px` pixels in the aspect of `box`, in multiples of 32.

    The short side is at least 64 pixels, so a very narrow box is compressed along its length.
    """
    block_count = area_px / SIDE_MULTIPLE_PX**2
    aspect = max(box.shape) / min(box.shape)
    short = max(2, round((block_count / aspect) ** 0.5))
    long = max(short, round(min(short * aspect, 1.5 * block_count / short)))
    rows, columns = (short, long) if box.height < box.width else (long, short)
    return rows * SIDE_MULTIPLE_PX, columns * SIDE_MULTIPLE_PX
