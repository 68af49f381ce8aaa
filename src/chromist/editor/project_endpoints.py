"""The endpoints that open photos, and load and save projects and album settings."""

import secrets
import shutil
import time

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from chromist.color.conversion import to_uint8
from chromist.editor.album import AlbumPhoto
from chromist.editor.assets import REFERENCE_SIDE_PX
from chromist.editor.calls import Call, Payload
from chromist.editor.document import require_weights
from chromist.editor.handlers import describe_swatch
from chromist.editor.history import Edit, Version
from chromist.editor.legacy import hash_file
from chromist.editor.responses import make_printable
from chromist.errors import ChromistError
from chromist.guides.colors import parse_color, to_hex
from chromist.guides.io.documents import error_context, parse_json, read_text
from chromist.guides.io.palette import load_palette
from chromist.preprocessing.pipeline import NEGATIVE_WARNING
from chromist.preprocessing.tint import has_own_colors

_VERSION_PAGE_SIZE = 100


def get_state(call: Call) -> Payload:
    initial, latest = call.workspace.initial_album, call.workspace.find_latest_album()
    return {
        "albumId": initial and initial.id,
        "latest": latest and {"id": latest.id, "title": latest.title},
        "palette": [
            {"name": name} | describe_swatch(swatch) for name, swatch in load_palette().items()
        ],
    }


def create_album(call: Call) -> Payload:
    return {"id": call.workspace.add_album(secrets.token_hex(8), []).id}


def add_photo(upload: AlbumPhoto, call: Call) -> None:
    """Keep an uploaded photo in the state directory, to continue with it after a restart."""
    upload.open_image()
    photo = AlbumPhoto(call.workspace.create_upload_path(call.album), upload.name)
    try:
        photo.path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(upload.path, photo.path)
    except OSError as error:
        raise ChromistError(f"{upload.name}: cannot be stored: {error.strerror}") from error
    call.album.photos.append(photo)


def open_photo(call: Call) -> Payload:
    album, photo, document, index = (
        call.album,
        call.photo,
        call.document,
        call.parameters["index"],
    )
    project, revision = call.workspace.load_project(album, photo, document)
    album.set_current_photo(index, document.store.fingerprint)
    call.workspace.set_latest_album(album)
    session = document.get_session()
    warnings, photo.warnings = photo.warnings, []
    warnings += [note for note in session.notes if note != NEGATIVE_WARNING]
    if not revision and has_own_colors(document.image):
        warnings.append("it is in colour; to keep that, tick “Keep the photo's own colours”")
    if session.pages > 1:
        warnings.append(f"it has {session.pages} pages, and you are colouring the first")
    return {
        "url": f"api/albums/{album.id}/photos/{index}",
        "index": index,
        "fingerprint": document.store.fingerprint,
        "legacyId": hash_file(photo.path) if call.payload.get("needsLegacyId") else None,
        "name": make_printable(photo.name),
        "size": session.size,
        "generation": document.generation,
        "isGeoreferenced": bool(document.image.metadata.geo),
        "warnings": warnings,
        "revision": revision,
        "project": project,
        "pendingImport": call.workspace.pending_imports.pop(photo, None),
    }


def get_status(call: Call) -> Payload:
    document, payload = call.document, call.payload
    has_weights = document.request_engine(payload["engine"], bool(payload["references"]))
    return {
        "isLoading": document.is_preparing,
        "generation": document.generation,  # read second, so it is final if loading has ended
        "isLikelyNegative": document.is_likely_negative(),
        "revision": document.store.get_revision(),
        "needsDownload": not has_weights,
        "download": call.workspace.download.get_status(),
    }


def set_named_colors(call: Call) -> None:
    colors = {name: to_hex(parse_color(color)) for name, color in call.payload.items()}
    with call.album.edit_settings() as settings:
        settings.colors = settings.colors | colors
        settings.color_times = settings.color_times | dict.fromkeys(colors, time.time())


def match_album(call: Call) -> object:
    document = call.document
    guides = document.store.assets.parse_project(call.payload["project"])
    require_weights(call.payload["project"])
    pixels = document.get_session(guides.engine).solve(guides).render(max_side=REFERENCE_SIDE_PX)
    asset_name = document.store.assets.add_reference(to_uint8(pixels))
    fingerprint = document.store.fingerprint
    with call.album.edit_settings() as settings:
        settings.match = {"fingerprint": fingerprint, "name": call.photo.name, "asset": asset_name}
    return call.album.describe_settings()


def remove_match(call: Call) -> object:
    with call.album.edit_settings() as settings:
        settings.match = {}
    return call.album.describe_settings()


def import_hints(upload: AlbumPhoto, call: Call) -> object:
    """Unlike a project from the command line, an uploaded one may not link to files."""
    document = call.document
    if upload.path.suffix != ".json":
        return call.workspace.prepare_import(
            document, document.read_guides(upload.path), upload.name
        )
    text = read_text(upload.path)
    with error_context(upload.name):
        guides = document.store.assets.parse_project(parse_json(text))
        return call.workspace.prepare_import(document, guides, upload.name)


def add_reference(upload: AlbumPhoto, call: Call) -> str:
    return call.document.store.assets.add_reference(upload.path)


def save_version(call: Call) -> Payload:
    payload = call.payload
    edit = Edit(
        payload["project"],
        str(payload["baseRevision"]),
        str(payload["writer"]),
        int(payload["sequence"]),
        is_recovered=bool(payload.get("isRecovered")),
    )
    outcome, revision = call.store.save_edit(edit)
    return {"outcome": outcome, "revision": revision}


def list_versions(call: Call) -> Payload:
    before_id = int(call.request.query_params.get("before", 0))
    versions = call.store.list_versions(_VERSION_PAGE_SIZE + 1, before_id)
    return {
        "versions": list(map(_describe_version, versions[:_VERSION_PAGE_SIZE])),
        "hasMore": len(versions) > _VERSION_PAGE_SIZE,
    }


def get_version(call: Call) -> Payload:
    if not (version := call.store.load_version(call.parameters.get("id"))):
        raise HTTPException(404, "That version does not exist.")
    return {"project": version[0], "revision": version[1]}


def get_asset(call: Call) -> Response:
    return FileResponse(call.store.assets.get_path(call.parameters["name"]))


def list_legacy_autosaves(call: Call) -> list[Payload]:
    size = call.document.get_session().size
    return list(map(_describe_version, call.workspace.legacy.iter_candidates(size)))


def get_legacy_autosave(call: Call) -> Payload:
    legacy_id = call.parameters["id"]
    return {"project": call.workspace.legacy.load_candidate(legacy_id, call.document.store)}


def _describe_version(version: Version) -> Payload:
    return {
        "id": version.id,
        "time": version.time,
        "label": version.label,
        "revision": version.revision,
        "objectCount": version.object_count,
    }
