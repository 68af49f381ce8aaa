"""What holds for every shipped engine."""

import gc
import subprocess
import sys
import weakref

import cv2
import numpy as np
import pytest
from helpers import compute_ab_distance, compute_chroma, compute_gray_levels, sample_true_hints
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from chromist import (
    ChromistError,
    GuideError,
    Hint,
    ImageError,
    ModelError,
    Region,
    Session,
    Stroke,
    colorize,
)

parametrize_engines = pytest.mark.parametrize("engine", ["kernel", "semantic", "hcot"])


@parametrize_engines
def test_psnr_rises_with_hint_count(engine, colour, gray):
    session = Session(gray, engine=engine)
    few, some, many = (
        peak_signal_noise_ratio(colour, session.solve(sample_true_hints(colour, count)).render())
        for count in (0, 60, 400)
    )
    assert few + 2 < some < many - 1
    assert many > 28


def test_automatic_skin_color_is_warm(gray):
    red, green, blue = colorize(gray, engine="kernel")[60:70, 105:118].mean(axis=(0, 1))
    assert red > green + 10 > blue + 10


@parametrize_engines
@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (3, 2000), (700, 90)])
def test_lightness_is_preserved_at_any_shape(engine, gray, shape):
    photo = cv2.resize(gray, shape[::-1])
    result = colorize(photo, [Hint(0, 0, "lime")], engine=engine)
    assert result.shape == (*shape, 3)
    assert np.abs(compute_gray_levels(result) - photo).max() < 1


@pytest.mark.parametrize(
    ("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1), (np.float64, 1)]
)
def test_dtype_and_alpha_are_preserved(gray, dtype, white):
    unit = (gray + np.random.default_rng(0).random(gray.shape)) / 256
    photo = (np.dstack([unit, unit.T]) * white).astype(dtype)
    result = colorize(photo, [Hint(60, 180, "blue")], engine="kernel")
    assert result.dtype == dtype
    np.testing.assert_array_equal(result[..., 3], photo[..., 1])
    levels = 1 if dtype == np.uint8 else 1 / 200
    assert np.abs(compute_gray_levels(result) - photo[..., 0] * (255 / white)).max() < levels


def test_pil_color_input_gives_pil_result_of_its_lightness(colour, gray):
    result = colorize(Image.fromarray(colour), engine="kernel")
    assert isinstance(result, Image.Image)
    np.testing.assert_array_equal(result, colorize(gray, engine="kernel"))


@parametrize_engines
def test_solve_does_not_depend_on_earlier_solves(engine, colour, gray):
    hints, session = sample_true_hints(colour, 40), Session(gray, engine=engine)
    first = session.solve(hints[:9])
    before = first.render()
    for earlier in (hints[::-1], hints[5:], hints[:30]):
        session.solve(earlier)
    np.testing.assert_array_equal(
        session.solve(hints).render(), colorize(gray, hints, engine=engine)
    )
    np.testing.assert_array_equal(first.render(), before)


def test_preview_and_box_match_full_render(gray):
    photo = cv2.resize(gray, (2003, 1501), interpolation=cv2.INTER_CUBIC)
    coloring = Session(photo, engine="kernel").solve(
        [Hint(400, 1100, "blue"), Hint(900, 400, "red", radius=90)]
    )
    export = coloring.render()
    box = coloring.render(box=(801, 303, 1210, 1400))
    assert np.abs(box.astype(int) - export[303:1400, 801:1210]).max() <= 1
    preview = coloring.render(max_side=500)
    assert preview.shape == (375, 500, 3)
    assert (
        compute_ab_distance(
            preview, cv2.resize(export, (500, 375), interpolation=cv2.INTER_AREA)
        ).mean()
        < 0.6
    )


@parametrize_engines
@pytest.mark.parametrize(
    "hint", [Hint(60, 180, "blue", radius=20), Stroke([(60, 175), (60, 185)], "blue", 4, radius=15)]
)
def test_pixels_beyond_radius_are_unchanged(engine, gray, hint):
    session, others = Session(gray, engine=engine), [Hint(110, 65, "tan")]
    before, after = (session.solve(hints).render() for hints in (others, [*others, hint]))
    ys, xs = np.indices(gray.shape)
    beyond = np.hypot(xs - 60, ys - 180) > 20
    np.testing.assert_array_equal(after[beyond], before[beyond])
    assert after[180, 60, 2] > int(after[180, 60, 0]) + 50


@parametrize_engines
def test_gray_stroke_neutralizes_object(engine, colour, gray):
    around = [h for h in sample_true_hints(colour, 200) if np.hypot(h.x - 55, h.y - 180) > 25]
    stroke = Stroke([(45, 170), (65, 170), (45, 190), (65, 190)], "gray", 16)
    tinted, neutral = (colorize(gray, h, engine=engine) for h in (around, [*around, stroke]))
    assert compute_chroma(tinted)[172:188, 47:63].mean() > 20
    assert compute_chroma(neutral)[172:188, 47:63].mean() < 3


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((0, 4), np.uint8),
        np.zeros((4, 4, 5), np.uint8),
        np.zeros((4, 4), np.int64),
        np.full((4, 4), np.nan),
        np.full((4, 4), 255.0),
        np.broadcast_to(np.uint8(0), (40_000, 40_000)),
        [[0, 1]],
    ],
)
def test_invalid_array_is_rejected(image):
    with pytest.raises(ImageError):
        Session(image)


