"""Rectangles in the auto-oriented, full-size image, and grids over them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chromist.utils.typing import Array, FloatArray

Shape = tuple[int, int]  # (height, width)

STRIP_PIXEL_COUNT = 2**21  # pixels that are read or written at a time


class Box(NamedTuple):
    """A rectangle of pixels. As in Pillow, `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_rect(cls, rect: Sequence[int]) -> "Box":
        """Convert OpenCV's (left, top, width, height)."""
        left, top, width, height = rect
        return cls(left, top, left + width, top + height)

    @classmethod
    def from_union(cls, boxes: Iterable["Box"]) -> "Box":
        """Return the bounding box of `boxes`, which is empty if there are none."""
        lefts, tops, rights, bottoms = zip(*(list(boxes) or [cls(0, 0, 0, 0)]), strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def is_empty(self) -> bool:
        return self.right <= self.left or self.bottom <= self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row and column slices that index the box in an array."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def get_slices_within(self, outer: "Box") -> tuple[slice, slice]:
        """Return the slices that index the box in an array that covers `outer`."""
        return self.translate(-outer.left, -outer.top).slices

    def translate(self, dx: int, dy: int) -> "Box":
        return Box(self.left + dx, self.top + dy, self.right + dx, self.bottom + dy)

    def intersect(self, other: "Box") -> "Box":
        """Return the intersection, which may be empty."""
        left, top, right, bottom = self.expand(0, bounds=other)
        return Box(left, top, max(left, right), max(top, bottom))

    def expand(self, margin: int, *, bounds: "Box") -> "Box":
        """Add `margin` pixels on each side, and clip the result to `bounds`."""
        return Box(
            max(self.left - margin, bounds.left),
            max(self.top - margin, bounds.top),
            min(self.right + margin, bounds.right),
            min(self.bottom + margin, bounds.bottom),
        )

    def find_nearest_pixel(self, x: float, y: float) -> "Box":
        """Return the 1x1 box of the pixel nearest to (x, y), which must lie in this box."""
        left, top = min(int(x + 0.5), self.right - 1), min(int(y + 0.5), self.bottom - 1)
        return Box(left, top, left + 1, top + 1)

    def fit_shape(self, max_side: int | None) -> Shape:
        """Return the shape, downscaled if necessary so that no side exceeds `max_side`."""
        scale = 1 if max_side is None else min(1, max_side / max(self.shape))
        return max(1, round(self.height * scale)), max(1, round(self.width * scale))

    def iter_strips(
        self, pixel_count: int = STRIP_PIXEL_COUNT, *, multiple: int = 1
    ) -> Iterator["Box"]:
        """Yield full-width strips of about `pixel_count` pixels, from top to bottom.

        The height of each but the last is a multiple of `multiple`.
        """
        row_count = max(1, pixel_count // self.width // multiple) * multiple
        for top in range(self.top, self.bottom, row_count):
            yield Box(self.left, top, self.right, min(top + row_count, self.bottom))

    def cells_to_pixels(self, cells: "Box", shape: tuple[int, ...]) -> "Box":
        """Return the pixels that `cells` cover in a grid of `shape` over the box."""
        return Box(
            cells.left * self.width // shape[1],
            cells.top * self.height // shape[0],
            -(-cells.right * self.width // shape[1]),
            -(-cells.bottom * self.height // shape[0]),
        ).translate(self.left, self.top)

    def get_cell_centers(self, shape: Shape) -> tuple[FloatArray, FloatArray]:
        """Return x of each column and y of each row in a grid of `shape` over the box."""
        xs = self.left - 0.5 + (np.arange(shape[1]) + 0.5) * (self.width / shape[1])
        ys = self.top - 0.5 + (np.arange(shape[0]) + 0.5) * (self.height / shape[0])
        return xs, ys

    def to_grid_coordinates(self, xy: FloatArray, shape: Shape) -> FloatArray:
        """Convert image coordinates (N, 2) to x, y in cells of a grid of `shape` over the box."""
        scale = shape[1] / self.width, shape[0] / self.height
        return np.asarray((xy - (self.left - 0.5, self.top - 0.5)) * scale - 0.5)


def make_cell_centers(shape: tuple[int, ...]) -> FloatArray:
    """Return the cell centres (N, 2) of a grid with its corner at (0, 0), as x, y in row order."""
    return np.indices(shape)[::-1].reshape(2, -1).T + 0.5


def make_grid_pixels(shape: tuple[int, ...], rows: int, columns: int) -> Array:
    """Return the pixels (rows * columns, 2) at the centres of a grid over an image of `shape`."""
    centers = make_cell_centers((rows, columns))
    return np.asarray(centers * (shape[1] / columns, shape[0] / rows), np.intp)
