"""Partitioning the hints into global, dense and local ones."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from chromist.engines.base import Capabilities
from chromist.errors import GuideError
from chromist.geometry import Box
from chromist.guides.annotations import Annotation, Hint, Stroke, is_local, is_short_stroke
from chromist.guides.guides import Guides
from chromist.guides.lasso import Lasso
from chromist.solver.sampling import AnnotationGeometry
from chromist.solver.superseding import find_covering_points, find_covering_strokes

MAX_LOCAL_HINTS = 4096
MAX_STRENGTH_LEVELS = 10  # each costs one solve


class HintPartition(NamedTuple):
    """The active hints, by how they are solved.

    Attributes:
        global_hints: Solved together by the engine. None if there is no such solve, because the
            hints are dense or the image keeps its own colours.
        dense_hints: Clicks that are too many for the global solve.
        local_hints: Each becomes an overlay layer. In the global solve it would change its
            neighbours' weights and so act beyond its bounds.
    """

    global_hints: list[Annotation] | None
    dense_hints: list[Annotation]
    local_hints: list[Annotation]


def partition_hints(
    hints: list[Annotation], guides: Guides, capabilities: Capabilities
) -> HintPartition:
    """Partition `hints`, which `filter_active_hints` returned for `guides`.

    Raises:
        GuideError: If there are more than MAX_LOCAL_HINTS local hints.
    """
    if guides.keep_colors:
        return HintPartition(None, [], hints)

    def needs_layer(hint: Annotation) -> bool:
        # The field cannot change lightness. An engine that segments objects has layers anyway.
        return is_local(hint) or bool(hint.lightness and not capabilities.segments_objects)

    unbounded = [hint for hint in hints if not needs_layer(hint)]
    clicks: list[Annotation] = [
        h for h in unbounded if isinstance(h, Hint) and h.strength == 1 and not h.lightness
    ]
    dense_hints = clicks if len(clicks) > capabilities.max_click_count else []
    if not guides.dense and not dense_hints:
        return HintPartition(unbounded, [], [hint for hint in hints if needs_layer(hint)])
    dense_ids = set(map(id, dense_hints))
    local_hints = [hint for hint in hints if id(hint) not in dense_ids]
    _validate_local_hint_count(len(local_hints))
    return HintPartition(None, dense_hints, local_hints)


def filter_active_hints(
    guides: Guides,
    image_box: Box,
    find_radii: Callable[[list[AnnotationGeometry]], list[float | None]],
) -> list[Annotation]:
    """Return the hints that have an effect. A short stroke on a small object gets a radius.

    Args:
        guides: The user's guides.
        image_box: The whole image.
        find_radii: Returns, for each short stroke, the radius in pixels that encloses the object
            under it, or None if the object is large.

    Raises:
        GuideError: If there are more than MAX_LOCAL_HINTS local hints.
    """
    hints = [hint for hint in guides.hints if hint.strength]
    short_strokes = {
        index
        for index, hint in enumerate(hints)
        if isinstance(hint, Stroke)
        and not is_local(hint)
        and is_short_stroke(AnnotationGeometry.from_annotation(hint).size_px, image_box)
    }
    local = short_strokes | {
        i for i, h in enumerate(hints) if guides.keep_colors or is_local(h) or h.lightness
    }
    _validate_local_hint_count(len(local))
    superseded = find_superseded_hints(hints, local)
    if indices := sorted(short_strokes - superseded):
        radii = find_radii([AnnotationGeometry.from_annotation(hints[index]) for index in indices])
        for index, radius in zip(indices, radii, strict=True):
            hints[index] = replace(hints[index], radius=radius)
    return [hint for index, hint in enumerate(hints) if index not in superseded]


def find_superseded_hints(hints: Sequence[Annotation], candidates: set[int]) -> set[int]:
    """Return the `candidates` that a later full-strength hint with equal bounds covers."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index in range(min(candidates, default=len(hints)), len(hints)):
        mask = hints[index].within
        mask_key = mask if mask is None or isinstance(mask, Lasso | str | PurePath) else id(mask)
        groups[hints[index].radius, mask_key].append(index)
    superseded: set[int] = set()
    for indices in groups.values():
        if len(indices) < 2 or not (tested := [i for i in indices if i in candidates]):
            continue
        opaque = [(index, hints[index]) for index in indices if hints[index].strength == 1]
        clicks = np.array([(i, h.x, h.y) for i, h in opaque if isinstance(h, Hint)]).reshape(-1, 3)
        strokes = [(i, np.array(h.points), h.width) for i, h in opaque if isinstance(h, Stroke)]
        xy = np.array([point for index in tested for point in hints[index].points], float)
        click_covers = np.append(clicks[:, 0], -1)[find_covering_points(xy, clicks[:, 1:])]
        starts = np.cumsum([0, *(len(hints[index].points) for index in tested[:-1])])
        for covers in (click_covers, find_covering_strokes(xy, strokes)):
            first, last = np.minimum.reduceat(covers, starts), np.maximum.reduceat(covers, starts)
            superseded.update(np.compress((first == last) & (first > tested), tested).tolist())
    return superseded


def split_by_strength(hints: Sequence[Annotation]) -> Iterator[tuple[float, list[Annotation]]]:
    """Yield (weight, hints) for solves whose weighted sum gives each hint its strength.

    The weights sum to 1. More than MAX_STRENGTH_LEVELS distinct strengths are quantized.
    """
    strengths = [hint.strength for hint in hints]
    if len(set(strengths)) > MAX_STRENGTH_LEVELS:
        strengths = [round(s * MAX_STRENGTH_LEVELS) / MAX_STRENGTH_LEVELS for s in strengths]
    for low, high in pairwise(sorted({0, *strengths, 1})):
        yield high - low, [hint for hint, s in zip(hints, strengths, strict=True) if s >= high]


def _validate_local_hint_count(count: int) -> None:
    if count > MAX_LOCAL_HINTS:
        raise GuideError(
            f"too many local hints: {count:,} (maximum {MAX_LOCAL_HINTS:,}); a hint is local if it "
            "sets radius, within or lightness, if it is a short stroke, or if keep_colors=True"
        )
