"""Hints and strokes.

Coordinates are pixels of the auto-oriented, full-size image: x from the left, y from the top, and
(0, 0) at the centre of the first pixel.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chromist.errors import GuideError
from chromist.geometry import Box
from chromist.guides.attributes import GuideAttributes
from chromist.guides.colors import RGB, Color, parse_color
from chromist.guides.mask_sources import MaskLike, MaskSource, parse_mask_source
from chromist.guides.validation import (
    Points,
    parse_bounded_number,
    parse_coordinate,
    parse_length,
    parse_points,
)

_SHORT_STROKE_MAX_FRACTION = 1 / 32  # of the geometric mean of the image's sides
_SHORT_STROKE_MIN_PX = 2
_SHORT_STROKE_MIN_IMAGE_PX = 640


@dataclass(frozen=True, init=False, repr=False)
class Hint(GuideAttributes):
    """One click: the object at (x, y) has this colour.

    Args:
        x: Column in pixels of the auto-oriented, full-size image; 0 is the first pixel's centre.
        y: Row, likewise.
        color: Three numbers in 0..255, a hex string, a CSS name, a starter swatch's name or a
            `Swatch`. It sets hue and saturation. A gray keeps the object neutral.
        radius: Distance in pixels, above 0, beyond which nothing changes.
        within: A `Lasso`, a list of (x, y) or a mask image, outside which nothing changes.
        strength: From 0, no effect, to 1.
        lightness: Change of L* on the object, from -100 to 100. 0 keeps the image's lightness.
        hidden, name, color_name: See `GuideAttributes`.

    Raises:
        GuideError: An argument has the wrong type or is out of range.
    """

    x: float
    y: float
    color: RGB
    radius: float | None
    within: "MaskSource | None"
    strength: float

    def __init__(
        self,
        x: float,
        y: float,
        color: Color,
        radius: float | None = None,
        *,
        within: "MaskLike | None" = None,
        strength: float = 1.0,
        lightness: float = 0.0,
        hidden: bool = False,
        name: str | None = None,
        color_name: str | None = None,
    ) -> None:
        self._set_fields(
            x=parse_coordinate("x", x),
            y=parse_coordinate("y", y),
            **_parse_common_fields(color, radius, within, strength),
        )
        self._set_attributes(lightness=lightness, hidden=hidden, name=name, color_name=color_name)

    @property
    def points(self) -> Points:
        """The position as a polyline of one point."""
        return ((self.x, self.y),)


@dataclass(frozen=True, init=False, repr=False)
class Stroke(GuideAttributes):
    """A brush stroke: the objects under it have this colour.

    Args:
        points: 1 to 100,000 (x, y) vertices of the centre line, in pixels.
        color: As for `Hint`.
        width: Brush diameter in pixels, above 0.
        radius: Distance in pixels from the centre line beyond which nothing changes.
        within, strength, lightness, hidden, name, color_name: As for `Hint`.

    Raises:
        GuideError: An argument has the wrong type or is out of range.
    """

    points: Points
    color: RGB
    width: float
    radius: float | None
    within: "MaskSource | None"
    strength: float

    def __init__(
        self,
        points: Iterable[Sequence[float]],
        color: Color,
        width: float,
        radius: float | None = None,
        *,
        within: "MaskLike | None" = None,
        strength: float = 1.0,
        lightness: float = 0.0,
        hidden: bool = False,
        name: str | None = None,
        color_name: str | None = None,
    ) -> None:
        self._set_fields(
            points=parse_points("a stroke", points),
            width=parse_length("width", width),
            **_parse_common_fields(color, radius, within, strength),
        )
        self._set_attributes(lightness=lightness, hidden=hidden, name=name, color_name=color_name)


Annotation = Hint | Stroke
AnnotationLike = Annotation | tuple[float, float, Color] | tuple[float, float, Color, float | None]


def parse_annotation(annotation: object) -> Annotation:
    """Return a `Hint` or `Stroke` as it is, and (x, y, color[, radius]) as a `Hint`."""
    if isinstance(annotation, Hint | Stroke):
        return annotation
    if isinstance(annotation, tuple | list):
        if len(annotation) in (3, 4):
            return Hint(*annotation)
        if len(annotation) == 5:  # as in the rows of a hints array
            return Hint(annotation[0], annotation[1], annotation[2:])
    raise GuideError(f"must be a Hint, a Stroke or (x, y, color), not {annotation!r:.60}")


def is_local(annotation: Annotation) -> bool:
    """Return whether `annotation` is bounded by `radius` or `within`."""
    return annotation.radius is not None or annotation.within is not None


def is_short_stroke(size_px: float, image_box: Box) -> bool:
    """Return whether a stroke `size_px` across may mark an object too small for a global solve."""
    side_px = math.sqrt(image_box.width * image_box.height)
    return (
        side_px >= _SHORT_STROKE_MIN_IMAGE_PX
        and _SHORT_STROKE_MIN_PX < size_px <= side_px * _SHORT_STROKE_MAX_FRACTION
    )


def validate_position(annotation: Annotation, image_box: Box) -> None:
    """Raise GuideError unless at least one point of `annotation` is inside `image_box`."""
    for x, y in annotation.points:
        if -0.5 <= x < image_box.right and -0.5 <= y < image_box.bottom:
            return
    raise GuideError(f"({x:g}, {y:g}) is outside the {image_box.width}x{image_box.height} image")


def _parse_common_fields(
    color: Color, radius: float | None, within: "MaskLike | None", strength: float
) -> dict[str, object]:
    return {
        "color": parse_color(color),
        "radius": None if radius is None else parse_length("radius", radius),
        "within": None if within is None else parse_mask_source(within, "within"),
        "strength": parse_bounded_number("strength", strength, 0, 1),
    }
