"""Building the overlay layers of regions, local hints and protected areas."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial

from chromist.engines.base import Engine
from chromist.errors import GuideError
from chromist.geometry import Box
from chromist.guides.annotations import Annotation, is_local
from chromist.guides.guides import Guides
from chromist.guides.io.documents import error_context
from chromist.guides.lasso import Lasso
from chromist.guides.mask_sources import OpenedMask
from chromist.guides.regions import Region
from chromist.rendering.colormaps import HintColormap
from chromist.rendering.compositing import FullMask, MaskUnion, OverlayLayer
from chromist.rendering.matte import Matte
from chromist.segmentation.segmenter import ObjectSegmenter
from chromist.solver.cache import ImageCache, MaskCache
from chromist.solver.object_hints import ObjectHint, group_object_hints, label_object_styles
from chromist.solver.region_layers import build_region_layer
from chromist.solver.sampling import AnnotationGeometry
from chromist.utils.parallel import parallel_map
from chromist.utils.typing import Array

_MASK_CONTEXT = 0.15  # margin that is encoded round a `within` mask, as a fraction of its size


class LayerBuilder:
    """Builds the layers of one solve of `guides` by `engine`.

    Its methods raise `GuideError` or `ImageError` if a mask is unreadable or does not fit.
    """

    def __init__(self, cache: ImageCache, engine: Engine, guides: Guides) -> None:
        self._cache, self._engine, self._guides = cache, engine, guides
        self.masks = MaskCache(cache.image.box)
        # Over kept colours, a strength below 1 blends with the original and does not desaturate.
        self.chroma_gain = max(1, guides.strength) if guides.keep_colors else guides.strength

    def build_region_layers(self) -> list[OverlayLayer]:
        """Return one layer for each region, unless the engine takes regions as observations."""
        mode = self._engine.capabilities.region_mode
        if mode == "observations":
            return []
        return [
            build_region_layer(
                region, mask, mean_gray, self.chroma_gain, keep_lightness=mode == "lightness"
            )
            for region, mask, mean_gray in self._open_regions()
        ]

    def rasterize_regions(self) -> list[tuple[Region, Array]]:
        """Return `Observations.regions`, which is empty unless the engine takes them."""
        if self._engine.capabilities.region_mode != "observations":
            return []
        image = self._cache.image
        viewport = image.get_viewport(image.box, self._engine.get_working_shape(image.box))
        return [
            (region, mask.render_alpha(viewport, viewport.pixel_box))
            for region, mask, _ in self._open_regions()
        ]

    def build_object_layers(self, objects: Sequence[ObjectHint]) -> list[OverlayLayer]:
        """Return one layer for each style among unbounded `objects`. The layers are disjoint."""
        mattes_by_style: dict[Hashable, tuple[Annotation, list[Matte]]] = {}
        for item, matte in zip(objects, self._segment_objects(objects, None), strict=True):
            key = item.style.color, item.style.strength, item.style.lightness, item.style.name
            mattes_by_style.setdefault(key, (item.style, []))[1].append(matte)
        return [self._build_hint_layer(*pair, disjoint=True) for pair in mattes_by_style.values()]

    def build_local_layers(self, hints: Sequence[Annotation]) -> list[OverlayLayer]:
        """Return one layer for each hint, or marked object, that touches its bounds."""
        if not hints:
            return []
        masks = {}
        for hint in hints:
            with error_context(f"the hint at {hint.points[0]}"):
                masks[id(hint)] = None if hint.within is None else self.masks.open_mask(hint.within)
        groups: dict[tuple[OpenedMask | None, bool], list[Annotation]] = defaultdict(list)
        unsegmented = []
        for hint in hints:
            if self._engine.capabilities.segments_objects and not _is_long_bounded_stroke(hint):
                groups[masks[id(hint)], hint.radius is None].append(hint)
            else:
                unsegmented.append(hint)
        layers, mattes = [], self._estimate_local_mattes(unsegmented, masks)
        for (mask, has_no_radius), group in groups.items():
            objects = group_object_hints(group, self._cache.image.box)
            if mask is None and has_no_radius:
                layers = self.build_object_layers(objects)
                continue
            if mask is not None:
                objects = [item for item in objects if self._is_near_mask(item, mask)]
            for item, matte in zip(objects, self._segment_objects(objects, mask), strict=True):
                mattes[id(item.style)] = [matte]
        return layers + [
            self._build_hint_layer(h, mattes[id(h)]) for h in hints if mattes.get(id(h))
        ]

    def build_overlay_region_layers(self) -> list[OverlayLayer]:
        """Return one layer for each region with `overlay` set, whatever the engine."""
        layers = []
        for number, region in enumerate(self._guides.regions, 1):
            if region.overlay:
                with error_context(f"region {number}"):
                    layers += self._build_overlay_region_layer(region)
        return layers

    def build_strength_layers(self) -> list[OverlayLayer]:
        """Return the layer that blends kept colours back in at a strength below 1, if any."""
        if self._guides.keep_colors and self._guides.strength < 1:
            return [OverlayLayer(None, FullMask(self._cache.image.box), 1 - self._guides.strength)]
        return []

    def build_protection_layers(self) -> list[OverlayLayer]:
        """Return one layer of the image's own pixels for each protected area."""
        layers = []
        for number, source in enumerate(self._guides.protected, 1):
            with error_context(f"protected area {number}"):
                layers.append(OverlayLayer(None, self.masks.open_mask(source)))
        return layers

    def _build_overlay_region_layer(self, region: Region) -> list[OverlayLayer]:
        """Return no layer for a lasso that holds no pixel, so that it cannot block the others."""
        opened = self.masks.open_mask(region.mask, region.label)
        mask = self._cache.get_polygon_matte(opened) if isinstance(opened, Lasso) else opened
        if mask is None:
            return []
        if color := region.color:
            colormap = HintColormap(color, self.chroma_gain * region.strength)
            name = region.name or region.color_name
            return [OverlayLayer(colormap, mask, lightness=region.lightness, name=name)]
        try:
            mean_gray = self._cache.get_mean_gray(opened)
        except GuideError:
            if isinstance(opened, Lasso):
                return []
            raise
        return [build_region_layer(region, mask, mean_gray, self.chroma_gain, keep_lightness=True)]

    def _build_hint_layer(
        self, hint: Annotation, mattes: Sequence[Matte], *, disjoint: bool = False
    ) -> OverlayLayer:
        return OverlayLayer(
            HintColormap(hint.color, self.chroma_gain),
            MaskUnion(mattes),
            hint.strength,
            lightness=hint.lightness,
            disjoint=disjoint,
            name=hint.name or hint.color_name,
        )

    def _segment_objects(
        self, objects: Sequence[ObjectHint], mask: OpenedMask | None
    ) -> list[Matte]:
        """Return the mattes of `objects`, which compete with each other, clipped to `mask`."""
        if not objects:
            return []
        mattes = self._segmenter.estimate_mattes(
            [item.prompt for item in objects],
            label_object_styles(objects),
            bounds=None if mask is None else self._get_context_box(mask),
        )
        return mattes if mask is None else [matte.clip_to_mask(mask) for matte in mattes]

    @cached_property
    def _segmenter(self) -> ObjectSegmenter:
        segmenters = self._cache.get_segmenters(self._engine, use_color=self._guides.keep_colors)
        segmenters.for_solve.advance_generation()
        return segmenters.for_solve

    def _get_context_box(self, mask: OpenedMask) -> Box:
        margin_px = math.ceil(_MASK_CONTEXT * max(mask.box.shape))
        return mask.box.expand(margin_px, bounds=self._cache.image.box)

    def _is_near_mask(self, item: ObjectHint, mask: OpenedMask) -> bool:
        geometry, box = AnnotationGeometry(item.prompt.points), self._get_context_box(mask)
        return not box.is_empty and not geometry.get_bounding_box(0, box).is_empty

    def _estimate_local_mattes(
        self, hints: Sequence[Annotation], masks: Mapping[int, OpenedMask | None]
    ) -> dict[int, list[Matte]]:
        """Return the kernel engine's mattes. `masks` and the result are keyed by a hint's id.

        Without a radius, earlier hints of other colours in the same mask act as negative prompts.
        """
        if not hints:
            return {}
        use_color = self._guides.keep_colors
        estimator = self._cache.get_matte_estimator(self._engine, use_color=use_color)
        estimator.advance_generation()
        tasks: dict[int, Callable[[], list[Matte]]] = {}
        hints_by_mask: dict[OpenedMask | None, list[Annotation]] = defaultdict(list)
        if not use_color and not self._guides.dense:  # a lightness change avoids the global hints
            hints_by_mask[None] = [
                h for h in self._guides.hints if not is_local(h) and not h.lightness
            ]
        for hint in hints:
            mask = masks[id(hint)]
            earlier_hints = hints_by_mask[mask] if hint.radius is None else []
            negatives = [
                AnnotationGeometry.from_annotation(earlier)
                for earlier in earlier_hints
                if earlier.color != hint.color
            ]
            earlier_hints.append(hint)
            geometry = AnnotationGeometry.from_annotation(hint)
            tasks[id(hint)] = partial(
                estimator.estimate_mattes, geometry, hint.radius, mask, negatives
            )
        # Hints without a radius share their mask's crop, which threads would each encode.
        parallel_ids = [id(hint) for hint in hints if hint.radius is not None]
        results = parallel_map(operator.call, [tasks.pop(key) for key in parallel_ids])
        mattes = dict(zip(parallel_ids, results, strict=True))
        return mattes | {key: task() for key, task in tasks.items()}

    def _open_regions(self) -> list[tuple[Region, OpenedMask, float]]:
        opened = []
        for number, region in enumerate(self._guides.regions, 1):
            if region.overlay:
                continue
            with error_context(f"region {number}"):
                mask = self.masks.open_mask(region.mask, region.label)
                opened.append((region, mask, self._cache.get_mean_gray(mask)))
        return opened


def _is_long_bounded_stroke(hint: Annotation) -> bool:
    """Such a stroke paints a band along an edge or a wire, and does not select an object."""
    return hint.radius is not None and AnnotationGeometry(hint.points).size_px > hint.radius
