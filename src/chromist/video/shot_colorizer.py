"""Colorizing frames from the plans of their shots."""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np

from chromist.image_io.image import LazyImage
from chromist.utils.parallel import stream_map
from chromist.utils.typing import Array
from chromist.video.array_store import ArrayStore
from chromist.video.config import VideoConfig
from chromist.video.correction import Keyframe
from chromist.video.features import VideoNetworks
from chromist.video.frame_sequence import FrameSequence, get_working_shape
from chromist.video.frame_stack import reverse_frames
from chromist.video.keyframes import extract_chroma
from chromist.video.memory import ShotPlan, load_keyframe, load_reference
from chromist.video.optical_flow import resize_image
from chromist.video.propagation import PropagatedChroma, blend_bidirectional, propagate_chroma
from chromist.video.rendering import render_frame
from chromist.video.transfer import is_contradictory

_MAX_QUEUED_PIXELS = 2**23


@dataclass(frozen=True, eq=False)
class ShotColorizer:
    """Propagates each shot's anchors. A frame's colours do not depend on the range requested."""

    frames: FrameSequence
    networks: VideoNetworks
    store: ArrayStore
    config: VideoConfig
    strength: float = 1

    def iter_frames(
        self, plans: Iterable[ShotPlan], indices: range, max_side: int | None = None
    ) -> Generator[Array, None, None]:
        """Yield the frames `indices` in colour. `plans` are those of all shots visible in them."""
        chroma = self._iter_frame_chroma(plans, indices)
        # A block's chroma arrives at once. Queueing all of it lets the next block start.
        frame_pixel_count = (
            math.prod(self.frames.read_image(indices.start).box.shape) if indices else 1
        )
        read_ahead = min(
            self.config.correction_interval_frames, _MAX_QUEUED_PIXELS // frame_pixel_count
        )
        return stream_map(
            lambda frame: render_frame(*frame, max_side), chroma, read_ahead=read_ahead
        )

    def _iter_frame_chroma(
        self, plans: Iterable[ShotPlan], indices: range
    ) -> Iterator[tuple[LazyImage, Array | None]]:
        """Yield each frame with the weighted sum of the chroma of the shots that it shows."""
        remaining = iter(plans)
        upcoming = next(remaining, None)
        active: list[tuple[ShotPlan, Iterator[Array]]] = []
        for index in indices:
            while upcoming and upcoming.shot.span.start <= index:
                active.append((upcoming, self._iter_shot_chroma(upcoming, index)))
                upcoming = next(remaining, None)
            active = [(plan, chroma) for plan, chroma in active if index in plan.shot.span]
            weights = [plan.shot.get_weight(index) + 1e-6 for plan, _ in active]
            gain = np.average([plan.shot.gain for plan, _ in active], weights=weights)
            layers = [
                next(chroma) * np.float32(self.strength * plan.shot.get_weight(index))
                for plan, chroma in active
                if plan.anchor_indices and index in plan.shot.extent
            ]
            keeps_colors = any(not plan.anchor_indices for plan, _ in active)
            image = self.frames.read_image(index, round(float(gain), 4))
            if keeps_colors and layers:  # a dissolve between colour and monochrome
                layers.append(extract_chroma(image, self.frames.read_gray(index)))
            elif not keeps_colors and not layers:  # a blank frame
                layers.append(np.zeros((*get_working_shape(image.box, self.config), 2), np.float32))
            yield image, sum(layers[1:], layers[0]) if layers else None

    def _iter_shot_chroma(self, plan: ShotPlan, start: int) -> Iterator[Array]:
        """Yield ab (H, W, 2) for the frames of the shot's extent from `start` on."""
        extent, anchors = plan.shot.extent, plan.anchor_indices
        start = max(start, extent.start)
        if start < anchors[0]:
            backward = self._propagate_outward(plan, anchors[0], -1)
            frames = (ab.astype(np.float16) for ab in islice(backward, anchors[0] - start))
            yield from (ab.astype(np.float32) for ab in reverse_frames(frames))
        for first, last in pairwise(anchors):
            if start < last:
                yield from islice(
                    self._interpolate_anchors(plan, first, last), max(0, start - first), None
                )
        last_anchor = load_keyframe(self.store, anchors[-1])
        forward = chain([last_anchor.ab], self._propagate_outward(plan, anchors[-1], 1))
        yield from islice(forward, max(0, start - anchors[-1]), None)

    def _propagate_outward(self, plan: ShotPlan, anchor_index: int, step: int) -> Iterator[Array]:
        """Yield ab from next to an anchor to the shot's end (`step` 1) or start (-1)."""
        core, extent, gain = plan.shot.core, plan.shot.extent, plan.shot.gain
        core_end, extent_end = (core[-1], extent[-1]) if step > 0 else (core[0], extent[0])
        ab = load_keyframe(self.store, anchor_index).ab
        for chroma in self._propagate_anchor(
            plan, anchor_index, range(anchor_index, core_end, step)
        ):
            yield (ab := chroma.ab)
        # A transition changes the exposure and mixes in another picture, which would mislead the
        # correction. Flow alone carries the chroma through it.
        if transition := range(core_end, extent_end, step):
            keyframe = Keyframe(self.frames.read_gray(core_end, gain), ab)
            grays = self._iter_grays(transition, gain)
            yield from (c.ab for c in propagate_chroma(keyframe, grays, self.config))

    def _interpolate_anchors(self, plan: ShotPlan, first: int, last: int) -> Iterator[Array]:
        """Yield ab for the frames from anchor `first` to just before anchor `last`."""
        yield load_keyframe(self.store, first).ab
        backward = reverse_frames(
            np.dstack([c.ab, resize_image(c.keyframe_weight, c.ab.shape[:2])]).astype(np.float16)
            for c in self._propagate_anchor(
                plan, last, range(last, first + 1, -1), opposite_index=first
            )
        )
        forward = self._propagate_anchor(plan, first, range(first, last - 1), opposite_index=last)
        for number, (packed, chroma) in enumerate(zip(backward, forward, strict=True), 1):
            ab, weight = packed[..., :2].astype(np.float32), packed[..., 2].astype(np.float32)
            progress = number / (last - first)
            yield blend_bidirectional(chroma, PropagatedChroma(ab, weight), progress, self.config)

    def _propagate_anchor(
        self, plan: ShotPlan, anchor_index: int, steps: range, opposite_index: int | None = None
    ) -> Iterator[PropagatedChroma]:
        """Propagate an anchor. `steps` are the frames from which one step each is taken."""
        if not steps:
            return
        keyframe = load_keyframe(self.store, anchor_index)
        extract_features, related = None, []
        if self.config.use_correction:
            references = [load_reference(self.store, name) for name in plan.reference_names]
            extract_features = partial(self.networks.extract_cell_features, references=references)
            related = self._load_related(plan, keyframe, anchor_index, opposite_index)
        grays = self._iter_grays(steps, plan.shot.gain)
        yield from propagate_chroma(keyframe, grays, self.config, extract_features, related)

    def _load_related(
        self, plan: ShotPlan, anchor: Keyframe, anchor_index: int, opposite_index: int | None
    ) -> list[Keyframe]:
        """Return the other entries that agree with an anchor: the shot's nearest, and others'."""
        if not self.config.use_memory:
            return []
        own_indices = set(plan.anchor_indices) - {anchor_index, opposite_index}
        indices = sorted(own_indices, key=lambda index: (abs(index - anchor_index), index))[:1]
        indices = [*indices, *plan.related_indices][: self.config.max_entries_per_shot]
        keyframes = (load_keyframe(self.store, index) for index in indices)
        return [k for k in keyframes if not is_contradictory(anchor, k, self.config)]

    def _iter_grays(self, steps: range, gain: float) -> Iterable[Array]:
        """Yield the working gray of the frame that each of `steps` leads to."""
        indices = range(steps.start + steps.step, steps.stop + steps.step, steps.step)
        if steps.step > 0:
            return (self.frames.read_gray(index, gain) for index in indices)
        return reverse_frames(self.frames.read_gray(index, gain) for index in reversed(indices))
