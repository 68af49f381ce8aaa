"""A video as an album of frames. A frame whose project has edits is a keyframe."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from chromist.color.conversion import to_uint8
from chromist.editor.album import Album, AlbumPhoto
from chromist.editor.document import BEST_ENGINE, QUICK_ENGINE, require_weights
from chromist.editor.export_task import ProgressCallback
from chromist.editor.history import ProjectStore
from chromist.editor.project import Project, apply_named_colors, has_edits
from chromist.editor.responses import encode_jpeg
from chromist.errors import ChromistError
from chromist.image_io.fingerprint import compute_pixel_fingerprint
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import open_image
from chromist.video.clip import VideoClip
from chromist.video.job import ExportOptions, export_video
from chromist.video.project import VideoProject

CODECS_BY_SUFFIX = {".mp4": "h264", ".mov": "prores", ".mkv": "ffv1"}
_PREVIEW_SIDE_PX = 640
_MAX_PREVIEW_FRAMES = 720


@dataclass(eq=False, kw_only=True)
class VideoFrame(AlbumPhoto):
    clip: VideoClip
    index: int

    def open_image(self) -> LazyImage:
        return open_image(self.clip.read_frame(self.index))


class VideoAlbum(Album):
    """Opening it decodes the whole video once, to detect its shots.

    Args:
        path: The file of the album's settings.
        video: The video file.
        get_store: Returns the project store of a pixel fingerprint.
        default_engine: With kernel, the video is colorized without the downloaded models.

    Raises:
        ImageError: `video` cannot be read.
    """

    def __init__(
        self,
        path: Path,
        video: AlbumPhoto,
        get_store: Callable[[str], ProjectStore],
        default_engine: str,
    ) -> None:
        super().__init__(path, [video])
        self._video, self._get_store = video, get_store
        self._engine = QUICK_ENGINE if default_engine == QUICK_ENGINE else None
        self._frames: dict[int, VideoFrame] = {}
        self._warnings: list[str] = []
        with video.redact_paths():
            self.clip = VideoClip(video.path, on_warning=self._warnings.append)
            self._shots = self.clip.detect_shots()
        self._foreign_keyframes: set[tuple[int, str]] = set()
        self._find_foreign_keyframes()
        if not self.settings.frame_fingerprints:
            self.settings.current_index = next(iter(self._shots[0].suggested_keyframes), 0)

    def get_photo(self, index: int) -> AlbumPhoto:
        self.clip.validate_range(range(index, index + 1))
        name = f"{self._video.path.stem} frame {index}.png"
        frame = VideoFrame(self._video.path, name, clip=self.clip, index=index)
        return self._frames.setdefault(index, frame)

    def set_current_photo(self, index: int, fingerprint: str) -> None:
        with self.edit_settings() as settings:
            settings.current_index = index
            settings.frame_fingerprints[str(index)] = fingerprint
        while self._video.warnings:
            self.get_photo(index).warnings.append(self._video.warnings.pop())

    def describe_settings(self) -> dict[str, object]:
        shots = [
            {
                "start": shot.start,
                "stop": shot.stop,
                "suggestedIndex": next(iter(shot.suggested_keyframes), shot.start),
                "isColor": shot.is_color,
            }
            for shot in self._shots
        ]
        return super().describe_settings() | {
            "currentIndex": min(self.settings.current_index, self.clip.frame_count - 1),
            "video": {
                "frameRate": float(self.clip.source.frame_rate),
                "shots": shots,
                "keyframes": sorted(self._load_keyframes()),
            },
        }

    def build_project(self) -> VideoProject:
        """Return the video's project, from the autosaves of its keyframes."""
        keyframes = {
            index: store.assets.parse_project(project)
            for index, (store, project) in self._load_keyframes().items()
        }
        return VideoProject(keyframes=keyframes, engine=self._engine)

    def encode_frame(self, index: int, max_side: int) -> bytes:
        """Return a frame as scanned, as a JPEG."""
        image = open_image(self.clip.read_frame(index))
        return encode_jpeg(image.read_rgb8(image.box, image.box.fit_shape(max_side)))

    def write_preview(self, frame_index: int, path: Path, progress: ProgressCallback) -> list[str]:
        """Write a frame's colorized shot as JPEGs, each after its length as a big-endian uint32.

        Of a long shot, only the frames round `frame_index` are written.
        """
        self.clip.validate_range(range(frame_index, frame_index + 1))
        shot = next(shot for shot in self._shots if frame_index < shot.stop)
        start = max(
            shot.start, min(frame_index - _MAX_PREVIEW_FRAMES // 2, shot.stop - _MAX_PREVIEW_FRAMES)
        )
        indices = range(start, shot.stop)[:_MAX_PREVIEW_FRAMES]
        frames = self.clip.iter_preview(self._build_solvable_project(), indices, _PREVIEW_SIDE_PX)
        with path.open("wb") as file, self._video.redact_paths():
            for count, frame in enumerate(frames, 1):
                jpeg = encode_jpeg(to_uint8(frame[..., :3]))
                file.write(struct.pack(">I", len(jpeg)) + jpeg)
                progress(count / len(indices))
        return []

    def write_video(self, path: Path, progress: ProgressCallback) -> list[str]:
        """Export the whole video with the codec for the suffix of `path`. Returns warnings."""
        if path.suffix not in CODECS_BY_SUFFIX:
            suffixes = ", ".join(CODECS_BY_SUFFIX)
            raise ChromistError(f"suffix must be one of {suffixes}, not {path.suffix!r:.60}")
        project, options = (
            self._build_solvable_project(),
            ExportOptions(codec_name=CODECS_BY_SUFFIX[path.suffix]),
        )
        with self._video.redact_paths():
            export_video(
                self.clip, project, str(path), options, lambda _, fraction: progress(fraction)
            )
        video_path, name = str(self._video.path), self._video.name
        return [warning.replace(video_path, name) for warning in dict.fromkeys(self._warnings)]

    def _build_solvable_project(self) -> VideoProject:
        require_weights({"engine": self._engine or BEST_ENGINE, "references": []})
        for _, project in self._load_keyframes().values():
            require_weights(project)
        return self.build_project()

    def _find_foreign_keyframes(self) -> None:
        """Ignore the keyframes of another video that had this path. Their projects are kept."""
        for index, (store, _) in self._load_keyframes().items():
            image = self.get_photo(index).open_image() if index < self.clip.frame_count else None
            if image is None or compute_pixel_fingerprint(image) != store.fingerprint:
                self._foreign_keyframes.add((index, store.fingerprint))
        if self._foreign_keyframes:
            indices = ", ".join(str(index) for index, _ in sorted(self._foreign_keyframes))
            warning = f"the film has changed, so its keys at frames {indices} are ignored"
            self._video.warnings.append(warning)

    def _load_keyframes(self) -> dict[int, tuple[ProjectStore, Project]]:
        keyframes = {}
        for index, fingerprint in self.settings.frame_fingerprints.copy().items():
            if (int(index), fingerprint) in self._foreign_keyframes:
                continue
            store = self._get_store(fingerprint)
            if (version := store.load_version()) and has_edits(version[0]):
                colors = self.settings.get_colors_since(store.get_save_time())
                keyframes[int(index)] = store, apply_named_colors(version[0], colors)
        return keyframes
