"""The rule that a later hint replaces an earlier one that it covers.

Coordinates are pixels of the image for local hints, and of the working image for the rest.
"""

from collections.abc import Iterable

import numpy as np

from chromist.utils.typing import Array, FloatArray

_MAX_BATCH_SIZE = 2**16  # points times segments
_KEY_STRIDES = np.array([1, 2**32])
_NEIGHBOR_KEY_OFFSETS = (_KEY_STRIDES @ np.mgrid[-1:2, -1:2].reshape(2, 9))[:, None]


def find_covering_points(xy: FloatArray, cover_xy: FloatArray) -> Array:
    """Return for each of `xy` (N, 2) the last index of `cover_xy` (M, 2) within a pixel, or -1."""
    if not len(xy) or not len(cover_xy):
        return np.full(len(xy), -1)
    keys, cover_keys = (np.floor(p + 0.5).astype(np.int64) @ _KEY_STRIDES for p in (xy, cover_xy))
    order = np.argsort(cover_keys, kind="stable")
    neighbor_keys = keys + _NEIGHBOR_KEY_OFFSETS
    last = order[np.searchsorted(cover_keys[order], neighbor_keys, side="right") - 1]
    distance = np.maximum(*(abs(cover_xy[:, axis][last] - xy[:, axis]) for axis in (0, 1)))
    is_near = (distance < 0.999) | (neighbor_keys == keys)
    return np.asarray(np.where(is_near & (cover_keys[last] == neighbor_keys), last, -1).max(axis=0))


def find_covering_strokes(
    xy: FloatArray, strokes: Iterable[tuple[int, FloatArray, float]]
) -> Array:
    """Return for each of `xy` (N, 2) the index of the last stroke that covers it, or -1.

    `strokes` yields (index, polyline (M, 2), width) by ascending index.
    """
    indices = np.full(len(xy), -1)
    for index, polyline, width in strokes:
        radius = max(width / 2, 1)
        in_bounds = (xy >= polyline.min(0) - radius) & (xy <= polyline.max(0) + radius)
        if len(near := np.flatnonzero(in_bounds.all(axis=1))):
            indices[near[compute_polyline_distance(polyline, *xy[near].T) <= radius]] = index
    return indices


def compute_polyline_distance(polyline: FloatArray, xs: FloatArray, ys: FloatArray) -> FloatArray:
    """Return the distance to `polyline` (M, 2) from the points `xs`, `ys`, which broadcast."""
    squared = np.full(np.broadcast_shapes(xs.shape, ys.shape), np.inf, xs.dtype)
    starts = polyline[: max(1, len(polyline) - 1)]
    segments = np.hstack([starts, polyline[-len(starts) :] - starts], dtype=xs.dtype)
    batch_size = max(1, _MAX_BATCH_SIZE // squared.size)
    for start in range(0, len(segments), batch_size):
        batch = segments[start : start + batch_size].T
        x, y, step_x, step_y = batch.reshape(4, -1, *[1] * squared.ndim)
        dx, dy = xs - x, ys - y
        t = ((dx * step_x + dy * step_y) / (step_x**2 + step_y**2).clip(1e-9)).clip(0, 1)
        squared = np.minimum(squared, ((dx - t * step_x) ** 2 + (dy - t * step_y) ** 2).min(0))
    return np.sqrt(squared)
