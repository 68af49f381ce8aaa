"""Shot boundary detection, and the choice of each shot's representative frames."""

import math
from array import array
from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

from chromist.utils.typing import Array
from chromist.video.config import VideoConfig
from chromist.video.thumbnails import (
    compare_thumbnails,
    compute_color_residual,
    crop_center,
    extract_detail,
)
from chromist.video.transitions import DissolveDetector, measure_fade_in

_MAX_BLANK_DISTANCE_LEVELS = 64  # from black or from white
_COLOR_SWITCH_RATIO = 4  # of two frames' colour residuals


@dataclass(frozen=True)
class Shot:
    """Frames `start` to `stop` - 1. The shots of a video partition its frames.

    Attributes:
        core: The frames that are neither blank nor part of a fade or a dissolve.
        suggested_keyframes: The frames of `core` that represent the shot best.
        fade_in: The shot's weight, in 0..1, in each frame of the transition before `core`.
        fade_out: The same after `core`. A dissolve reaches into the neighbouring shot.
        is_color: Whether the shot is already in colour. Tinted or toned stock is not.
        gain: The factor on gray that compensates a tint.
    """

    start: int
    stop: int
    core: range
    suggested_keyframes: tuple[int, ...]
    fade_in: tuple[float, ...] = ()
    fade_out: tuple[float, ...] = ()
    is_color: bool = False
    gain: float = 1

    @property
    def extent(self) -> range:
        """The frames in which the shot is visible."""
        return range(self.core.start - len(self.fade_in), self.core.stop + len(self.fade_out))

    @property
    def span(self) -> range:
        """The shot's own frames, and those of its neighbours in which it is visible."""
        return range(min(self.start, self.extent.start), max(self.stop, self.extent.stop))

    def get_weight(self, index: int) -> float:
        """Return the shot's weight in frame `index`: 1 in the core, and 0 outside the extent."""
        if index not in self.extent:
            return 0
        if index < self.core.start:
            return self.fade_in[index - self.extent.start]
        return 1 if index in self.core else self.fade_out[index - self.core.stop]

    def extend_core(self, index: int) -> "Shot":
        """Return the shot with frame `index` in its core, as a keyframe there requires."""
        core = range(min(self.core.start, index), max(self.core.stop, index + 1))
        fade_in = self.fade_in[: max(0, core.start - self.extent.start)]
        fade_out = self.fade_out[core.stop - self.core.stop :]
        return replace(self, core=core, fade_in=fade_in, fade_out=fade_out)


