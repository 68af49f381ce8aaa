"""What several test files share. Colour maths here comes from scikit-image, not the package."""

import subprocess
import sys

import numpy as np
from skimage.color import rgb2lab

from chromist import Hint


def compute_ab(rgb):
    return rgb2lab(rgb[..., :3])[..., 1:]


def compute_chroma(rgb):
    return np.linalg.norm(compute_ab(rgb), axis=-1)


def compute_ab_distance(rgb, other):
    return np.linalg.norm(compute_ab(rgb) - compute_ab(other), axis=-1)


def compute_hue_degrees(rgb):
    a, b = compute_ab(np.array([rgb], np.uint8))[0]
    return np.degrees(np.arctan2(b, a)) % 360


def compute_gray_levels(rgb):
    """The sRGB gray with the same luminance, as floats in 0..255."""
    unit = rgb[..., :3] / (np.iinfo(rgb.dtype).max if rgb.dtype.kind == "u" else 1)
    linear = np.where(unit <= 0.04045, unit / 12.92, ((unit + 0.055) / 1.055) ** 2.4)
    y = linear @ [0.2126, 0.7152, 0.0722]
    return 255 * np.where(y <= 0.0031308, 12.92 * y, 1.055 * y ** (1 / 2.4) - 0.055)


def sample_true_hints(rgb, count, seed=0):
    ys, xs = np.random.default_rng(seed).integers(rgb.shape[:2], size=(count, 2)).T
    return [Hint(x, y, rgb[y, x]) for x, y in zip(xs, ys, strict=True)]


def run_command(*arguments):
    """The `chromist` command in a process of its own."""
    command = [sys.executable, "-m", "chromist", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_rejected(process, *words):
    assert process.returncode == 1
    [line] = process.stderr.splitlines()
    assert all(word in line for word in words), line
