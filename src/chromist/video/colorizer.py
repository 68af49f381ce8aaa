"""Colorizing a sequence of frames, shot by shot."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from chromist.errors import ChromistError, GuideError
from chromist.guides.validation import parse_boolean, parse_bounded_number
from chromist.image_io.loading import ImageLike, ImageLikes, as_list
from chromist.utils.filesystem import StrPath
from chromist.utils.typing import Array
from chromist.video.array_store import ArrayStore
from chromist.video.config import VideoConfig
from chromist.video.features import VideoNetworks
from chromist.video.frame_sequence import FrameSequence
from chromist.video.frame_source import ImageListSource
from chromist.video.keyframes import KeyframeLike, validate_keyframe_range, validate_keyframes
from chromist.video.matching import FrameMatcher
from chromist.video.memory import KeyframeMemory, load_references
from chromist.video.shot_colorizer import ShotColorizer


def colorize_frames(
    frames: Iterable[ImageLike],
    *,
    keys: Mapping[int, KeyframeLike] | None = None,
    reference: ImageLikes = None,
    engine: StrPath | None = None,
    strength: float = 1,
    recolor: bool = False,
    config: VideoConfig | None = None,
) -> Iterator[Array]:
    """Yield each frame in colour, as `colorize` returns it for an array.

    Args:
        frames: Images of one size. They are read more than once, so a generator is rejected.
        keys: For frames counted from 0: a coloured image of any size, guides or a hints file.
        reference: One or more colour photos, for what no key shows.
        engine: `kernel`, `semantic`, or a model trained like them. The default uses both.
        strength: The scale of the added chroma, from 0 to 2.
        recolor: Also colorize shots that are already in colour.
        config: The tuned constants and stage switches.

    Raises:
        ChromistError: An argument is invalid. This is raised by the call, before any frame.
    """
    config, strength = config or VideoConfig(), parse_bounded_number("strength", strength, 0, 2)
    recolor = parse_boolean("recolor", recolor)
    if not isinstance(config, VideoConfig):
        raise ChromistError(f"config must be a VideoConfig, not {type(config).__name__}")
    if not isinstance(keys, Mapping | None):
        raise GuideError(f"keys must map frame indices to keys, not be a {type(keys).__name__}")
    sequence = FrameSequence(ImageListSource(frames), config)
    networks = VideoNetworks(engine, config)
    first_frame = next(sequence.source.iter_frames(0), None)
    sources = validate_keyframes(keys or {}, first_frame, 1) if first_frame else {}
    references = load_references(as_list(reference), networks)
    shots = sequence.detect_shots()
    indices = range(shots[-1].stop if shots else 0)
    validate_keyframe_range(keys or {}, len(indices))

    def iter_frames() -> Iterator[Array]:
        with tempfile.TemporaryDirectory(prefix="chromist-") as directory, closing(sequence):
            store = ArrayStore(Path(directory))
            matcher = FrameMatcher(sequence, shots, networks, store, config)
            memory = KeyframeMemory(
                matcher, store, keyframes=sources, references=references, recolor=recolor
            )
            colorizer = ShotColorizer(sequence, networks, store, config, strength)
            yield from colorizer.iter_frames(memory.iter_plans(indices), indices)

    return iter_frames()
