"""Input types, resource handling and the pixel fingerprint."""

import io
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
from image_assertions import read_samples
from PIL import Image

from chromist import ImageError
from chromist.image_io.fingerprint import compute_pixel_fingerprint
from chromist.image_io.loading import open_image

SUFFIXES = ["png", "jpg", "tif", "webp", "gif", "avif", "bmp", "jp2"]


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_buffer_decodes_like_path(tmp_path, gray, suffix, wrap):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(gray[:40, :50]).save(path)
    source = wrap(path.read_bytes())
    np.testing.assert_array_equal(read_samples(source), read_samples(path))


def test_file_object_is_read_from_its_start(scan):
    with scan.open("rb") as file:
        np.testing.assert_array_equal(read_samples(file), read_samples(file))


def test_tensor_that_requires_gradients_is_converted(gray):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(gray / 255, requires_grad=True)
    np.testing.assert_array_equal(read_samples(tensor)[..., 0], gray / 255)
    assert np.abs(read_samples(tensor.bfloat16())[..., 0] - gray / 255).max() < 0.004


def test_floats_with_rounding_error_are_clipped():
    assert read_samples(np.array([[-0.004, 1.004]])).ravel().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "not NoneType"),
        (7, "not int"),
        ([[0, 1]], "not list"),
        (b"", "is empty"),
        (b"text", "is not an image"),
        (io.StringIO("text"), "text mode"),
        (np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\)"),
        (np.zeros((8, 8), np.int64), "dtype int64"),
        (np.full((8, 8), 255.0), "must lie in 0..1"),
    ],
)
def test_invalid_input_raises_image_error(value, message):
    with pytest.raises(ImageError, match=message):
        open_image(value)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_open_image_holds_no_handle_or_mapping(tmp_path, gray, suffix):
    """Windows cannot delete a file while a process has it open or mapped."""

    def list_held_paths():
        process = psutil.Process()
        mappings = process.memory_maps() if hasattr(process, "memory_maps") else []
        return [resource.path for resource in (*process.open_files(), *mappings)]

    path = tmp_path / f"a.{suffix}"
    Image.fromarray(gray).save(path)
    image = open_image(path)
    assert str(path) not in list_held_paths()
    image.load_pixels()
    assert str(path) not in list_held_paths()
    path.unlink()
    assert np.abs(image.read_gray(image.box, gray.shape) - gray.astype(int)).mean() < 5


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_forked_child_reads_and_writes_after_parent(tmp_path, gray):
    script = """
import io, multiprocessing, sys, chromist
def colorize_all():
    for path in sys.argv[1:]:
        coloring = chromist.Session(path, engine="kernel").solve()
        for name in ("png", "jpeg", "tiff", "webp"):
            coloring.save(io.BytesIO(), format=name)
colorize_all()
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(colorize_all).get(100)
"""
    paths = [tmp_path / f"a.{suffix}" for suffix in SUFFIXES[:6]]
    for path in paths:
        Image.fromarray(gray[:64, :64]).save(path)
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_fingerprint_ignores_container_and_metadata(tmp_path, gray):
    Image.fromarray(gray).save(tmp_path / "a.png")
    Image.fromarray(gray).save(tmp_path / "a.tif", description="a caption")
    sources = tmp_path / "a.png", tmp_path / "a.tif", gray
    assert len({compute_pixel_fingerprint(open_image(source)) for source in sources}) == 1


def test_fingerprint_depends_on_pixels_and_shape(gray):
    edited = gray.copy()
    edited[-1, -1] ^= 1
    arrays = gray, edited, gray.reshape(128, -1)
    assert len({compute_pixel_fingerprint(open_image(array)) for array in arrays}) == 3


def test_fingerprint_value_is_stable():
    """Projects store it."""
    image = open_image(np.arange(6, dtype=np.uint8).reshape(2, 3))
    assert compute_pixel_fingerprint(image) == "0434e2ee8c30e258ed07fb93e6b7e0f4"
