"""Dense hints as a list of colour samples, matched to the image's luminance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from chromist.color.conversion import (
    LUMINANCE_WEIGHTS,
    linear_to_lab,
    luminance_to_lightness,
    srgb_samples_to_linear,
    to_float,
)
from chromist.color.gamut import match_luminance, scale_chroma_offset
from chromist.errors import GuideError
from chromist.geometry import STRIP_PIXEL_COUNT, Box
from chromist.guides.annotations import Annotation
from chromist.guides.dense import DenseHints
from chromist.image_io.image import LazyImage
from chromist.utils.parallel import parallel_map
from chromist.utils.typing import Array, FloatArray

_MAX_SAMPLE_COUNT = 2**21  # more are averaged in blocks
_EXPOSURE_WINDOW_PX = 5
_NOISE_SAMPLE_RANGE = 100, 50_000  # counts of neighbour pairs
# The lower quartile of 2 chi-squared(2), the squared step between samples of unit-variance noise.
_NOISE_QUARTILE = 1.15


@dataclass(frozen=True, eq=False)
class ColorSamples:
    """N colour samples of an image.

    Attributes:
        xy: (N, 2) coordinates in pixels of the image.
        lightness: (N,) the image's L* there.
        ab: (N, 2) the target colours.
        pitch_px: The side of one sample.
    """

    xy: FloatArray
    lightness: FloatArray
    ab: FloatArray
    pitch_px: float

    @classmethod
    def from_hints(cls, hints: Sequence[Annotation], image: LazyImage) -> "ColorSamples":
        """Sample clicks, which lie inside `image`."""
        xy = np.array([hint.points[0] for hint in hints]) + 0.5
        pixels = np.minimum(xy, np.subtract(image.box.shape[::-1], 1)).astype(np.intp)
        return cls.from_points(pixels, np.array([hint.color for hint in hints], np.uint8), image)

    @classmethod
    def from_points(cls, pixels: Array, colors: Array, image: LazyImage) -> "ColorSamples":
        """Sample 8-bit sRGB `colors` (N, 3) at integer `pixels` (N, 2); later ones win."""
        flat_indices, reverse_order = np.unique(
            (pixels @ [1, image.box.width])[::-1], return_index=True
        )
        colors = colors[::-1][reverse_order]

        def sample_strip(strip: Box) -> ColorSamples:
            offsets = strip.top * strip.width, strip.bottom * strip.width
            points = slice(*np.searchsorted(flat_indices, offsets))
            ys, xs = np.divmod(flat_indices[points], strip.width)
            gray = image.read_gray(strip, strip.shape)[ys - strip.top, xs]
            return _build_point_samples(np.column_stack([xs, ys]), colors[points], gray)

        return cls.from_sample_sets(
            parallel_map(sample_strip, image.box.iter_strips(STRIP_PIXEL_COUNT // 4))
        )

    @classmethod
    def from_sample_sets(cls, sample_sets: Sequence["ColorSamples"]) -> "ColorSamples":
        """Join one or more sets, in order."""
        fields = ((item.xy, item.lightness, item.ab, item.pitch_px) for item in sample_sets)
        xy, lightness, ab, pitches = zip(*fields, strict=True)
        return cls(np.concatenate(xy), np.concatenate(lightness), np.concatenate(ab), max(pitches))

    def estimate_noise_variance(self) -> float:
        """Return the variance of a and of b, from the most similar quarter of neighbour pairs."""
        min_count, max_count = _NOISE_SAMPLE_RANGE
        xs, ys = self.xy.T
        spacing = math.sqrt((float(np.ptp(ys)) + 1) * (np.ptp(xs) + 1) / len(xs))
        bands = (ys // spacing).astype(np.intp)
        subset = np.flatnonzero(bands % math.ceil(len(bands) / max_count) == 0)
        steps = np.diff(self.ab[subset[np.lexsort((xs[subset], bands[subset]))]], axis=0)
        if len(steps) < min_count:
            return 0
        return float(np.quantile(np.square(steps).sum(1), 0.25)) / _NOISE_QUARTILE


def sample_dense_hints(
    hints: DenseHints, opened: tuple[LazyImage, LazyImage | None], image: LazyImage
) -> ColorSamples:
    """Return the samples of `hints` on `image`. `opened` is the result of `open_dense_hints`.

    Raises:
        GuideError: If there is no sample.
    """
    # Points that cover most pixels are an image, and are treated as one.
    max_count = min(_MAX_SAMPLE_COUNT, math.prod(image.box.shape) / 2)
    if hints.points and opened[0].box == image.box and 0 < len(hints.points[0]) < max_count:
        return ColorSamples.from_points(*hints.points, image)
    return extract_color_samples(*opened, image)


def extract_color_samples(
    color_image: LazyImage, mask: LazyImage | None, image: LazyImage
) -> ColorSamples:
    """Sample `color_image` where `mask` is white, or where it is opaque if there is no mask.

    Args:
        color_image: The same view as `image`, at any resolution.
        mask: A mask of the size of `color_image`.
        image: The image to colorize.

    Raises:
        GuideError: If no pixel is valid.
    """

    def read_valid_mask(box: Box) -> Array:
        alpha = mask.read_gray(box, box.shape) if mask else color_image.read_alpha(box, box.shape)
        return to_float(alpha) > 0.5

    source_box = color_image.box
    count = sum(
        parallel_map(lambda box: np.count_nonzero(read_valid_mask(box)), source_box.iter_strips())
    )
    if not count:
        name = (mask or color_image).name
        raise GuideError(f"{name}: marks nothing; white or opaque is a sample")
    block_px = math.ceil(math.sqrt(count / _MAX_SAMPLE_COUNT))
    resized = None if source_box == image.box else image.read_gray(image.box, source_box.shape)
    scale = np.divide(image.box.shape, source_box.shape)[::-1]

    def sample_strip(box: Box) -> ColorSamples:
        gray = image.read_gray(box, box.shape) if resized is None else resized[box.slices]
        rgb, is_valid = color_image.read_rgb8(box), read_valid_mask(box)
        if is_valid.mean() < 0.5 / block_px**2:
            ys, xs = np.divmod(np.flatnonzero(is_valid), box.width)
            samples = _build_point_samples(np.column_stack([xs, ys]), rgb[ys, xs], gray[ys, xs])
        else:
            samples = _build_block_samples(rgb, gray, is_valid, block_px)
        xy = ((samples.xy + 0.5 + box[:2]) * scale - 0.5).astype(np.float32)
        return ColorSamples(xy, samples.lightness, samples.ab, block_px * scale[0])

    strips = source_box.iter_strips(STRIP_PIXEL_COUNT // 4, multiple=block_px)
    return ColorSamples.from_sample_sets(parallel_map(sample_strip, strips))


def _build_point_samples(pixels: Array, rgb: Array, gray: Array) -> ColorSamples:
    """Match each isolated colour `rgb` (N, 3) to the luminance of its own `gray` (N,)."""
    xy = pixels.astype(np.float32)
    if not len(xy):
        return ColorSamples(xy, xy[:, 0], xy, 1)
    luminance = srgb_samples_to_linear(gray[None])[0]
    linear = match_luminance(srgb_samples_to_linear(rgb[None])[0], luminance)
    return ColorSamples(xy, luminance_to_lightness(luminance), linear_to_lab(linear)[:, 1:], 1)


def _build_block_samples(rgb: Array, gray: Array, is_valid: Array, block_px: int) -> ColorSamples:
    """Average a mostly valid strip in blocks, and match its local exposure to that of `gray`."""
    weight: Array = is_valid.astype(np.float32)
    channels = *cv2.split(srgb_samples_to_linear(rgb)), srgb_samples_to_linear(gray)
    size = [math.ceil(side / block_px) for side in is_valid.shape[::-1]]
    *linear, luminance, weight = (
        cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
        for plane in (*(channel * weight for channel in channels), weight)
    )
    ys, xs = np.nonzero(weight)
    colors: Array = np.stack([plane[ys, xs] for plane in linear], axis=1) / weight[ys, xs, None]
    # A noisy sample's own luminance says little about its exposure; its neighbours' say more.
    source_sum, target_sum, weight_sum = (
        np.asarray(cv2.blur(plane, (_EXPOSURE_WINDOW_PX,) * 2)[ys, xs], np.float32)
        for plane in (cv2.transform(cv2.merge(linear), LUMINANCE_WEIGHTS[None]), luminance, weight)
    )
    target: Array = luminance[ys, xs] / weight[ys, xs]
    # Outside the gamut, noise averages out. Clipping it would lower the chroma.
    offset = scale_chroma_offset(colors, source_sum / weight_sum, target_sum / weight_sum)
    xy = (np.column_stack([xs, ys]) + 0.5) * np.divide(is_valid.shape[::-1], size) - 0.5
    ab = linear_to_lab((target + offset).T)[:, 1:]
    return ColorSamples(xy, luminance_to_lightness(target), ab, block_px)
