"""Boolean operations on the polygons of masks, with the Clipper library.

Polygons are lists of rings of (x, y) image coordinates, filled by the even-odd rule.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyclipper

from chromist.geometry import Box
from chromist.guides.validation import Points

Rings = Sequence[Points]
Operation = Literal["add", "subtract", "invert"]
_IntegerRings = list[list[list[int]]]

_UNITS_PER_PX = 10  # Clipper takes integers
_MIN_RING_AREA_PX = 1
_ARC_TOLERANCE = 0.01  # of the brush radius


def combine_polygons(
    operation: Operation, mask: Rings, operand: Rings, image_box: Box
) -> Rings | None:
    """Add `operand` to `mask`, subtract it, or invert `mask`, and clip the result to the image.

    Returns:
        The resulting rings, or None if they enclose no area.
    """
    left, top, right, bottom = (edge - 0.5 for edge in image_box)
    border = _to_integers([((left, top), (right, top), (right, bottom), (left, bottom))])
    result = _to_integers(mask)
    if operation == "invert":
        result = _clip_polygons(pyclipper.CT_DIFFERENCE, border, result)
    else:
        clip_type = pyclipper.CT_UNION if operation == "add" else pyclipper.CT_DIFFERENCE
        operand_rings = _to_integers(operand)
        if len(operand_rings) == 1:  # where a hand-drawn loop overlaps itself is no hole
            operand_rings = pyclipper.SimplifyPolygons(operand_rings, pyclipper.PFT_NONZERO)
        result = _clip_polygons(
            pyclipper.CT_INTERSECTION, _clip_polygons(clip_type, result, operand_rings), border
        )
    min_area = _MIN_RING_AREA_PX * _UNITS_PER_PX**2
    return _to_pixels([ring for ring in result if abs(pyclipper.Area(ring)) >= min_area]) or None


def remove_small_components(rings: Rings, min_area_fraction: float, points: Points) -> Rings:
    """Drop the components smaller than a fraction of the largest, unless they hold a point."""
    clipper = pyclipper.Pyclipper()
    clipper.AddPaths(_to_integers(rings), pyclipper.PT_SUBJECT)
    components = clipper.Execute2(pyclipper.CT_UNION).Childs
    areas = [pyclipper.Area(component.Contour) for component in components]
    [integer_points] = _to_integers([points])
    kept_nodes = [
        component
        for component, area in zip(components, areas, strict=True)
        if area >= min_area_fraction * max(areas)
        or any(pyclipper.PointInPolygon(point, component.Contour) for point in integer_points)
    ]
    for node in kept_nodes:  # appends the holes, and the islands in those
        kept_nodes += node.Childs
    return _to_pixels([node.Contour for node in kept_nodes])


def outline_stroke(path: Points, width_px: float) -> Rings:
    """Return the polygon that a round brush of diameter `width_px` covers along `path`."""
    radius = width_px / 2 * _UNITS_PER_PX
    offsetter = pyclipper.PyclipperOffset(arc_tolerance=_ARC_TOLERANCE * radius)
    offsetter.AddPaths(_to_integers([path]), pyclipper.JT_ROUND, pyclipper.ET_OPENROUND)
    return _to_pixels(offsetter.Execute(radius))


def _clip_polygons(clip_type: int, subject: _IntegerRings, clip: _IntegerRings) -> _IntegerRings:
    clipper, is_empty = pyclipper.Pyclipper(), True
    for rings, polygon_type in ((subject, pyclipper.PT_SUBJECT), (clip, pyclipper.PT_CLIP)):
        try:
            clipper.AddPaths(rings, polygon_type)
            is_empty = False
        except pyclipper.ClipperException:  # no ring has an area
            continue
    return [] if is_empty else list(clipper.Execute(clip_type))


def _to_integers(rings: Rings) -> _IntegerRings:
    return [np.rint(np.multiply(ring, _UNITS_PER_PX)).astype(np.int64).tolist() for ring in rings]


def _to_pixels(rings: _IntegerRings) -> Rings:
    return [tuple((x / _UNITS_PER_PX, y / _UNITS_PER_PX) for x, y in ring) for ring in rings]
