"""The hand-over from one colour for each object to Gaussian-process regression.

A colour that a user chose says what one object should be, and nothing about the others. A colour
that was measured, by sampling a colour photo of the scene, is evidence about every similar pixel.
The two are told apart by lightness: a measured colour has the L* of the pixel that it is on, and
a chosen one has that only by chance. The regression fades in as measured hints outnumber the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from chromist.color.conversion import linear_to_lab, srgb_samples_to_linear
from chromist.guides.annotations import Annotation, Hint
from chromist.solver.config import HandoverConfig
from chromist.solver.object_hints import ObjectHint
from chromist.utils.typing import FloatArray


class Handover(NamedTuple):
    """Hints for the regression, and objects for overlay layers. Each has its final strength."""

    regression_hints: list[Annotation]
    objects: list[ObjectHint]


def split_hints(
    objects: Sequence[ObjectHint],
    read_lightness: Callable[[float, float], float],
    compute_residuals: Callable[[Sequence[Annotation]], FloatArray],
    config: HandoverConfig,
) -> Handover:
    """Divide `objects` between the regression and overlay layers. One may go to both in part.

    Args:
        objects: The marked objects without a radius or a mask.
        read_lightness: Returns the image's L* at (x, y).
        compute_residuals: Returns the distance (N,) in ab between each of N clicks and what the
            others predict for it.
        config: The stage's constants.
    """
    color_count = max(len({item.style.color for item in objects}), len(objects) / 3)
    overflow = _compute_linear_step(color_count, config.chosen_count_range)
    if overflow == 1 and not any(item.style.lightness for item in objects):
        return Handover([hint for item in objects for hint in item.members], [])
    is_measured = np.array([_is_measured(item, read_lightness, config) for item in objects], bool)
    measured = [item for item, flag in zip(objects, is_measured, strict=True) if flag]
    evidence = _count_evidence(objects, measured)
    # Among many measured hints, the regression alone finds the objects.
    overflow = max(overflow, _compute_linear_step(evidence, config.regression_only_range))
    weights = np.maximum(
        is_measured * _compute_linear_step(evidence, config.regression_range), overflow
    )
    opacities = 1 - is_measured * _compute_linear_step(evidence, config.overlay_fade_range)
    max_opacity = config.outlier_opacity * _compute_linear_step(
        evidence, config.outlier_evidence_range
    )
    if overflow < 1 and max_opacity:
        # A hint that contradicts the others keeps part of its layer, and so fills its object.
        # Among only a few, a true colour is too often that far from the prediction.
        residuals = compute_residuals([item.style for item in measured])
        outlier_opacities = np.interp(residuals, config.outlier_range_ab, [0, max_opacity])
        opacities[is_measured] = np.maximum(opacities[is_measured], outlier_opacities)
    opacities *= 1 - overflow**2
    opacities[[bool(item.style.lightness) for item in objects]] = 1  # the field cannot change L*
    regression_hints = [
        hint if weight == 1 else replace(hint, strength=hint.strength * weight)
        for item, weight in zip(objects, weights.tolist(), strict=True)
        for hint in item.members
        if weight
    ]
    layered = zip(objects, opacities.tolist(), strict=True)
    return Handover(regression_hints, [item.scale_strength(a) for item, a in layered if a])


def compute_measured_weight(
    objects: Sequence[ObjectHint],
    read_lightness: Callable[[float, float], float],
    config: HandoverConfig,
) -> float:
    """Return from 0, if `objects` have chosen colours, to 1, if they have measured ones."""
    measured = [item for item in objects if _is_measured(item, read_lightness, config)]
    return _compute_linear_step(_count_evidence(objects, measured), config.regression_range)


def _count_evidence(objects: Sequence[ObjectHint], measured: Sequence[ObjectHint]) -> float:
    # Each object counts with one colour, so a paint whose L* happens to fit is no evidence, even
    # if JPEG compression varies it.
    measured_count = len({item.style.color for item in measured})
    return measured_count - (len(objects) - len(measured)) / 2


def _is_measured(
    item: ObjectHint, read_lightness: Callable[[float, float], float], config: HandoverConfig
) -> bool:
    if not isinstance(item.style, Hint):
        return False
    # The upper median, so that more than half of the members must match.
    errors = sorted(
        abs(_get_color_lightness(hint.color) - read_lightness(*hint.points[0]))
        for hint in item.members[:8]
    )
    return errors[len(errors) // 2] <= config.lightness_tolerance


@lru_cache(maxsize=4096)
def _get_color_lightness(color: tuple[int, int, int]) -> float:
    return float(linear_to_lab(srgb_samples_to_linear(np.array([color], np.uint8)))[0, 0])


def _compute_linear_step(value: float, bounds: tuple[float, float]) -> float:
    return float(np.interp(value, bounds, [0, 1]))
