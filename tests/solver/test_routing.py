"""Partitioning, superseding and sampling of hints."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chromist import GuideError, Guides, Hint, Stroke
from chromist.engines.base import Capabilities, WorkingImage
from chromist.geometry import Box
from chromist.solver.routing import (
    filter_active_hints,
    find_superseded_hints,
    partition_hints,
    split_by_strength,
)
from chromist.solver.sampling import build_observations
from chromist.solver.superseding import compute_polyline_distance, find_covering_points
from chromist.utils.cache import GenerationalCache, LastValueCache

BOX = Box(0, 0, 256, 256)
CLICKS, LOCAL_HINT = [Hint(9 * n, 9, "red") for n in range(3)], Hint(50, 50, "blue", 9)


def sample_pixels(hints):
    observations = build_observations(hints, WorkingImage(BOX, np.zeros(BOX.shape, np.uint8)), 2000)
    return observations.pixels.tolist(), observations.colors.tolist()


@pytest.mark.parametrize(
    ("max_click_count", "expected"),
    [(3, (CLICKS, [], [LOCAL_HINT])), (2, (None, CLICKS, [LOCAL_HINT]))],
)
def test_clicks_become_dense_above_engine_limit(max_click_count, expected):
    hints, capabilities = [*CLICKS, LOCAL_HINT], Capabilities(max_click_count=max_click_count)
    assert partition_hints(hints, Guides(hints), capabilities) == expected


def test_too_many_local_hints_are_rejected():
    with pytest.raises(GuideError, match=r"too many local hints: 4,097 \(maximum 4,096\)"):
        filter_active_hints(Guides([LOCAL_HINT] * 4097), BOX, lambda _: [])


@pytest.mark.parametrize(
    "later",
    [Hint(55, 180, "teal"), Hint(55.4, 180.3, "teal"), Stroke([(45, 183), (65, 183)], "teal", 9)],
)
def test_later_hint_replaces_covered_click(later):
    assert sample_pixels([Hint(55, 180, "red"), later]) == sample_pixels([later])


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (Hint(50.5, 50, "red", 9), {0}),
        (Stroke([(40, 52), (60, 52)], "red", 6, 9), {0}),
        (Hint(52, 50, "red", 9), set()),
        (Hint(50, 50, "red", 10), set()),
        (Hint(50, 50, "red", 9, strength=0.5), set()),
    ],
)
def test_local_hint_is_superseded_only_by_opaque_cover_with_equal_bounds(later, expected):
    assert find_superseded_hints([LOCAL_HINT, later], {0, 1}) == expected


def test_clicks_on_both_ends_do_not_supersede_stroke():
    hints = [Stroke([(0, 0), (50, 0)], "red", 2), Hint(0, 0, "blue"), Hint(50, 0, "blue")]
    assert find_superseded_hints(hints, {0}) == set()


@given(st.integers(0, 2**32))
def test_covering_point_is_last_at_same_pixel(seed):
    xy = np.random.default_rng(seed).integers(6, size=(40, 2)).astype(float)
    expected = [np.flatnonzero((xy == point).all(axis=1))[-1] for point in xy]
    assert find_covering_points(xy, xy).tolist() == expected


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_polyline_distance_matches_dense_sampling(seed, vertex_count):
    rng = np.random.default_rng(seed)
    polyline, xy = rng.uniform(0, 9, (vertex_count, 2)), rng.uniform(0, 9, (20, 2))
    steps = np.linspace(0, vertex_count - 1, 1000 * (vertex_count - 1) + 1)
    samples = np.transpose([np.interp(steps, range(vertex_count), axis) for axis in polyline.T])
    expected = np.linalg.norm(xy[:, None] - samples, axis=-1).min(axis=1)
    np.testing.assert_allclose(compute_polyline_distance(polyline, *xy.T), expected, atol=0.01)


@given(st.lists(st.floats(0.01, 1), max_size=30))
def test_solve_weights_of_hint_sum_to_its_strength(strengths):
    hints = [Hint(x, 0, "red", strength=strength) for x, strength in enumerate(strengths)]
    levels = list(split_by_strength(hints))
    assert len(levels) <= 11
    assert sum(weight for weight, _ in levels) == pytest.approx(1)
    totals = [sum(weight for weight, subset in levels if hint in subset) for hint in hints]
    assert totals == pytest.approx(strengths, abs=0.051 if len(set(strengths)) > 10 else 1e-9)


def test_last_value_cache_recomputes_on_new_or_missing_key():
    cache, counter = LastValueCache(), iter(range(9))
    keys = ["a", "a", "b", "a", None, None]
    assert [cache.get_or_compute(key, lambda: next(counter)) for key in keys] == [0, 0, 1, 2, 3, 4]


def test_generational_cache_evicts_unused_entries():
    calls = []
    cache = GenerationalCache(calls.append, generation_count=2)
    for keys in ("ab", "a", "ab"):
        cache.advance_generation()
        list(map(cache, keys))
    assert calls == ["a", "b", "b"]
