"""Regions, masks and label maps, from the API and the command line."""

import io
import json
from pathlib import Path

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
)
from PIL import Image

from chromist import (
    ChromistError,
    GuideError,
    Guides,
    Hint,
    Region,
    Session,
    Swatch,
    colorize,
    load_palette,
)
from chromist.guides.regions import NORMS

LEFT = np.indices((256, 256))[1] < 100
RAMP = np.tile(np.linspace(0, 1, 256), (256, 1))


def colorize_pca(gray, *regions):
    return colorize(gray, regions=regions, engine="pca")


def run_successfully(command):
    process = run_command(*command.split())
    assert process.returncode == 0, process.stderr
    return process.stdout


def read_image(path):
    return np.asarray(Image.open(path))


def encode_png(samples):
    file = io.BytesIO()
    Image.fromarray(samples).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("equation", [9, 10])
def test_pca_keeps_the_gray_of_its_norm(gray, norm, equation):
    options = {"norm": norm, "equation": equation}
    regions = Region(LEFT, "red-cloth", **options), Region(RAMP.T * LEFT, "sky", **options)
    actual = colorize_pca(gray, *regions)
    assert np.abs(actual @ NORMS[norm] - gray).max() <= 1
    assert compute_chroma(actual)[LEFT].mean() > 10


def test_pca_leaves_unmasked_pixels_gray(gray):
    actual = colorize_pca(gray, Region(LEFT, "red-cloth"))
    np.testing.assert_array_equal(actual[~LEFT], np.dstack([gray] * 3)[~LEFT])


@pytest.mark.parametrize("equation", [9, 10])
def test_in_gamut_result_matches_the_equation(gray, equation):
    image, swatch, norm = gray // 3 + 70, load_palette()["khaki"], np.array(NORMS["rec601"])
    levels = image[LEFT].astype(float)
    expected = {
        9: swatch.apply_equation_9(levels, norm),
        10: swatch.apply_equation_10(levels, norm, levels.mean()),
    }
    actual = colorize_pca(image, Region(LEFT, swatch, equation=equation))
    np.testing.assert_allclose(actual[LEFT], expected[equation], atol=0.51)


@pytest.mark.parametrize("engine", ["pca", "kernel"])
def test_strength_0_gives_gray(gray, engine):
    actual = colorize(gray, regions=[Region(LEFT, "grass", strength=0)], engine=engine)
    np.testing.assert_array_equal(actual[LEFT], np.dstack([gray] * 3)[LEFT])


def test_region_over_hints_changes_only_its_mask(gray):
    session, hints = Session(gray, engine="kernel"), [Hint(165, 40, "skyblue")]
    actual = session.solve(hints, regions=[Region(RAMP.T * LEFT, "lime")]).render()
    np.testing.assert_array_equal(actual[~LEFT], session.solve(hints).render()[~LEFT])
    assert compute_ab(actual)[230:, :100, 0].mean() < -15


def test_soft_region_keeps_luminance_with_kernel(gray):
    actual = colorize(gray, regions=[Region(RAMP.T * LEFT, "lime")], engine="kernel")
    assert np.abs(compute_gray_levels(actual) - gray).max() <= 1


@pytest.mark.parametrize(("dtype", "white_level"), [(np.uint16, 65535), (np.float32, 1)])
def test_dtype_and_alpha_are_kept(gray, dtype, white_level):
    image, region = (
        (np.dstack([gray / 255, RAMP]) * white_level).astype(dtype),
        Region(RAMP.T, "wood"),
    )
    actual = colorize_pca(image, region)
    np.testing.assert_array_equal(actual[..., 3], image[..., 1])
    assert np.abs(actual[..., :3] * (255 / white_level) - colorize_pca(gray, region)).max() < 1.1


@pytest.mark.parametrize(
    "convert",
    [
        lambda white: white,
        lambda white: LEFT.astype(int),
        lambda white: LEFT * 1.0,
        lambda white: white * np.uint16(257),
        lambda white: Image.fromarray(LEFT),
        lambda white: encode_png(LEFT),
        lambda white: io.BytesIO(encode_png(LEFT.astype(np.uint8))),
        lambda white: encode_png(np.dstack([0 * white, white])),
        lambda white: encode_png(np.dstack([white, white, white, white | 255])),
    ],
)
def test_mask_format_does_not_change_the_result(gray, convert):
    actual = colorize_pca(gray, Region(convert(LEFT * np.uint8(255)), "sea"))
    np.testing.assert_array_equal(actual, colorize_pca(gray, Region(LEFT, "sea")))


@pytest.fixture(scope="module")
def large_coloring(gray):
    image = cv2.resize(gray, (2000, 1500))
    mask = cv2.circle(np.zeros_like(image), (900, 800), 600, 255, -1, cv2.LINE_AA)
    return Session(image, engine="pca").solve(regions=[Region(mask, "denim")])


def test_box_render_matches_full_render(large_coloring):
    actual = large_coloring.render(box=(200, 900, 700, 1300))
    np.testing.assert_array_equal(actual, large_coloring.render()[900:1300, 200:700])