class ShotDetector:
    """Takes each frame's thumbnail in turn, and keeps a few numbers for each."""

    def __init__(self, config: VideoConfig) -> None:
        self._config, self._dissolve_detector = config, DissolveDetector(config)
        self._cuts: list[int] = []
        self._recent_grays: deque[Array] = deque(maxlen=config.max_flash_frames + 1)
        self._running_similarity = 1.0
        self._means, self._contrasts, self._energies = array("f"), array("f"), array("f")
        self._motions, self._dissimilarities = array("f"), array("f")
        self._color_residuals = array("f")

    def add_frame(self, thumbnail: Array) -> None:
        """Take the next frame as uint8 RGB of `THUMBNAIL_SHAPE`."""
        rgb = crop_center(thumbnail)
        gray = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])  # ignores a tint
        mean, contrast = (float(value.item()) for value in cv2.meanStdDev(gray))
        energy = float(np.square(extract_detail(gray)).mean())
        color_residual = compute_color_residual(rgb)
        similarity, motion = 1.0, 0.0
        if self._recent_grays:
            similarity, motion = compare_thumbnails(self._recent_grays[-1], gray)
        if self._update_cuts(gray, similarity):
            similarity, motion = 1.0, 0.0
        elif self._recent_grays and self._is_color_switch(color_residual):
            self._cuts.append(len(self._means))
        self._color_residuals.append(color_residual)
        self._recent_grays.append(gray)
        self._means.append(mean)
        self._contrasts.append(contrast)
        self._energies.append(energy)
        self._motions.append(motion)
        self._dissimilarities.append(1 - similarity)
        if self._config.detect_transitions:
            self._dissolve_detector.add_frame(gray, energy, self._cuts[-1] if self._cuts else 0)

    def get_shots(self) -> list[Shot]:
        """Return the shots of the frames so far, in order."""
        frame_count, dissolves = len(self._means), self._dissolve_detector.get_dissolves()
        if not frame_count:
            return []
        is_excluded = self._find_blank_frames()
        for frames in dissolves:
            is_excluded[frames.start : frames.stop] = True
        if is_excluded.all():
            is_excluded[:] = False
        edges = {0, frame_count, *self._cuts}
        edges.update((np.flatnonzero(np.diff(is_excluded)) + 1).tolist())
        ramps = [(frames, np.linspace(0, 1, len(frames) + 2)[1:-1]) for frames in dissolves]
        fade_ins = {frames.stop: tuple(ramp) for frames, ramp in ramps}
        fade_outs = {frames.start: tuple(ramp[::-1]) for frames, ramp in ramps}
        shots = [
            self._build_shot(range(start, stop), fade_ins.get(start), fade_outs.get(stop))
            for start, stop in pairwise(sorted(edges))
            if not is_excluded[start]
        ]
        # A boundary lies in the middle of a dissolve or of a run of blank frames.
        boundaries = [0, *((a.stop + b.start) // 2 for a, b in pairwise(shots)), frame_count]
        return [
            replace(shot, start=start, stop=stop)
            for shot, (start, stop) in zip(shots, pairwise(boundaries), strict=False)
        ]

    def _update_cuts(self, gray: Array, similarity: float) -> bool:
        """Record a cut before the frame `gray`, if there is one. Return whether it looked so."""
        config, index = self._config, len(self._means)
        # Grain and fast motion lower the similarity steadily; a cut lowers it at once.
        threshold = min(
            config.cut_similarity, self._running_similarity - config.cut_similarity_drop
        )
        if similarity >= max(threshold, config.unrelated_similarity):
            self._running_similarity += (similarity - self._running_similarity) / 2
            return False
        self._running_similarity = 1.0
        for cut in self._cuts[-config.max_flash_frames :]:
            if index - cut <= config.max_flash_frames:
                before_cut = self._recent_grays[cut - 1 - index]
                if compare_thumbnails(before_cut, gray)[0] > config.cut_similarity:
                    del self._cuts[self._cuts.index(cut) :]  # a flash or a corrupt frame
                    return True
        self._cuts.append(index)
        return True

    def _is_color_switch(self, residual: float) -> bool:
        """Return whether the picture changes at once between monochrome and colour."""
        low, high = sorted([residual, self._color_residuals[-1]])
        threshold = self._config.min_color_residual_levels
        return low < threshold and high > max(2 * threshold, _COLOR_SWITCH_RATIO * low)

    def _find_blank_frames(self) -> Array:
        """Return which frames are uniformly black or white, not counting flashes within a shot."""
        config, contrasts = self._config, np.array(self._contrasts)
        is_extreme = np.abs(np.array(self._means) - 128) > 128 - _MAX_BLANK_DISTANCE_LEVELS
        is_blank = is_extreme & (contrasts < config.blank_contrast_levels)
        is_blank &= config.detect_transitions
        runs = np.flatnonzero(np.diff(is_blank, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in runs.tolist():
            if 0 < start < stop < len(contrasts) and stop - start <= config.max_flash_frames:
                is_abrupt = min(contrasts[[start - 1, stop]]) > 5 * config.blank_contrast_levels
                is_blank[start:stop] = not is_abrupt or start in self._cuts
        return np.asarray(is_blank)

    def _build_shot(
        self, frames: range, fade_in: tuple[float, ...] | None, fade_out: tuple[float, ...] | None
    ) -> Shot:
        """`fade_in` and `fade_out` are dissolves outside `frames`. Fades are sought inside."""
        config, (start, stop) = self._config, (frames.start, frames.stop)
        contrasts, means = np.array(self._contrasts[start:stop]), np.array(self._means[start:stop])
        if config.detect_transitions and fade_in is None:
            fade_in = measure_fade_in(contrasts, means, config)
            start += len(fade_in)
        if config.detect_transitions and fade_out is None:
            remaining = slice(start - frames.start, None)
            fade_out = measure_fade_in(contrasts[remaining][::-1], means[remaining][::-1], config)
            fade_out, stop = fade_out[::-1], stop - len(fade_out)
        return Shot(
            frames.start,
            frames.stop,
            range(start, stop),
            self._suggest_keyframes(start, stop),
            tuple(map(float, fade_in or ())),
            tuple(map(float, fade_out or ())),
            bool(np.median(self._color_residuals[start:stop]) > config.min_color_residual_levels),
        )

    def _suggest_keyframes(self, start: int, stop: int) -> tuple[int, ...]:
        """Split the frames into spans of equal change. Take the sharpest near each middle."""
        config, energies = self._config, np.array(self._energies[start:stop])
        dissimilarities = np.array(self._dissimilarities[start:stop])
        grain = np.quantile(dissimilarities, 0.25)
        changes = np.maximum(dissimilarities - grain, 0) + self._motions[start:stop] + 1e-6
        cumulative = np.cumsum(changes)
        count = min(
            math.ceil(cumulative[-1] / config.change_per_keyframe),
            math.ceil(len(changes) / config.min_keyframe_interval_frames),
        )
        indices = set()
        for number in range(count):
            bounds = (number + np.array([0.3, 0.7])) * cumulative[-1] / count
            low, high = cumulative.searchsorted(bounds)
            indices.add(start + int(low + energies[low : high + 1].argmax()))
        return tuple(sorted(indices))
