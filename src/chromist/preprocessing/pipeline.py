"""`PreparedImage`: the image that is rendered, and the cleaned copy that the engines see."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from chromist.color.conversion import convert_dtype
from chromist.geometry import Box
from chromist.guides.annotations import is_local
from chromist.guides.guides import Guides
from chromist.image_io.image import LazyImage
from chromist.preprocessing.borders import Border, detect_border
from chromist.preprocessing.grain import measure_grain, remove_grain
from chromist.preprocessing.halftone import detect_screen, remove_screen
from chromist.preprocessing.negatives import invert_image, is_likely_negative
from chromist.preprocessing.tint import compensate_monochrome_tint
from chromist.rendering.compositing import OverlayLayer
from chromist.utils.typing import Array, FloatArray

NEGATIVE_WARNING = "looks like a negative; if it is one, invert it (--invert)"

_RANGE_SAMPLE_SIDE_PX = 256
_RANGE_TAIL_FRACTION = 0.001
_MAX_NEUTRAL_SPREAD = 8  # between the 8-bit channels of a hint's colour


class PreparedImage:
    """Views of one image, all of its size. A gray image's pixels are first read when needed.

    Args:
        image: The scan, at its full range.
        invert: Whether the scan is a negative.

    Attributes:
        original: The positive, in its own colours.
        output: `original` with a monochrome tint compensated. It supplies the result's lightness.
        network_input: `output` without a halftone screen or heavy grain, and with its border
            limited to the picture's tonal range.
    """

    def __init__(self, image: LazyImage, *, invert: bool = False) -> None:
        self._is_inverted = invert
        self.original = invert_image(image) if invert else image
        self.output = compensate_monochrome_tint(self.original)
        # These closures do not refer to `self`, so a finished image is freed at once.
        self._get_border = cache(partial(detect_border, self.original))
        get_cleaned = cache(partial(_clean_image, self.original, self._get_border))
        self.network_input = replace(
            self.output, read_region=lambda box: get_cleaned().read_region(box)
        )

    @property
    def border(self) -> Border | None:
        """The border, mount or caption band around the picture."""
        return self._get_border()

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """The reader's warnings, and `NEGATIVE_WARNING` for a likely negative."""
        box = self.border.content_box if self.border else self.output.box
        is_negative = not self._is_inverted and is_likely_negative(self.output, box)
        return self.output.warnings + (NEGATIVE_WARNING,) * is_negative

    def build_border_layers(self, guides: Guides) -> tuple[OverlayLayer, ...]:
        """Return the layer that keeps the border neutral, to go under all other layers.

        There is none if `guides` give the border a colour, which also overrides a false detection.
        """
        if guides.keep_colors or guides.dense or not (border := self.border):
            return ()
        for hint in guides.hints:
            is_global = not is_local(hint)
            is_chromatic = hint.strength and max(hint.color) - min(hint.color) > _MAX_NEUTRAL_SPREAD
            if is_global and is_chromatic and all(border.contains_point(*xy) for xy in hint.points):
                return ()
        return (OverlayLayer(_map_to_neutral, border, name="Border"),)


def _clean_image(image: LazyImage, get_border: Callable[[], Border | None]) -> LazyImage:
    border = get_border()
    box = border.content_box if border else image.box
    if screen := detect_screen(image, box):
        image = remove_screen(image, screen)
    elif grain_std := measure_grain(image, box):
        image = remove_grain(image, box, grain_std)
    return _limit_to_content_range(image, border) if border else image


def _limit_to_content_range(image: LazyImage, border: Border) -> LazyImage:
    """Keep the border out of the engines' contrast normalization, while its edge stays visible."""
    box = border.content_box
    shape = box.fit_shape(_RANGE_SAMPLE_SIDE_PX)
    inset_px = 2 * max(box.shape) / _RANGE_SAMPLE_SIDE_PX
    colors = image.read_rgb(box, shape)[border.render_content_mask(box, shape, inset_px) > 0]
    if not len(colors):
        return image
    quantiles = _RANGE_TAIL_FRACTION, 1 - _RANGE_TAIL_FRACTION
    limits = np.quantile(colors, quantiles, axis=0, method="nearest")[
        :, : image.color_channel_count
    ]
    low, high = convert_dtype(limits, image.dtype)

    def read_region(region: Box) -> Array:
        samples = image.read_region(region).copy()
        color = samples[..., : image.color_channel_count]
        is_border = border.render_content_mask(region, region.shape, inset_px) == 0
        np.copyto(color, color.clip(low, high), where=is_border[..., None])
        return samples

    return replace(image, read_region=read_region)


def _map_to_neutral(gray: FloatArray) -> FloatArray:
    return gray[:, None].repeat(3, axis=1)
