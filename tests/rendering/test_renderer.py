import numpy as np
import pytest
from helpers import compute_gray_levels
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from skimage.color import lab2xyz, rgb2lab
from skimage.color.colorconv import rgb_from_xyz

from chromist.color.adjustments import shift_temperature
from chromist.color.conversion import gray_to_lightness
from chromist.geometry import Box
from chromist.rendering.chroma_field import AffineChromaField
from chromist.rendering.guided_filter import fit_local_affine
from chromist.rendering.renderer import render_field

seeds = st.integers(0, 2**32)
sides = st.integers(1, 40)
dtypes = st.sampled_from([np.uint8, np.uint16])


def make_random_inputs(seed, height, width, dtype):
    rng = np.random.default_rng(seed)
    gray = rng.integers(np.iinfo(dtype).max + 1, size=(height, width), dtype=dtype)
    coefficients = rng.uniform(-1, 1, (4, *rng.integers(1, 9, 2)))
    coefficients *= np.reshape([0.6, 0.6, 20, 20], (4, 1, 1))
    coefficients[3] -= 20  # scikit-image clips very dark yellows
    return AffineChromaField(Box(0, 0, width, height), coefficients.astype(np.float32)), gray


def render_image(field, gray):
    out = np.empty((*gray.shape, 3), gray.dtype)
    render_field(field, gray, *field.box.get_cell_centers(gray.shape), out)
    return out


def render_with_scipy(field, gray):
    coordinates = [
        (np.arange(size) + 0.5) * cell_count / size - 0.5
        for size, cell_count in zip(gray.shape, field.coefficients.shape[1:], strict=True)
    ]
    grid = np.meshgrid(*coordinates, indexing="ij")
    coefficients = np.array(
        [map_coordinates(plane, grid, order=1, mode="nearest") for plane in field.coefficients]
    )
    lightness = rgb2lab(np.dstack([gray] * 3))[..., 0]
    xyz = lab2xyz(np.dstack([lightness, *(coefficients[:2] * lightness + coefficients[2:])]))
    luminance = xyz[..., 1:2]
    offsets = xyz @ rgb_from_xyz.T - luminance
    limits = np.where(offsets > 0, 1 - luminance, luminance) / np.maximum(abs(offsets), 1e-12)
    linear = (luminance + offsets * limits.min(-1, keepdims=True).clip(0, 1)).clip(0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


@given(seeds, sides, sides, dtypes)
def test_renderer_matches_reference_implementation(seed, height, width, dtype):
    field, gray = make_random_inputs(seed, height, width, dtype)
    actual = render_image(field, gray) / np.iinfo(dtype).max
    np.testing.assert_allclose(actual, render_with_scipy(field, gray), atol=1.5 / 255)


@given(seeds, sides, sides, dtypes)
def test_renderer_keeps_luminance_within_one_level(seed, height, width, dtype):
    field, gray = make_random_inputs(seed, height, width, dtype)
    actual = compute_gray_levels(render_image(field, gray)) / 255 * np.iinfo(dtype).max
    np.testing.assert_allclose(actual, gray, atol=1)


def test_coarse_field_follows_full_resolution_edge():
    gray = np.repeat(np.uint8([[90, 190]]), 64, axis=1).repeat(16, axis=0)
    lightness = gray_to_lightness(gray[::8, ::8])
    a = np.where(lightness > 50, 25, -15).astype(np.float32)
    field = AffineChromaField.from_ab(Box(0, 0, 128, 16), lightness, np.stack([a, 0 * a]))
    np.testing.assert_allclose(rgb2lab(render_image(field, gray))[8, 63:65, 1], [-15, 25], atol=1.5)


@pytest.mark.parametrize("temperature", [-1, 0.5])
def test_field_and_layers_apply_the_same_temperature(temperature):
    gray = np.arange(256, dtype=np.uint8)[None]
    field = AffineChromaField.create_neutral(Box(0, 0, 256, 1)).shift_temperature(temperature)
    expected = 255 * shift_temperature(np.float32(gray.T / 255).repeat(3, axis=1), temperature)
    np.testing.assert_allclose(render_image(field, gray)[0], expected, atol=0.7)


@given(seeds, st.sampled_from([1, 3]), st.integers(1, 2))
def test_guided_filter_matches_ridge_regression(seed, guide_count, target_count):
    rng, regularization = np.random.default_rng(seed), 0.01
    guide, target = (rng.random((count, 3, 3), np.float32) for count in (guide_count, target_count))
    slopes, offsets = fit_local_affine(guide, target, regularization)
    design = np.column_stack([*guide.reshape(-1, 9), np.ones(9)])
    penalty = np.diag([9 * regularization] * guide_count + [0])
    expected = np.linalg.solve(design.T @ design + penalty, design.T @ target.reshape(-1, 9).T)
    actual = np.column_stack([slopes[..., 1, 1], offsets[:, 1, 1]])
    np.testing.assert_allclose(actual, expected.T, atol=1e-4)
