"""Discovery, output names, sidecars, reruns and the report of a directory run."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from command_helpers import invoke_colorize, list_files
from helpers import assert_rejected
from PIL import Image

from chromist import Guides, Hint, Region, colorize

UNDECODABLE_NAME = os.fsdecode(b"caf\xe9\x1b.webp")


@pytest.fixture(autouse=True)
def enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save_scans(gray):
    def save_images(*names):
        for name in names:
            Path("in", name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(gray[::4, ::4]).save(Path("in", name))

    return save_images


def run_and_get_statuses(*options):
    invoke_colorize("in", "-o", "out", "--report", "report.json", *options)
    files = json.loads(Path("report.json").read_text())["files"]
    return {Path(record["input"]).name: record["status"] for record in files}


def test_output_mirrors_input_tree(save_scans):
    save_scans("a.jpg", "box 1/b.TIF", ".hidden.png", UNDECODABLE_NAME)
    assert invoke_colorize("in", "-o", "in/out").returncode == 0
    assert list_files(Path("in/out")) == ["a.jpg", "box 1/b.TIF", UNDECODABLE_NAME]


def test_colliding_output_names_are_made_unique(save_scans):
    save_scans("a.png", "a.bmp", "A.png")
    invoke_colorize("in", "-o", "out")
    assert list_files(Path("out")) == ["A.png", "a-2.png", "a.bmp.png"]


def test_sidecar_supplies_hints(save_scans):
    save_scans("a.png")
    Path("in/a.CSV").write_text("x,y,color\n15,45,blue\n")
    Path("in/a.json").write_text('{"catalogue": 7}')
    invoke_colorize("in", "-o", "out")
    expected = colorize("in/a.png", [Hint(15, 45, "blue")], engine="kernel")
    np.testing.assert_array_equal(Image.open("out/a.png"), expected)


def test_report_lists_failed_and_ignored_files(save_scans):
    save_scans("valid.png", "two.png")
    for name in ("two.csv", "two.tsv", "corrupt.jpg", "notes.txt"):
        Path("in", name).write_text("text")
    expected = {"valid.png": "done", "two.png": "failed", "corrupt.jpg": "failed"}
    assert run_and_get_statuses() == expected
    assert json.loads(Path("report.json").read_text())["ignored"] == ["in/notes.txt"]


def test_messages_escape_control_characters():
    Path("in").mkdir()
    Path("in", UNDECODABLE_NAME).write_text("text")
    assert r"\x1b.webp" in invoke_colorize("in", "-o", "out").stderr


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".psd"])
def test_rerun_skips_until_an_option_changes(save_scans, suffix):
    save_scans("a.png")
    runs = (), (), ("--strength", 0.5), ("--strength", 0.5, "--force")
    statuses = [run_and_get_statuses("--format", suffix, *options)["a.png"] for options in runs]
    assert statuses == ["done", "skipped", "done", "done"]


def test_rerun_redoes_changed_hints_changed_masks_and_deleted_outputs(save_scans):
    save_scans("hints.png", "project.png", "deleted.png", "unchanged.png")
    Path("in/hints.csv").write_text("x,y,color\n15,45,blue\n")
    Image.new("L", (64, 64), 255).save("in/mask.png")
    Guides(regions=[Region("in/mask.png", "sky")]).save("in/project.json")
    run_and_get_statuses()
    Path("in/hints.csv").write_text("x,y,color\n15,45,red\n")
    Image.new("L", (64, 64), 128).save("in/mask.png")
    Path("out/deleted.png").unlink()
    expected = dict.fromkeys(["hints.png", "project.png", "deleted.png"], "done")
    assert run_and_get_statuses() == expected | {"unchanged.png": "skipped"}


def test_outputs_of_an_earlier_run_are_not_inputs(save_scans):
    save_scans("a.png")
    for name in ("first", "second"):
        invoke_colorize("in", "-o", f"in/{name}")
    assert list_files(Path("in/second")) == ["a.png"]


def test_output_directory_must_differ_from_input(save_scans):
    save_scans("a.png")
    assert_rejected(invoke_colorize("in", "-o", "in"), "is an input")


def test_one_reference_serves_all_images(save_scans, colour):
    save_scans("a.png", "b.png")
    Image.fromarray(colour).save("in/reference.png")
    invoke_colorize("in", "-o", "out", "--engine", "welsh", "--reference", "in/reference.png")
    assert list_files(Path("out")) == ["a.png", "b.png"]
    expected = colorize("in/b.png", reference="in/reference.png", engine="welsh")
    np.testing.assert_array_equal(Image.open("out/b.png"), expected)
