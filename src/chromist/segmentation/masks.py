"""Object masks on SAM's grid, their competition for shared cells, and their alpha mattes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from chromist.geometry import Box, Shape
from chromist.guides.validation import Points
from chromist.rendering.matte import Matte, snap_to_edges
from chromist.segmentation.fusion import get_bounding_cells
from chromist.segmentation.prompts import compute_point_distance
from chromist.utils.typing import Array, FloatArray

SAMPLE_COUNT = 32
_ABSENT_LOGIT = -12.0
_SUPPORT_LOGIT = -1.5  # below it a cell has no alpha, even beside another object
_SUPPORT_MARGIN_CELLS = 3
_MIN_PART_FRACTION = 0.8  # of an object that lies within another
_MATTE_SAMPLES_PER_CELL = 2


@dataclass(frozen=True, eq=False)
class ObjectMask:
    """One prompt's object.

    Attributes:
        box: The rectangle of the image that was encoded.
        logits: (M, M) over `box`, positive inside the object.
        guide: The image over `box` at SAM's input size: gray (S, S) or RGB (S, S, 3).
        points: The prompt's points, in image pixels.
        falloff: (M, M) factor on the alpha, for a prompt with a radius.
    """

    box: Box
    logits: FloatArray
    guide: Array
    points: Points
    falloff: FloatArray | None = None

    @cached_property
    def area_px(self) -> float:
        return max(1.0, float(np.mean(self.logits > 0)) * math.prod(self.box.shape))

    @cached_property
    def samples(self) -> FloatArray:
        """SAMPLE_COUNT points (x, y) in image pixels that are spread evenly over the object."""
        cells = np.flatnonzero(self.logits > min(0, self.logits.max() - 1e-3))
        indices = (np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT * len(cells)
        rows, columns = np.divmod(cells[indices.astype(int)], len(self.logits))
        xs, ys = self.box.get_cell_centers((len(self.logits),) * 2)
        return np.column_stack([xs[columns], ys[rows]])

    @cached_property
    def support(self) -> Box:
        """The pixels outside which the object's alpha is 0."""
        cells = get_bounding_cells(self.logits > _SUPPORT_LOGIT)
        grid = Box(0, 0, *self.logits.shape)
        cells = cells.expand(_SUPPORT_MARGIN_CELLS, bounds=grid)
        return self.box.cells_to_pixels(cells, self.logits.shape)

    @cached_property
    def priority(self) -> FloatArray:
        """Log-odds (M, M) with which the object claims a cell that another claims too.

        Inside the object they include the log of a density that falls with its area and with the
        distance from its points, so that two colours divide one object between them.
        """
        distance_px = compute_point_distance(self.points, self.box, len(self.logits))
        log_density = -np.log(np.float32(self.area_px) * (distance_px + 1) ** 2)
        # The offset makes the term positive. It is reached by a logit of about 0.5.
        return np.asarray(self.logits + (2 * self.logits).clip(0, 1) * (log_density + 50))

    def sample_logits(self, box: Box, shape: Shape) -> FloatArray:
        """Return the logits on a grid of `shape` over `box`."""
        return resample_grid(self.logits, self.box, box, shape, _ABSENT_LOGIT)

    def touches_object(self, other: "ObjectMask") -> bool:
        """Return whether the two objects overlap or adjoin."""
        shared = self.support.intersect(other.support)
        if not min(shared.shape):
            return False
        shape = self.get_grid_shape(shared, 1)
        logits = np.minimum(self.sample_logits(shared, shape), other.sample_logits(shared, shape))
        return bool(logits.max() > _SUPPORT_LOGIT)

    def build_matte(
        self, peers: Sequence["ObjectMask"] = (), competitors: Sequence["ObjectMask"] = ()
    ) -> Matte:
        """Return the alpha matte, refined to the image's edges by a guided filter.

        Args:
            peers: Adjoining objects of the same colour. The seam with them is closed.
            competitors: Adjoining objects of other colours. Each shared cell goes to one object.
        """
        box = self.support
        shape = self.get_grid_shape(box, _MATTE_SAMPLES_PER_CELL)
        if peers or competitors:
            logits = self._resolve_overlaps(peers, competitors, self.get_grid_shape(box, 1))
            logits = np.asarray(cv2.resize(logits, shape[::-1]), np.float32)
        else:
            logits = self.sample_logits(box, shape)
        guide = resample_grid(self.guide, self.box, box, shape)
        matte = Matte.from_affinity(box, guide, snap_to_edges(guide, _sigmoid(2 * logits)))
        if self.falloff is None:
            return matte
        return replace(matte, falloff=resample_grid(self.falloff, self.box, box, shape))

    def _resolve_overlaps(
        self, peers: Sequence["ObjectMask"], competitors: Sequence["ObjectMask"], shape: Shape
    ) -> FloatArray:
        """Return logits of `shape` over `support`, without seams or cells of `competitors`."""
        box = self.support
        logits = self.sample_logits(box, shape)
        others = np.maximum.reduce(
            [other.sample_logits(box, shape) for other in (*peers, *competitors)]
        )
        # Both logits dip below 0 along a shared boundary. A closing of their union fills that seam.
        kernel, union = np.ones((5, 5), np.uint8), np.maximum(logits, others)
        is_seam = np.minimum(cv2.dilate(logits, kernel), cv2.dilate(others, kernel)) > 0
        logits = logits + is_seam * (cv2.morphologyEx(union, cv2.MORPH_CLOSE, kernel) - union)
        priority = resample_grid(self.priority, self.box, box, shape)
        for competitor in competitors:
            if competitor._is_part_of(self):
                logits = np.minimum(logits, -competitor.sample_logits(box, shape))
            elif not self._is_part_of(competitor):
                opposing = resample_grid(
                    competitor.priority, competitor.box, box, shape, _ABSENT_LOGIT
                )
                logits = np.minimum(logits, priority - opposing)
        return np.asarray(logits.clip(-6, 6), np.float32)

    def _is_part_of(self, other: "ObjectMask") -> bool:
        """A part, such as a button on a coat, keeps all of its cells."""
        return bool(
            2 * self.area_px < other.area_px
            and other._contains_points(self.samples).mean() > _MIN_PART_FRACTION
            and not self._contains_points(np.array(other.points)).all()
        )

    def _contains_points(self, xy: FloatArray) -> Array:
        cells = np.rint(self.box.to_grid_coordinates(xy, self.logits.shape[:2])).astype(np.intp)
        columns, rows = cells.clip(-1, len(self.logits)).T + 1
        return np.asarray(np.pad(self.logits > 0, 1)[rows, columns])

    def get_grid_shape(self, box: Box, samples_per_cell: int) -> Shape:
        """Return the shape of a grid over `box`, at most as fine as the image's pixels."""
        scales = np.minimum(1, samples_per_cell * len(self.logits) / np.array(self.box.shape))
        height, width = np.ceil(scales * box.shape).astype(int).tolist()
        return height, width


def resample_grid(
    values: Array, source_box: Box, box: Box, shape: Shape, fill_value: float | None = None
) -> Array:
    """Bilinearly resample `values` (H, W, ...) over `source_box` to a grid of `shape` over `box`.

    Samples outside `source_box` get `fill_value`, or by default the nearest value.
    """
    xs, ys = box.get_cell_centers(shape)
    origin = source_box.to_grid_coordinates(np.array([xs[0], ys[0]]), values.shape[:2])
    y_step, x_step = np.divide(box.shape, shape) * values.shape[:2] / source_box.shape
    matrix = np.array([[x_step, 0, origin[0]], [0, y_step, origin[1]]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    result: Array = cv2.warpAffine(
        values, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    if fill_value is not None:
        result[:, (xs < source_box.left - 0.5) | (xs > source_box.right - 0.5)] = fill_value
        result[(ys < source_box.top - 0.5) | (ys > source_box.bottom - 0.5)] = fill_value
    return result


def _sigmoid(logits: FloatArray) -> FloatArray:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-30, 30))))
