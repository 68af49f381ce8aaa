"""Propagation of keyframes within a shot."""

import cv2
import numpy as np
import pytest
from helpers import compute_ab, compute_ab_distance, compute_chroma, compute_gray_levels
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio as psnr
from video_clips import (
    add_grain_and_flicker,
    colorize_all,
    make_pan,
    swap_red_and_blue,
    to_grays,
)

from chromist import ChromistError, Guides, Hint, colorize, colorize_frames
from chromist.video.bilateral_grid import slice_chroma, splat_chroma
from chromist.video.config import VideoConfig
from chromist.video.frame_stack import reverse_frames


@pytest.mark.parametrize("key_index", [0, 9, 19])
def test_keyframe_colors_frames_on_both_sides(key_index):
    truth = [swap_red_and_blue(frame) for frame in make_pan("astronaut", 20, 1)]
    result = colorize_all(to_grays(truth), {key_index: truth[key_index]})
    assert min(map(psnr, truth, result)) > 23


def test_luminance_is_preserved():
    truth = make_pan("astronaut", 5)
    result = colorize_all(to_grays(truth), {2: swap_red_and_blue(truth[2])})
    assert np.abs(compute_gray_levels(result) - to_grays(truth)).max() < 1


def test_chroma_interpolates_evenly_between_keyframes():
    [frame] = make_pan("coffee", 1)
    result = colorize_all(to_grays([frame] * 13), {0: frame, 12: swap_red_and_blue(frame)})
    steps = np.diff([compute_ab(rgb)[..., 1].mean() for rgb in result])
    assert 2 * steps.mean() < steps.min() <= steps.max() < 0


@pytest.fixture(scope="module")
def occlusion():
    """A green panel passes in front of a blue ball on a gray wall."""
    wall = np.repeat(cv2.resize(data.brick(), (192, 128))[..., None], 3, axis=2)
    ball_mask = cv2.circle(np.zeros((128, 192), np.uint8), (96, 64), 24, 1, cv2.FILLED) > 0
    wall[ball_mask] = np.uint8(data.moon()[:128, :192, None] * [0.5, 1.0, 1.7])[ball_mask]
    truth = []
    for index in range(40):
        frame, left = wall.copy(), 8 * index - 80
        columns = np.arange(max(left, 0), min(max(left + 76, 0), 192))
        frame[:, columns] = np.uint8(data.grass()[:128, columns - left, None] * [0.3, 0.7, 0.2])
        truth.append(frame)
    return truth, ball_mask, colorize_all(to_grays(truth), {0: wall})[-1]


def test_occluded_object_regains_its_color(occlusion):
    truth, ball_mask, last_frame = occlusion
    assert (
        compute_ab(last_frame)[ball_mask][:, 1].mean()
        < 0.8 * compute_ab(truth[0])[ball_mask][:, 1].mean()
    )


def test_occluder_leaves_no_trail(occlusion):
    truth, ball_mask, last_frame = occlusion
    assert np.median(compute_ab_distance(last_frame, truth[0])[~ball_mask]) < 2


def test_occluded_object_loses_its_color_without_correction(occlusion):
    truth, ball_mask, corrected = occlusion
    config = VideoConfig(use_correction=False)
    uncorrected = colorize_all(to_grays(truth), {0: truth[0]}, config=config)[-1]
    errors = [
        compute_ab_distance(frame, truth[0])[ball_mask].mean() for frame in (corrected, uncorrected)
    ]
    assert errors[1] > 2 * errors[0]


def test_vivid_object_of_the_background_lightness_leaves_no_trail():
    meadow = np.uint8(data.grass()[:128, :192, None] * [0.7, 1, 0.5])
    ball = np.uint8(data.brick()[:48, :48, None] * [1.2, 0.5, 0.5])
    truth = [meadow.copy() for _ in range(21)]
    for index, frame in enumerate(truth):
        frame[40:88, 10 + 5 * index : 58 + 5 * index] = ball
    last_frame = colorize_all(add_grain_and_flicker(to_grays(truth)), {0: truth[0]})[-1]
    redness = compute_ab(last_frame)[44:84, :, 0]
    assert (redness[:, :100] > 0).mean() < 0.01
    assert redness[:, 116:152].mean() > 15


def test_static_scene_is_steady_under_grain_and_flicker():
    result = colorize_all(add_grain_and_flicker(to_grays(make_pan("astronaut", 1)) * 25))
    assert np.abs(np.diff(compute_ab(result), axis=0)).mean() < 0.5


def test_guides_keyframe_matches_the_still():
    frames, guides = to_grays(make_pan("astronaut", 2)), Guides([Hint(70, 110, "blue")])
    expected = colorize(frames[0], guides, engine="kernel")
    assert compute_ab_distance(colorize_all(frames, {0: guides})[0], expected).mean() < 1


def test_named_engine_overrides_the_engine_of_a_keyframe():
    frames, hints = to_grays(make_pan("astronaut", 1)), [Hint(70, 110, "blue")]
    np.testing.assert_array_equal(
        colorize_all(frames, {0: Guides(hints, engine="semantic")}),
        colorize_all(frames, {0: hints}),
    )