def test_preview_matches_downscaled_full_render(large_coloring):
    expected = cv2.resize(large_coloring.render(), (500, 375), interpolation=cv2.INTER_AREA)
    assert compute_ab_distance(large_coloring.render(max_side=500), expected).mean() < 0.4


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (LEFT[:100], "region 1: .*256x100 pixels, but the photo is 256x256"),
        (LEFT & False, "region 1: .*white or opaque"),
    ],
)
def test_unusable_mask_raises(gray, mask, message):
    with pytest.raises(GuideError, match=message):
        colorize_pca(gray, Region(mask, "sky"))


def test_pca_rejects_hints(gray):
    with pytest.raises(GuideError, match="no hints"):
        colorize(gray, [Hint(1, 1, "red")], engine="pca")


def test_embedded_masks_and_references_give_the_same_result(gray, colour, tmp_path):
    regions = [
        Region(LEFT, "sky", norm="mean"),
        Region(RAMP, Swatch.from_pixels(colour), strength=0.4),
    ]
    guides = Guides(regions=regions, references=[np.dstack([colour, LEFT * np.uint8(255)])])
    guides.save(tmp_path / "project.json")
    actual = colorize(gray, tmp_path / "project.json", engine="welsh")
    np.testing.assert_array_equal(actual, colorize(gray, guides, engine="welsh"))


@pytest.fixture
def input_files(tmp_path, monkeypatch, colour, gray):
    """A gray image, a reference, a mask, and a label map with a red and a gray label."""
    monkeypatch.chdir(tmp_path)
    labels = np.zeros_like(colour)
    labels[160:220, 30:70], labels[40:75, 100:125] = (255, 0, 0), 7
    for name, samples in {"gray": gray, "color": colour, "labels": labels, "left": LEFT}.items():
        Image.fromarray(samples).save(f"{name}.png")
    Image.fromarray(labels[:100]).save("small.png")
    Image.fromarray(labels).save("labels.jpg")


def test_swatches_command_adds_to_a_palette(input_files):
    run_successfully("swatches color.png --labels labels.png --label 7=face -o palette.json")
    run_successfully("swatches color.png --rect flag=0,0,20,30 -o palette.json")
    assert list(load_palette("palette.json")) == ["face", "#ff0000", "flag"]


def test_label_map_takes_swatches_from_a_palette(input_files, colour):
    labels = "--labels labels.png --label 7=face"
    run_successfully(f"swatches color.png {labels} -o palette.json")
    run_successfully(f"colorize gray.png --engine pca --palette palette.json {labels} -o out.png")
    actual, is_labeled = read_image("out.png"), read_image("labels.png").any(axis=2)
    assert (
        compute_ab_distance(actual, colour)[is_labeled].mean()
        < 0.3 * compute_chroma(colour)[is_labeled].mean()
    )
    assert compute_chroma(actual)[~is_labeled].max() < 0.1


@pytest.mark.parametrize(
    ("command", "expected_words"),
    [
        ("colorize gray.png --labels labels.png --label 7=lips", ["#ff0000 has no swatch"]),
        ("colorize gray.png --labels labels.png --label 8=lips", ["no label 8", "7, #ff0000"]),
        ("colorize gray.png --labels labels.jpg", ["labels.jpg", "PNG"]),
        ("colorize gray.png --region small.png=sky", ["small.png", "256x100"]),
        ("colorize gray.png --region left.png", ["MASK=SWATCH"]),
        ("colorize gray.png --equation 9", ["regions"]),
        ("colorize gray.png --reference left.png", ["left.png", "has no colour"]),
        ("swatches color.png --rect x=5,5,5,9", ["'x'", "empty"]),
        ("swatches color.png --rect x=5,5,300,9", ["'x'", "extends beyond"]),
        ("swatches color.png --labels small.png", ["small.png", "256x100"]),
        ("swatches gray.png --rect x=0,0,9,9", ["gray.png", "has no colour"]),
    ],
)
def test_command_error_names_the_cause(input_files, command, expected_words):
    options = " -o out.png --engine pca" if command.startswith("colorize") else " -o out.json"
    assert_rejected(run_command(*(command + options).split()), *expected_words)
    assert not list(Path().glob("out.*"))


def test_mask_file_is_not_overwritten(input_files):
    command = "colorize gray.png --engine pca -o left.png --region left.png=sky"
    assert_rejected(run_command(*command.split()), "is an input")


def test_saved_regions_reproduce_the_result(input_files):
    run_successfully(
        "colorize gray.png --engine pca --reference color.png --save-regions saved -o out.png"
    )
    actual = colorize("gray.png", "saved/project.json", engine="pca")
    np.testing.assert_array_equal(actual, read_image("out.png"))
    assert (
        compute_ab_distance(actual, read_image("color.png")).mean()
        < 0.5 * compute_chroma(read_image("color.png")).mean()
    )


def test_save_folder_links_masks_as_files(tmp_path):
    Guides(regions=[Region(LEFT, "sky")]).save_folder(tmp_path)
    [record] = json.loads((tmp_path / "project.json").read_text())["regions"]
    np.testing.assert_array_equal(read_image(tmp_path / record["mask"]), 255 * LEFT)


def test_save_folder_replaces_no_file(tmp_path):
    (tmp_path / "region-1.png").write_bytes(b"retouched")
    with pytest.raises(ChromistError, match=r"region-1\.png: exists already"):
        Guides(regions=[Region(LEFT, "sky")]).save_folder(tmp_path)
    assert (tmp_path / "region-1.png").read_bytes() == b"retouched"
