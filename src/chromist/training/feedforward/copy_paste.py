"""Copy-paste augmentation, which teaches the long-range effect of HCoTnet section 4.4.

In a natural image the prior explains most colours, so attention has no reason to carry a hint to a
similar object. Here the copies share a random colour that only the hints on one of them reveal.
"""

import cv2
import numpy as np

from chromist.utils.typing import Array, FloatArray

_QUADRANTS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])
_MIN_COPY_COUNT, _EXTRA_COPY_PROBABILITY = 2, 0.65
_CHROMA_RANGE = (12, 47)
_RETAINED_DETAIL = 0.3  # of the cutout's own variation in ab


def paste_object_copies(
    background: FloatArray, source: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, Array]:
    """Paste two to four recoloured, transformed copies of a random blob of `source`.

    Args:
        background: Lab (S, S, 3).
        source: Lab (S, S, 3).
        rng: Decides the blob, the colour and the transforms.

    Returns:
        The composite as Lab (S, S, 3), and each pixel's copy id (S, S); 0 is the background.
    """
    side_px = len(source)
    axis = (np.arange(side_px) + 0.5) * 2 / side_px - 1
    noise = cv2.resize(rng.standard_normal((5, 5)), (side_px,) * 2, interpolation=cv2.INTER_CUBIC)
    mask = np.hypot(axis, axis[:, None]) + 0.15 * noise < 0.55
    hue, lightness = rng.uniform(0, 2 * np.pi), source[..., :1]
    color = rng.uniform(*_CHROMA_RANGE) * np.array([np.cos(hue), np.sin(hue)])
    gamut_scale = (lightness / 30).clip(0, 1) * ((100 - lightness) / 20).clip(0, 1)
    detail = source[..., 1:] - source[..., 1:].mean((0, 1))
    cutout = np.dstack([lightness, color * gamut_scale + _RETAINED_DETAIL * detail, mask])
    cutout = cutout.astype(np.float32)

    composite = background.copy()
    composite[..., 1:] *= min(1, 2 * rng.random())
    copy_ids = np.zeros(mask.shape, np.uint8)
    copy_count = _MIN_COPY_COUNT + rng.binomial(2, _EXTRA_COPY_PROBABILITY)
    scale, center = rng.uniform(0.25, 0.65), (side_px / 2, side_px / 2)
    quadrants = rng.permutation(_QUADRANTS)
    for copy_id in range(copy_count, 0, -1):  # the hinted copy lies on top
        matrix = cv2.getRotationMatrix2D(
            center, rng.uniform(-29, 29), scale * rng.uniform(0.8, 1.2)
        )
        matrix[:, 2] += quadrants[copy_id - 1] * rng.uniform(0.15, 0.325, 2) * side_px
        mirrored = cv2.flip(cutout, 1) if rng.random() < 0.5 else cutout
        warped: Array = cv2.warpAffine(mirrored, matrix, (side_px, side_px))
        composite += warped[..., 3:] * (warped[..., :3] - composite)
        copy_ids[warped[..., 3] > 0.3] = copy_id
    return composite, copy_ids
