import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from command_helpers import invoke_colorize, invoke_command, list_files, read_files
from helpers import assert_rejected, compute_ab, compute_chroma
from PIL import Image, ImageSequence

from chromist import Guides, Hint, Region, __version__, colorize

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
PIPE_COMMAND = [sys.executable, "-m", "chromist", "colorize", "-", "-o", "-", "--engine", "kernel"]


@pytest.fixture(autouse=True)
def enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_output_equals_library_result(path, image, guides=()):
    np.testing.assert_array_equal(Image.open(path), colorize(image, guides, engine="kernel"))


def read_pages(path):
    with Image.open(path) as image:
        return [np.array(page) for page in ImageSequence.Iterator(image)]


def test_output_equals_library_result(scan):
    Path("hints.csv").write_text("x,y,color\n20,30,teal\n")
    process = invoke_colorize(scan, "--hints", "hints.csv", "-o", "out.png")
    assert (process.returncode, process.stderr) == (0, "")
    assert_output_equals_library_result("out.png", scan, [Hint(20, 30, "teal")])


def test_example_has_color():
    hints_path = EXAMPLES_DIRECTORY / "astronaut.csv"
    invoke_colorize(EXAMPLES_DIRECTORY / "astronaut.jpg", "--hints", hints_path, "-o", "out.png")
    assert compute_chroma(np.asarray(Image.open("out.png"))).mean() > 15


@pytest.mark.parametrize(("options", "expected_strength"), [((), 0.5), (("--strength", 1), 1)])
def test_strength_option_overrides_project(scan, options, expected_strength):
    Guides(strength=0.5).save("project.json")
    invoke_colorize(scan, "--hints", "project.json", "-o", "out.png", *options)
    assert_output_equals_library_result("out.png", scan, Guides(strength=expected_strength))


def test_strength_option_scales_regions_and_background(scan):
    Image.open(scan).point(lambda level: 255 * (level > 99)).save("mask.png")
    invoke_colorize(scan, "--region", "mask.png=sky", "--strength", 1.5, "-o", "out.png")
    guides = Guides(regions=[Region("mask.png", "sky")], strength=1.5)
    assert_output_equals_library_result("out.png", scan, guides)


def test_masks_apply_to_the_first_page_only(gray):
    Image.fromarray(gray).save("two.tif", save_all=True, append_images=[Image.fromarray(gray)])
    Image.fromarray(gray > 99).save("mask.png")
    invoke_colorize("two.tif", "-o", "out.tif", "--region", "mask.png=sky")
    np.testing.assert_array_equal(read_pages("out.tif")[1], colorize(gray, engine="kernel"))


def test_reference_regions_are_found_for_each_page(gray, colour):
    Image.fromarray(gray).save("two.tif", save_all=True, append_images=[Image.fromarray(gray)])
    Image.fromarray(colour).save("reference.png")
    options = "--engine", "pca", "--reference", "reference.png", "--equation", 9
    invoke_colorize("two.tif", "-o", "out.tif", *options)
    first_page, second_page = read_pages("out.tif")
    np.testing.assert_array_equal(first_page, second_page)
    assert np.abs(compute_ab(second_page)).mean() > 4


def test_invalid_image_does_not_stop_the_others(scan):
    Path("corrupt.png").write_text("text")
    assert_rejected(invoke_colorize("corrupt.png", scan, "-o", "out"), "corrupt.png")
    assert list_files(Path("out")) == ["scan.png"]


