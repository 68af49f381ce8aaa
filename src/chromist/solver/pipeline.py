"""The solve: from guides to a chroma field and overlay layers."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from os import PathLike

import numpy as np

from chromist.engines.base import Engine, Observations, get_references_key, has_posterior
from chromist.engines.kernel.engine import KernelEngine
from chromist.errors import GuideError
from chromist.guides.annotations import Annotation, is_local
from chromist.guides.dense import open_dense_hints
from chromist.guides.guides import Guides
from chromist.guides.references import Reference
from chromist.guides.regions import Region
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import open_image
from chromist.rendering.chroma_field import AffineChromaField
from chromist.rendering.compositing import MaskUnion, OverlayLayer
from chromist.solver.cache import ImageCache, find_nearest_pixels
from chromist.solver.color_bleed import remove_color_bleed
from chromist.solver.color_samples import ColorSamples, sample_dense_hints
from chromist.solver.config import SolverConfig
from chromist.solver.dense import solve_dense_field, subsample_on_grid
from chromist.solver.handover import Handover, compute_measured_weight, split_hints
from chromist.solver.layers import LayerBuilder
from chromist.solver.object_hints import group_object_hints
from chromist.solver.routing import (
    filter_active_hints,
    find_superseded_hints,
    partition_hints,
    split_by_strength,
)
from chromist.solver.sampling import AnnotationGeometry, build_observations
from chromist.solver.suggestions import PosteriorContext
from chromist.utils.parallel import parallel_map
from chromist.utils.typing import FloatArray


@dataclass(frozen=True, eq=False)
class Solution:
    """A `field`, or None for the image's own colours, under `layers`; and the files they need."""

    field: AffineChromaField | None
    layers: tuple[OverlayLayer, ...]
    input_paths: tuple[PathLike[str] | None, ...]


