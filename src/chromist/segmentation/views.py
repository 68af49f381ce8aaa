"""SAM's embeddings of an image and of windows in it."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from chromist.color.contrast import normalize_contrast
from chromist.color.conversion import gray_to_lightness, to_float
from chromist.geometry import Box
from chromist.image_io.image import LazyImage
from chromist.segmentation.sam import SamEmbedding
from chromist.utils.typing import Array

# Input sides in pixels. The smaller two are multiples of the encoder's 224-pixel attention window.
_FULL_SIZE, _REDUCED_SIZE, _WINDOW_SIZE = 1024, 672, 448
_MAX_WINDOW_COUNT = 8
_MIN_AREA_GAIN = 6  # input pixels for each image pixel, below which the next size is used
_MAX_WINDOW_FRACTION = 0.25  # of the image's area; a larger window would add no resolution


@dataclass(frozen=True, eq=False)
class View:
    """The rectangle `box` of the image, as `samples` (S, S) or (S, S, 3) and their `embedding`."""

    box: Box
    samples: Array
    embedding: SamEmbedding


class ViewCache:
    """Encodes `image` once, and keeps its most recent windows. Thread-safe.

    With `use_color`, SAM sees the image's own colours and not only its gray.
    """

    def __init__(self, image: LazyImage, *, use_color: bool) -> None:
        self.image_box = image.box
        self._encode_box = partial(_encode_view, image, use_color and image.channel_count >= 3)
        self._encode_window = lru_cache(_MAX_WINDOW_COUNT)(partial(self._encode_box, _WINDOW_SIZE))
        self._whole_view: View | None = None
        self._lock = threading.Lock()

    def get_view(self, box: Box) -> View:
        """Return a view that contains `box`: a window if that is small, or the whole image."""
        image_area = math.prod(self.image_box.shape)
        if math.prod(box.shape) <= _MAX_WINDOW_FRACTION * image_area:
            return self._encode_window(box)
        with self._lock:
            if self._whole_view is None:
                sizes = [
                    s for s in (_WINDOW_SIZE, _REDUCED_SIZE) if s * s >= _MIN_AREA_GAIN * image_area
                ]
                self._whole_view = self._encode_box(min(sizes, default=_FULL_SIZE), self.image_box)
            return self._whole_view


def _encode_view(image: LazyImage, use_color: bool, size: int, box: Box) -> View:
    if use_color:
        rgb = image.read_rgb8(box, (size, size))
        return View(box, rgb, SamEmbedding(to_float(rgb)))
    gray = image.read_gray(box, (size, size))
    normalized = normalize_contrast(gray_to_lightness(gray))
    return View(box, gray, SamEmbedding(np.dstack([normalized] * 3)))
