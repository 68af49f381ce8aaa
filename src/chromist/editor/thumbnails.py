"""The thumbnails of an album's strip."""

from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from chromist.color.conversion import to_uint8
from chromist.editor.album import Album, AlbumPhoto
from chromist.editor.document import require_weights
from chromist.editor.project import count_objects
from chromist.editor.responses import encode_jpeg
from chromist.editor.workspace import Workspace
from chromist.errors import ChromistError
from chromist.guides.guides import Guides

_SIDE_PX = 160


@dataclass(frozen=True)
class Thumbnail:
    """`jpeg` shows a photo that has a project in colour, and any other as scanned."""

    jpeg: bytes
    object_count: int
    is_matched: bool
    fingerprint: str
    cache_key: object


class ThumbnailCache:
    """Keeps a few kilobytes for each photo, and none of its pixels."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._thumbnails: WeakKeyDictionary[AlbumPhoto, Thumbnail] = WeakKeyDictionary()

    def get_thumbnail(self, album: Album, photo: AlbumPhoto) -> Thumbnail:
        """Raises ChromistError if the photo cannot be read."""
        cached = self._thumbnails.get(photo)
        if cached and cached.cache_key == self._compute_cache_key(album, cached.fingerprint):
            return cached
        document = self._workspace.get_document(photo, keep_open=False)
        project, revision = self._workspace.load_project(album, photo, document)
        fingerprint = document.store.fingerprint
        cache_key = self._compute_cache_key(album, fingerprint)
        coloring = None
        if revision:
            with suppress(ChromistError):  # opening the photo reports the error
                require_weights(project)
                guides = document.store.assets.parse_project(project)
                coloring = document.get_session(guides.engine).solve(guides)
        coloring = coloring or document.get_session().solve(Guides(keep_colors=True))
        jpeg = encode_jpeg(to_uint8(coloring.render(max_side=_SIDE_PX)[..., :3]))
        self._thumbnails[photo] = thumbnail = Thumbnail(
            jpeg, count_objects(project), bool(project["references"]), fingerprint, cache_key
        )
        return thumbnail

    def _compute_cache_key(self, album: Album, fingerprint: str) -> object:
        project, revision = self._workspace.get_store(fingerprint).load_version() or ({}, "")
        colors = [album.settings.colors.get(name) for name in project.get("named_colors", ())]
        return revision, colors, album.settings.match.get("asset")
