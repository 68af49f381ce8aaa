"""Local hints, short strokes, selection, protection, recolouring and strength."""

from functools import partial

import cv2
import numpy as np
import pytest
from helpers import (
    assert_rejected,
    compute_ab,
    compute_ab_distance,
    compute_chroma,
    compute_gray_levels,
    run_command,
    sample_true_hints,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.measure import points_in_poly

from chromist import GuideError, Guides, Hint, Lasso, Region, Session, Stroke, colorize
from chromist.geometry import Box

colorize_with_kernel = partial(colorize, engine="kernel")
open_session = partial(Session, engine="kernel")

SQUARE = [(39.5, 159.5), (79.5, 159.5), (79.5, 199.5), (39.5, 199.5)]
INSIDE = np.zeros((256, 256), bool)
INSIDE[160:200, 40:80] = True


@pytest.fixture(scope="module")
def medal(gray):
    """A 3000-pixel photo with a dark disc of 20 pixels' radius on the suit, and the disc."""
    photo = cv2.resize(gray, (3000, 3000), interpolation=cv2.INTER_CUBIC)
    disc = cv2.circle(np.zeros_like(photo), (700, 2100), 20, 1, cv2.FILLED) > 0
    photo[2000:2200, 600:800] = 190
    photo[disc] = 100
    return photo, disc


@pytest.mark.parametrize(
    "hint", [Hint(695, 2104, "#3060c0", radius=45), Stroke([(695, 2104)], "#3060c0", 12)]
)
def test_small_object_in_large_image_is_filled_to_its_edge(medal, hint):
    photo, disc = medal
    session, box, disc = open_session(photo), (500, 1900, 900, 2300), disc[1900:2300, 500:900]
    before, after = (session.solve(hints).render(box=box) for hints in ([], [hint]))
    assert compute_ab(after)[disc][:, 1].mean() < 0.8 * compute_ab(np.uint8([[48, 96, 192]]))[0, 1]
    beyond = cv2.dilate(disc.view(np.uint8), np.ones((5, 5))) == 0
    assert compute_ab_distance(before, after)[beyond].max() < 3
    assert np.abs(compute_gray_levels(after) - photo[1900:2300, 500:900]).max() < 1


def test_short_stroke_on_large_object_propagates(medal):
    photo = np.full((1500, 1500), 140, np.uint8)
    photo[900:] = medal[0][::2, ::2][900:]
    assert (
        compute_ab(colorize_with_kernel(photo, [Stroke([(700, 300)], "#3060c0", 12)]))[500, 400, 1]
        < -20
    )


def test_short_strokes_in_scribble_layer_are_extracted_as_strokes(medal, tmp_path):
    photo, _ = medal
    layer = np.zeros((3000, 3000, 4), np.uint8)
    cv2.circle(layer, (695, 2104), 6, (48, 96, 192, 255), cv2.FILLED)
    cv2.line(layer, (1200, 700), (1400, 800), (220, 180, 150, 255), 20)
    cv2.imwrite(tmp_path / "layer.png", layer[..., [2, 1, 0, 3]])
    *hints, short_stroke = open_session(photo).read_guides(tmp_path / "layer.png").hints
    assert {hint.color for hint in hints} == {(220, 180, 150)}
    assert (short_stroke.points, short_stroke.color) == (((695, 2104),), (48, 96, 192))
    assert 9 < short_stroke.width < 15


@pytest.mark.parametrize("area", [SQUARE, Lasso(SQUARE), INSIDE])
def test_mask_confines_hint_and_protects_pixels(colour, gray, area):
    session = open_session(gray)
    before, after = (session.solve(h).render() for h in ([], [Hint(60, 180, "blue", within=area)]))
    np.testing.assert_array_equal(after[~INSIDE], before[~INSIDE])
    assert np.median(compute_ab(after)[INSIDE][:, 1]) < -30

    free = colorize_with_kernel(colour, [Hint(60, 180, "blue")])
    protected = colorize_with_kernel(colour, Guides([Hint(60, 180, "blue")], protected=[area]))
    np.testing.assert_array_equal(protected, np.where(INSIDE[..., None], colour, free))


def test_later_hint_supersedes_short_stroke_and_recoloring_hint(medal, colour):
    session, box = open_session(medal[0]), (500, 1900, 900, 2300)
    short_stroke, over = (
        Stroke([(695, 2104)], "red", 12),
        Stroke([(600, 2100), (900, 2100)], "blue", 60),
    )
    np.testing.assert_array_equal(
        *(session.solve(m).render(box=box) for m in ([short_stroke, over], [over]))
    )
    hints = [Hint(60, 180, "lime"), Hint(60, 180, "blue")]
    np.testing.assert_array_equal(
        *(colorize_with_kernel(colour, Guides(h, keep_colors=True)) for h in (hints, hints[1:]))
    )


def test_hint_outside_its_mask_has_no_effect(gray):
    np.testing.assert_array_equal(
        colorize_with_kernel(gray, [Hint(200, 9, "red", within=SQUARE)]), colorize_with_kernel(gray)
    )


def test_stroke_may_extend_outside_image(gray):
    stroke = Stroke([(60, 180), (-80, 180), (-80, -60), (20, -9)], "blue", 4, 12)
    assert compute_ab(colorize_with_kernel(gray, [stroke]))[180, 50, 1] < -20


def test_long_translucent_stroke_has_uniform_alpha():
    stroke = Stroke([(100, 200), (400, 200)], "red", 6, 20, strength=0.5)
    result = colorize_with_kernel(
        np.full((400, 500), 128, np.uint8), Guides([stroke], keep_colors=True)
    )
    assert np.ptp(result[200, 110:390, 0]) < 4


def test_two_hints_partition_one_lasso(gray):
    lasso = Lasso([(20, 30), (150, 30), (150, 250), (20, 250)])
    hints = [Hint(112, 65, "red", within=lasso), Hint(60, 180, "blue", within=lasso)]
    result = compute_ab(colorize_with_kernel(gray, hints))
    assert result[65, 112, 0] > 15
    assert result[65, 112, 1] > 0
    assert result[180, 60, 1] < -30


def test_local_hint_is_composited_over_region(gray):
    result = colorize_with_kernel(
        gray, [Hint(60, 180, "blue", 15)], regions=[Region(SQUARE, "green")]
    )
    assert compute_ab(result)[180, 60, 1] < -30
    assert compute_ab(result)[162, 42, 0] < -10


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_recoloring_changes_only_hinted_object(colour, dtype):
    photo = (colour * {np.uint8: 1, np.uint16: 257.0}.get(dtype, 1 / 255)).astype(dtype)
    np.testing.assert_array_equal(colorize_with_kernel(photo, Guides(keep_colors=True)), photo)
    result = colorize_with_kernel(photo, Guides([Hint(60, 180, "blue")], keep_colors=True))
    assert np.median(compute_ab(result)[INSIDE][:, 1]) < -30
    np.testing.assert_array_equal(result[:70, 90:], photo[:70, 90:])
    assert np.abs(compute_gray_levels(result) - compute_gray_levels(photo)).max() < 1.5


@pytest.mark.parametrize("radius", [None, 30])
def test_hint_strength_interpolates_between_absent_and_full(gray, radius):
    session, other = open_session(gray), Hint(110, 65, "tan")
    none, half, full = (
        session.solve([other, Hint(60, 180, "#6080b0", radius, strength=strength)]).render()
        for strength in (0, 0.5, 1)
    )
    np.testing.assert_array_equal(none, session.solve([other]).render())
    assert (
        0.35
        < compute_ab_distance(half, none)[180, 60] / compute_ab_distance(full, none)[180, 60]
        < 0.65
    )


@pytest.mark.parametrize("point", [(60, 180), (105, 185)])
def test_weak_hint_near_full_hint_has_small_effect(gray, point):
    session, full = open_session(gray), Hint(60, 180, "#6080b0")  # within the gamut
    after = session.solve([full, Hint(*point, "red", strength=0.01)]).render()
    assert compute_ab_distance(after, session.solve([full]).render()).max() < 5


def test_global_strength_scales_every_guide_type(colour, gray):
    hints = [*sample_true_hints(colour, 30), Hint(200, 40, "#8090b0", 20)]
    session, regions = open_session(gray), [Region(SQUARE, "#809070")]
    none, half, full, more = (
        compute_chroma(session.solve(Guides(hints, regions, strength=s)).render())
        for s in (0, 0.5, 1, 1.5)
    )
    assert none.max() < 0.01
    for point in ((40, 200), (180, 60), (65, 112)):
        assert half[point] == pytest.approx(full[point] / 2, rel=0.25)
        assert more[point] > 1.25 * full[point]


def test_local_layers_do_not_depend_on_earlier_solves(gray):
    hints = [Hint(60, 180, "blue", 25), Hint(112, 65, "red", within=[*SQUARE[:2], (130, 20)])]
    session = open_session(gray)
    for earlier in (hints[:1], [Hint(60, 180, "green", 25)], [Hint(9, 9, "red"), *hints]):
        session.solve(earlier).render(max_side=100)[:] = 0
    expected = open_session(gray).solve(hints).render(max_side=100)
    np.testing.assert_array_equal(session.solve(hints).render(max_side=100), expected)


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_lasso_mask_matches_point_in_polygon(seed, corners):
    points = np.random.default_rng(seed).uniform(-10, 50, (corners, 2))
    pixels = np.indices((30, 40))[::-1].reshape(2, -1).T
    expected = points_in_poly(pixels, points).reshape(30, 40)
    np.testing.assert_array_equal(Lasso(points).mask((40, 30)), expected)


def test_lasso_from_mask_keeps_holes_and_borders():
    inside = np.zeros((60, 80), bool)
    inside[:40, 30:] = True
    inside[10:25, 45:60] = False
    np.testing.assert_array_equal(Lasso.from_mask(inside, Box(0, 0, 80, 60)).mask((80, 60)), inside)


def test_project_preserves_bounds_and_settings(colour, tmp_path):
    guides = Guides(
        [
            Hint(60, 180, "blue", within=INSIDE, strength=0.7),
            Stroke([(9, 9)], "red", 3, within=SQUARE),
        ],
        [Region(Lasso(SQUARE, [(50, 170), (60, 170), (60, 180)]), "sky")],
        protected=[[(0, 0), (99, 0), (0, 99)]],
        keep_colors=True,
        strength=0.8,
    )
    guides.save(tmp_path / "p.json")
    np.testing.assert_array_equal(
        colorize_with_kernel(colour, tmp_path / "p.json"), colorize_with_kernel(colour, guides)
    )


def test_command_accepts_masks_and_strength(colour, tmp_path):
    for name, picture in (("photo", colour), ("in", INSIDE), ("keep", np.roll(INSIDE, 25, 0))):
        Image.fromarray(picture).save(tmp_path / f"{name}.png")
    (tmp_path / "h.csv").write_text("x,y,color,strength\n60,180,blue,0.9\n")
    common = [
        "colorize",
        tmp_path / "photo.png",
        "--engine",
        "kernel",
        "--hints",
        tmp_path / "h.csv",
    ]
    masks = ["--within", tmp_path / "in.png", "--protect", tmp_path / "keep.png"]
    run_command(*common, *masks, "--keep-colors", "--strength", 0.8, "-o", tmp_path / "out.png")
    hint = Hint(60, 180, "blue", within=INSIDE, strength=0.9)
    guides = Guides([hint], protected=[np.roll(INSIDE, 25, 0)], keep_colors=True, strength=0.8)
    np.testing.assert_array_equal(
        Image.open(tmp_path / "out.png"), colorize_with_kernel(colour, guides)
    )
    assert_rejected(run_command(*common, *masks, "-o", tmp_path / "keep.png"), "is an input")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Hint(1, 1, "red", within=[(0, 0), (5, 5)])], "three or more"),
        (lambda: [Hint(1, 1, "red", within=7)], "within"),
        (lambda: [Hint(1, 1, "red", within=INSIDE[:9])], "but the photo is 256x256"),
        (lambda: [Hint(1, 1, "red", strength=float("nan"))], "strength must be"),
        (lambda: Guides(strength=3), "from 0 to 2"),
        (lambda: Guides(protected=INSIDE), "must be a list"),
    ],
)
def test_invalid_bounds_are_rejected(gray, make, message):
    with pytest.raises(GuideError, match=message):
        colorize_with_kernel(gray, make())


def test_selection_covers_object_at_point(gray):
    face = open_session(gray).select(112, 65).mask((256, 256))
    assert face[55:75, 103:121].mean() > 0.8
    assert not face[200:].any()


def test_selection_stays_within_radius(gray):
    mask = open_session(gray).select(112, 65, radius=12).mask((256, 256))
    assert mask[65, 112]
    assert np.hypot(*(np.argwhere(mask) - (65, 112)).T).max() <= 12


def test_selection_outside_image_is_rejected(gray):
    with pytest.raises(GuideError, match="outside"):
        open_session(gray).select(-9, 0)
