"""`Coloring.save`, `Coloring.render` and the encoders."""

import io
import os

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from helpers import compute_gray_levels, run_command
from PIL import Image, ImageCms

from chromist import ChromistError, Hint, ImageError, Session
from chromist.image_io.loading import open_image
from chromist.image_io.writers.formats import get_output_format
from chromist.image_io.writers.pages import write_array

FORMAT_NAMES = ["png", "tiff", "jpeg", "webp"]


def solve_image(image):
    return Session(image, engine="kernel").solve([Hint(50, 100, "orange")])


def save_to_bytes(coloring, **options):
    file = io.BytesIO()
    coloring.save(file, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def coloring(gray):
    return solve_image(gray)


@pytest.mark.parametrize(
    ("suffix", "tolerance"), [(".png", 0), (".tif", 0), (".JPG", 3), (".webp", 3)]
)
def test_saved_file_matches_render_and_is_tagged_srgb(tmp_path, coloring, suffix, tolerance):
    path = tmp_path / "new directory" / f"é[2]{suffix}"
    coloring.save(path)
    with Image.open(path) as saved:
        assert np.abs(np.asarray(saved, int) - coloring.render()).mean() <= tolerance
        assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(saved.info["icc_profile"]))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_bit_depth_alpha_and_resolution_are_kept(tmp_path, suffix):
    samples = np.random.default_rng(0).integers(65536, size=(1500, 1500, 2), dtype=np.uint16)
    options = {"extrasamples": ["unassalpha"], "resolution": (600, 600), "resolutionunit": "inch"}
    tifffile.imwrite(tmp_path / "input.tif", samples, photometric="minisblack", **options)
    solve_image(tmp_path / "input.tif").save(tmp_path / f"output{suffix}")
    saved = pyvips.Image.new_from_file(tmp_path / f"output{suffix}")
    assert saved.xres * 25.4 == pytest.approx(600, abs=0.1)
    np.testing.assert_array_equal(saved.numpy()[..., 3], samples[..., 1])
    assert np.abs(compute_gray_levels(saved.numpy()) * 257 - samples[..., 0]).max() < 1


@pytest.mark.parametrize("shape", [(1, 1), (13, 700), (1203, 2001), (70, 40_000)])
def test_parallel_bands_decode_like_single_pass_encoding(tmp_path, colour, shape):
    rgb = cv2.resize(colour, shape[::-1])
    write_array(tmp_path / "a.jpg", rgb)
    write_array(tmp_path / "a.png", rgb)
    Image.fromarray(rgb).save(tmp_path / "b.jpg", quality=95, subsampling=0)
    np.testing.assert_array_equal(Image.open(tmp_path / "a.jpg"), Image.open(tmp_path / "b.jpg"))
    np.testing.assert_array_equal(cv2.imread(tmp_path / "a.png")[..., ::-1], rgb)


@pytest.mark.parametrize("format_name", FORMAT_NAMES)
def test_binary_file_receives_same_bytes_as_path(tmp_path, coloring, format_name):
    path = tmp_path / f"a.{format_name}"
    coloring.save(path)
    with (tmp_path / f"b.{format_name}").open("wb") as file:
        coloring.save(file)
    assert (tmp_path / f"b.{format_name}").read_bytes() == path.read_bytes()
    assert save_to_bytes(coloring, format=format_name.upper()) == path.read_bytes()


def test_tiff_is_saved_to_unseekable_file(gray):
    coloring = Session(gray[:16, :16], engine="kernel").solve()
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "wb") as pipe:
        coloring.save(pipe, format="tif")
    with open(read_descriptor, "rb") as pipe:
        image = open_image(pipe)
    np.testing.assert_array_equal(image.read_rgb8(image.box), coloring.render())


@pytest.mark.parametrize("format_name", ["jpeg", "webp"])
def test_lower_quality_gives_smaller_file(coloring, format_name):
    sizes = [len(save_to_bytes(coloring, format=format_name, quality=q)) for q in (30, 70, None)]
    assert sizes[0] < sizes[1] < sizes[2]


