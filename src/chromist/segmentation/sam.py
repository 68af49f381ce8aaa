"""Inference with SAM 2.1 tiny (Ravi et al. 2024). `training/segmentation` builds the graphs."""

import os
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from chromist.geometry import make_cell_centers
from chromist.models.archive import load_model
from chromist.utils.typing import Array, FloatArray

ARCHIVE_PATH = Path(__file__).with_name("sam2.chromist")
_MASK_STRIDE = 4  # input pixels along the side of a mask cell
_ENCODER_LOCKS: dict[int, threading.Lock] = {}  # by process id: a fork may copy a held lock


@dataclass(frozen=True, eq=False)
class MaskCandidates:
    """Alternative masks for one prompt: `logits` (K, M, M) and SAM's `predicted_iou` (K,)."""

    logits: FloatArray
    predicted_iou: FloatArray


class SamEmbedding:
    """One encoded image, from which each prompt's masks are decoded quickly.

    Args:
        image: sRGB (S, S, 3), float32 in 0..1. S is a multiple of 32, and at most 1024.

    Raises:
        ModelError: The weights are unavailable or corrupt.
    """

    def __init__(self, image: FloatArray) -> None:
        self.mask_size = len(image) // _MASK_STRIDE
        self._model = load_model(ARCHIVE_PATH)
        # The encoder uses all cores, so concurrent runs would only multiply its memory.
        with _ENCODER_LOCKS.setdefault(os.getpid(), threading.Lock()):
            self._features = self._model.run_graph("encode_image", image, is_exclusive=True)
        self._positions = _encode_grid_positions(len(self._features[0]))
        self._model.get_input_names("decode_masks")  # so that the first click does not load it

    def predict_masks(self, xy: FloatArray, is_positive: Array) -> MaskCandidates:
        """Decode four masks at a quarter of the image's resolution.

        Args:
            xy: Points (N, 2), with the image's edges at 0 and 1.
            is_positive: (N,) True for a point on the object, False for a point outside it.
        """
        prompt = xy.astype(np.float32), is_positive.astype(np.float32)[:, None]
        outputs = self._model.run_graph("decode_masks", *self._features, self._positions, *prompt)
        return MaskCandidates(*outputs)


@lru_cache(maxsize=3)
def _encode_grid_positions(grid_size: int) -> FloatArray:
    xy = (make_cell_centers((grid_size, grid_size)) / grid_size).astype(np.float32)
    return load_model(ARCHIVE_PATH).run_graph("encode_positions", xy)[0]
