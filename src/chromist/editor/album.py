"""An album: a list of photos, with the named colours and the reference that they share."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from chromist.errors import ChromistError
from chromist.guides.io.documents import parse_json, read_text, write_json
from chromist.image_io.image import LazyImage
from chromist.image_io.loading import open_image


@dataclass(eq=False)
class AlbumPhoto:
    """A photo's file, which only the server knows, and the `name` that the page shows.

    `warnings` wait until the page opens the photo.
    """

    path: Path
    name: str
    sidecar_path: Path | None = None
    warnings: list[str] = field(default_factory=list)

    def open_image(self) -> LazyImage:
        return open_image(self.path)

    @contextmanager
    def redact_paths(self) -> Iterator[None]:
        """Replace the path in the message of a ChromistError by `name`."""
        try:
            yield
        except ChromistError as error:
            raise type(error)(str(error).replace(str(self.path), self.name)) from error


@dataclass
class AlbumSettings:
    """What is stored of an album. The field names are the keys of its JSON file.

    Attributes:
        photos: Each photo's path and name.
        colors: Hex colours by name.
        color_times: When each of those was set, in seconds since the epoch.
        match: The `fingerprint` and `name` of the photo that the others are matched to, and the
            `asset` name of its colorized copy. Empty if there is none.
        applied_matches: The asset that each project, by fingerprint, last received as its match.
            A user who removes it from one project does not get it back.
        frame_fingerprints: For a video, the pixel fingerprint of each frame that was opened.
    """

    photos: list[tuple[str, str]] = field(default_factory=list)
    current_index: int = 0
    colors: dict[str, str] = field(default_factory=dict)
    color_times: dict[str, float] = field(default_factory=dict)
    match: dict[str, str] = field(default_factory=dict)
    applied_matches: dict[str, str] = field(default_factory=dict)
    frame_fingerprints: dict[str, str] = field(default_factory=dict)

    def get_colors_since(self, time: float) -> dict[str, str]:
        """Return the colours set after `time`. A project saved later has a newer value."""
        return {
            name: color
            for name, color in self.colors.items()
            if self.color_times.get(name, 0) > time
        }


class Album:
    """Shared settings are applied to a photo's project when that is loaded."""

    def __init__(self, path: Path, photos: list[AlbumPhoto] | None = None) -> None:
        """Read the settings in `path`, if any. `photos` replaces the stored list."""
        self.id, self._path = path.stem, path
        self._lock = threading.RLock()
        self.settings = AlbumSettings()
        # Each project holds its own named colours, so a corrupt file loses no edit.
        with suppress(ChromistError, TypeError):
            self.settings = AlbumSettings(**parse_json(read_text(path)))
        stored_photos = [AlbumPhoto(Path(path), name) for path, name in self.settings.photos]
        self.photos = stored_photos if photos is None else photos

    @property
    def title(self) -> str:
        other_count = len(self.photos) - 1
        return self.photos[0].name + (f" and {other_count} more" if other_count else "")

    def get_photo(self, index: int) -> AlbumPhoto:
        """Raises ChromistError if `index` is past the end."""
        if index >= len(self.photos):
            raise ChromistError(f"index must be below {len(self.photos)}, not {index}")
        return self.photos[index]

    def set_current_photo(self, index: int, fingerprint: str) -> None:
        """Record where to continue after a restart."""
        with self.edit_settings() as settings:
            settings.current_index = index

    @contextmanager
    def edit_settings(self) -> Iterator[AlbumSettings]:
        """Lock the settings, and write them if the block changed them or the list of photos."""
        with self._lock:
            previous = asdict(self.settings)
            yield self.settings
            self.settings.photos = [(str(photo.path), photo.name) for photo in self.photos]
            if (current := asdict(self.settings)) != previous:
                write_json(self._path, json.dumps(current))

    def describe_settings(self) -> dict[str, object]:
        """Return the album as the page sees it, without paths."""
        return {
            "id": self.id,
            "names": [photo.name for photo in self.photos],
            "currentIndex": max(0, min(self.settings.current_index, len(self.photos) - 1)),
            "colors": self.settings.colors,
            "matchedName": self.settings.match.get("name"),
        }


def compute_album_id(path: Path) -> str:
    """Return an id that is the same whenever the file or directory `path` is opened."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
