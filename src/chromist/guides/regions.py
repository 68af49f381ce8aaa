"""Regions: masked parts of the image that take the colours of a swatch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from chromist.color.swatch import Swatch
from chromist.errors import GuideError
from chromist.guides.attributes import GuideAttributes
from chromist.guides.colors import RGB, Color, parse_color
from chromist.guides.io.palette import find_swatch
from chromist.guides.mask_sources import MaskLike, MaskSource, parse_mask_source
from chromist.guides.validation import parse_boolean, parse_bounded_number

MAX_REGIONS = 1024
NORMS = {
    "rec601": (0.299, 0.587, 0.114),
    "rec709": (0.2126, 0.7152, 0.0722),
    "mean": (1 / 3, 1 / 3, 1 / 3),
}
_MAX_SELECTION_LENGTH = 2**20  # characters of JSON


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Region(GuideAttributes):
    """A masked part of the image that takes the colours of a swatch.

    Args:
        mask: A `Lasso`, a list of (x, y), or an image of the photo's size in which white, opaque
            or true is inside. It may be soft.
        swatch: A `Swatch`, the name of a starter swatch, or a colour.
        label: A colour or a gray level in 0..255. If given, `mask` is a label map, and the region
            is where it has this value.
        strength: From 0, gray, to 1.
        equation: 10 scales the swatch to the region's mean gray; 9 uses it unscaled.
        norm: Weights of R, G and B in gray: "rec601", "rec709", "mean", or three non-negative
            numbers that sum to 1.
        lightness: Change of L* in the region, from -100 to 100. 0 keeps the image's lightness.
        overlay: If true, the region is composited over all hints, with its edge matted to the
            image, in the same way with every engine. The editor's objects are such regions.
        selection: A JSON object in which the editor records how the mask was made. No effect.
        hidden, name, color_name: See `GuideAttributes`.

    Raises:
        GuideError: An argument has the wrong type or is out of range.
    """

    mask: MaskSource
    swatch: Swatch
    label: RGB | None
    strength: float
    equation: int
    norm: tuple[float, ...]
    overlay: bool = field(default=False, kw_only=True)
    selection: dict[str, Any] | None = field(default=None, kw_only=True)

    def __init__(
        self,
        mask: MaskLike,
        swatch: Swatch | Color,
        *,
        label: Color | int | None = None,
        strength: float = 1.0,
        equation: int = 10,
        norm: str | Sequence[float] = "rec601",
        lightness: float = 0.0,
        overlay: bool = False,
        selection: Mapping[str, Any] | None = None,
        hidden: bool = False,
        name: str | None = None,
        color_name: str | None = None,
    ) -> None:
        if not np.isscalar(equation) or equation not in (9, 10):
            raise GuideError(f"equation must be 9 or 10, not {equation!r:.60}")
        self._set_fields(
            mask=parse_mask_source(mask),
            swatch=_parse_swatch(swatch),
            label=None if label is None else parse_label(label),
            strength=parse_bounded_number("strength", strength, 0, 1),
            equation=9 if equation == 9 else 10,
            norm=_parse_norm(norm),
            overlay=parse_boolean("overlay", overlay),
            selection=None if selection is None else _parse_selection(selection),
        )
        self._set_attributes(lightness=lightness, hidden=hidden, name=name, color_name=color_name)

    @property
    def color(self) -> RGB | None:
        """The 8-bit sRGB colour if the swatch is one flat colour, and otherwise None."""
        color = parse_color(self.swatch)
        return color if self.swatch == Swatch(color) else None


def parse_label(label: Color | int) -> RGB:
    """Convert a label, which is a colour or one gray level in 0..255, to 8-bit RGB."""
    if isinstance(label, Integral | int) or (
        isinstance(label, str) and len(label) < 4 and label.isdecimal()
    ):
        return parse_color([int(label)] * 3)
    return parse_color(label)


def _parse_swatch(swatch: Swatch | Color) -> Swatch:
    if isinstance(swatch, Swatch):
        return swatch
    return find_swatch(swatch) if isinstance(swatch, str) else Swatch(parse_color(swatch))


def _parse_norm(norm: str | Sequence[float]) -> tuple[float, ...]:
    try:
        weights = np.array(
            NORMS.get(norm, norm.split(",")) if isinstance(norm, str) else norm, float
        )
    except (TypeError, ValueError, OverflowError):
        weights = np.empty(0)
    if weights.shape != (3,) or not (weights.min() >= 0 and abs(weights.sum() - 1) < 0.02):
        raise GuideError(
            f"norm must be {', '.join(NORMS)}, or three weights that sum to 1, not {norm!r:.60}"
        )
    return tuple((weights if np.isclose(weights.sum(), 1) else weights / weights.sum()).tolist())


def _parse_selection(selection: object) -> dict[str, Any]:
    """Return a deep copy of `selection`, which must be serializable as a JSON object."""
    try:
        text = json.dumps(selection, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        text = ""
    if not text.startswith("{") or len(text) > _MAX_SELECTION_LENGTH:
        raise GuideError(
            f"selection must be a JSON object of at most {_MAX_SELECTION_LENGTH:,} characters"
        )
    return dict(json.loads(text))
