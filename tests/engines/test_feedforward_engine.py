"""The engine of HCoTnet: tiles and attention maps."""

import cv2
import numpy as np
import pytest
from helpers import assert_rejected, compute_ab, compute_chroma, run_command, sample_true_hints
from PIL import Image
from skimage.data import astronaut
from skimage.metrics import peak_signal_noise_ratio as psnr

from chromist import Hint, Session, colorize
from chromist.color.conversion import rgb_to_gray
from chromist.engines.feedforward import FeedForwardEngine
from chromist.engines.feedforward_input import (
    MAX_HINT_FRACTION,
    build_histogram_hint,
    build_network_input,
    limit_hint_count,
)


@pytest.fixture(scope="module")
def partly_hinted():
    """Three tiles of noise, with green hints in the first only."""
    noise = np.random.default_rng(0).normal(135, 25, (64, 176)).clip(0, 255).astype(np.uint8)
    hints = [Hint(x, y, (90, 150, 80)) for x in range(10, 200, 30) for y in range(10, 256, 30)]
    gray = cv2.resize(noise, (704, 256), interpolation=cv2.INTER_CUBIC)
    return colorize(gray, hints, engine="hcot")


@pytest.fixture(scope="module")
def attention_maps(colour, gray):
    """The maps from a point on the suit and from one on the wall."""
    session, hints = Session(gray, engine="hcot"), sample_true_hints(colour, 100)
    return session.attention(55, 180, hints), session.attention(255.9, 0, hints)


def test_more_hints_than_in_training_do_not_lower_psnr():
    truth = astronaut()
    few, many = (
        psnr(truth, colorize(rgb_to_gray(truth), sample_true_hints(truth, count), engine="hcot"))
        for count in (2600, 20_000)
    )
    assert many > few


def test_hint_limit_keeps_an_isolated_hint():
    pixels = np.vstack([np.argwhere(np.ones((100, 100))), [240, 250]])
    tile = build_network_input(np.zeros((256, 256)), pixels, np.ones((len(pixels), 2)))
    limited = limit_hint_count(tile)
    assert (
        np.count_nonzero(limited[1:], axis=(1, 2)).tolist() == [int(MAX_HINT_FRACTION * 256**2)] * 3
    )
    assert limited[:, 250, 240].tolist() == tile[:, 250, 240].tolist()


def test_tiles_improve_on_overview_with_many_hints(monkeypatch):
    truth = astronaut()
    gray, hints = rgb_to_gray(truth), sample_true_hints(truth, 2600)
    tiled = colorize(gray, hints, engine="hcot")
    monkeypatch.setattr(FeedForwardEngine, "get_working_shape", lambda *_: (256, 256))
    assert psnr(truth, tiled) > psnr(truth, colorize(gray, hints, engine="hcot")) + 0.3


def test_tile_without_hints_takes_color_from_overview(partly_hinted):
    assert compute_chroma(partly_hinted)[:, 260:440].mean() > 20
    assert compute_ab(partly_hinted)[:, 260:440, 0].mean() < -10


def test_tiles_have_no_seam(partly_hinted):
    assert np.abs(np.diff(compute_ab(partly_hinted).mean(axis=0), axis=0)).max() < 2.5


def test_attention_maps_are_in_network_order(attention_maps):
    assert [name for name in attention_maps[0] if name.endswith(".1")] == [
        f"{block}.1" for block in ("encoder1", "encoder2", "bottleneck", "decoder2", "decoder1")
    ]


def test_attention_maps_sum_to_one(attention_maps):
    np.testing.assert_allclose([plane.sum() for plane in attention_maps[0].values()], 1, atol=1e-4)


def test_attention_depends_on_query_point(attention_maps):
    suit, wall = attention_maps
    assert np.abs(suit["bottleneck.2"] - wall["bottleneck.2"]).sum() > 0.2


def test_attention_command_rejects_unknown_layer(scan, tmp_path):
    process = run_command(
        "attention", scan, "--at", 100, 60, "-o", tmp_path / "a.png", "--layer", "middle"
    )
    assert_rejected(process, "middle", "bottleneck.1")


def test_attention_command_draws_selected_layer(scan, tmp_path):
    run_command(
        "attention", scan, "--at", 100, 60, "-o", tmp_path / "a.png", "--layer", "bottleneck.1"
    )
    hints, _, heat_map = np.hsplit(np.asarray(Image.open(tmp_path / "a.png")), 3)
    assert compute_chroma(hints).max() < 1 < compute_chroma(heat_map).mean()


def test_histogram_hint_holds_square_roots_of_frequencies():
    hint = build_histogram_hint(np.float32([[0, 0], [4, -4], [0, 0], [200, -21]]))
    frequencies = np.square(hint[:-1]).reshape(23, 23)
    actual = [frequencies[11, 11], frequencies[22, 9], hint[-1]]
    np.testing.assert_allclose(actual, [0.75, 0.25, 1], rtol=1e-6)


def test_histogram_hint_without_colors_is_zero():
    assert not build_histogram_hint(np.empty((0, 2))).any()
