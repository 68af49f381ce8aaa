import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chromist.geometry import Box
from chromist.segmentation.config import SegmentationConfig
from chromist.segmentation.fusion import (
    fuse_candidates,
    remove_small_components,
    score_by_affinity,
    score_by_containment,
    smooth_uncertain_logits,
)
from chromist.segmentation.masks import resample_grid
from chromist.segmentation.prompts import MAX_PROMPT_POINTS, sample_polyline
from chromist.segmentation.sam import MaskCandidates

CONFIG, SIZE = SegmentationConfig(), 64
CLICK = np.array([[20, 20]])


def make_rectangle(left, top, right, bottom):
    mask = np.zeros((SIZE, SIZE), bool)
    mask[top:bottom, left:right] = True
    return mask


SLEEVE, COAT, PERSON = (
    make_rectangle(16, 16, *corner) for corner in [(24, 30), (48, 30), (48, 60)]
)
CANDIDATES = MaskCandidates(
    np.where([PERSON, PERSON, SLEEVE, COAT], 9, -9).astype(np.float32), np.full(4, 0.9, np.float32)
)


def fuse_masks(affinity, penalties=(0, 0, 0, 0), level=None):
    scored = score_by_affinity(CANDIDATES, affinity.astype(np.float32), CLICK, CONFIG)
    return fuse_candidates(scored, np.array(penalties), level, CONFIG) > 0


@pytest.mark.parametrize("expected", [SLEEVE, COAT, PERSON])
def test_affinity_selects_candidate(expected):
    np.testing.assert_array_equal(fuse_masks(expected), expected)


def test_penalty_overrides_affinity():
    np.testing.assert_array_equal(fuse_masks(PERSON, penalties=(1, 1, 0, 0)), COAT)


@pytest.mark.parametrize(("level", "expected"), [("part", SLEEVE), ("whole", PERSON)])
def test_level_overrides_affinity(level, expected):
    np.testing.assert_array_equal(fuse_masks(COAT, level=level), expected)


def test_radius_selects_contained_candidate():
    scored = score_by_containment(CANDIDATES, make_rectangle(10, 10, 30, 34), CLICK, CONFIG)
    assert scored.scores.argmax() == 2


def test_small_component_is_removed():
    logits = np.where(PERSON | make_rectangle(2, 2, 4, 4), 6, -6).astype(np.float32)
    remove_small_components(logits, CLICK, CONFIG)
    np.testing.assert_array_equal(logits > 0, PERSON)


@pytest.mark.parametrize(("hole_logit", "is_filled"), [(-1, True), (-6, False)])
def test_small_hole_is_filled_only_if_uncertain(hole_logit, is_filled):
    logits = np.where(PERSON, 6, -6).astype(np.float32)
    logits[40:42, 30:32] = hole_logit
    remove_small_components(logits, CLICK, CONFIG)
    assert (logits[40, 30] > 0) == is_filled


def test_smoothing_removes_noise_near_zero():
    noise = np.random.default_rng(0).normal(0.4, 0.5, (SIZE, SIZE)).astype(np.float32)
    assert (smooth_uncertain_logits(noise, CONFIG) > 0).all()


def test_resampling_reproduces_linear_function():
    source_box, box = Box(10, 20, 210, 120), Box(50, 40, 131, 97)
    xs, ys = source_box.get_cell_centers((25, 40))
    actual = resample_grid((xs + 2 * ys[:, None]).astype(np.float32), source_box, box, (19, 33))
    xs, ys = box.get_cell_centers((19, 33))
    np.testing.assert_allclose(actual, xs + 2 * ys[:, None], atol=0.3)


@given(st.lists(st.tuples(st.floats(-1e4, 1e4), st.floats(-1e4, 1e4)), max_size=6))
def test_stroke_samples_are_inside_image(points):
    samples = np.array(sample_polyline(((5.0, 5.0), *points), Box(0, 0, 300, 200)))
    assert 1 <= len(samples) <= MAX_PROMPT_POINTS
    assert ((samples >= -0.5) & (samples < (300, 200))).all()
