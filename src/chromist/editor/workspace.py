"""The editor's state: its albums, its open photos, and their projects in the state directory."""

import json
import re
import secrets
import shutil
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from chromist.batch.discovery import discover_images
from chromist.editor.album import Album, AlbumPhoto, compute_album_id
from chromist.editor.document import EditorDocument
from chromist.editor.download import ModelDownload
from chromist.editor.history import Edit, ProjectStore
from chromist.editor.legacy import LegacyAutosaves
from chromist.editor.project import Project, apply_named_colors, replace_reference, upgrade_project
from chromist.errors import ChromistError, require_extra
from chromist.guides.guides import Guides
from chromist.guides.io.documents import parse_json, read_text, write_json
from chromist.image_io.fingerprint import compute_pixel_fingerprint
from chromist.video.suffixes import is_video_path

_EXAMPLE_PATH = Path(__file__).with_name("example.jpg")
_ID_PATTERN = re.compile(r"[0-9a-z]{1,64}")
_MAX_OPEN_DOCUMENTS, _MAX_OPEN_STORES = 2, 8
_UPLOAD_RETENTION_S = 7 * 24 * 3600


class Workspace:
    """Only the most recently used photos stay in memory; any other is reopened on demand.

    Args:
        state_directory: Holds `projects/`, `albums/` and `uploads/`.
        default_engine: The engine of a photo that has no project yet.

    Raises:
        ChromistError: `state_directory` cannot be created.
    """

    def __init__(self, state_directory: Path, default_engine: str) -> None:
        try:
            state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            message = f"{state_directory}: cannot hold the autosaves: {error.strerror}"
            raise ChromistError(message) from error
        self.directory, self.default_engine = state_directory.absolute(), default_engine
        self.download, self.legacy = ModelDownload(), LegacyAutosaves(self.directory)
        self.initial_album: Album | None = None
        # What `--hints` gave for a photo that has edits. The page asks before it is applied.
        self.pending_imports: dict[AlbumPhoto, dict[str, object]] = {}
        self.get_store = lru_cache(_MAX_OPEN_STORES)(self._create_store)
        self._albums: dict[str, Album] = {}
        self._documents: OrderedDict[AlbumPhoto, EditorDocument] = OrderedDict()
        self._lock = threading.Lock()
        self.add_album("example", [AlbumPhoto(_EXAMPLE_PATH, "astronaut.jpg")])
        self._delete_old_uploads()

    def open_path(self, path: Path) -> Album:
        """Make an image, a video or a directory tree the album that the page opens."""
        path = path.absolute()
        if path.is_dir():
            photos = [
                AlbumPhoto(image_path, image_path.name, next(iter(sidecar_paths), None))
                for image_path, sidecar_paths in discover_images(
                    path, self.directory
                ).sidecars_by_image.items()
            ]
            if not photos:
                raise ChromistError(f"{path}: holds no image")
        else:
            photos = [AlbumPhoto(path, path.name)]
            if not is_video_path(path):
                self.get_document(photos[0])  # an unreadable file fails before the server starts
        self.initial_album = self.add_album(compute_album_id(path), photos)
        return self.initial_album

    def add_album(self, album_id: str, photos: list[AlbumPhoto] | None) -> Album:
        """Register an album. Without `photos`, it has those that it had when it was last open."""
        path = self._get_album_path(album_id)
        album = Album(path, photos)
        if album.photos and is_video_path(album.photos[0].path):
            with require_extra("video"):
                from chromist.editor.video_album import VideoAlbum
            album = VideoAlbum(path, album.photos[0], self.get_store, self.default_engine)
        self._albums[album_id] = album
        return album

    def get_album(self, album_id: str) -> Album:
        """Return an album of this run or an earlier one. Raises ChromistError if it is unknown."""
        with self._lock:
            if album_id not in self._albums:
                if not self._get_album_path(album_id).is_file():
                    raise ChromistError("that album no longer exists")
                self.add_album(album_id, None)
            return self._albums[album_id]

    def find_latest_album(self) -> Album | None:
        """Return the album that was opened last, if any of its files still exists."""
        with suppress(ChromistError, TypeError):
            album_id = parse_json(read_text(self.directory / "latest-album.json"))
            album = Album(self._get_album_path(album_id))
            return album if any(photo.path.is_file() for photo in album.photos) else None
        if legacy_photo := self.legacy.find_latest_photo():
            return self._albums.get("legacy") or self.add_album(
                "legacy", [AlbumPhoto(*legacy_photo)]
            )
        return None

    def set_latest_album(self, album: Album) -> None:
        write_json(self.directory / "latest-album.json", json.dumps(album.id))

    def create_upload_path(self, album: Album) -> Path:
        return self.directory / "uploads" / album.id / secrets.token_hex(8)

    def get_document(self, photo: AlbumPhoto, *, keep_open: bool = True) -> EditorDocument:
        """Return the open document of `photo`, or decode its file.

        Without `keep_open`, a newly opened document does not displace those being edited.
        """
        document = self._documents.get(photo)
        if document is None:
            image = photo.open_image()
            store = self.get_store(compute_pixel_fingerprint(image))
            document = EditorDocument(image, store, self.download)
        if keep_open:
            with self._lock:
                document = self._documents.setdefault(photo, document)
                self._documents.move_to_end(photo)
                if len(self._documents) > _MAX_OPEN_DOCUMENTS:
                    self._documents.popitem(last=False)[1].is_closed = True
        return document

    def load_project(
        self, album: Album, photo: AlbumPhoto, document: EditorDocument
    ) -> tuple[Project, str]:
        """Return the photo's project with the album's settings applied, and its revision.

        Problems with the stored files are appended to `photo.warnings`.
        """
        store = document.store
        with album.edit_settings() as settings:
            photo.warnings += store.repair_files()
            if not is_video_path(photo.path):
                photo.warnings += self.legacy.migrate_autosave(photo.path, store)
            colors = settings.get_colors_since(store.get_save_time())
            if photo.sidecar_path:
                self._import_sidecar(photo, photo.sidecar_path, document)
            stored, revision = store.load_version() or (self.convert_guides(document, Guides()), "")
            project = apply_named_colors(stored, colors)
            new_asset = settings.match.get("asset")
            old_asset = settings.applied_matches.get(store.fingerprint)
            if new_asset != old_asset and settings.match.get("fingerprint") != store.fingerprint:
                if new_asset:
                    source_assets = self.get_store(settings.match["fingerprint"]).assets
                    store.assets.add_png(source_assets.get_path(new_asset).read_bytes())
                    settings.applied_matches[store.fingerprint] = new_asset
                else:
                    del settings.applied_matches[store.fingerprint]
                project = replace_reference(project, old_asset, new_asset)
            if project != stored:
                _, revision = store.save_edit(Edit(project, revision, label="album settings"))
        return project, revision

    def convert_guides(self, document: EditorDocument, guides: Guides) -> Project:
        """Return `guides` as a project of `document`. Without an engine, they get the photo's."""
        box, store = document.image.box, document.store
        guides.validate_image_size(box)
        saved = store.load_version()
        engine = guides.engine or (saved[0]["engine"] if saved else self.default_engine)
        if guides.references and not guides.engine:
            engine = "semantic"
        completed = replace(guides, engine=engine, size=(box.width, box.height))
        return upgrade_project(store.assets.serialize_project(completed), store.fingerprint)

    def prepare_import(
        self, document: EditorDocument, guides: Guides, name: str
    ) -> dict[str, object]:
        """Return what the page needs to ask whether to add `guides` or to replace its project."""
        return {
            "name": name,
            "project": self.convert_guides(document, guides),
            "isForOtherPhoto": guides.fingerprint not in (None, document.store.fingerprint),
        }

    def _import_sidecar(self, photo: AlbumPhoto, path: Path, document: EditorDocument) -> None:
        """Import it into an empty project. If it is newer than a saved one, the page asks."""
        photo.sidecar_path, store = None, document.store
        try:
            save_time = store.get_save_time()
            if save_time and path.stat().st_mtime <= save_time:
                return
            guides = document.read_guides(path)
            if not save_time and guides.fingerprint in (None, store.fingerprint):
                store.save_edit(Edit(self.convert_guides(document, guides), "", label=path.name))
            else:
                self.pending_imports[photo] = self.prepare_import(document, guides, path.name)
        except (ChromistError, OSError) as error:
            photo.warnings.append(str(error).replace(str(path), path.name))

    def _create_store(self, fingerprint: str) -> ProjectStore:
        return ProjectStore(self.directory / "projects" / _validate_id(fingerprint))

    def _get_album_path(self, album_id: str) -> Path:
        return self.directory / "albums" / f"{_validate_id(album_id)}.json"

    def _delete_old_uploads(self) -> None:
        """Uploads are copies of the user's files. Their projects are kept."""
        latest_album = self.find_latest_album()
        for directory in self.directory.glob("uploads/*"):
            with suppress(OSError):
                is_old = time.time() - directory.stat().st_mtime > _UPLOAD_RETENTION_S
                if is_old and not (latest_album and latest_album.id == directory.name):
                    shutil.rmtree(directory)


def _validate_id(identifier: str) -> str:
    if not _ID_PATTERN.fullmatch(identifier):
        raise ChromistError(f"an id has lowercase letters and digits, not {identifier!r:.60}")
    return identifier
