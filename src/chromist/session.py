"""The public entry points: `Session`, which encodes an image once, and `colorize`."""

import operator
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, overload

import numpy as np

from chromist.color.conversion import linear_to_lab, srgb_samples_to_linear, to_uint8
from chromist.coloring import Coloring, RenderCache, convert_to_input_type
from chromist.engines.base import Engine, Observations, has_attention, has_posterior
from chromist.engines.kernel.engine import KernelEngine
from chromist.engines.registry import validate_engine_name
from chromist.errors import ChromistError, EngineFallbackWarning, GuideError, ModelError
from chromist.geometry import Box
from chromist.guides.annotations import Annotation, Hint, is_local, validate_position
from chromist.guides.color_warnings import find_color_warnings
from chromist.guides.colors import RGB
from chromist.guides.dense import DenseHints
from chromist.guides.guides import Guides
from chromist.guides.io.loading import is_guides_source, load_guides
from chromist.guides.lasso import Lasso
from chromist.guides.references import Reference
from chromist.guides.regions import Region
from chromist.guides.validation import Points, parse_boolean, parse_points
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import ImageLike, ImageLikes, as_list, open_image
from chromist.image_io.normalization import normalize_white_level
from chromist.preprocessing.pipeline import NEGATIVE_WARNING, PreparedImage
from chromist.preprocessing.tint import has_own_colors
from chromist.rendering.renderer import lab_to_srgb8
from chromist.segmentation.prompts import Level
from chromist.solver.config import SolverConfig
from chromist.solver.default_engine import resolve_default_engine
from chromist.solver.pipeline import Solver
from chromist.solver.selection import Selection, select_object
from chromist.solver.suggestions import compute_uncertainty, find_color_modes, select_hint_points
from chromist.utils.filesystem import StrPath
from chromist.utils.typing import Array, FloatArray

if TYPE_CHECKING:
    from PIL.Image import Image

AnyGuides = Guides | DenseHints | Iterable[Annotation] | Array | StrPath | bytes | IO[bytes]

_COLOR_PHOTO_WARNING = "is a colour photo, and its colours were replaced; --keep-colors keeps them"
_MAX_SUGGESTION_COUNT = 1000
_SUGGESTION_LIGHTNESS_RANGE = 30, 85  # L*; nearer to black or white, colours are indistinguishable


class _ImageState:
    """The solver and the render caches of an image, or of its inverse if `invert` is true."""

    def __init__(self, image: LazyImage, config: SolverConfig, invert: bool) -> None:
        self.prepared = PreparedImage(image, invert=invert)
        self.solver = Solver(self.prepared.network_input, config)
        self.render_cache = RenderCache(self.prepared.output)
        # With keep_colors, a tinted print must keep its own lightness.
        self.original_render_cache = RenderCache(self.prepared.original)


def _find_notes(state: _ImageState, engine: Engine, guides: Guides) -> tuple[str, ...]:
    """Return the warnings of one solve that `Session.notes` does not already have."""
    notes = find_color_warnings(guides, state.solver.image)
    if guides.keep_colors:
        return notes
    if has_own_colors(state.prepared.original):
        notes += (_COLOR_PHOTO_WARNING,)
    if has_posterior(engine) and not guides.invert:
        _, embedding = state.solver.cache.embeddings.encode_image(engine)
        if NEGATIVE_WARNING not in state.prepared.warnings and embedding.is_likely_negative():
            notes += (NEGATIVE_WARNING,)
    return notes


