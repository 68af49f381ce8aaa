"""One video file or frame directory, with its shots and its cached features."""

import tempfile
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Self

from chromist.color.conversion import to_uint8
from chromist.errors import ChromistError
from chromist.utils.typing import Array
from chromist.video.array_store import ArrayStore
from chromist.video.config import VideoConfig
from chromist.video.features import VideoNetworks
from chromist.video.frame_sequence import FrameSequence
from chromist.video.image_sequence import ImageSequenceReader
from chromist.video.keyframes import validate_keyframe_range, validate_keyframes
from chromist.video.matching import FrameMatcher
from chromist.video.memory import KeyframeMemory
from chromist.video.project import VideoProject
from chromist.video.reader import VideoReader
from chromist.video.shot_colorizer import ShotColorizer
from chromist.video.shot_detection import Shot

# Takes the name of a stage, and the fraction of it that is done. It may raise to cancel the work.
ProgressCallback = Callable[[str, float], None]


def ignore_progress(stage: str, fraction: float) -> None:
    """The `ProgressCallback` that does nothing."""


class VideoClip:
    """An open video. Use it as a context manager, or call `close`.

    Args:
        path: A video file, or a directory of numbered frames.
        frame_rate: Frames per second, for a directory.
        on_warning: Receives what was assumed, converted or left out.

    Raises:
        ImageError: `path` cannot be read as video.
    """

    def __init__(
        self,
        path: Path,
        *,
        frame_rate: Fraction = Fraction(24),
        config: VideoConfig | None = None,
        on_warning: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.path, self.config, self.on_warning = path, config or VideoConfig(), on_warning
        self.source = (
            ImageSequenceReader(path.absolute(), frame_rate)
            if path.is_dir()
            else VideoReader(path.absolute())
        )
        self.frames = FrameSequence(self.source, self.config)
        self.box = self.frames.read_image(0).box
        self._shots: list[Shot] | None = None
        self._matchers: dict[str | None, FrameMatcher] = {}
        self._cache_directory = tempfile.TemporaryDirectory(prefix="chromist-")
        for warning in self.source.warnings:
            on_warning(warning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def frame_count(self) -> int:
        return self.detect_shots()[-1].stop

    def detect_shots(self, progress: ProgressCallback = ignore_progress) -> list[Shot]:
        """Return the shots. The first call decodes every frame, and raises if one is corrupt."""
        if self._shots is None:
            self._shots = self.frames.detect_shots(lambda fraction: progress("Reading", fraction))
        return self._shots

    def get_frame_time(self, index: int) -> float:
        """Return the seconds from the first frame to frame `index`, after `detect_shots`."""
        timestamps = self.source.timestamps
        return float((timestamps[index] - timestamps[0]) * self.source.time_base)

    def read_frame(self, index: int) -> Array:
        """Return the samples (H, W, 1 to 4) of a frame. Raises ChromistError past the end."""
        self.validate_range(range(index, index + 1))
        return self.frames.read_image(index).read_region(self.box)

    def validate_range(self, indices: range) -> None:
        """Raise ChromistError unless `indices` is not empty and within the clip."""
        if not 0 <= indices.start < indices.stop <= self.frame_count:
            raise ChromistError(
                f"frames {indices.start}:{indices.stop} must be a non-empty range "
                f"within 0:{self.frame_count}"
            )

    def get_matcher(self, engine_name: str | None) -> FrameMatcher:
        """Return the matcher for an engine. Its features of frames last as long as the clip."""
        if engine_name not in self._matchers:
            networks = VideoNetworks(engine_name, self.config, self.on_warning)
            store = ArrayStore(Path(self._cache_directory.name, str(len(self._matchers))))
            matcher = FrameMatcher(self.frames, self.detect_shots(), networks, store, self.config)
            self._matchers[engine_name] = matcher
        return self._matchers[engine_name]

    def create_memory(self, project: VideoProject, store: ArrayStore) -> KeyframeMemory:
        """Return the memory of `project`. Raises ChromistError if it does not fit the clip."""
        first_frame, pixel_aspect = self.frames.read_image(0), float(self.source.pixel_aspect)
        keyframes = validate_keyframes(project.keyframes, first_frame, pixel_aspect)
        validate_keyframe_range(keyframes, self.frame_count)
        return KeyframeMemory(
            self.get_matcher(project.engine),
            store,
            keyframes=keyframes,
            references=project.references,
            recolor=project.recolor,
        )

    def iter_preview(self, project: VideoProject, indices: range, max_side: int) -> Iterator[Array]:
        """Yield frames with the export's colours, as uint8 RGB(A) of at most `max_side` a side."""
        self.validate_range(indices)
        with tempfile.TemporaryDirectory(dir=self._cache_directory.name) as directory:
            store, networks = ArrayStore(Path(directory)), self.get_matcher(project.engine).networks
            plans = self.create_memory(project, store).iter_plans(indices)
            colorizer = ShotColorizer(self.frames, networks, store, self.config, project.strength)
            yield from map(to_uint8, colorizer.iter_frames(plans, indices, max_side))

    def close(self) -> None:
        """Close the file, and delete the cached features."""
        self.frames.close()
        self._cache_directory.cleanup()
