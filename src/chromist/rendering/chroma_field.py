"""A grid of local affine models of chroma: in each cell, ab = slope * L* + offset.

Within one material, colour is close to linear in lightness (the PCA paper's observation). A coarse
grid of models, evaluated at the image's own lightness, therefore has the image's own edges.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from chromist.color.adjustments import compute_temperature_coefficients
from chromist.geometry import Box, Shape
from chromist.rendering.guided_filter import fit_local_affine
from chromist.rendering.interpolation import sample_planes
from chromist.utils.typing import FloatArray

_REGULARIZATION = 8.0  # variance of L*
_REMAP_WIDTH = 2048  # cv2.remap rejects maps with a side over 32,767


@dataclass(frozen=True, eq=False)
class AffineChromaField:
    """Chroma as a function of position and lightness.

    Attributes:
        box: The part of the image that the grid covers.
        coefficients: (4, H, W): the slopes of a and b against L*, then their offsets.
    """

    box: Box
    coefficients: FloatArray

    @classmethod
    def from_ab(cls, box: Box, lightness: FloatArray, ab: FloatArray) -> "AffineChromaField":
        """Fit slopes in 3x3 windows, and offsets that reproduce `ab` (2, H, W) at L* (H, W)."""
        # Centring L* reduces the cancellation error of the variance in float32.
        slopes = fit_local_affine(lightness[None] - 50, ab, _REGULARIZATION)[0][:, 0]
        return cls(box, np.concatenate([slopes, ab - slopes * lightness]))

    @classmethod
    def create_neutral(cls, box: Box) -> "AffineChromaField":
        """Return the neutral field, which leaves `box` gray."""
        return cls(box, np.zeros((4, 1, 1), np.float32))

    def __add__(self, other: "AffineChromaField") -> "AffineChromaField":
        """Add a field that has the same box and grid."""
        return AffineChromaField(self.box, self.coefficients + other.coefficients)

    def scale_chroma(self, gain: float) -> "AffineChromaField":
        """Multiply ab by `gain`."""
        return self if gain == 1 else AffineChromaField(self.box, self.coefficients * gain)

    def shift_temperature(self, temperature: float) -> "AffineChromaField":
        """Warm (up to 1) or cool (down to -1) all colours."""
        if not temperature:
            return self
        shift = compute_temperature_coefficients(temperature)[:, None, None]
        return AffineChromaField(self.box, self.coefficients + shift)

    def resize_grid(self, shape: Shape) -> "AffineChromaField":
        """Resample the coefficients bilinearly to a grid of `shape`."""
        if shape == self.coefficients.shape[1:]:
            return self
        planes = [cv2.resize(plane, shape[::-1]) for plane in self.coefficients]
        return AffineChromaField(self.box, np.stack(planes))

    def evaluate_grid(self, lightness: FloatArray, xs: FloatArray, ys: FloatArray) -> FloatArray:
        """Return ab (2, H, W) for L* (H, W) at the ascending image coordinates `xs` and `ys`."""
        coefficients = sample_planes(self.coefficients, self.box, xs, ys)
        ab = coefficients[:2]
        ab *= lightness
        ab += coefficients[2:]
        return ab

    def evaluate_points(self, xy: FloatArray, lightness: FloatArray) -> FloatArray:
        """Return ab (N, 2) for L* (N,) at the image coordinates `xy` (N, 2)."""
        _, height, width = self.coefficients.shape
        grid_xy = self.box.to_grid_coordinates(xy, (height, width)).astype(np.float32)
        padded_xy = np.pad(grid_xy, [(0, _REMAP_WIDTH - len(xy) % _REMAP_WIDTH), (0, 0)])
        coefficients = cv2.remap(
            cv2.merge(list(self.coefficients)),
            padded_xy.reshape(-1, _REMAP_WIDTH, 2),
            None,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        ).reshape(-1, 4)[: len(xy)]
        return np.asarray(coefficients[:, :2] * lightness[:, None] + coefficients[:, 2:])