class Session:
    """One image, encoded on the first solve, so that each further solve is fast.

    Coordinates are pixels of the upright, full-size image, with integers at pixel centres.

    Args:
        image: A path, a PIL image, or an array (H, W) or (H, W, 1 to 4) of uint8, uint16 or floats
            in 0..1. An array is not copied: leave it unchanged while the session is in use.
        engine: An engine's name or a model file from `chromist train`. The default is the guides'
            engine, or else semantic. If semantic's weights cannot be downloaded, the default falls
            back to kernel with a warning; a named engine never does.
        page: The page of a multi-page file, from 1.
        config: Tuned constants and stage switches, for ablations. Its fields are internal.

    Raises:
        ImageError: If `image` cannot be read.
        ModelError: If `engine` is unknown or its model cannot be loaded.
    """

    def __init__(
        self,
        image: ImageLike,
        *,
        engine: StrPath | None = None,
        page: int = 1,
        config: SolverConfig | None = None,
    ) -> None:
        self._image = normalize_white_level(open_image(image, page))
        if not isinstance(config, SolverConfig | None):
            raise ChromistError(f"config must be a SolverConfig, not {type(config).__name__}")
        self._config = config or SolverConfig()
        self._get_state = cache(partial(_ImageState, self._image, self._config))
        self._embeddings = self._get_state(False).solver.cache.embeddings  # loads the engines
        self._is_prepared = self._has_warned = False
        self._engine = (
            None if engine is None else self._embeddings.load_engine(validate_engine_name(engine))
        )

    @property
    def size(self) -> tuple[int, int]:
        """The upright image's (width, height) in pixels."""
        return self._image.box.width, self._image.box.height

    @property
    def pages(self) -> int:
        """The number of pages or frames in the file."""
        return self._image.page_count

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings about what was assumed in reading the file, and for a likely negative."""
        return self._get_state(False).prepared.warnings

    @property
    def is_prepared(self) -> bool:
        """Whether a call of `prepare` has finished."""
        return self._is_prepared

    def prepare(self, guides: AnyGuides = ()) -> None:
        """Encode the image now, so that the first hint or selection is as fast as later ones.

        This takes seconds with the semantic engine. It may run on a background thread while the
        session is in use, and never changes a result. Of `guides`, only the settings matter.

        Raises:
            ModelError: If the engine's weights cannot be loaded.
        """
        normalized = self._normalize_guides(guides)
        engine = self._get_engine(normalized, needs_segmentation=True)
        image_cache = self._get_state(normalized.invert).solver.cache
        _, embedding = image_cache.embeddings.encode_image(engine)
        if engine.capabilities.segments_objects:
            embedding.solve_field(Observations.without_hints())  # caches the automatic colours
            segmenters = image_cache.get_segmenters(engine, use_color=normalized.keep_colors)
            segmenters.views.get_view(self._image.box)
        self._is_prepared = True

    def get_engine_name(self, guides: AnyGuides = ()) -> str:
        """Return the name or model file of the engine that solves `guides`."""
        return self._get_engine(self._normalize_guides(guides)).name

    def read_guides(self, path: ImageLike) -> Guides:
        """Read a CSV table, a project, a scribble layer or a painted copy of the image.

        Raises:
            GuideError: If the file is invalid or does not fit the image.
        """
        return load_guides(path, self._image)

    def solve(
        self,
        guides: AnyGuides = (),
        *,
        regions: Iterable[Region] = (),
        reference: ImageLikes = None,
    ) -> Coloring:
        """Colorize the image. The result depends on the arguments alone, never on earlier calls.

        Args:
            guides: `Guides`, hints and strokes, `DenseHints`, a hints file, or an array (N, 5) with
                rows of x, y in pixels and r, g, b in 0..255.
            regions: Regions in addition to those of `guides`.
            reference: One or more colour images in addition to those of `guides`.

        Raises:
            GuideError: If a guide is invalid or the engine does not support it.
            ImageError: If a mask or a reference cannot be read.
            ModelError: If the engine's weights cannot be loaded.
        """
        normalized = self._normalize_guides(guides, regions, reference)
        engine = self._get_engine(normalized)
        state = self._get_state(normalized.invert)
        solution = state.solver.solve_guides(engine, normalized)
        layers = state.prepared.build_border_layers(normalized) + solution.layers
        guide_paths = [Path(guides).absolute()] if isinstance(guides, str | os.PathLike) else []
        input_paths = (*guide_paths, self._image.path, *solution.input_paths)
        render_cache = state.original_render_cache if normalized.keep_colors else state.render_cache
        find_notes = partial(_find_notes, state, engine, normalized)
        engine_name = Path(engine.name).name
        return Coloring(render_cache, solution.field, layers, input_paths, engine_name, find_notes)

    def find_regions(self, reference: ImageLikes) -> list[Region]:
        """Return swatches from one or more colour images, each with the part that matches it.

        Raises:
            GuideError: If `reference` is empty or has no colour.
        """
        if not (sources := as_list(reference)):
            raise GuideError("finding regions needs a reference photo")
        return self._find_regions(self._embeddings.load_engine("pca"), sources, invert=False)

    def matched_regions(self, guides: Guides) -> list[Region]:
        """Return the regions that `solve` finds from the guides' references; only pca finds any."""
        guides = self._normalize_guides(guides)
        if not guides.references:
            return []
        return self._find_regions(self._get_engine(guides), guides.references, invert=guides.invert)

    def gray_at(self, x: float, y: float, *, invert: bool = False) -> int:
        """Return the mean gray level (0..255) of the 5x5 pixels round (x, y).

        With `invert`, the image is a negative, and the level is the positive's.

        Raises:
            GuideError: If the point is outside the image.
        """
        window = self._get_pixel_box(x, y).expand(2, bounds=self._image.box)
        image = self._get_state(parse_boolean("invert", invert)).solver.image
        return int(to_uint8(image.read_gray(window, (1, 1))).item())

    def uncertainty(self, guides: AnyGuides = ()) -> FloatArray:
        """Return the colour's standard deviation in ab, as a small map (H, W) over the image.

        Raises:
            ModelError: If the engine has no posterior; only kernel and semantic have one.
        """
        normalized = self._normalize_guides(guides)
        if not has_posterior(engine := self._get_engine(normalized)):
            raise ModelError(
                f"the {engine.name} engine gives no uncertainty; kernel and semantic do"
            )
        solver = self._get_state(normalized.invert).solver
        return compute_uncertainty(solver.build_posterior_context(engine, normalized))

    def suggest_places(self, guides: AnyGuides = (), count: int = 1) -> list[tuple[int, int]]:
        """Return the pixels (x, y) where `count` more hints would help most, the best first.

        For an engine without a posterior, kernel stands in.

        Raises:
            GuideError: If `count` is not an integer from 1 to 1000.
        """
        count, normalized = _validate_count(count), self._normalize_guides(guides)
        engine = self._get_posterior_engine(normalized)
        solver = self._get_state(normalized.invert).solver
        context = solver.build_posterior_context(engine, normalized)
        xs, ys = self._image.box.get_cell_centers(engine.get_working_shape(self._image.box))
        pixels = select_hint_points(context, count, self._config.suggestions)
        return [(round(xs[column]), round(ys[row])) for column, row in pixels]

    def suggest_colors(
        self, x: float, y: float, guides: AnyGuides = (), count: int = 6
    ) -> list[RGB]:
        """Return up to `count` distinct sRGB colours for (x, y): the current one, then likely ones.

        For an engine without a posterior, kernel supplies the likely colours.

        Raises:
            GuideError: If the point is outside the image, or `count` is not from 1 to 1000.
        """
        count, box = _validate_count(count), self._get_pixel_box(x, y)
        normalized = self._normalize_guides(guides)
        current_rgb = to_uint8(self.solve(normalized).render(box=box)[..., :3])
        [[current_lab]] = linear_to_lab(srgb_samples_to_linear(current_rgb))
        engine = self._get_posterior_engine(normalized)
        embeddings = self._get_state(normalized.invert).solver.cache.embeddings
        image, embedding = embeddings.encode_image(engine)
        pixels = image.box.to_grid_coordinates(np.array([box[:2]]), image.shape)
        [probabilities] = embedding.predict_color_probabilities(pixels)
        ab = find_color_modes(probabilities, current_lab[1:], count, self._config.suggestions)
        lightness = float(np.clip(current_lab[0], *_SUGGESTION_LIGHTNESS_RANGE))
        tolerance = self._config.handover.lightness_tolerance
        if engine.capabilities.segments_objects and abs(lightness - current_lab[0]) < 2 * tolerance:
            # At the pixel's own L*, the hint would count as measured. More or less light scales
            # L* + 16 and ab alike, and the hint still gives the same colour.
            shifted = float(current_lab[0]) + 2 * tolerance * (1 if lightness < 50 else -1)
            lightness, ab = shifted, ab * (shifted + 16) / (lightness + 16)
        colors = lab_to_srgb8(lightness, ab)
        return list(dict.fromkeys((red, green, blue) for red, green, blue in colors.tolist()))

    def select(
        self,
        x: float,
        y: float,
        *,
        radius: float | None = None,
        include: Iterable[Sequence[float]] = (),
        exclude: Iterable[Sequence[float]] = (),
        level: Level | None = None,
        refine: bool = True,
        invert: bool = False,
    ) -> Lasso:
        """Return the outline of the object at (x, y).

        Args:
            x, y: A point on the object.
            radius: Bounds the outline to this many pixels from the points, and makes it finer.
            include: (x, y) points on further objects or parts to add.
            exclude: (x, y) points on objects or parts to remove.
            level: "part", "object" (the default) or "whole", such as a sleeve, a coat or a person.
                Engines other than semantic have one level only.
            refine: Whether edges are refined, and a small object is segmented again at a higher
                resolution. Turn it off for outlines that follow the pointer.
            invert: Whether the image is a negative, as in `Guides`.

        Raises:
            GuideError: If a point is outside the image, there are more than 64 points, `radius` is
                not positive, or `level` is unknown.
            ModelError: If the engine's weights cannot be loaded.
        """
        selection = Selection(
            self._parse_points("(x, y)", [(x, y)]) + self._parse_points("include", include),
            self._parse_points("exclude", exclude),
            Hint(x, y, "gray", radius).radius,
            level,
        )
        engine = self._get_engine(Guides(), needs_segmentation=True)
        return select_object(
            self._get_state(parse_boolean("invert", invert)).solver.cache,
            engine,
            selection,
            zoom=refine,
        )

    def attention(self, x: float, y: float, guides: AnyGuides = ()) -> dict[str, FloatArray]:
        """Return each HCoTnet layer's attention from the point (x, y), in the network's order.

        Keys are such as "encoder1.2", the second layer of the first encoder block. Each map (H, W)
        covers the whole image at the layer's own resolution, and sums to 1.

        Raises:
            GuideError: If the point is outside the image.
            ModelError: If the session's engine is not an HCoTnet.
        """
        self._get_pixel_box(x, y)
        if not has_attention(engine := self._engine or self._embeddings.load_engine("hcot")):
            raise ModelError("only an HCoTnet has attention maps; use the hcot engine")
        normalized = self._normalize_guides(guides)
        hints = [hint for hint in normalized.hints if not is_local(hint)]
        solver = self._get_state(normalized.invert).solver
        _, embedding = solver.cache.embeddings.encode_image(engine)
        return embedding.compute_attention_maps(
            solver.build_observations(engine, hints), (np.array([x, y]) + 0.5) / self.size
        )

    def _get_engine(self, guides: Guides, *, needs_segmentation: bool = False) -> Engine:
        if self._engine:
            return self._engine
        # The kernel engine takes no reference, so there is nothing to fall back to.
        if guides.engine or guides.references:
            return self._embeddings.load_engine(guides.engine or "semantic")
        name, warning = resolve_default_engine(
            needs_segmentation=needs_segmentation or bool(guides.hints)
        )
        if warning and not self._has_warned:
            self._has_warned = True
            warnings.warn(warning, EngineFallbackWarning, stacklevel=3)
        return self._embeddings.load_engine(name)

    def _parse_points(self, name: str, points: Iterable[Sequence[float]]) -> Points:
        listed = list(points) if isinstance(points, Iterable) else [points]
        parsed = parse_points(name, listed) if listed else ()
        for x, y in parsed:
            self._get_pixel_box(x, y)
        return parsed

    def _get_posterior_engine(self, guides: Guides) -> KernelEngine:
        engine = self._get_engine(guides)
        return engine if has_posterior(engine) else self._embeddings.get_local_engine(engine)

    def _find_regions(
        self, engine: Engine, sources: Iterable[ImageLike], *, invert: bool
    ) -> list[Region]:
        references = [Reference.from_image(open_image(source)) for source in sources]
        return self._get_state(parse_boolean("invert", invert)).solver.find_regions(
            engine, references
        )

    def _get_pixel_box(self, x: float, y: float) -> Box:
        validate_position(Hint(x, y, "gray"), self._image.box)
        return self._image.box.find_nearest_pixel(x, y)

    def _normalize_guides(
        self, guides: AnyGuides, regions: Iterable[Region] = (), reference: ImageLikes = None
    ) -> Guides:
        source: Any = guides
        if is_guides_source(source):
            normalized = self.read_guides(source)
        else:
            if hasattr(source, "__array__") and (rows := np.asarray(source)).dtype != object:
                source = DenseHints.from_points(rows, self.size) if rows.size else ()
            if isinstance(source, DenseHints):
                source = Guides(dense=[source])
            normalized = source if isinstance(source, Guides) else Guides(source)
            normalized.validate_image_size(self._image.box)
        normalized = normalized.drop_hidden()
        extra = Guides((), regions, as_list(reference))
        if not extra.regions and not extra.references:
            return normalized
        return replace(
            normalized,
            regions=normalized.regions + extra.regions,
            references=normalized.references + extra.references,
        )