@pytest.mark.parametrize(
    ("destination", "options", "message"),
    [
        (io.BytesIO(), {}, "format is required"),
        (io.BytesIO(), {"format": "gif"}, "format must be one of png"),
        (io.BytesIO(), {"format": "jpg", "quality": 0}, "quality must be .* not 0"),
        (io.BytesIO(), {"format": "jpg", "quality": "high"}, "quality must be"),
        (io.BytesIO(), {"format": "jpg", "progress": 1}, "progress must be callable"),
        (io.StringIO(), {"format": "png"}, "not StringIO"),
        (None, {}, "not NoneType"),
    ],
)
def test_invalid_save_argument_raises(coloring, destination, options, message):
    with pytest.raises(ChromistError, match=message):
        coloring.save(destination, **options)


def test_rendered_layer_equals_saved_layer(coloring):
    saved = Image.open(io.BytesIO(save_to_bytes(coloring, format="png", layer=True)))
    np.testing.assert_array_equal(coloring.render(layer=True), saved)
    assert (
        compute_gray_levels(np.asarray(saved)).std()
        < compute_gray_levels(coloring.render()).std() / 4
    )


def test_notebook_preview_is_downscaled_png(gray):
    coloring = solve_image(cv2.resize(gray, (2048, 1024)))
    preview = Image.open(io.BytesIO(coloring._repr_png_()))
    np.testing.assert_array_equal(preview, coloring.render(max_side=1024))


def test_oversize_output_is_rejected_from_header(tmp_path):
    image = open_image(b"P5 65501 2 255 ")
    with pytest.raises(ImageError, match=r"65,500 pixels a side, and the image is 65501x2"):
        get_output_format(tmp_path / "a.jpg", image)


@pytest.mark.parametrize("name", ["scan.png", "link.png", "layer.png"])
def test_input_is_never_overwritten(scan, tmp_path, monkeypatch, name):
    (tmp_path / "link.png").symlink_to(scan)
    Image.new("RGBA", (192, 128), (200, 0, 0, 128)).save(tmp_path / "layer.png")
    monkeypatch.chdir(tmp_path)
    coloring = Session("scan.png", engine="kernel").solve("layer.png")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(ChromistError, match="is an input"):
        coloring.save(tmp_path / name)


def test_input_given_as_file_object_is_never_overwritten(scan):
    with scan.open("rb") as file, pytest.raises(ChromistError, match="is an input"):
        solve_image(file).save(scan)


def test_failed_save_leaves_existing_file_unchanged(tmp_path, gray):
    (tmp_path / "a.jpg").write_bytes(b"old")
    with pytest.raises(ImageError, match=r"a\.jpg: JPEG would lose the transparency"):
        solve_image(np.dstack([gray, gray])).save(tmp_path / "a.jpg")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a.jpg", b"old")]


@pytest.fixture
def multipage_tiff(tmp_path, gray):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(gray)
        writer.write(gray[::8, ::8], subfiletype=1)
        writer.write(gray[:99].astype(np.uint16) * 257, description="the back")
    return tmp_path / "a.tif"


def test_command_writes_every_page_to_tiff(multipage_tiff, tmp_path, gray):
    assert not run_command(
        "colorize", multipage_tiff, "-o", tmp_path / "b.tif", "--engine=kernel"
    ).stderr
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        first, second = tiff.pages
        assert np.abs(compute_gray_levels(first.asarray()) - gray).max() < 1
        assert np.abs(compute_gray_levels(second.asarray()) - gray[:99]).max() < 0.1
        assert second.description == "the back"


def test_command_reports_pages_that_png_omits(multipage_tiff, tmp_path):
    process = run_command("colorize", multipage_tiff, "-o", tmp_path / "b.png", "--engine=kernel")
    assert "2 pages" in process.stderr