@pytest.mark.usefixtures("scan")
@pytest.mark.parametrize(
    ("arguments", "expected_words"),
    [
        ("missing.png -o out.png", ["missing.png"]),
        ("missing.png -o out/", ["missing.png"]),
        ("scan.png -o out.png --hints missing.csv", ["missing.csv"]),
        ("scan.png -o out.png --hints bad.csv", ["bad.csv", "row 2", "outside"]),
        ("scan.png -o out.png --engine krnel", ["krnel", "kernel"]),
        ("scan.png -o out.gif", ["out.gif", ".png"]),
        ("scan.png -o out/ --format gif", ["--format", "gif"]),
        (". -o out --strength 3", ["strength", "3"]),
        ("scan.png -o out.png --norm mean", ["--norm", "regions"]),
        (". -o out --format psd --layer", ["--layer", "PSD"]),
        ("scan.png -o scan.png", ["is an input"]),
        ("scan.png -o .", ["is an input"]),
        ("scan.png -o scan.png/out.png", ["cannot be written"]),
        ("scan.png other/SCAN.png -o out", ["both"]),
        pytest.param("a" * 300 + " -o .", ["too long"], id="long name"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(arguments, expected_words):
    Path("bad.csv").write_text("x,y,color\n500,3,red\n")
    expected_files = read_files(Path())
    assert_rejected(invoke_colorize(*arguments.split()), *expected_words)
    assert read_files(Path()) == expected_files


def test_pipe_reads_stdin_and_writes_stdout(scan):
    command = [*PIPE_COMMAND, "--format", "tif"]
    output = io.BytesIO(subprocess.check_output(command, input=scan.read_bytes()))
    assert Image.open(output).format == "TIFF"
    assert_output_equals_library_result(output, scan)


def test_fifo_is_read_like_stdin(scan):
    os.mkfifo("fifo")
    threading.Thread(target=Path("fifo").write_bytes, args=[scan.read_bytes()], daemon=True).start()
    invoke_colorize("fifo", "-o", "out/")
    assert_output_equals_library_result("out/fifo.png", scan)


def test_pipe_error_names_stdin():
    process = subprocess.run(PIPE_COMMAND, input="text", capture_output=True, text=True)
    assert_rejected(process, "chromist: stdin: ")
    assert process.stdout == ""


def test_version_option():
    assert invoke_command("--version").stdout == f"chromist {__version__}\n"


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "chromist", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "colorize" in process.stdout
    assert "numpy" not in process.stderr


def test_missing_extra_names_its_install_command(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from chromist.cli.app import main; main()"
    command = [sys.executable, "-c", code, "train", tmp_path, "-o", tmp_path, "--steps", "1"]
    assert_rejected(subprocess.run(command, capture_output=True, text=True), "torch", ".[train]")


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        (("--temperature", -0.5), {"temperature": -0.5}),
        (("--variant", 2), {"variant": 2}),
        (("--invert",), {"invert": True}),
    ],
)
def test_option_sets_the_field_of_the_guides(scan, options, fields):
    invoke_colorize(scan, "-o", "out.png", *options)
    assert_output_equals_library_result("out.png", scan, Guides(**fields))
    assert (np.asarray(Image.open("out.png")) != colorize(scan, engine="kernel")).any()


def test_lower_quality_gives_a_smaller_file(scan):
    invoke_colorize(scan, "-o", "default.jpg")
    invoke_colorize(scan, "-o", "low.jpg", "--quality", 40)
    assert Path("low.jpg").stat().st_size < Path("default.jpg").stat().st_size / 2


@pytest.mark.parametrize(("options", "expected_count"), [((), 1), (("--keep-colors",), 0)])
def test_color_photo_gets_a_warning_unless_its_colors_are_kept(colour, options, expected_count):
    Image.fromarray(colour).save("colour.png")
    process = invoke_colorize("colour.png", "-o", "out.png", *options)
    assert (process.returncode, process.stderr.count("--keep-colors")) == (0, expected_count)


@pytest.mark.parametrize(("options", "expected_count"), [((), 1), (("--invert",), 0)])
def test_negative_gets_a_warning_unless_it_is_inverted(gray, options, expected_count):
    Image.fromarray(255 - gray).save("scan.png")
    process = invoke_colorize("scan.png", "-o", "out.png", *options)
    assert (process.returncode, process.stderr.count("--invert")) == (0, expected_count)
