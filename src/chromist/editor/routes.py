"""The editor's HTTP routes."""

import json
import mimetypes
from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from chromist.editor import color_wheel, project_endpoints, video_endpoints
from chromist.editor.calls import Call, wrap_json_endpoint, wrap_upload_endpoint
from chromist.editor.export_endpoints import ExportEndpoints
from chromist.editor.handlers import HANDLERS
from chromist.editor.responses import build_error_response
from chromist.editor.security import AccessControlMiddleware
from chromist.editor.thumbnails import ThumbnailCache
from chromist.editor.workspace import Workspace
from chromist.errors import ChromistError
from chromist.guides.io.image_paths import encode_png
from chromist.image_io.loading import open_image

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
_WHEEL_SIDE_PX = 256


def create_app(
    workspace: Workspace, temporary_directory: Path, *, token: str, host: str
) -> ASGIApp:
    """Return the editor's ASGI application, which serves only paths that start with `token`."""
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)  # the Windows registry may map .js to text/plain
    routes = [
        Mount("/api", routes=_build_api_routes(workspace, temporary_directory)),
        Mount("/", StaticFiles(directory=_STATIC_DIRECTORY, html=True)),
    ]
    app = Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        exception_handlers=dict.fromkeys((ChromistError, ClientDisconnect), build_error_response),
    )
    return AccessControlMiddleware(app, token=token, host=host)


def _build_api_routes(workspace: Workspace, temporary_directory: Path) -> list[BaseRoute]:
    exports, thumbnails = ExportEndpoints(temporary_directory), ThumbnailCache(workspace)
    album, project = "/albums/{album}", "/projects/{fingerprint}"
    photo = album + "/photos/{index:int}"
    endpoints: list[tuple[str, str, Callable[[Call], object]]] = [
        ("GET", "/state", project_endpoints.get_state),
        ("GET", "/wheel/{level:int}", _render_wheel),
        ("POST", "/download", lambda _: workspace.download.start_download()),
        ("DELETE", "/download", lambda _: workspace.download.cancel_download()),
        ("POST", "/albums", project_endpoints.create_album),
        ("GET", album, lambda call: call.album.describe_settings()),
        ("POST", album + "/colors", project_endpoints.set_named_colors),
        ("POST", album + "/unmatch", project_endpoints.remove_match),
        ("POST", album + "/exports", exports.start_album_export),
        ("POST", album + "/video-exports", exports.start_video_export),
        ("POST", album + "/shot-previews", exports.start_shot_preview),
        ("GET", album + "/video-project", video_endpoints.get_video_project),
        ("GET", album + "/frames/{index:int}", video_endpoints.get_frame),
        ("POST", photo + "/open", project_endpoints.open_photo),
        ("POST", photo + "/status", project_endpoints.get_status),
        ("POST", photo + "/match", project_endpoints.match_album),
        ("POST", photo + "/exports", exports.start_photo_export),
        ("GET", photo + "/thumbnail", partial(_get_thumbnail, thumbnails)),
        ("GET", photo + "/legacy-autosaves", project_endpoints.list_legacy_autosaves),
        ("GET", photo + "/legacy-autosaves/{id}", project_endpoints.get_legacy_autosave),
        *(("POST", f"{photo}/{name}", partial(_call_handler, name)) for name in HANDLERS),
        ("POST", project + "/versions", project_endpoints.save_version),
        ("GET", project + "/versions", project_endpoints.list_versions),
        ("GET", project + "/versions/latest", project_endpoints.get_version),
        ("GET", project + "/versions/{id:int}", project_endpoints.get_version),
        ("GET", project + "/assets/{name}", project_endpoints.get_asset),
        ("GET", "/exports/{id}", lambda call: exports.get_task(call).get_status()),
        ("DELETE", "/exports/{id}", lambda call: exports.get_task(call).discard_export()),
        ("GET", "/exports/{id}/file", exports.download_file),
    ]
    upload_endpoints: list[tuple[str, Callable[..., object]]] = [
        (album + "/photos", project_endpoints.add_photo),
        (album + "/video-imports", video_endpoints.import_video_project),
        (photo + "/imports", project_endpoints.import_hints),
        (photo + "/references", project_endpoints.add_reference),
    ]
    routes: list[BaseRoute] = [
        Route(path, wrap_json_endpoint(workspace, endpoint), methods=[method])
        for method, path, endpoint in endpoints
    ]
    return routes + [
        Route(
            path, wrap_upload_endpoint(workspace, temporary_directory, endpoint), methods=["POST"]
        )
        for path, endpoint in upload_endpoints
    ]


def _get_thumbnail(thumbnails: ThumbnailCache, call: Call) -> Response:
    thumbnail = thumbnails.get_thumbnail(call.album, call.photo)
    state = {"objectCount": thumbnail.object_count, "isMatched": thumbnail.is_matched}
    return Response(thumbnail.jpeg, headers={"x-state": json.dumps(state)}, media_type="image/jpeg")


def _call_handler(name: str, call: Call) -> object:
    return HANDLERS[name](call.document, call.payload)


def _render_wheel(call: Call) -> Response:
    wheel = color_wheel.render_color_wheel(call.parameters["level"], _WHEEL_SIDE_PX)
    return Response(encode_png(open_image(wheel)), media_type="image/png")
