"""Uncertainty, suggested points and suggested colours."""

import numpy as np
import pytest
from helpers import compute_ab, sample_true_hints
from scipy.spatial.distance import pdist
from skimage.metrics import peak_signal_noise_ratio as psnr

from chromist import DenseHints, GuideError, Guides, Hint, Session
from chromist.engines.base import WorkingImage
from chromist.engines.registry import load_engine
from chromist.geometry import Box, make_grid_pixels
from chromist.solver.config import SuggestionConfig
from chromist.solver.suggestions import PosteriorContext, select_hint_points


@pytest.fixture(scope="module")
def session(gray):
    return Session(gray, engine="kernel")


def protect_square(x, y):
    return Guides(protected=[np.add([(-20, -20), (20, -20), (20, 20), (-20, 20)], (x, y)).tolist()])


def test_hint_reduces_uncertainty_most_nearby(session):
    before, after = session.uncertainty(), session.uncertainty([Hint(60, 180, "red")])
    assert before.shape == (64, 64)
    assert (after <= before + 1e-3).all()
    assert after[45, 15] < 0.7 * before[45, 15]
    assert after[5, 55] > 0.8 * before[5, 55]


def test_dense_hints_reduce_uncertainty(session, colour):
    assert session.uncertainty(DenseHints(colour)).mean() < 0.5 * session.uncertainty().mean()


def test_protected_area_has_zero_uncertainty(session):
    assert session.uncertainty(protect_square(100, 120))[30, 25] == 0


def test_suggested_points_outperform_random_points(session, colour):
    def compute_psnr(hints):
        return psnr(colour, session.solve(hints).render())

    suggested = [Hint(x, y, colour[y, x]) for x, y in session.suggest_places(count=30)]
    baseline = np.mean([compute_psnr(sample_true_hints(colour, 30, seed)) for seed in range(4)])
    assert compute_psnr(suggested) > baseline + 0.7


def test_suggested_points_avoid_existing_hints(session):
    points = session.suggest_places(count=10)
    assert not set(session.suggest_places([Hint(x, y, "red") for x, y in points], 5)) & set(points)


def test_suggested_points_avoid_protected_area(session):
    [point] = session.suggest_places()
    offsets = np.subtract(session.suggest_places(protect_square(*point), 20), point)
    assert np.abs(offsets).max(axis=1).min() > 18


def test_fully_protected_image_has_no_suggested_points(session):
    assert session.suggest_places(Guides(protected=[np.ones((256, 256), bool)])) == []


def test_incremental_selection_matches_direct_selection(gray):
    embedding = load_engine("kernel").encode_image(WorkingImage(Box(0, 0, 256, 256), gray))
    pixels = make_grid_pixels(gray.shape, 40, 40)
    covariance, noise_variance = embedding.compute_covariance(pixels, pixels)
    expected = []
    for _ in range(4):
        best = (np.square(covariance).sum(0) / (covariance.diagonal() + noise_variance)).argmax()
        row = covariance[best]
        covariance = covariance - np.outer(row, row) / (row[best] + noise_variance[best])
        expected.append(pixels[best])
    context = PosteriorContext(embedding, np.empty((0, 2), int), np.zeros(gray.shape, bool))
    np.testing.assert_array_equal(select_hint_points(context, 4, SuggestionConfig()), expected)


def test_suggested_colors_are_distinct(session):
    colors = np.uint8(session.suggest_colors(60, 180, [Hint(60, 180, "teal")]))
    assert len(colors) == 6
    assert pdist(compute_ab(colors)).min() > 6


def test_first_suggested_color_is_current_color(session):
    hints = [Hint(60, 180, "teal")]
    expected = session.solve(hints).render()[180, 60]
    assert np.abs(np.subtract(session.suggest_colors(60, 180, hints)[0], expected)).max() <= 2


def test_suggested_colors_for_face_are_mostly_warm(session):
    assert (compute_ab(np.uint8(session.suggest_colors(112, 65, count=3)))[:, 1] > 0).sum() >= 2


@pytest.mark.parametrize("count", [0, 1001, 1.5])
def test_invalid_count_is_rejected(session, count):
    with pytest.raises(GuideError, match="count must be from 1 to 1000"):
        session.suggest_places(count=count)
