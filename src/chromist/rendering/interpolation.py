"""Bilinear interpolation of coefficient planes (C, H, W) that cover a box of the image.

`xs` and `ys` are ascending image coordinates. Beyond the outermost cell centres, values repeat.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from chromist.geometry import Box
from chromist.rendering.jit.kernel import RowOperand
from chromist.utils.typing import Array, FloatArray


def sample_planes(planes: FloatArray, box: Box, xs: FloatArray, ys: FloatArray) -> FloatArray:
    """Return `planes` at the grid of `xs` and `ys`, as float32 (C, len(ys), len(xs))."""
    rows, row_indices, row_fractions = _interpolate_rows(planes, box, xs, ys)
    return _interpolate_axis(rows, row_indices, row_fractions[:, None], axis=1)


def upsample_region(samples: Array, image_box: Box, box: Box) -> Array:
    """Return the pixels in `box` of `samples` (h, w) or (h, w, C), enlarged to `image_box`."""
    height, width = samples.shape[:2]
    [[left, top]] = image_box.to_grid_coordinates(np.array([box[:2]]), (height, width))
    matrix = np.array([[width / image_box.width, 0, left], [0, height / image_box.height, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(samples, matrix, box.shape[::-1], None, flags, cv2.BORDER_REPLICATE)


def make_row_operands(
    planes: FloatArray, box: Box, xs: FloatArray, ys: FloatArray
) -> list[RowOperand]:
    """Interpolate horizontally, and return the 2 C + 1 operands for `interpolate_operands`.

    That leaves the vertical step to a `PixelKernel`, so no full-size plane is ever stored.
    """
    rows, upper_indices, row_fractions = _interpolate_rows(planes, box, xs, ys)
    lower_indices = np.minimum(upper_indices + 1, rows.shape[1] - 1)
    return [
        RowOperand(row_fractions[:, None]),
        *(
            RowOperand(plane, indices)
            for plane in rows
            for indices in (upper_indices, lower_indices)
        ),
    ]


def interpolate_operands(operands: Sequence[Any]) -> list[Any]:
    """Inside a `PixelKernel`, return the C values that `make_row_operands` stands for."""
    fraction, uppers, lowers = operands[0], operands[1::2], operands[2::2]
    return [upper + (lower - upper) * fraction for upper, lower in zip(uppers, lowers, strict=True)]


def _interpolate_rows(
    planes: FloatArray, box: Box, xs: FloatArray, ys: FloatArray
) -> tuple[FloatArray, Array, FloatArray]:
    """Interpolate at `xs` the R rows of cells that `ys` lie between.

    Returns:
        These rows (C, R, len(xs)); and for each of `ys`, the index of the row above it and the
        fraction of the distance to the next row.
    """
    channel_count, height, width = planes.shape
    columns, column_fractions = _locate_cells(xs - box.left, box.width, width)
    rows, row_fractions = _locate_cells(ys - box.top, box.height, height)
    cells = planes[:, rows[0] : rows[-1] + 2, columns[0] : columns[-1] + 2]
    # With columns on the first axis, `take` copies contiguous runs and not single values.
    transposed = cv2.transpose(np.asarray(cells, np.float32).reshape(-1, cells.shape[2]))
    interpolated = _interpolate_axis(
        np.asarray(transposed, np.float32), columns - columns[0], column_fractions[:, None], axis=0
    )
    result = np.asarray(cv2.transpose(interpolated), np.float32)
    return result.reshape(channel_count, -1, len(xs)), rows - rows[0], row_fractions


def _locate_cells(
    coordinates: FloatArray, extent_px: int, cell_count: int
) -> tuple[Array, FloatArray]:
    """Return the last cell centre before each coordinate, and the fraction towards the next."""
    positions = ((coordinates + 0.5) * (cell_count / extent_px) - 0.5).clip(0, cell_count - 1)
    indices = positions.astype(np.intp)
    return indices, (positions - indices).astype(np.float32)


def _interpolate_axis(
    values: FloatArray, indices: Array, fractions: FloatArray, *, axis: int
) -> FloatArray:
    """`take` releases the GIL, unlike `repeat`, and is fastest in its "clip" mode."""
    lower = values.take(indices, axis, mode="clip")
    result = values.take(indices + 1, axis, mode="clip")
    result -= lower
    result *= fractions
    result += lower
    return result
