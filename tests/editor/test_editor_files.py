"""Opening files, whole-photo settings, references and export, in Chromium."""

import cv2
import numpy as np
import pytest
from command_helpers import invoke_command
from helpers import compute_ab, compute_chroma
from PIL import Image
from playwright.sync_api import expect
from skimage import data

from chromist import Guides, Region, colorize

SUIT, SUIT_BOX = (60, 180), (40, 160, 80, 200)


def add_blue_reference(editor, colour, directory):
    Image.fromarray(colour[..., ::-1]).save(directory / "blue.png")
    editor.page.set_input_files("#reference-file", directory / "blue.png")
    expect(editor.page.locator(".reference")).to_have_count(1)


def test_example_opens_and_can_be_resumed_after_a_restart(open_tab, start_server):
    editor = open_tab()
    editor.page.goto(start_server().url)
    editor.page.click("#example")
    editor.wait_until_idle()
    editor.click_at((120, 360), "blue")
    editor.wait_until_saved()
    expected = editor.read_pixels()
    editor.page.goto(start_server().url)
    editor.page.click("#resume")
    np.testing.assert_array_equal(editor.read_pixels(), expected)


def test_pasted_photo_opens_and_its_name_stays_text(editor, write_photo, gray):
    editor.dispatch_files(
        "paste", {"<img src=x>.png": write_photo("p.png", gray[:90]).read_bytes()}
    )
    expect(editor.page.locator("#photo-name")).to_have_text("<img src=x>.png")
    assert editor.read_pixels().shape == (90, 256, 3)


@pytest.mark.parametrize("name", ["<b>truncated.png", "invalid.json"])
def test_corrupt_file_is_named_and_changes_nothing(editor, photo_path, name):
    expected = editor.read_pixels()
    editor.dispatch_files("drop", {name: photo_path.read_bytes()[:9000]})
    expect(editor.page.locator(".notice")).to_contain_text(f"{name}: is")
    np.testing.assert_array_equal(editor.read_pixels(), expected)


def test_color_photo_gets_a_note_and_can_keep_its_colors(editor, colour, tmp_path):
    Image.fromarray(colour).save(tmp_path / "colour.png")
    editor.open_files(tmp_path / "colour.png")
    expect(editor.page.locator(".notice")).to_contain_text("it is in colour")
    editor.page.check("#keep-colors")
    np.testing.assert_array_equal(editor.read_pixels(), colour)


def test_compare_shows_the_scan(editor, photo_path):
    editor.press_keys("s")
    np.testing.assert_array_equal(editor.read_pixels("scan")[..., 0], Image.open(photo_path))


@pytest.mark.parametrize("engine", ["kernel", "hcot"])
def test_uncertainty_overlay_is_shown(editor, engine):
    editor.page.select_option("#engine", engine)
    editor.press_keys("u")
    expect(editor.page.locator("#uncertainty")).to_be_visible()


def test_zero_strength_gives_gray(editor):
    editor.page.fill("#strength", "0")
    assert compute_chroma(editor.read_pixels()).max() < 0.1


def test_temperature_warms_the_photo(editor):
    automatic_b = compute_ab(editor.read_pixels())[..., 1].mean()
    editor.page.fill("#temperature", "100")
    assert compute_ab(editor.read_pixels())[..., 1].mean() > automatic_b + 3


def test_invert_shows_a_negative_as_a_positive(editor, write_photo, gray):
    editor.open_files(write_photo("negative.png", 255 - gray))
    editor.page.check("#invert")
    assert np.corrcoef(editor.read_pixels()[..., 1].ravel(), gray.ravel())[0, 1] > 0.9


def test_negative_that_only_the_semantic_engine_recognizes_can_be_inverted(editor, write_photo):
    positive = cv2.cvtColor(data.chelsea(), cv2.COLOR_RGB2GRAY)
    editor.open_files(write_photo("cat.png", 255 - positive))
    expect(editor.page.locator(".notice")).to_have_count(0)
    editor.page.select_option("#engine", "semantic")
    expect(editor.page.locator(".notice")).to_contain_text("cat.png looks like a negative")
    editor.page.click("text=Invert it")
    expect(editor.page.locator("#invert")).to_be_checked()
    expect(editor.page.locator(".notice")).to_have_count(0)


def test_negative_notice_ends_when_another_photo_opens(editor, write_photo, gray):
    editor.open_files(write_photo("negative.png", 255 - gray))
    expect(editor.page.locator(".notice")).to_contain_text("negative.png looks like a negative")
    editor.open_files(write_photo("positive.png"))
    expect(editor.page.locator(".notice")).to_have_count(0)


