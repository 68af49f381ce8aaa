"""`LazyImage`: an image that is read by region and scale, so it need not fit in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from chromist.color.conversion import convert_dtype, from_float, rgb_to_gray, to_float, to_uint8
from chromist.errors import ImageError
from chromist.geometry import Box, Shape
from chromist.image_io.metadata import Metadata
from chromist.rendering.viewport import Viewport
from chromist.utils.parallel import parallel_map
from chromist.utils.typing import Array

MAX_PIXELS = 2**30
MAX_EAGER_PIXELS = 2**28  # for formats whose decoder returns the whole image at once
MAX_FRAME_PIXELS = 2**26
MAX_SIDE_PX = 2**20
MAX_PAGES = 10_000


def validate_size(name: str, width: int, height: int, *, max_pixels: int = MAX_PIXELS) -> None:
    """Raise `ImageError` if the image `name` is empty or exceeds a size limit."""
    if not 0 < width * height <= max_pixels or max(width, height) > MAX_SIDE_PX:
        raise ImageError(
            f"{name}: is {width}x{height} pixels; it must have from 1 to {max_pixels:,}, "
            f"and at most {MAX_SIDE_PX:,} a side"
        )


def validate_page(name: str, page: int, page_count: int) -> None:
    """Raise `ImageError` unless 1 <= `page` <= `page_count` <= `MAX_PAGES`."""
    if page_count > MAX_PAGES:
        raise ImageError(f"{name}: has more than {MAX_PAGES:,} pages")
    if page not in range(1, page_count + 1):
        raise ImageError(f"{name}: has no page {page!r:.60}; page must be from 1 to {page_count}")


@dataclass(frozen=True, eq=False, kw_only=True)
class LazyImage:
    """An auto-oriented sRGB image.

    The `read_*` methods take a `box` in full-resolution pixels and the (H, W) `shape` to resample
    it to. Unless stated otherwise they return uint8 for a uint8 image and uint16 for any other.
    The result may be a view of the image's samples, so callers must not modify it.

    Attributes:
        name: Identifies the image in messages.
        box: The full extent, with its origin at (0, 0).
        channel_count: 1 to 4, for gray, gray and alpha, RGB or RGBA.
        dtype: uint8, uint16, or a float type with values in 0..1.
        read_region: Returns the samples (H, W, `channel_count`) of a box, as `dtype`.
        path: Absolute path of the source file, which an output must not replace.
        is_from_file: Whether it was decoded from a file, where `dtype` may overstate the range.
        dpi: Horizontal and vertical resolution.
        warnings: What the reader assumed or dropped.
        gamma: Encoding exponent, if it is not sRGB's; `normalize_white_level` applies it.
        gain: Factor that `read_gray` applies to compensate for a monochrome tint.
    """

    name: str
    box: Box
    channel_count: int
    dtype: np.dtype[np.generic]
    read_region: Callable[[Box], Array]
    path: Path | None = None
    is_from_file: bool = False
    dpi: tuple[float, float] | None = None
    page_count: int = 1
    metadata: Metadata = field(default_factory=Metadata)
    warnings: tuple[str, ...] = ()
    gamma: float | None = None
    gain: float = 1

    @property
    def has_alpha(self) -> bool:
        return self.channel_count in (2, 4)

    @property
    def color_channel_count(self) -> int:
        return self.channel_count - self.has_alpha

    def load_pixels(self) -> None:
        """Decode the source now, after which its file is not needed. Raises `ImageError`."""
        self.read_region(Box(0, 0, 1, 1))

    def read_gray(self, box: Box, shape: Shape) -> Array:
        """Return the sRGB gray (H, W) that has the image's luminance."""

        def read_strip(strip: Box) -> Array:
            samples = _to_unsigned(self.read_region(strip))
            gray = samples[..., 0] if self.channel_count < 3 else rgb_to_gray(samples[..., :3])
            if self.gain == 1:
                return gray
            gray = cv2.addWeighted(gray, self.gain, gray, 0, 0)
            if self.channel_count < 3:
                return gray
            # The limit leaves untinted pixels, such as those of a mount, unchanged.
            return cv2.min(gray, reduce(cv2.max, cv2.split(samples)[:3]))

        return _resample_box(read_strip, box, shape)

    def read_alpha(self, box: Box, shape: Shape) -> Array:
        """Return the opacity (H, W) as `dtype`."""
        if not self.has_alpha:
            return np.full(shape, from_float(np.ones(1), self.dtype))
        if shape == box.shape:
            return self.read_region(box)[..., -1]
        alpha = _resample_box(
            lambda strip: _to_unsigned(self.read_region(strip)[..., -1]), box, shape
        )
        return convert_dtype(alpha, self.dtype)

    def read_opaque_mask(self, box: Box, shape: Shape) -> Array:
        """Return a boolean mask (H, W) of the pixels whose opacity exceeds one half."""
        return np.asarray(to_float(self.read_alpha(box, shape)) > 0.5)

    def read_rgb(self, box: Box, shape: Shape) -> Array:
        """Return the image's own colours (H, W, 3); as `dtype` if `shape` is `box.shape`."""

        def read_strip(strip: Box) -> Array:
            samples = self.read_region(strip)
            is_gray = self.channel_count < 3
            return samples[..., :1].repeat(3, axis=2) if is_gray else samples[..., :3]

        if shape == box.shape:
            return read_strip(box)
        return _resample_box(lambda strip: _to_unsigned(read_strip(strip)), box, shape)

    def read_rgb8(self, box: Box, shape: Shape | None = None) -> Array:
        """Return uint8 RGB (H, W, 3), at full resolution unless `shape` is given."""
        if shape is not None:
            return _resample_box(self.read_rgb8, box, shape)
        samples = to_uint8(self.read_region(box)[..., : self.color_channel_count])
        return cv2.cvtColor(samples, cv2.COLOR_GRAY2RGB) if self.channel_count < 3 else samples

    def get_viewport(self, box: Box, shape: Shape) -> Viewport:
        """Return `box` resampled to `shape`, with its pixels read on first use."""
        return Viewport(box, shape, self.read_gray, self.read_rgb, self.read_alpha)


