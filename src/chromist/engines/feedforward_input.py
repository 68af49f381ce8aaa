"""The input encoding of feed-forward networks such as HCoTnet, shared with training."""

import numpy as np

from chromist.utils.typing import Array, FloatArray

TILE_PX = 256
MAX_HINT_FRACTION = 0.012  # of a tile's pixels; the maximum in training
_SQUARE_PX = 10  # a tile has fewer such squares than its maximum of hints

_BIN_WIDTH_AB, _BIN_COUNT = 10, 23  # per axis, centred on gray
HISTOGRAM_SIZE = _BIN_COUNT**2 + 1

# Few pixels have a hint, so the hint channels are amplified relative to the gray.
_GRAY_GAIN, _HINT_GAIN, _MASK_GAIN = 3.0, 1 / 4, 4.0


def build_network_input(gray: FloatArray, pixels: Array, ab: FloatArray) -> FloatArray:
    """Return the channels (4, H, W): gray, the hints' a and b, and the hint mask.

    Args:
        gray: (H, W) in 0..1.
        pixels: (N, 2) integer x, y of the hints.
        ab: (N, 2) the hints' colours.
    """
    channels = np.zeros((4, *gray.shape), np.float32)
    channels[0] = (gray - 0.5) * _GRAY_GAIN
    xs, ys = pixels.T
    channels[1:3, ys, xs] = ab.T * _HINT_GAIN
    channels[3, ys, xs] = _MASK_GAIN
    return channels


def limit_hint_count(tile: FloatArray) -> FloatArray:
    """Return a copy of the channels `tile` (4, H, W) with at most MAX_HINT_FRACTION of hints.

    A network overshoots with more. One hint in each square is kept first, so that an isolated
    hint is never dropped.
    """
    limited, max_count = tile.copy(), int(MAX_HINT_FRACTION * tile[3].size)
    pixels = np.argwhere(tile[3])
    if len(pixels) > max_count:
        pixels = np.random.default_rng(0).permutation(pixels)
        is_redundant = np.ones(len(pixels), bool)
        is_redundant[np.unique(pixels // _SQUARE_PX, axis=0, return_index=True)[1]] = False
        limited[1:, *pixels[np.argsort(is_redundant, kind="stable")[max_count:]].T] = 0
    return limited


def build_histogram_hint(ab: FloatArray) -> FloatArray:
    """Return Zhang's global hint (HISTOGRAM_SIZE,): the histogram of `ab` (N, 2), and 1 if N > 0.

    The bins hold square roots of frequencies, so every histogram has unit length.
    """
    bins = (np.rint(ab / _BIN_WIDTH_AB).astype(np.intp) + _BIN_COUNT // 2).clip(0, _BIN_COUNT - 1)
    counts = np.bincount(bins @ [_BIN_COUNT, 1], minlength=_BIN_COUNT**2)
    return np.append(np.sqrt(counts / max(1, len(ab))), len(ab) > 0).astype(np.float32)
