"""Detection of the border, mount or caption band around a print.

A mount is a plain area that touches all four image edges, and whose inner boundary is a rectangle
or an ellipse. A sky or a studio backdrop is plain too, but ends at an irregular silhouette.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from chromist.color.conversion import to_float
from chromist.geometry import Box, Shape
from chromist.image_io.image import LazyImage
from chromist.preprocessing.outlines import EdgeMaps, fit_outline
from chromist.rendering.viewport import Viewport
from chromist.utils.typing import Array, FloatArray

# Lengths are in thumbnail pixels, levels in 8-bit sRGB, and gradients in levels per pixel.
_THUMBNAIL_SIDE_PX, _MIN_SIDE_PX = 512, 64
_SMOOTHING_SIGMA_PX = 1.0
_EDGE_STRIP_FRACTION, _EDGE_STRIP_CELL_COUNT, _MAX_EDGE_STRIP_STEP = 0.005, 64, 10
_MIN_EDGE_GRADIENT, _MAX_TEXTURE_GRADIENT, _EDGE_TO_TEXTURE_RATIO = 1.5, 3.5, 3.0
_MIN_PLAIN_RING_FRACTION, _MIN_PLAIN_MOUNT_FRACTION = 0.75, 0.5
_MAX_MOUNT_LEVEL_RANGE = 45
_MIN_PRINT_AREA_FRACTION, _MIN_FRAGMENT_AREA_FRACTION, _MIN_CONTENT_AREA_FRACTION = 0.04, 0.01, 0.12
_MIN_BORDER_AREA_FRACTION = 0.04
_MAX_CAPTION_HEIGHT_FRACTION = 0.12
_MAX_NESTING_DEPTH, _NESTED_INSETS_PX = 3, (4, 8)  # the second steps over a ruled line
_BAND_LEVEL_TOLERANCE, _MAX_BAND_FRACTION = 7, 0.3
_MAX_BLACK_LEVEL, _MIN_PAPER_LEVEL = 30, 190
_SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class Border:
    """The part of an image outside its prints. It implements the `Mask` protocol.

    Attributes:
        box: The whole image.
        polygons: The convex outline (N, 2) of each print, as x, y in full-resolution pixels.
    """

    box: Box
    polygons: tuple[FloatArray, ...]

    @property
    def content_box(self) -> Box:
        """The bounding box of the prints."""
        rect = cv2.boundingRect(np.ceil(np.concatenate(self.polygons)).astype(np.int32))
        return Box.from_rect(rect).intersect(self.box)

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether a point, in full-resolution pixels, is outside every print."""
        point = float(x), float(y)
        return all(cv2.pointPolygonTest(polygon, point, False) < 0 for polygon in self.polygons)

    def render_content_mask(self, box: Box, shape: Shape, inset_px: float = 0) -> Array:
        """Return the uint8 mask of the prints, shrunk by `inset_px`, on a grid over `box`."""
        polygons = [_shrink_polygon(polygon, inset_px) for polygon in self.polygons]
        return _fill_polygons([box.to_grid_coordinates(xy, shape) for xy in polygons], shape)

    def render_alpha(self, viewport: Viewport, pixel_box: Box) -> Array:
        """Return the border's uint8 coverage of the viewport's pixels in `pixel_box`."""
        return ~self.render_content_mask(viewport.box, viewport.shape)[pixel_box.slices]


def detect_border(image: LazyImage) -> Border | None:
    """Return the border of `image`, or None if the picture extends to all its edges."""
    shape = image.box.fit_shape(_THUMBNAIL_SIDE_PX)
    if min(shape) < _MIN_SIDE_PX or not _may_have_border(image):
        return None
    gray = 255 * to_float(image.read_gray(image.box, shape))
    polygons = _find_mounted_prints(gray) or _trim_bands(gray)
    if not polygons or np.mean(_fill_polygons(polygons, shape) == 0) < _MIN_BORDER_AREA_FRACTION:
        return None
    scale = image.box.width / shape[1], image.box.height / shape[0]
    return Border(
        image.box, tuple(((xy + 0.5) * scale - 0.5).astype(np.float32) for xy in polygons)
    )


