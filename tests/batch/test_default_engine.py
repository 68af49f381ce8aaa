"""The command without the semantic engine's weights and without a network."""

import json
import shutil

import numpy as np
import pytest
from command_helpers import list_files
from helpers import assert_rejected, run_command
from PIL import Image

from chromist import colorize


@pytest.fixture(autouse=True)
def simulate_offline_first_run(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("CHROMIST_DINOV2", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("worker_count", [1, 2])
def test_fallback_to_kernel_is_printed_once_and_reported_for_each_image(
    scan, tmp_path, worker_count
):
    shutil.copyfile(scan, "copy.png")
    process = run_command(
        "colorize", ".", "-o", "out", "--report", "run.json", "--workers", worker_count
    )
    warning, summary = process.stderr.splitlines()
    assert (process.returncode, "2 coloured" in summary) == (0, True)
    assert warning.startswith("chromist: used the kernel engine")
    records = json.loads((tmp_path / "run.json").read_text())["files"]
    assert [record["messages"] for record in records] == [[warning.removeprefix("chromist: ")]] * 2
    np.testing.assert_array_equal(Image.open("out/copy.png"), colorize(scan, engine="kernel"))
    assert b'chromist:Engine="kernel"' in (tmp_path / "out" / "copy.png").read_bytes()


def test_named_engine_does_not_fall_back(scan, tmp_path):
    assert_rejected(
        run_command("colorize", scan, "-o", "out.png", "--engine", "semantic"), "download"
    )
    assert list_files(tmp_path) == ["scan.png"]