class Solver:
    """Solves guides for one `image`. A result depends on the arguments alone."""

    def __init__(self, image: LazyImage, config: SolverConfig) -> None:
        self.image, self.config, self.cache = image, config, ImageCache(image, config)

    def solve_guides(self, engine: Engine, guides: Guides) -> Solution:
        """Solve `guides` with `engine`.

        Raises:
            GuideError: If the engine does not support the guides, or a guide is invalid.
            ImageError: If a mask, a reference or a dense-hint image cannot be read.
        """
        validate_guides(engine, guides)
        reference_images = [open_image(source) for source in guides.references]
        references = [Reference.from_image(image) for image in reference_images]
        if matched_regions := self.find_regions(engine, references):
            guides, references = replace(guides, regions=(*matched_regions, *guides.regions)), []
        hints = partition_hints(self._filter_hints(engine, guides), guides, engine.capabilities)
        dense_images = [open_dense_hints(dense, self.image.box) for dense in guides.dense]
        builder = LayerBuilder(self.cache, engine, guides)
        layers = builder.build_region_layers()
        context = Observations.without_hints(references, builder.rasterize_regions())
        context = replace(context, variant=guides.variant)
        field, object_layers = None, []
        if hints.global_hints is not None:
            handover = self._split_global_hints(engine, hints.global_hints)
            object_layers = builder.build_object_layers(handover.objects)
            field = self._solve_global(engine, handover.regression_hints, context)
        elif not guides.keep_colors:
            field = self._solve_dense(engine, guides, dense_images, hints.dense_hints, context)
        overlay_layers = builder.build_overlay_region_layers()
        local_layers = builder.build_local_layers(hints.local_hints)
        layers = object_layers + layers + local_layers + overlay_layers
        if field and engine.capabilities.segments_objects and not guides.dense:
            field = self._remove_color_bleed(field, object_layers + overlay_layers)
        if guides.temperature:
            temperature = guides.temperature * builder.chroma_gain
            layers = [replace(layer, temperature=temperature) for layer in layers]
        layers += builder.build_strength_layers() + builder.build_protection_layers()
        images = [*reference_images, *(image for pair in dense_images for image in pair if image)]
        return Solution(
            field and self._adjust_field(field, guides.temperature, builder.chroma_gain),
            tuple(layers),
            (*(image.path for image in images), *builder.masks.get_paths()),
        )

    def find_regions(self, engine: Engine, references: Sequence[Reference]) -> list[Region]:
        """Return the regions into which `engine` converts `references`, if it does."""
        if not references:
            return []
        regions = self.cache.matched_regions.get_or_compute(
            (engine, get_references_key(references)),
            lambda: engine.find_regions(self.cache.embeddings, references),
        )
        return list(regions)

    def build_observations(self, engine: Engine, hints: Sequence[Annotation]) -> Observations:
        """Sample `hints`, at full strength, on the working image of `engine`."""
        working_image, _ = self.cache.embeddings.encode_image(engine)
        return build_observations(hints, working_image, engine.capabilities.max_hint_count)

    def build_posterior_context(self, engine: KernelEngine, guides: Guides) -> PosteriorContext:
        """Return the pixels that `guides` observe, and those where a layer hides the field."""
        working_image, embedding = self.cache.embeddings.encode_image(engine)
        box, shape = working_image.box, working_image.shape
        hints = self._filter_hints(engine, guides)
        pixels = [self.build_observations(engine, [h for h in hints if not is_local(h)]).pixels]
        spacing_px = self.config.suggestions.dense_spacing_px
        for dense in guides.dense:
            samples = sample_dense_hints(dense, open_dense_hints(dense, box), self.image)
            pixels.append(subsample_on_grid(samples, box, shape, spacing_px).pixels)
        builder = LayerBuilder(self.cache, engine, guides)
        partition = partition_hints(hints, guides, engine.capabilities)
        objects = self._split_global_hints(engine, partition.global_hints or []).objects
        layers = builder.build_object_layers(objects) + builder.build_region_layers()
        layers += builder.build_local_layers(partition.local_hints)
        layers += builder.build_overlay_region_layers()
        covered = MaskUnion([layer.mask for layer in layers + builder.build_protection_layers()])
        viewport = self.image.get_viewport(box, shape)
        excluded_mask = covered.render_alpha(viewport, viewport.pixel_box) > 127
        return PosteriorContext(embedding, np.unique(np.concatenate(pixels), axis=0), excluded_mask)

    def _filter_hints(self, engine: Engine, guides: Guides) -> list[Annotation]:
        def find_radii(geometries: list[AnnotationGeometry]) -> list[float | None]:
            estimator = self.cache.get_matte_estimator(engine, use_color=False)
            return parallel_map(estimator.find_enclosing_radius, geometries)

        return filter_active_hints(guides, self.image.box, find_radii)

    def _split_global_hints(self, engine: Engine, hints: list[Annotation]) -> Handover:
        if not (hints and engine.capabilities.segments_objects and has_posterior(engine)):
            return Handover(hints, [])

        def compute_residuals(clicks: Sequence[Annotation]) -> FloatArray:
            image, embedding = self.cache.embeddings.encode_image(engine)
            pixels = find_nearest_pixels(image, np.array([click.points[0] for click in clicks]))
            ab = image.compute_hint_ab(pixels, np.array([c.color for c in clicks], np.uint8))
            errors, _ = embedding.compute_loo_residuals(Observations(pixels, ab))
            return np.asarray(np.linalg.norm(errors, axis=1))

        superseded = find_superseded_hints(hints, set(range(len(hints))))
        visible = [hint for index, hint in enumerate(hints) if index not in superseded]
        objects = group_object_hints(visible, self.image.box)
        return split_hints(
            objects, self.cache.read_lightness, compute_residuals, self.config.handover
        )

    def _solve_global(
        self, engine: Engine, hints: Sequence[Annotation], context: Observations
    ) -> AffineChromaField:
        """Return a weighted sum of solves, in which each hint counts as much as its strength."""
        levels = []
        for weight, subset in split_by_strength(hints):
            sampled = self.build_observations(engine, subset)
            level = replace(context, pixels=sampled.pixels, ab=sampled.ab, colors=sampled.colors)
            if subset and engine.capabilities.segments_objects:  # these colours are measured
                level = replace(level, automatic_weight=0)
            elif measured_weight := self._compute_measured_weight(engine, subset):
                level = replace(level, automatic_weight=1 - measured_weight)
            levels.append((weight, level))

        def compute_field() -> AffineChromaField:
            _, embedding = self.cache.embeddings.encode_image(engine)
            fields = (embedding.solve_field(level).scale_chroma(weight) for weight, level in levels)
            return reduce(operator.add, fields)

        keys = [(weight, level.get_cache_key()) for weight, level in levels]
        return self.cache.field.get_or_compute(
            None if context.regions else (engine, keys), compute_field
        )

    def _compute_measured_weight(self, engine: Engine, hints: Sequence[Annotation]) -> float:
        """Return from 0, if `hints` have chosen colours, to 1, if they have measured ones.

        Near measured colours, the network's mean has a lower error than the automatic colour.
        """
        if not (hints and has_posterior(engine)):
            return 0
        prefix, config = list(hints[:16]), self.config.handover  # enough to tell, and cacheable
        return self.cache.measured_weight.get_or_compute(
            prefix,
            lambda: compute_measured_weight(
                group_object_hints(prefix, self.image.box), self.cache.read_lightness, config
            ),
        )

    def _solve_dense(
        self,
        engine: Engine,
        guides: Guides,
        dense_images: Sequence[tuple[LazyImage, LazyImage | None]],
        clicks: Sequence[Annotation],
        context: Observations,
    ) -> AffineChromaField:
        def compute_field() -> AffineChromaField:
            sample_sets = [
                sample_dense_hints(dense, images, self.image)
                for dense, images in zip(guides.dense, dense_images, strict=True)
            ]
            if clicks:
                sample_sets.append(ColorSamples.from_hints(clicks, self.image))
            samples = ColorSamples.from_sample_sets(sample_sets)
            return solve_dense_field(
                samples, self.cache.embeddings, engine, context, self.config.dense
            )

        sources = [source for dense in guides.dense for source in (dense.picture, dense.mask)]
        # An array or a file may have changed since the last solve; an opened image cannot.
        is_immutable = all(isinstance(source, LazyImage | None) for source in sources)
        key = (engine, sources, list(clicks), context.get_cache_key()) if is_immutable else None
        return self.cache.field.get_or_compute(key, compute_field)

    def _remove_color_bleed(
        self, field: AffineChromaField, layers: Sequence[OverlayLayer]
    ) -> AffineChromaField:
        if not (masks := [layer.mask for layer in layers if layer.opacity == 1]):
            return field
        viewport = self.cache.get_viewport(field.box, field.coefficients.shape[1:])
        return self.cache.cleaned_field.get_or_compute(
            (field, masks), lambda: remove_color_bleed(field, masks, viewport)
        )

    def _adjust_field(
        self, field: AffineChromaField, temperature: float, gain: float
    ) -> AffineChromaField:
        """The render cache is keyed on the field's identity, so equal inputs give one object."""
        return self.cache.scaled_field.get_or_compute(
            (field, temperature, gain),
            lambda: field.shift_temperature(temperature).scale_chroma(gain),
        )