def _validate_count(count: int) -> int:
    if not hasattr(count, "__index__") or not 1 <= count <= _MAX_SUGGESTION_COUNT:
        raise GuideError(f"count must be from 1 to {_MAX_SUGGESTION_COUNT}, not {count!r:.60}")
    return operator.index(count)


@overload
def colorize(
    image: StrPath | bytes | IO[bytes] | Array,
    hints: AnyGuides = (),
    *,
    regions: Iterable[Region] = (),
    reference: ImageLikes = None,
    engine: StrPath | None = None,
    strength: float | None = None,
    keep_colors: bool | None = None,
    variant: int | None = None,
) -> Array: ...
@overload
def colorize(
    image: "Image",
    hints: AnyGuides = (),
    *,
    regions: Iterable[Region] = (),
    reference: ImageLikes = None,
    engine: StrPath | None = None,
    strength: float | None = None,
    keep_colors: bool | None = None,
    variant: int | None = None,
) -> "Image": ...
def colorize(
    image: ImageLike,
    hints: AnyGuides = (),
    *,
    regions: Iterable[Region] = (),
    reference: ImageLikes = None,
    engine: StrPath | None = None,
    strength: float | None = None,
    keep_colors: bool | None = None,
    variant: int | None = None,
) -> "Array | Image":
    """Colorize an image in one call; with no guides, automatically.

    See `Session` and `Session.solve` for the other arguments and the exceptions. Each of these
    replaces the setting of `hints`, if it is given:

    Args:
        strength: Factor on the chroma; 1 by default.
        keep_colors: Whether the image keeps its own colours, except on the marked objects.
        variant: Selects other automatic colours; 0 by default.

    Returns:
        An 8-bit PIL image for a PIL image. Otherwise an array (H, W, 3), or (H, W, 4) if the input
        has alpha, with the input's size and dtype.
    """
    session = Session(image, engine=engine)
    guides = session._normalize_guides(hints, regions, reference)
    settings: dict[str, Any] = {
        "strength": strength,
        "keep_colors": keep_colors,
        "variant": variant,
    }
    if overrides := {name: value for name, value in settings.items() if value is not None}:
        guides = replace(guides, **overrides)
    return convert_to_input_type(image, session.solve(guides).render())