def _may_have_border(image: LazyImage) -> bool:
    """Reject most photos from thin strips along their edges, without reading the rest."""
    _, _, width, height = image.box
    dx, dy = (max(1, round(size * _EDGE_STRIP_FRACTION)) for size in (width, height))
    row_shape, column_shape = (1, _EDGE_STRIP_CELL_COUNT), (_EDGE_STRIP_CELL_COUNT, 1)
    strips = [
        image.read_gray(Box(0, 0, width, dy), row_shape),
        image.read_gray(Box(0, height - dy, width, height), row_shape),
        image.read_gray(Box(0, 0, dx, height), column_shape),
        image.read_gray(Box(width - dx, 0, width, height), column_shape),
    ]
    levels = 255 * to_float(np.stack([strip.ravel() for strip in strips]))
    steps = np.sort(np.abs(np.diff(levels)), axis=1)[:, _EDGE_STRIP_CELL_COUNT // 2]
    ring_levels = np.sort(levels, axis=None)[levels.size // 10 : -levels.size // 10]
    if steps.max() < _MAX_EDGE_STRIP_STEP and np.ptp(ring_levels) < _MAX_MOUNT_LEVEL_RANGE:
        return True
    low, high = np.sort(levels, axis=1)[:, [3, -4]].T
    is_band_level = (low <= _MAX_BLACK_LEVEL) | (high >= _MIN_PAPER_LEVEL)
    return bool(np.any(is_band_level & (high - low < 2 * _BAND_LEVEL_TOLERANCE)))


def _find_mounted_prints(gray: Array, *, may_reduce: bool = True) -> list[FloatArray]:
    """Find the prints in a thumbnail or, if its rim is textured, in a half-size copy."""
    smoothed = cv2.GaussianBlur(gray, (0, 0), _SMOOTHING_SIGMA_PX)
    derivatives = (cv2.Sobel(smoothed, -1, dx, 1 - dx, scale=1 / 8) for dx in (0, 1))
    gradient = cv2.magnitude(*derivatives)
    polygons = _find_prints(smoothed, gradient, _make_rectangle(0, 0, *gray.shape[::-1]), 0)
    is_textured = np.median(gradient[[1, -2]]) * _EDGE_TO_TEXTURE_RATIO > _MIN_EDGE_GRADIENT
    if polygons or not (may_reduce and is_textured and min(gray.shape) >= 4 * _MIN_SIDE_PX):
        return polygons
    reduced = cv2.resize(gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return [2 * polygon + 0.5 for polygon in _find_mounted_prints(reduced, may_reduce=False)]


def _find_prints(
    smoothed: Array, gradient: Array, bounds: FloatArray, depth: int
) -> list[FloatArray]:
    """Return the innermost prints on a mount that fills `bounds`; empty if there is no mount."""
    if depth == _MAX_NESTING_DEPTH:
        return []
    for inset_px in _NESTED_INSETS_PX if depth else [0]:
        region = _erode_mask(_fill_polygons([bounds], smoothed.shape) > 0, inset_px)
        if (plain := _flood_plain_area(gradient, region)) is not None:
            break
    else:
        return []
    boundary = plain & cv2.dilate((region & ~plain).view(np.uint8), np.ones((3, 3))).view(bool)
    maps = EdgeMaps(gradient, cv2.distanceTransform((~boundary).view(np.uint8), cv2.DIST_L2, 3))
    polygons = _fit_prints(region & ~plain, maps, bounds)
    content = _fill_polygons(polygons, smoothed.shape) > 0
    mount = region & _erode_mask(~content, 2)
    if content.mean() < _MIN_CONTENT_AREA_FRACTION and not depth:
        return []
    if not polygons or np.sum(plain & mount) <= _MIN_PLAIN_MOUNT_FRACTION * mount.sum():
        return []
    if np.ptp(np.quantile(smoothed[plain & mount], [0.05, 0.95])) > _MAX_MOUNT_LEVEL_RANGE:
        return []
    nested = (_find_prints(smoothed, gradient, xy, depth + 1) or [xy] for xy in polygons)
    return [polygon for inner_polygons in nested for polygon in inner_polygons]


def _flood_plain_area(gradient: Array, region: Array) -> Array | None:
    """Return the pixels that connect to the rim of `region` without crossing an edge."""
    ring = region & ~_erode_mask(region, 1)
    if not ring.any() or (texture := np.median(gradient[ring])) > _MAX_TEXTURE_GRADIENT:
        return None
    is_smooth = region & (gradient < max(_MIN_EDGE_GRADIENT, _EDGE_TO_TEXTURE_RATIO * texture))
    if is_smooth[ring].mean() < _MIN_PLAIN_RING_FRACTION:
        return None
    labels: Array = cv2.connectedComponents(is_smooth.view(np.uint8), connectivity=4)[1]
    touches_ring = np.zeros(labels.max() + 1, bool)
    touches_ring[labels[ring & is_smooth]] = True
    return np.asarray(touches_ring[labels])


def _fit_prints(foreground: Array, maps: EdgeMaps, bounds: FloatArray) -> list[FloatArray]:
    """Fit an outline to each large component, or else one outline to all of them."""
    contours, _ = cv2.findContours(
        foreground.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    bounds_area = cv2.contourArea(bounds)
    hulls = [cv2.convexHull(contour)[:, 0] for contour in contours if len(contour) > 3]
    hulls = [
        hull for hull in hulls if cv2.contourArea(hull) > _MIN_FRAGMENT_AREA_FRACTION * bounds_area
    ]
    max_caption_height = _MAX_CAPTION_HEIGHT_FRACTION * np.sqrt(bounds_area)
    thick_hulls = [hull for hull in hulls if min(cv2.minAreaRect(hull)[1]) > max_caption_height]
    polygons: list[FloatArray] = []
    for hull in sorted(thick_hulls, key=cv2.contourArea, reverse=True):
        center = hull.mean(axis=0).tolist()
        if any(cv2.pointPolygonTest(polygon, center, False) > 0 for polygon in polygons):
            continue
        if cv2.contourArea(hull) < _MIN_PRINT_AREA_FRACTION * bounds_area:
            break
        if (polygon := fit_outline(hull, maps, bounds)) is None:
            # Where the picture has the mount's level, its outline breaks into fragments.
            groups = (np.concatenate(group) for group in (thick_hulls, hulls))
            outlines = (fit_outline(points, maps, bounds) for points in groups)
            return [outline for outline in outlines if outline is not None][:1]
        polygons.append(polygon)
    return polygons


def _trim_bands(gray: Array) -> list[FloatArray]:
    """Find a letterbox, a caption band or a partial border: flat bands along some of the edges."""
    smoothed = cv2.medianBlur(gray, 3)
    sides = smoothed, smoothed[::-1], smoothed.T, smoothed.T[::-1]
    top, bottom, left, right = (_measure_band(side) for side in sides)
    # One blank band at the top is more likely a sky above a level horizon.
    is_blank_top = top and np.ptp(smoothed[: max(1, top - 2)]) < 6 * _BAND_LEVEL_TOLERANCE
    if not (bottom or left or right) and (is_blank_top or not top):
        return []
    return [_make_rectangle(left, top, gray.shape[1] - right, gray.shape[0] - bottom)]


def _measure_band(gray: Array) -> int:
    """Return the height of a black or paper-coloured band at the top of `gray`, or 0."""
    level = np.median(gray[0])
    if _MAX_BLACK_LEVEL < level < _MIN_PAPER_LEVEL:
        return 0
    rows = gray[: int(_MAX_BAND_FRACTION * len(gray))]
    flatness = (np.abs(rows - level) <= _BAND_LEVEL_TOLERANCE).mean(axis=1)
    # The band ends where a blank row is followed at once by picture rows. Text ends sooner.
    for index in np.flatnonzero(flatness[:-4] > 0.97)[::-1].tolist():
        if flatness[index + 3 :].max() < 0.7 and flatness[index + 3] < 0.45:
            is_band = flatness[0] > 0.9 and flatness[: index + 1].mean() > 0.75
            return index + 1 + int(flatness[index + 1] > 0.7) if is_band else 0
    return 0


def _make_rectangle(left: int, top: int, right: int, bottom: int) -> FloatArray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32) - 0.5


def _shrink_polygon(polygon: FloatArray, inset_px: float) -> FloatArray:
    """Scale `polygon` so that each side of its bounding box moves in by `inset_px`."""
    low, high = polygon.min(axis=0), polygon.max(axis=0)
    return np.asarray(polygon - inset_px * (2 * polygon - low - high) / (high - low))


def _fill_polygons(polygons: list[FloatArray], shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, np.uint8)
    for polygon in polygons:
        # OpenCV fills every pixel that the outline passes through, which adds half a pixel.
        vertices = np.round(_shrink_polygon(polygon, 0.49) * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(mask, [vertices], (255,), cv2.LINE_8, _SUBPIXEL_BITS)
    return mask


def _erode_mask(mask: Array, radius_px: int) -> Array:
    """Erode a boolean `mask`, which is false beyond the array."""
    kernel = np.ones((2 * radius_px + 1,) * 2, np.uint8)
    return cv2.erode(mask.view(np.uint8), kernel, borderValue=(0,)).view(bool)
