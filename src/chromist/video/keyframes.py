"""The user's keyframes: a coloured image, guides or a hints file for one frame."""

import math
import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from chromist.color.conversion import linear_to_lab, srgb_samples_to_linear
from chromist.color.gamut import match_luminance
from chromist.errors import GuideError, ImageError
from chromist.geometry import Box
from chromist.guides.annotations import Annotation
from chromist.guides.guides import Guides
from chromist.guides.io.documents import error_context
from chromist.guides.io.loading import TEXT_SUFFIXES, load_guides
from chromist.guides.io.scribbles import extract_scribbles, is_painted_copy, is_scribble_layer
from chromist.guides.validation import parse_image_source
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import ImageLike, open_image
from chromist.image_io.normalization import normalize_white_level
from chromist.session import Session
from chromist.utils.filesystem import StrPath
from chromist.utils.parallel import limit_blas_threads
from chromist.utils.typing import Array
from chromist.video.frame_source import convert_to_uint16

KeyframeSource: TypeAlias = "ImageLike | Guides"
KeyframeLike: TypeAlias = "KeyframeSource | list[Annotation] | tuple[Annotation, ...]"

_ASPECT_TOLERANCE = 0.02


def validate_keyframes(
    keyframes: Mapping[int, KeyframeLike], first_frame: LazyImage, pixel_aspect: float
) -> dict[int, KeyframeSource]:
    """Return the keyframes by ascending frame index, with hints files read.

    Raises:
        GuideError: An index is invalid, or a keyframe does not fit frames like `first_frame`.
    """
    sources: dict[int, KeyframeSource] = {}
    for index, keyframe in keyframes.items():
        if not hasattr(index, "__index__") or index < 0:
            raise GuideError(f"a key's frame must be an integer of at least 0, not {index!r:.60}")
        with error_context(f"the key for frame {index}"):
            source = _validate_keyframe(keyframe, first_frame, pixel_aspect)
            if isinstance(source, Guides) and source.invert:
                raise GuideError("invert does not apply to video; invert the frames first")
            sources[operator.index(index)] = source
    return dict(sorted(sources.items()))


def validate_keyframe_range(keyframes: Mapping[int, object], frame_count: int) -> None:
    """Raise GuideError if a keyframe's index is `frame_count` or more."""
    if (last_index := max(keyframes, default=-1)) >= frame_count:
        raise GuideError(
            f"the key for frame {last_index} is past the end; the last frame is {frame_count - 1}"
        )


def compute_keyframe_chroma(
    source: KeyframeSource, frame: LazyImage, gray: Array, engine: StrPath | None
) -> Array:
    """Return ab (H, W, 2) for `frame`, whose uint8 gray on the working grid is `gray` (H, W)."""
    if isinstance(source, Guides):
        return solve_chroma(source, frame, gray, engine)
    image = normalize_white_level(open_image(source))
    if is_painted_copy(image, frame):
        return solve_chroma(Guides(extract_scribbles(image, frame)), frame, gray, engine)
    return extract_chroma(image, gray)


def solve_chroma(
    guides: Guides,
    frame: LazyImage,
    gray: Array,
    engine: StrPath | None,
    references: Sequence[ImageLike] = (),
) -> Array:
    """Colorize `frame` as a still, and return its ab (H, W, 2) at `gray` (H, W).

    `engine` overrides the guides' own, unless they have references, which it may not accept.
    """
    # The result has the input's depth, and 8 bits would quantize the chroma of dark pixels.
    session = Session(convert_to_uint16(frame), engine=None if guides.references else engine)
    coloring = session.solve(guides, reference=list(references))
    return extract_chroma(open_image(coloring.render(max_side=2 * max(gray.shape))), gray)


def extract_chroma(image: LazyImage, gray: Array) -> Array:
    """Return the ab (H, W, 2) that the colours of `image` have at the luminance of `gray`."""
    rgb = convert_to_uint16(image).read_rgb(image.box, gray.shape)
    linear = srgb_samples_to_linear(np.ascontiguousarray(rgb)).reshape(-1, 3)
    with limit_blas_threads():
        ab = linear_to_lab(match_luminance(linear, srgb_samples_to_linear(gray).ravel()))[:, 1:]
    return np.asarray(ab.reshape(*gray.shape, 2), np.float32)


def _validate_keyframe(
    keyframe: KeyframeLike, first_frame: LazyImage, pixel_aspect: float
) -> KeyframeSource:
    if isinstance(keyframe, str | os.PathLike) and Path(keyframe).suffix.lower() in TEXT_SUFFIXES:
        return load_guides(keyframe, first_frame)
    if isinstance(keyframe, Guides | list | tuple):
        guides = keyframe if isinstance(keyframe, Guides) else Guides(keyframe)
        guides.validate_image_size(first_frame.box)
        return guides
    keyframe = parse_image_source("a key", keyframe)
    try:
        image, frame_box = open_image(keyframe), first_frame.box
    except ImageError:
        if isinstance(keyframe, bytes):  # without a suffix, it may be a project or a table
            return load_guides(keyframe, first_frame)
        raise
    if is_scribble_layer(image, first_frame):
        return Guides(extract_scribbles(image, first_frame))
    if not any(_has_aspect(image.box, frame_box, aspect) for aspect in (1, pixel_aspect)):
        raise GuideError(
            f"{image.name} is {image.box.width}x{image.box.height} pixels, which is not the "
            f"shape of the {frame_box.width}x{frame_box.height} frames"
        )
    if image.channel_count < 3:
        raise GuideError(f"{image.name} is gray; colour it first")
    image.load_pixels()  # a corrupt file fails before the long work
    return keyframe if isinstance(keyframe, str | os.PathLike) else image


def _has_aspect(box: Box, frame_box: Box, pixel_aspect: float) -> bool:
    ratio = box.width * frame_box.height / (box.height * frame_box.width * pixel_aspect)
    return abs(math.log(ratio)) < _ASPECT_TOLERANCE
