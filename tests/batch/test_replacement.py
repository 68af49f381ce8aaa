"""Which existing files the command replaces, skips or rejects."""

import os
import shutil
from pathlib import Path

import pytest
from command_helpers import invoke_colorize, invoke_command, read_files
from helpers import assert_rejected
from PIL import Image

from chromist import Guides, Region, Session, Swatch
from chromist.batch.legacy_fingerprint import hash_legacy_options
from chromist.batch.options import ColorizeOptions
from chromist.batch.planning import make_plan

FINISHED_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "finished-0.4.0"
FINISHED_MTIME_SECONDS = 1_700_000_000


@pytest.fixture(autouse=True)
def create_rolls(tmp_path, monkeypatch, gray):
    """Create roll1/0001.tif and roll2/0001.tif: different images of equal size and time."""
    monkeypatch.chdir(tmp_path)
    for roll, pixels in (("roll1", gray[::4, ::4]), ("roll2", gray[::-4, ::4])):
        Path(roll).mkdir()
        Image.fromarray(pixels).save(f"{roll}/0001.tif")
    shutil.copystat("roll1/0001.tif", "roll2/0001.tif")


def assert_output_is_kept(arguments, reason):
    expected = read_files(Path("out"))
    process = invoke_colorize(*arguments.split(), "-o", "out")
    assert process.returncode == 1
    assert reason in process.stderr.splitlines()[0]
    assert read_files(Path("out")) == expected


def edit_last_pixel(path):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_result_of_another_input_is_kept():
    invoke_colorize("roll1", "-o", "out")
    assert_output_is_kept("roll2", "different input")


def test_result_is_kept_when_another_image_takes_its_inputs_path():
    invoke_colorize("roll1", "-o", "out")
    shutil.copyfile("roll2/0001.tif", "roll1/0001.tif")
    assert_output_is_kept("roll1", "before its input changed")


def test_result_is_kept_after_one_input_pixel_changes():
    invoke_colorize("roll1", "-o", "out")
    edit_last_pixel("roll1/0001.tif")
    assert_output_is_kept("roll1", "before its input changed")


def test_copied_archive_is_skipped():
    invoke_colorize("roll1", "-o", "out")
    shutil.copytree("roll1", "copy", copy_function=shutil.copyfile)
    assert "1 already finished" in invoke_colorize("copy", "-o", "out").stderr


def test_retouched_result_is_skipped_by_the_same_job():
    invoke_colorize("roll1", "-o", "out")
    edit_last_pixel("out/0001.tif")
    assert "1 already finished" in invoke_colorize("roll1", "-o", "out").stderr


def test_retouched_result_is_kept_by_a_changed_job():
    invoke_colorize("roll1", "-o", "out")
    edit_last_pixel("out/0001.tif")
    assert_output_is_kept("roll1 --strength 0.5", "was edited")


@pytest.mark.parametrize("source", ["roll1", "roll1/0001.tif"])
def test_unrelated_file_is_kept(source):
    shutil.copytree("roll2", "out")
    assert_output_is_kept(source, "--force")


def test_file_saved_through_the_library_is_kept():
    Session("roll1/0001.tif", engine="kernel").solve().save("out/0001.tif")
    assert_output_is_kept("roll1", "--force")


def test_result_of_another_command_is_kept():
    invoke_command("pseudocolor", "roll1", "-o", "out", "--colormap", "navy,red")
    assert_output_is_kept("roll1", "--force")


def test_force_replaces_an_unrelated_file():
    shutil.copytree("roll2", "out")
    assert invoke_colorize("roll1", "-o", "out", "--force").returncode == 0
    assert Image.open("out/0001.tif").mode == "RGB"


def test_named_output_is_replaced_with_its_mode():
    Path("out.png").touch(0o600)
    assert invoke_colorize("roll1/0001.tif", "-o", "out.png").returncode == 0
    assert (Image.open("out.png").mode, os.stat("out.png").st_mode & 0o777) == ("RGB", 0o600)


def test_write_protected_output_is_rejected_despite_force():
    Path("out.png").touch(0o444)
    assert_rejected(
        invoke_colorize("roll1/0001.tif", "-o", "out.png", "--force"), "write-protected"
    )
    assert Path("out.png").read_bytes() == b""


def test_report_does_not_replace_a_project():
    Guides().save("work.json")
    expected = read_files(Path())
    assert_rejected(invoke_colorize("roll1", "-o", "out", "--report", "work.json"), "not a report")
    assert read_files(Path()) == expected


@pytest.fixture
def copy_finished_directory():
    """Copy the inputs and outputs of release 0.4.0. Git does not keep modification times."""
    shutil.copytree(FINISHED_DIRECTORY, ".", dirs_exist_ok=True)
    for path in Path("scans").rglob("*"):
        os.utime(path, (FINISHED_MTIME_SECONDS, FINISHED_MTIME_SECONDS))


@pytest.mark.usefixtures("copy_finished_directory")
@pytest.mark.parametrize(
    ("arguments", "expected_count"),
    [
        ("colorize scans -o default", 4),
        ("colorize scans/plain.jpg -o options --engine kernel --strength 0.5 --layer", 1),
        ("pseudocolor scans/plain.jpg -o pseudocolor --colormap turbo --window 10 200", 1),
    ],
)
def test_outputs_of_0_4_0_are_skipped(arguments, expected_count):
    process = invoke_command(*arguments.split())
    assert f"0 coloured, {expected_count} already finished, 0 failed" in process.stderr


@pytest.mark.usefixtures("copy_finished_directory")
def test_output_of_0_4_0_is_kept_by_a_changed_job():
    Path("default").rename("out")
    assert_output_is_kept("scans --strength 0.5", "has no checksum")


def test_options_with_paths_hash_as_in_0_4_0():
    directory = Path("/absent")
    options = ColorizeOptions(
        engine="pca",
        reference_paths=(directory / "ref.jpg",),
        regions=(
            Region(directory / "m.png", Swatch((10, 20, 30)), label=7),
            Region(directory / "n.png", "red"),
        ),
        dense_path=directory / "d.png",
        dense_mask_path=directory / "dm.png",
        within_path=directory / "w.png",
        protected_paths=(directory / "p.png",),
        keep_colors=True,
        strength=0.5,
        equation=9,
        norm="mean",
    )
    assert hash_legacy_options(options) == "87574f5e9bae8a3ff1896429"


def test_settings_hash_is_a_stored_format():
    """Outputs hold this hash. If it changes, a rerun recolours every finished directory."""
    options = ColorizeOptions(engine="kernel", strength=1.5, variant=2, invert=True, quality=80)
    [job] = make_plan([Path("roll1")], "out", options).jobs
    assert job.provenance.settings_hash == "badfd10ae75b7fe3"
