"""A video's keyframes and settings, and their JSON file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chromist.errors import GuideError
from chromist.guides.guides import Guides
from chromist.guides.io import project_json
from chromist.guides.io.documents import (
    error_context,
    parse_json,
    read_text,
    validate_document,
    write_json,
)
from chromist.guides.io.image_paths import ImageResolver
from chromist.guides.validation import parse_boolean, parse_bounded_number
from chromist.image_io.loading import ImageLike
from chromist.utils.filesystem import StrPath
from chromist.video.keyframes import KeyframeSource

FORMAT = "chromist-video-project"
FORMAT_VERSION = 1
_KEYS = {"format", "version", "strength", "recolor", "engine", "references", "keyframes"}
_MAX_INDEX_DIGITS = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class VideoProject:
    """The keyframes and settings of one video. See `colorize_frames` for the attributes.

    Raises:
        GuideError: `strength`, `recolor` or `engine` is invalid.
    """

    keyframes: Mapping[int, KeyframeSource] = field(default_factory=dict)
    references: tuple[ImageLike, ...] = ()
    strength: float = 1
    recolor: bool = False
    engine: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "strength", parse_bounded_number("strength", self.strength, 0, 2))
        object.__setattr__(self, "recolor", parse_boolean("recolor", self.recolor))
        if not isinstance(self.engine, str | None):
            raise GuideError(f"engine must be a name or a model file, not {self.engine!r:.60}")

    @classmethod
    def load(cls, path: StrPath) -> "VideoProject":
        """Read a project file. Raises GuideError if it is unreadable or invalid."""
        text = read_text(path)
        with error_context(path):
            return cls.from_document(parse_json(text), ImageResolver(Path(path)))

    @classmethod
    def from_document(cls, document: Any, resolver: ImageResolver) -> "VideoProject":
        """Invert `to_document`. Raises GuideError if `document` is invalid."""
        document = validate_document(document, FORMAT, FORMAT_VERSION)
        if unknown_keys := document.keys() - _KEYS:
            raise GuideError(f"has the unknown key {min(unknown_keys)!r:.60}")
        records, links = document.get("keyframes", {}), document.get("references", [])
        if not isinstance(records, dict) or not isinstance(links, list):
            raise GuideError("keyframes must be an object, and references a list")
        keyframes = {}
        for name, record in records.items():
            with error_context(f"keyframe {name!r:.60}"):
                if (index := parse_frame_index(name)) is None or index in keyframes:
                    raise GuideError("must be named by a distinct frame index")
                keyframes[index] = _deserialize_keyframe(record, resolver)
        return cls(
            keyframes=keyframes,
            references=tuple(map(resolver.resolve_image, links)),
            strength=document.get("strength", 1),
            recolor=document.get("recolor", False),
            engine=document.get("engine"),
        )

    def to_document(self, resolver: ImageResolver) -> dict[str, Any]:
        """Return the project as JSON values. `resolver` links or embeds its images."""
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "strength": self.strength,
            "recolor": self.recolor,
            "engine": self.engine,
            "references": [resolver.serialize_image(image) for image in self.references],
            "keyframes": {
                str(index): project_json.serialize_guides(source, resolver)
                if isinstance(source, Guides)
                else resolver.serialize_image(source)
                for index, source in sorted(self.keyframes.items())
            },
        }

    def save(self, path: StrPath) -> None:
        """Write the project atomically to a .json file. Raises ChromistError if it cannot."""
        write_json(path, json.dumps(self.to_document(ImageResolver(Path(path)))) + "\n")


def parse_frame_index(text: str) -> int | None:
    """Return the non-negative decimal integer in `text`, or None if it is something else."""
    text = text.strip()
    return int(text) if text.isdecimal() and len(text) <= _MAX_INDEX_DIGITS else None


def _deserialize_keyframe(record: object, resolver: ImageResolver) -> KeyframeSource:
    if not isinstance(record, dict):
        return resolver.resolve_image(record)
    document = validate_document(record, project_json.FORMAT, project_json.FORMAT_VERSION)
    return project_json.deserialize_guides(document, resolver)