def _to_unsigned(samples: Array) -> Array:
    return samples if samples.dtype.kind == "u" else convert_dtype(samples, np.dtype(np.uint16))


def _resample_box(read_strip: Callable[[Box], Array], box: Box, shape: Shape) -> Array:
    """Resample `box` to `shape`, reading it one strip at a time.

    Halving is many times faster than a general area reduction, so strips are halved while at
    least twice `shape` remains. Rounding the box to a whole number of halvings moves its far edge
    by at most a quarter of an output pixel.
    """
    reductions = box.height / shape[0], box.width / shape[1]
    halving_count = max(0, int(np.log2(min(reductions))) - 1)
    block_px = 2**halving_count

    def read_halved_strip(strip: Box) -> Array:
        samples = read_strip(strip)
        height, width = ((size + block_px // 2) // block_px * block_px for size in strip.shape)
        if not height:
            return np.empty((0, width // block_px, *samples.shape[2:]), samples.dtype)
        if height > strip.height or width > strip.width:
            samples = cv2.copyMakeBorder(samples, 0, block_px, 0, block_px, cv2.BORDER_REPLICATE)
        samples = samples[:height, :width]
        for _ in range(halving_count):
            samples = cv2.resize(samples, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return samples

    strip_boxes = list(box.iter_strips(multiple=block_px))
    if len(strip_boxes) > 1:  # runs any deferred decoding or filtering once, not in each thread
        read_strip(Box(0, 0, 1, 1))
    strips = parallel_map(read_halved_strip, strip_boxes)
    samples = strips[0] if len(strips) == 1 else np.concatenate(strips)
    if samples.shape[:2] == shape:
        return samples
    interpolation = cv2.INTER_AREA if max(reductions) > 1 else cv2.INTER_CUBIC
    return cv2.resize(samples, shape[::-1], interpolation=interpolation)