def test_keyframe_may_be_the_bytes_of_a_table():
    frames = to_grays(make_pan("astronaut", 1))
    np.testing.assert_array_equal(
        colorize_all(frames, {0: b"x,y,color\n70,110,blue\n"}),
        colorize_all(frames, {0: [Hint(70, 110, "blue")]}),
    )


def test_strength_scales_chroma():
    truth = make_pan("chelsea", 2)
    full, half = (colorize_all(to_grays(truth), {0: truth[0]}, strength=s) for s in (1, 0.5))
    assert compute_chroma(half).mean() == pytest.approx(compute_chroma(full).mean() / 2, rel=0.05)


def test_tinted_stock_does_not_dull_a_keyframe():
    truth = make_pan("astronaut", 2)
    tinted = [np.uint8(gray[..., None] * (0.25, 0.45, 1)) for gray in to_grays(truth)]
    assert (
        compute_chroma(colorize_all(tinted, {0: truth[0]})[0]).mean()
        > 0.9 * compute_chroma(truth[0]).mean()
    )


def test_tiny_16_bit_frames_keep_shape_and_dtype():
    frames = [gray[:5, :9].astype(np.uint16) * 257 for gray in to_grays(make_pan("coffee", 3))]
    result = colorize_all(frames)
    assert (result.shape, result.dtype) == ((3, 5, 9, 3), np.uint16)


def test_no_frames_yield_nothing():
    assert list(colorize_frames([], engine="kernel")) == []


def test_iterable_without_indexing_gives_the_same_frames():
    truth = make_pan("coffee", 40)
    frames, keys = to_grays(truth), {37: truth[37]}
    np.testing.assert_array_equal(
        colorize_all(dict(enumerate(frames)).values(), keys), colorize_all(frames, keys)
    )


TRUTH = make_pan("coffee", 3)
GRAYS = to_grays(TRUTH)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (GRAYS, {"keys": {3: TRUTH[0]}}, "past the end"),
        (GRAYS, {"keys": {-1: TRUTH[0]}}, "at least 0"),
        (GRAYS, {"keys": {0: TRUTH[0][:60]}}, "not the shape"),
        (GRAYS, {"keys": {0: GRAYS[0]}}, "is gray"),
        (GRAYS, {"keys": {1: [Hint(500, 0, "red")]}}, "frame 1: hint 1"),
        (GRAYS, {"keys": [TRUTH[0]]}, "must map frame indices"),
        (GRAYS, {"keys": {0: Guides(invert=True)}}, "invert does not apply"),
        (GRAYS, {"strength": 3}, "strength"),
        (GRAYS, {"engine": "pca"}, "engine must be"),
        (GRAYS, {"reference": TRUTH[0]}, "accepts no reference"),
        ([*GRAYS, GRAYS[0][1:]], {}, "frame 3 is 160x127"),
        (iter(GRAYS), {}, "read again"),
        ([], {"recolor": "no"}, "recolor must be"),
        ([], {"config": "fast"}, "config must be"),
    ],
)
def test_invalid_argument_raises_before_iteration(frames, options, message):
    with pytest.raises(ChromistError, match=message):
        colorize_frames(frames, **{"engine": "kernel"} | options)


def test_12_bit_files_get_full_range_despite_a_black_frame(tmp_path, gray):
    paths = [tmp_path / "0.png", tmp_path / "1.png"]
    for path, scale in zip(paths, (0, 16), strict=True):
        Image.fromarray(gray.astype(np.uint16) * scale).save(path)
    assert np.abs(compute_gray_levels(colorize_all(paths)[1]) - gray).max() < 2


@pytest.mark.parametrize(
    ("tint", "row_count"), [((1, 1, 1), 7), ((1, 0.88, 0.72), 7), ((1, 1, 1), 95)]
)
def test_painted_copy_is_read_as_scribbles(gray, tint, row_count):
    frame = np.uint8(gray[..., None] * tint)
    painted = frame.copy()
    painted[182 - row_count : 182] = (20, 40, 200)
    assert compute_ab(colorize_all([frame], {0: painted})[0])[215, 50, 1] < -15


def test_partly_colorized_keyframe_is_not_spread(colour, gray):
    keyframe = np.dstack([gray] * 3)
    keyframe[170:190, 30:80] = colour[170:190, 30:80]
    assert np.abs(compute_ab(colorize_all([gray], {0: keyframe})[0])[215, 50]).max() < 2


def test_bilateral_grid_keeps_an_edge_inside_a_cell():
    is_light = np.indices((32, 32))[1] >= 13
    lightness = np.where(is_light, 80, 20).astype(np.float32)
    expected = np.where(is_light[..., None], [30, -10], [-20, 40]).astype(np.float32)
    result, _ = slice_chroma(splat_chroma(expected, lightness, (4, 4)), lightness)
    np.testing.assert_allclose(result, expected, atol=0.1)


def test_reverse_frames_handles_more_than_its_memory_buffer():
    frames = (np.full((1024, 1024), index, np.float32) for index in range(6))
    assert [frame[-1, -1] for frame in reverse_frames(frames)] == [5, 4, 3, 2, 1, 0]