def validate_guides(engine: Engine, guides: Guides) -> None:
    """Check that `engine` supports `guides`.

    Raises:
        GuideError: If it does not; the message names an engine that does.
    """
    capabilities, has_hints = engine.capabilities, bool(guides.hints or guides.dense)
    if guides.references and not capabilities.accepts_references:
        raise GuideError(
            f"the {engine.name} engine takes no reference photo; semantic, pca and welsh do"
        )
    if has_hints and not capabilities.max_hint_count:
        raise GuideError(
            f"the {engine.name} engine takes no hints; with kernel, hints and regions combine"
        )
    if guides.variant and not capabilities.has_variants:
        raise GuideError(
            f"variant must be 0 for the {engine.name} engine, not {guides.variant}; "
            "kernel and semantic have variants"
        )
    if guides.keep_colors and (guides.references or guides.dense):
        raise GuideError(
            "keep_colors=True cannot be combined with a reference or dense hints, "
            "which colour the whole image"
        )
    changes_lightness = any(region.lightness and not region.overlay for region in guides.regions)
    if changes_lightness and capabilities.region_mode == "observations":
        raise GuideError(
            f"the {engine.name} engine cannot change a region's lightness; kernel and semantic can"
        )
    has_guides = has_hints or guides.regions or guides.references or guides.keep_colors
    if capabilities.requires_guides and not has_guides:
        required = "a reference photo" if capabilities.accepts_references else "hints"
        raise GuideError(
            f"the {engine.name} engine needs {required} or regions; "
            "kernel and semantic colour automatically"
        )