def test_invalid_solve_and_render_arguments_are_rejected(gray, colour):
    session = Session(gray, engine="kernel")
    with pytest.raises(GuideError, match=r"hint 2: \(256, 0\) is outside"):
        session.solve([Hint(0, 0, "red"), Hint(256, 0, "red")])
    with pytest.raises(GuideError, match="takes no reference"):
        Session(gray, engine="kernel").solve(reference=colour)
    for options in ({"box": (0, 0, 300, 10)}, {"box": (5, 5, 5, 9)}, {"max_side": 0}):
        with pytest.raises(ChromistError):
            session.solve().render(**options)


def test_colorize_does_not_import_pytorch(scan):
    code = (
        "import sys, chromist\n"
        "for engine in ('kernel', 'semantic', 'hcot'):\n"
        "    chromist.colorize(sys.argv[1], [chromist.Hint(1, 1, 'red')], engine=engine)\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, scan], text=True).split()
    assert "onnxruntime" in modules
    assert not {"torch", "scipy", "matplotlib"} & set(modules)


def test_arguments_of_wrong_type_are_rejected(gray):
    for engine in (5, ["kernel"], "x" * 300):
        with pytest.raises(ModelError):
            Session(gray, engine=engine)
    with pytest.raises(ChromistError, match="max_side"):
        Session(gray, engine="kernel").solve().render(max_side="9")


def test_non_boolean_invert_is_rejected(gray):
    with pytest.raises(GuideError, match="invert must be true or false"):
        Session(gray, engine="kernel").gray_at(3, 3, invert=[])


def test_matched_regions_accepts_hint_list(gray):
    assert Session(gray, engine="kernel").matched_regions([]) == []


def test_finished_solve_releases_its_mask(gray):
    mask = gray > 99
    colorize(gray, regions=[Region(mask, "sky")], engine="kernel")
    alive = weakref.ref(mask)
    del mask
    gc.collect()
    assert alive() is None


def test_gray_at_returns_8_bit_level():
    assert Session(np.full((9, 9), 77 * 257, np.uint16)).gray_at(8, 0) == 77


def test_prepare_sets_is_prepared_and_keeps_the_result(gray):
    session = Session(gray[:64, :64], engine="kernel")
    assert not session.is_prepared
    session.prepare()
    assert session.is_prepared
    expected = Session(gray[:64, :64], engine="kernel").solve().render()
    np.testing.assert_array_equal(session.solve().render(), expected)
