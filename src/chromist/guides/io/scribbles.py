"""Extracting hints from a transparent scribble layer or from a painted copy of the image."""

import math

import cv2
import numpy as np

from chromist.color.conversion import rgb_to_gray, to_float
from chromist.errors import GuideError
from chromist.geometry import Box
from chromist.guides.annotations import Annotation, Hint, Stroke, is_short_stroke
from chromist.image_io.image import LazyImage
from chromist.utils.subsampling import MAX_STROKE_POINTS, STROKE_SPACING, subsample_points
from chromist.utils.typing import Array

_RINGING_PX = 8  # JPEG artifacts extend one block from a stroke
_INTERIOR_PX = 5  # a brush's soft edge does not extend this far into a stroke
_MIN_DIFFERENCE, _MAX_NOISE = 4, 16  # 8-bit levels
_MIN_UNPAINTED_FRACTION = 0.15
_MIN_LUMINANCE_CHANGE = 8  # 8-bit levels; opaque strokes change luminance, a colorization does not
_THUMBNAIL_SIDE_PX, _OVERVIEW_SIDE_PX = 256, 1024
_MAX_COMPONENT_COUNT = 256  # more components are stippling, and do not mark small objects


def extract_scribbles(scribbles: LazyImage, image: LazyImage) -> list[Annotation]:
    """Convert the scribbles on a transparent layer, or on a copy of `image`, to annotations.

    Returns:
        Evenly spaced hints along the medial axes of the scribbles, followed by one short stroke
        for each small scribble of one colour.

    Raises:
        GuideError: `scribbles` has another size than `image`, has no scribbles, or is neither a
            layer nor a copy of `image`.
    """
    image_box = image.box
    if scribbles.box != image_box:
        raise GuideError(
            f"is {scribbles.box.width}x{scribbles.box.height} pixels, "
            f"but the photo is {image_box.width}x{image_box.height}"
        )
    is_layer = is_scribble_layer(scribbles, image)

    def read_scribbles(box: Box) -> tuple[Array, Array]:
        """Return the 8-bit RGB of `box`, and a boolean mask of its scribbled pixels."""
        rgb = scribbles.read_rgb8(box)
        mask = _find_opaque_pixels(scribbles, box) if is_layer else _find_changes(rgb, image, box)
        return rgb, mask

    side_px = math.sqrt(image_box.width * image_box.height)
    spacing, block_px = STROKE_SPACING * side_px, math.ceil(side_px / _OVERVIEW_SIDE_PX)
    overview = np.zeros([math.ceil(side / block_px) for side in image_box.shape], np.uint8)
    strip_points, scribbled_pixel_count = [], 0
    for strip in image_box.iter_strips():
        padded_box = strip.expand(2 * _RINGING_PX, bounds=image_box)
        rgb, scribble_mask = read_scribbles(padded_box)
        rows = slice(strip.top - padded_box.top, strip.bottom - padded_box.top)
        scribbled_pixel_count += int(np.count_nonzero(scribble_mask[rows]))
        ys, xs = np.nonzero(_find_medial_pixels(scribble_mask)[rows])
        points = np.column_stack([xs, ys + strip.top, rgb[rows][ys, xs]])
        overview[points[:, 1] // block_px, xs // block_px] = 1
        strip_points.append(_subsample_rows(points, spacing, max_count=len(points)))
    if not scribbled_pixel_count:
        raise GuideError("has no strokes: it is blank, or the same as the photo")
    if not is_layer and not _has_unpainted_pixels(scribbles, image):
        raise GuideError("is neither a transparent layer nor a painted copy of this photo")

    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(
        _dilate_plane(overview, 1)
    )
    short_strokes: dict[int, Stroke] = {}
    for label in range(1, label_count if label_count <= _MAX_COMPONENT_COUNT else 0):
        component_box = Box.from_rect((statistics[label, :4] * block_px).tolist())
        if is_short_stroke(max(component_box.shape) - 2 * block_px + 2, image_box):
            box = component_box.expand(2 * _RINGING_PX, bounds=image_box)
            blocks = np.ix_(*(np.arange(axis.start, axis.stop) // block_px for axis in box.slices))
            if stroke := _fit_short_stroke(box, *read_scribbles(box), labels[blocks] == label):
                short_strokes[label] = stroke
    points = np.concatenate(strip_points)
    point_labels = labels[points[:, 1] // block_px, points[:, 0] // block_px]
    points = points[~np.isin(point_labels, list(short_strokes))]
    points = _subsample_rows(points, spacing, max_count=MAX_STROKE_POINTS)
    return [*(Hint(x, y, color) for x, y, *color in points.tolist()), *short_strokes.values()]


def is_scribble_layer(candidate: LazyImage, image: LazyImage) -> bool:
    """Return whether `candidate` has the size of `image` and is transparent where it is not."""
    if not candidate.has_alpha or candidate.box != image.box:
        return False
    box, shape = image.box, image.box.fit_shape(_THUMBNAIL_SIDE_PX)
    difference = to_float(image.read_alpha(box, shape)) - to_float(candidate.read_alpha(box, shape))
    return bool(difference.max() > 0.1)


def is_painted_copy(candidate: LazyImage, image: LazyImage) -> bool:
    """Return whether `candidate` is `image` with coloured scribbles, and not a colorization of it.

    Scribbles leave part of the image unchanged, and change the luminance of what they cover.
    """
    if candidate.box != image.box or not _has_unpainted_pixels(candidate, image):
        return False
    box, shape = image.box, image.box.fit_shape(_OVERVIEW_SIDE_PX)
    rgb, original = candidate.read_rgb8(box, shape), image.read_rgb8(box, shape)
    luminance_change = cv2.absdiff(rgb_to_gray(rgb), rgb_to_gray(original))
    if luminance_change.max() <= _MIN_LUMINANCE_CHANGE:
        return False
    is_colored = np.ptp(rgb, axis=2) >= _MIN_DIFFERENCE
    changes = luminance_change[_compare_with_original(rgb, original) & is_colored]
    return bool(changes.size and changes.mean() > _MIN_LUMINANCE_CHANGE)


def _has_unpainted_pixels(candidate: LazyImage, image: LazyImage) -> bool:
    box, shape = image.box, image.box.fit_shape(_THUMBNAIL_SIDE_PX)
    difference = to_float(candidate.read_gray(box, shape)) - to_float(image.read_gray(box, shape))
    return bool(np.quantile(abs(difference), _MIN_UNPAINTED_FRACTION) < _MIN_DIFFERENCE / 255)


def _fit_short_stroke(
    box: Box, rgb: Array, scribble_mask: Array, component_mask: Array
) -> Stroke | None:
    """Fit a stroke to the medial axis of one component, or return None if its colour varies."""
    ys, xs = np.nonzero(_find_medial_pixels(scribble_mask) & component_mask)
    if not len(xs) or rgb[ys, xs].std(axis=0).max() > _MAX_NOISE:
        return None
    width = 2 * float(_compute_edge_distance(scribble_mask)[ys, xs].max()) - 1
    xy = np.column_stack([xs, ys]) + box[:2]
    centered = xy - xy.mean(axis=0)
    projections = centered @ np.linalg.eigh(centered.T @ centered)[1][:, 1]  # on the principal axis
    vertex_count = min(len(xy), math.ceil(np.ptp(projections) / width) or 1)
    segments = np.array_split(xy[projections.argsort()], vertex_count)
    vertices = [segment.mean(axis=0).round(1).tolist() for segment in segments]
    return Stroke(vertices, np.median(rgb[ys, xs], axis=0).round().tolist(), round(width, 1))


def _subsample_rows(points: Array, spacing: float, *, max_count: int) -> Array:
    """Subsample rows (N, 5) of x, y, r, g, b."""
    indices = subsample_points(points[:, :2], points[:, 2:], spacing=spacing, max_count=max_count)
    return np.asarray(points[indices])


def _find_opaque_pixels(layer: LazyImage, box: Box) -> Array:
    """The threshold is relative to the local maximum, because a whole layer may be translucent."""
    alpha = to_float(layer.read_alpha(box, box.shape))
    return np.asarray((alpha > 0.05) & (alpha > 0.5 * _dilate_plane(alpha, 2)))


def _find_changes(rgb: Array, image: LazyImage, box: Box) -> Array:
    return _compare_with_original(rgb, image.read_rgb8(box), is_gray=image.channel_count < 3)


def _compare_with_original(rgb: Array, original: Array, *, is_gray: bool = False) -> Array:
    """Return a boolean mask of the pixels of `rgb` that were painted over `original`.

    Compression changes most pixels, but its errors are small, cancel within a few pixels, and are
    much weaker than the stroke that causes them.
    """
    difference = _compute_smoothed_difference(rgb, original)
    if not is_gray:  # a tinted scan may have been converted to gray before it was painted
        gray = cv2.cvtColor(rgb_to_gray(original), cv2.COLOR_GRAY2RGB)
        difference = np.minimum(difference, _compute_smoothed_difference(rgb, gray))
    noise_level = float(np.mean(np.minimum(difference[::3, ::3], 2)))
    noise_threshold = min(_MIN_DIFFERENCE + 10 * noise_level, _MAX_NOISE)
    # A block of subsampled chroma is twice as wide, and its ringing is weaker far from the stroke.
    nearby_difference = _dilate_plane(difference, _RINGING_PX)
    nearby_difference = np.maximum(
        nearby_difference, _dilate_plane(nearby_difference, _RINGING_PX) // 2
    )
    ringing_threshold = min(0.4, noise_level) * nearby_difference
    is_significant = (difference > noise_threshold) & (difference > ringing_threshold)
    return np.asarray(is_significant & (rgb != original).any(axis=2))


def _compute_smoothed_difference(rgb: Array, other_rgb: Array) -> Array:
    """Return the largest channel of the box-filtered difference, in 8-bit levels."""
    difference = cv2.blur(cv2.subtract(rgb, other_rgb, dtype=cv2.CV_16S), (3, 3))
    red, green, blue = cv2.split(cv2.convertScaleAbs(difference))
    return cv2.max(cv2.max(red, green), blue)


def _dilate_plane(plane: Array, radius_px: int) -> Array:
    return cv2.dilate(plane, np.ones((2 * radius_px + 1, 2 * radius_px + 1), np.uint8))


def _compute_edge_distance(mask: Array) -> Array:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)


def _find_medial_pixels(scribble_mask: Array) -> Array:
    """Return the pixels furthest from the mask's edges, where the brush colour is unblended."""
    distance = _compute_edge_distance(scribble_mask)
    is_ridge = distance >= _dilate_plane(distance, 2) - 0.3
    return np.asarray(scribble_mask & ((distance >= _INTERIOR_PX) | is_ridge))