def test_variant_thumbnail_shows_what_choosing_it_gives(editor, photo_path):
    automatic = editor.read_pixels()
    editor.page.click("#variants-section summary")
    expect(editor.page.locator("#variants-section")).to_have_attribute("aria-busy", "false")
    editor.page.locator("#variants canvas").nth(2).evaluate("canvas => { canvas.id = 'variant'; }")
    editor.page.click("#variant")
    expected = colorize(photo_path, Guides(variant=2), engine="kernel")
    np.testing.assert_array_equal(editor.read_pixels(), expected)
    thumbnail = cv2.resize(editor.read_pixels("variant"), (256, 256))
    errors = [
        np.abs(compute_ab(thumbnail) - compute_ab(pixels)).mean()
        for pixels in (expected, automatic)
    ]
    assert errors[0] < errors[1]


def test_matched_reference_switches_the_engine_and_recolors_the_photo(editor, colour, tmp_path):
    assert compute_ab(editor.read_pixels())[180, 60, 1] > -10
    add_blue_reference(editor, colour, tmp_path)
    editor.page.check(".reference input")
    expect(editor.page.locator("#engine")).to_have_value("semantic")
    assert compute_ab(editor.read_pixels())[180, 60, 1] < -10


def test_saved_project_renders_the_preview_and_imports_again(editor, photo_path, colour, tmp_path):
    page = editor.page
    editor.draw_lasso(SUIT_BOX)
    add_blue_reference(editor, colour, tmp_path)
    page.locator(".reference img").scroll_into_view_if_needed()
    box = page.locator(".reference img").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.17, box["y"] + box["height"] * 0.65)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.28, box["y"] + box["height"] * 0.78)
    page.mouse.up()
    expect(page.locator("#hex")).not_to_have_value("#4f74a8")
    page.select_option("#engine", "hcot")
    expected = editor.read_pixels()
    assert compute_ab(expected)[180, 60, 1] < -20

    project_path = editor.download_file("#save", tmp_path)
    invoke_command("colorize", photo_path, "--hints", project_path, "-o", tmp_path / "output.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "output.png"), expected)
    editor.press_keys(*["Control+z"] * 4)
    expect(page.locator(".reference")).to_have_count(0)
    page.set_input_files("#file", project_path)
    expect(page.locator(".reference")).to_have_count(1)
    np.testing.assert_array_equal(editor.read_pixels(), expected)


def test_imported_raster_mask_can_be_selected_and_edited(editor, tmp_path):
    mask = np.zeros((256, 256), bool)
    mask[160:200, 40:80] = True
    Guides(regions=[Region(mask, "blue")]).save(tmp_path / "project.json")
    editor.page.set_input_files("#file", tmp_path / "project.json")
    editor.page.click("#objects .select")
    expect(editor.page.locator("#selected-marks path")).to_have_count(2)
    editor.press_keys("i")
    blueness = compute_ab(editor.read_pixels())[..., 1]
    assert blueness[65, 112] < -25 < blueness[180, 60]


def test_export_keeps_bit_depth_and_matches_the_zoomed_preview(editor, write_photo, gray, tmp_path):
    grain = np.random.default_rng(0).integers(0, 9000, (1200, 1600))
    editor.open_files(
        write_photo("scan.png", np.uint16(cv2.resize(gray, (1600, 1200)) * 220.0 + grain))
    )
    editor.draw_lasso((700, 500, 900, 700), "teal")
    editor.press_keys("1")
    visible_box = editor.page.evaluate("import('./viewport.js').then((v) => v.getVisibleBox())")
    left, top, right, bottom = visible_box
    preview = editor.read_pixels()
    exported = cv2.imread(editor.export_file(".tif", tmp_path), cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert (exported.shape, exported.dtype) == ((1200, 1600, 3), np.uint16)
    assert right - left < 800
    assert np.abs(exported[top:bottom, left:right] / 257 - preview).max() <= 0.6


def test_color_layer_export_has_constant_luma(editor, tmp_path):
    editor.click_at(SUIT, "teal")
    layer = np.array(Image.open(editor.export_file(".png", tmp_path, "#export-layer")), int)
    assert np.median(layer @ [0.3, 0.59, 0.11]) == pytest.approx(128, abs=1)
    assert np.median(np.abs(np.diff(layer) - np.diff(editor.read_pixels().astype(int)))) <= 1


def test_psd_export_has_a_masked_layer_for_each_object(editor, tmp_path):
    from psd_tools import PSDImage

    editor.draw_lasso(SUIT_BOX, "blue")
    editor.page.fill("#object-name", "Suit")
    editor.page.press("#object-name", "Enter")
    layer = PSDImage.open(editor.export_file(".psd", tmp_path))[-1]
    assert layer.name == "Suit"
    assert layer.has_mask()


def test_format_limit_is_reported_before_the_export_starts(editor, write_photo):
    editor.open_files(write_photo("wide.png", np.full((4, 31000), 128, np.uint8)))
    editor.page.click("#export")
    editor.page.select_option("#export-format", ".psd")
    expect(editor.page.locator("#export-message")).to_contain_text("30,000")
    expect(editor.page.locator("#export-start")).to_be_disabled()
