"""Pseudocolour: mapping gray levels to colours, for medical, infrared and weather images."""

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, overload

import numpy as np

from chromist.color.conversion import get_white_level
from chromist.coloring import Coloring, RenderCache, convert_to_input_type
from chromist.errors import ChromistError, GuideError
from chromist.guides.colors import Color, parse_color
from chromist.guides.io.documents import error_context, read_text
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import ImageLike, open_image
from chromist.rendering.chroma_field import AffineChromaField
from chromist.rendering.compositing import FullMask, OverlayLayer
from chromist.utils.filesystem import StrPath
from chromist.utils.typing import Array, FloatArray

if TYPE_CHECKING:
    from PIL.Image import Image

Colormap = StrPath | Sequence[Color]
Window = tuple[float, float] | None


@overload
def pseudocolor(
    image: StrPath | Array, colormap: Colormap = "viridis", *, window: Window = None
) -> Array: ...
@overload
def pseudocolor(
    image: "Image", colormap: Colormap = "viridis", *, window: Window = None
) -> "Image": ...
def pseudocolor(
    image: ImageLike, colormap: Colormap = "viridis", *, window: Window = None
) -> "Array | Image":
    """Map each gray level to a colour.

    Args:
        image: Any image that `colorize` accepts.
        colormap: A name in matplotlib, evenly spaced colours from dark to light, or a text file
            with one such colour per line.
        window: The (low, high) sample values at the ends of the colour map. The default is
            (0, 255) for 8 bits, and otherwise the image's minimum and maximum.

    Returns:
        An 8-bit PIL image for a PIL image. Otherwise an RGB array (H, W, 3), or RGBA if the
        input has alpha, with the input's dtype.

    Raises:
        ChromistError: `image`, `colormap` or `window` is invalid.
    """
    return convert_to_input_type(image, build_pseudocolor_result(image, colormap, window).render())


def build_pseudocolor_result(image: ImageLike, colormap: Colormap, window: Window) -> Coloring:
    """Return the result of `pseudocolor` before it is rendered."""
    validate_window(window)
    map_to_srgb, source = resolve_colormap(colormap), open_image(image)
    if window is None:
        low, high = _compute_default_window(source)
    else:
        low, high = np.divide(window, get_white_level(source.dtype))
    layer = OverlayLayer(
        lambda gray: map_to_srgb(((gray - low) / max(high - low, 1e-9)).clip(0, 1)),
        FullMask(source.box),
        linear=False,
    )
    input_paths = source.path, Path(colormap) if isinstance(colormap, str | os.PathLike) else None
    return Coloring(
        RenderCache(source), AffineChromaField.create_neutral(source.box), (layer,), input_paths
    )


def validate_window(window: Window) -> None:
    """Raise ChromistError unless `window` is None or two finite, increasing numbers."""
    try:
        is_valid = window is None or (
            len(window) == 2 and -math.inf < window[0] < window[1] < math.inf
        )
    except (TypeError, ValueError, LookupError):
        is_valid = False
    if not is_valid:
        raise ChromistError(f"window must be two finite numbers, low < high, not {window!r:.60}")


def resolve_colormap(colormap: Colormap) -> Callable[[FloatArray], FloatArray]:
    """Return the function from positions (N,) in 0..1 to sRGB (N, 3) in 0..1.

    Raises:
        GuideError: `colormap` is no known name, readable file or sequence of two or more colours.
    """
    if not isinstance(colormap, Iterable | os.PathLike):
        raise GuideError(f"colormap must be a name, a file or colours, not {colormap!r:.60}")
    if isinstance(colormap, str) and not Path(colormap).suffix:
        from matplotlib import colormaps

        if colormap in colormaps:
            named_colormap = colormaps[colormap]
            return lambda positions: np.asarray(named_colormap(positions))[:, :3]
        if "," not in colormap:
            raise GuideError(f"matplotlib has no colour map {colormap!r:.60}; try viridis or turbo")
        colormap = re.split(r",(?![^(]*\))", colormap)  # commas outside rgb(...)
    if isinstance(colormap, str | os.PathLike):
        stops = []
        for line_number, line in enumerate(read_text(Path(colormap)).splitlines(), 1):
            with error_context(f"{colormap}: row {line_number}"):
                stops += [parse_color(line)] if line.strip() else []
    else:
        stops = [parse_color(color) for color in colormap]
    if len(stops) < 2:
        raise GuideError(f"colormap needs at least 2 colours, not {len(stops)}")
    stop_positions, channels = np.linspace(0, 1, len(stops)), np.transpose(stops) / 255
    return lambda positions: np.column_stack(
        [np.interp(positions, stop_positions, channel) for channel in channels]
    )


def _compute_default_window(image: LazyImage) -> FloatArray:
    """Return (low, high) as fractions of the white level."""
    if image.dtype == np.uint8:
        return np.array([0.0, 1.0])
    strips = (image.read_gray(box, box.shape) for box in image.box.iter_strips())
    extrema = np.array([(strip.min(), strip.max()) for strip in strips])
    return np.array([extrema.min() / 65535, extrema.max() / 65535])
