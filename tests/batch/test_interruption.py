"""Signals, dead workers and a full disk leave only complete files."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
from command_helpers import list_files
from helpers import assert_rejected
from PIL import Image

from chromist import colorize

COMMAND = [sys.executable, "-m", "chromist", "colorize", "--engine", "kernel"]
IMAGE_COUNT = 16
TIMEOUT_SECONDS = 180


@pytest.fixture
def output_directory(tmp_path, gray):
    """The output directory for the images in its sibling `in`."""
    (tmp_path / "in").mkdir()
    for number in range(IMAGE_COUNT):
        Image.fromarray(gray).save(tmp_path / "in" / f"{number}.jpg")
    return tmp_path / "out"


def start_batch(output_directory, *options):
    """Start the command, and return once it has written its first image."""
    process = subprocess.Popen(
        [*COMMAND, "in", "-o", output_directory.name, "--format", "png", *options],
        cwd=output_directory.parent,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A background job inherits an ignored SIGINT, and Python then installs no handler.
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )
    while not list(output_directory.glob("*.png")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def count_complete_images(directory):
    """A process that is killed during a rename may leave an empty lock file."""
    names = [name for name in list_files(directory) if not name.endswith(".lock")]
    for name in names:
        assert np.asarray(Image.open(directory / name)).shape == (256, 256, 3)
    return len(names)


@pytest.mark.parametrize(
    ("send_signal", "signal_number", "expected_status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 143),
        (os.kill, signal.SIGKILL, -9),
    ],
)
def test_signal_leaves_complete_files_and_no_workers(
    output_directory, send_signal, signal_number, expected_status
):
    process = start_batch(output_directory, "--workers", "2")
    send_signal(process.pid, signal_number)
    _, errors = process.communicate(timeout=TIMEOUT_SECONDS)  # returns when no worker has the pipe
    assert process.returncode == expected_status
    assert "Traceback" not in errors
    assert 0 < count_complete_images(output_directory) < IMAGE_COUNT


def test_jobs_of_a_killed_worker_process_are_retried(output_directory):
    process = start_batch(output_directory, "--workers", "2")
    max(psutil.Process(process.pid).children(), key=lambda child: child.memory_info().rss).kill()
    process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, count_complete_images(output_directory)) == (0, IMAGE_COUNT)


def test_jobs_of_a_killed_dask_worker_are_retried(output_directory, tmp_path):
    def start_dask(*arguments):
        options = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", tmp_path / "s.json"]
        command = [sys.executable, "-m", "dask", *arguments, *options]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    scheduler = start_dask("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    workers = [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        for worker in workers:
            assert any("Registered to" in line for line in worker.stderr)
        address = json.loads((tmp_path / "s.json").read_text())["address"]
        process = start_batch(output_directory, "--scheduler", address)
        workers[0].kill()
        assert len(list_files(output_directory)) < IMAGE_COUNT
        process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        for dask_process in (scheduler, *workers):
            dask_process.kill()
            dask_process.communicate()
    assert (process.returncode, count_complete_images(output_directory)) == (0, IMAGE_COUNT)
    expected = colorize(tmp_path / "in" / "7.jpg", engine="kernel")
    np.testing.assert_array_equal(Image.open(output_directory / "7.png"), expected)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".webp"])
def test_full_disk_leaves_no_file(scan, tmp_path, suffix):
    process = subprocess.run(
        [*COMMAND, scan, "-o", tmp_path / f"out{suffix}"],
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (3000, 3000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # the limit would truncate .pyc files
        capture_output=True,
        text=True,
    )
    assert_rejected(process, "cannot be written")
    assert list_files(tmp_path) == ["scan.png"]
