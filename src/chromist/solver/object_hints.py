"""Grouping hints into one prompt for each marked object."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from chromist.color.conversion import linear_to_srgb_samples, srgb_samples_to_linear
from chromist.color.gamut import match_luminance
from chromist.engines.kernel.hint_clustering import (
    compute_color_distance,
    label_connected_components,
)
from chromist.geometry import Box
from chromist.guides.annotations import Annotation, Stroke
from chromist.segmentation.prompts import Prompt, sample_cluster, sample_polyline
from chromist.utils.subsampling import STROKE_SPACING
from chromist.utils.typing import Array

_COLOR_TOLERANCE = 12  # 8-bit levels by which JPEG compression varies one paint
_MAX_GAP = 2.5 * STROKE_SPACING  # between the hints that are read from one painted stroke
_CHUNK_SIZE = 128  # colours compared at once, which bounds the memory
_MIN_CLUSTER_SIZE = 3  # fewer adjacent hints are separate clicks
_IN_GAMUT_LUMINANCE = 0.072  # that of pure blue, so every chromaticity of sRGB reaches it
_MIDTONE_GAIN = 1.55  # from 8-bit levels at that luminance to those at 0.18


@dataclass(frozen=True)
class ObjectHint:
    """One marked object.

    Attributes:
        members: A click, a stroke, or the adjacent hints of one painted mark.
        style: The member whose colour, strength and lightness the object gets.
        prompt: The points from which the object is segmented.
    """

    members: tuple[Annotation, ...]
    style: Annotation
    prompt: Prompt

    def scale_strength(self, factor: float) -> "ObjectHint":
        """Return a copy whose overlay layer is `factor` (0..1) times as opaque."""
        return replace(self, style=replace(self.style, strength=self.style.strength * factor))


def group_object_hints(hints: Sequence[Annotation], image_box: Box) -> list[ObjectHint]:
    """Return the objects that `hints` mark, in the order of each one's first hint."""
    colors = np.array([hint.color for hint in hints], np.int16).reshape(-1, 3)
    color_labels = _label_colors(colors)
    groups: dict[int, list[int]] = {}
    for index, root in enumerate(_cluster_clicks(hints, colors, color_labels, image_box).tolist()):
        groups.setdefault(root, []).append(index)
    objects = []
    for indices in groups.values():
        typical = indices[0]
        if len(indices) > 1:
            deviations = abs(colors[indices] - np.median(colors[indices], axis=0)).sum(axis=1)
            typical = indices[deviations.argmin()]
        style, members = hints[typical], tuple(hints[index] for index in indices)
        if isinstance(style, Stroke):
            points = sample_polyline(style.points, image_box)
        else:
            points = sample_cluster(tuple(member.points[0] for member in members))
        objects.append(ObjectHint(members, style, Prompt(points, style.radius)))
    return objects


def label_object_styles(objects: Sequence[ObjectHint]) -> list[Hashable]:
    """Return equal labels for objects that are rendered nearly alike, which do not compete.

    A hint's colour is scaled to the image's luminance, so shades of one colour are alike.
    """
    styles = [item.style for item in objects]
    linear = srgb_samples_to_linear(np.array([style.color for style in styles], np.uint8))
    scaled = match_luminance(linear, np.full(len(styles), _IN_GAMUT_LUMINANCE, np.float32))
    colors = (_MIDTONE_GAIN * linear_to_srgb_samples(scaled, np.dtype(np.uint8))).astype(np.int16)
    pairs = zip(_label_colors(colors).tolist(), styles, strict=True)
    return [(label, style.strength, style.lightness) for label, style in pairs]


def _label_colors(colors: Array) -> Array:
    """Give each of `colors` (N, 3) the rank of the most frequent colour within the tolerance."""
    by_frequency = [color for color, _ in Counter(map(tuple, colors.tolist())).most_common()]
    palette, labels = np.array(by_frequency, np.int16), np.zeros(len(colors), np.intp)
    for start in range(0, len(colors), _CHUNK_SIZE):
        distances = compute_color_distance(colors[start : start + _CHUNK_SIZE, None], palette)
        labels[start : start + _CHUNK_SIZE] = (distances <= _COLOR_TOLERANCE).argmax(axis=1)
    return labels


def _cluster_clicks(
    hints: Sequence[Annotation], colors: Array, color_labels: Array, image_box: Box
) -> Array:
    """Return a cluster id (N,) for each hint. Only plain, full-strength clicks form clusters."""
    indices = np.arange(len(hints))
    plain = np.flatnonzero(
        [
            not (isinstance(hint, Stroke) or hint.radius or hint.lightness or hint.strength < 1)
            for hint in hints
        ]
    )
    xs, ys = (
        np.array([hints[index].points[0] for index in plain.tolist()], np.float32).reshape(-1, 2).T
    )
    max_gap_px = _MAX_GAP * math.sqrt(image_box.width * image_box.height)
    is_adjacent = np.maximum(abs(xs[:, None] - xs), abs(ys[:, None] - ys)) <= max_gap_px
    first, second = (plain[axis] for axis in np.nonzero(is_adjacent))
    is_linked = color_labels[first] == color_labels[second]
    roots = label_connected_components(len(hints), first[is_linked], second[is_linked])
    is_fragment = np.bincount(roots, minlength=1)[roots] < _MIN_CLUSTER_SIZE
    roots[is_fragment] = indices[is_fragment]
    # JPEG compression distorts the colour at the ends of a stroke more than along it.
    can_merge = is_fragment[first] & ~is_fragment[second]
    can_merge &= compute_color_distance(colors[first], colors[second]) <= 3 * _COLOR_TOLERANCE
    roots[first[can_merge]] = roots[second[can_merge]]
    return roots
