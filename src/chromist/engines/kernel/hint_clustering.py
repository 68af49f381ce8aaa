"""Clustering hints that express one choice: a stroke's points, or repeated clicks on an object."""

from collections.abc import Callable

import numpy as np

from chromist.engines.config import ClusteringConfig
from chromist.engines.kernel.gaussian_process import MAX_COMPETING_HINTS
from chromist.utils.typing import Array, FloatArray


def cluster_hints(
    pixels: Array,
    colors: Array,
    compute_affinity: Callable[[], FloatArray],
    max_gap_px: float,
    config: ClusteringConfig,
) -> list[Array] | None:
    """Cluster hints by position, colour and object.

    Adjacent hints are linked if their colours are similar, and distant ones if their colours are
    equal and their affinity is high. A small fragment beside a stroke may differ more in colour,
    since JPEG compression produces such fragments.

    Args:
        pixels: (N, 2) integer x, y.
        colors: (N, 3) 8-bit sRGB.
        compute_affinity: Returns the object affinity (N, N); called only if needed.
        max_gap_px: Largest Chebyshev distance between adjacent hints.
        config: The stage's constants.

    Returns:
        The hint indices of each cluster. None if no hints are linked, or if there are more than
        MAX_COMPETING_HINTS clusters.
    """
    loose_tolerance = 3 * config.color_tolerance
    packed, levels = colors @ np.array([1, 2**8, 2**16], np.int32), colors.astype(np.int16)
    adjacency = _compute_adjacency(pixels, max_gap_px)
    first, second = np.nonzero(adjacency | (packed[:, None] == packed))
    distance = compute_color_distance(levels[first], levels[second])
    is_adjacent = adjacency[first, second]
    if np.count_nonzero(np.bincount(first[distance <= loose_tolerance]) == 1) > MAX_COMPETING_HINTS:
        return None
    is_linked = is_adjacent & (distance <= config.color_tolerance)
    roots = label_connected_components(len(pixels), first[is_linked], second[is_linked])
    if (roots[first] != roots[second])[~is_adjacent].any():
        is_linked |= ~is_adjacent & (compute_affinity()[first, second] > config.min_affinity)
        roots = label_connected_components(len(pixels), first[is_linked], second[is_linked])
    # A chain of similar colours may be a gradient.
    has_drifted = compute_color_distance(levels, levels[roots]) > loose_tolerance
    roots[has_drifted] = np.flatnonzero(has_drifted)
    is_fragment = np.bincount(roots)[roots] <= config.max_fragment_size
    can_merge = is_fragment[first] & ~is_fragment[second] & is_adjacent
    can_merge &= distance <= loose_tolerance
    fragments, pair_indices = np.unique(first[can_merge], return_index=True)
    roots[fragments] = roots[second[can_merge][pair_indices]]
    return _split_by_root(roots)


def cluster_labeled_points(
    pixels: Array, labels: Array, affinity: FloatArray, max_gap_px: float, config: ClusteringConfig
) -> list[Array] | None:
    """Like `cluster_hints`, for points with exact `labels` (N,) in place of colours."""
    is_related = _compute_adjacency(pixels, max_gap_px) | (affinity > config.min_affinity)
    first, second = np.nonzero(is_related & (labels[:, None] == labels))
    return _split_by_root(label_connected_components(len(pixels), first, second))


def count_distinct_colors(colors: Array, tolerance: int, max_count: int) -> int:
    """Count 8-bit `colors` (N, 3) that differ by more than `tolerance` levels, to `max_count`."""
    remaining, count = colors.astype(np.int16), 0
    while len(remaining) and count < max_count:
        remaining = remaining[abs(remaining - remaining[0]).max(axis=1) > tolerance]
        count += 1
    return count


def compute_color_distance(colors: Array, other_colors: Array) -> FloatArray:
    """Return the distance (...) in 8-bit levels between int16 colours (..., 3), which broadcast.

    It is discounted for saturated colours, which JPEG distorts the most.
    """
    # Channel by channel, because NumPy reduces a short last axis slowly.
    pairs = [(colors[..., channel], other_colors[..., channel]) for channel in range(3)]
    sums, differences = np.array([a + b for a, b in pairs]), np.array([a - b for a, b in pairs])
    return np.asarray(abs(differences).max(axis=0) / (1 + np.ptp(sums, axis=0) / 256))


def label_connected_components(node_count: int, first: Array, second: Array) -> Array:
    """Return the lowest index (node_count,) connected to each node by edges `first`-`second`.

    SciPy has this, but importing it takes longer than colorizing a photo.
    """
    roots = np.arange(node_count)
    while (roots[first] != roots[second]).any():
        endpoints = roots[first], roots[second]
        np.minimum.at(roots, np.maximum(*endpoints), np.minimum(*endpoints))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots


def _compute_adjacency(pixels: Array, max_gap_px: float) -> Array:
    xs, ys = pixels.astype(np.int16).T
    return np.asarray(np.maximum(abs(xs[:, None] - xs), abs(ys[:, None] - ys)) <= int(max_gap_px))


def _split_by_root(roots: Array) -> list[Array] | None:
    unique_roots = np.unique(roots)
    if len(unique_roots) > min(MAX_COMPETING_HINTS, len(roots) - 1):
        return None
    return [np.flatnonzero(roots == root) for root in unique_roots]
