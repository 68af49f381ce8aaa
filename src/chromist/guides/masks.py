"""Conversion of mask images and label maps, in any format, to 8-bit alpha."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from chromist.color.conversion import to_float, to_uint8
from chromist.errors import GuideError
from chromist.geometry import Box
from chromist.guides.colors import RGB
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import ImageLike, open_image
from chromist.rendering.interpolation import upsample_region
from chromist.utils.typing import Array

_UINT8 = np.dtype(np.uint8)


def open_mask_image(mask: ImageLike, label: RGB | None = None) -> LazyImage:
    """Open `mask` as an 8-bit, single-channel image in which 255 is inside.

    An image with transparent pixels contributes its alpha channel, and any other its gray. One
    whose samples are all 0 or 1 is binary. With a `label`, the pixels of that colour are inside.

    Raises:
        GuideError: A signed integer array has a value outside 0..255.
        ImageError: The image cannot be read.
    """
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        return _binarize_mask(open_image(mask.view(np.uint8)))
    if isinstance(mask, np.ndarray) and mask.dtype.kind == "i" and mask.size:
        if not 0 <= mask.min() <= mask.max() <= 255:
            raise GuideError(
                f"a mask of dtype {mask.dtype} must be in 0..255, not {mask.min()}..{mask.max()}"
            )
        mask = mask.astype(np.uint8)
    image = open_image(mask)
    if label is not None:
        return _with_reader(
            image, lambda box: cv2.inRange(read_label_pixels(image, box), label, label)
        )
    if _has_transparent_pixels(image):
        return _with_reader(image, lambda box: to_uint8(image.read_alpha(box, box.shape)))
    if all(image.read_gray(strip, strip.shape).max() <= 1 for strip in image.box.iter_strips()):
        return _binarize_mask(image)
    return _with_reader(image, lambda box: to_uint8(image.read_gray(box, box.shape)))


def upsample_mask(alpha: Array, image_box: Box) -> LazyImage:
    """Return 8-bit `alpha` (H, W) as a mask over `image_box`, interpolated bilinearly on read."""
    return LazyImage(
        name="the region mask",
        box=image_box,
        channel_count=1,
        dtype=_UINT8,
        read_region=lambda box: upsample_region(alpha, image_box, box)[..., None],
    )


def validate_mask_size(mask: LazyImage, image_box: Box) -> None:
    """Raise GuideError unless `mask` has the size of `image_box`."""
    if mask.box != image_box:
        raise GuideError(
            f"{mask.name}: is {mask.box.width}x{mask.box.height} pixels, "
            f"but the photo is {image_box.width}x{image_box.height}"
        )


def read_label_pixels(label_map: LazyImage, box: Box) -> Array:
    """Read `box` of `label_map` as 8-bit RGB (H, W, 3). Transparent pixels are black."""
    if label_map.dtype == np.uint16 and label_map.channel_count == 1:
        # Samples below 256 are label numbers; larger ones are 8-bit levels scaled to 16 bits.
        samples = label_map.read_region(box)
        levels = np.where(samples < 256, samples, samples >> 8).astype(np.uint8)
        return cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB)
    rgb = label_map.read_rgb8(box)
    if label_map.has_alpha:
        return np.asarray(rgb * label_map.read_opaque_mask(box, box.shape)[..., None])
    return rgb


def _has_transparent_pixels(image: LazyImage) -> bool:
    if not image.has_alpha:
        return False
    return bool(to_float(image.read_alpha(image.box, image.box.fit_shape(256))).min() < 0.99)


def _binarize_mask(image: LazyImage) -> LazyImage:
    return _with_reader(
        image, lambda box: (image.read_gray(box, box.shape) != 0).view(np.uint8) * 255
    )


def _with_reader(image: LazyImage, read_alpha: Callable[[Box], Array]) -> LazyImage:
    return replace(
        image, channel_count=1, dtype=_UINT8, read_region=lambda box: read_alpha(box)[..., None]
    )
