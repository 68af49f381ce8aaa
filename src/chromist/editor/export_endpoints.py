"""The endpoints that write files in the background."""

import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from chromist.editor import export
from chromist.editor.calls import Call, Payload
from chromist.editor.document import require_weights
from chromist.editor.export_task import ExportTask, Writer
from chromist.editor.video_endpoints import get_video_album
from chromist.errors import ChromistError
from chromist.image_io.writers.formats import OUTPUT_FORMATS

_MAX_KEPT_EXPORTS = 3


class ExportEndpoints:
    """Each `start_*` endpoint returns the id of a task, whose file is written in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._tasks: dict[str, ExportTask] = {}

    def start_photo_export(self, call: Call) -> Payload:
        suffix, is_layer = _parse_export_options(call.payload)
        guides = call.document.store.assets.parse_project(call.payload["project"])
        require_weights(call.payload["project"])
        write = partial(export.export_photo, call.document, guides, is_layer)
        return self._start_task(write, export.build_output_name(call.photo.name, suffix, is_layer))

    def start_album_export(self, call: Call) -> Payload:
        options = _parse_export_options(call.payload)
        write = partial(export.export_album, call.workspace, call.album, *options)
        return self._start_task(write, "album-colour.zip")

    def start_video_export(self, call: Call) -> Payload:
        album = get_video_album(call)
        name = export.build_output_name(album.title, str(call.payload["suffix"]), False)
        return self._start_task(album.write_video, name)

    def start_shot_preview(self, call: Call) -> Payload:
        write = partial(get_video_album(call).write_preview, int(call.payload["index"]))
        return self._start_task(write, "preview.bin")

    def get_task(self, call: Call) -> ExportTask:
        if task := self._tasks.get(call.parameters["id"]):
            return task
        raise HTTPException(404, "That export no longer exists.")

    def download_file(self, call: Call) -> Response:
        task = self.get_task(call)
        if not task.is_done or not task.path.exists():
            raise HTTPException(404, "That export is not ready.")
        return FileResponse(task.path, filename=task.file_name)

    def _start_task(self, write: Writer, file_name: str) -> Payload:
        finished_ids = [task_id for task_id, task in self._tasks.copy().items() if task.is_done]
        for task_id in finished_ids[:-_MAX_KEPT_EXPORTS]:
            with suppress(OSError):  # on Windows, a download may hold the file open
                self._tasks.pop(task_id).discard_export()
        task_id = secrets.token_hex(8)
        path = self._directory / (task_id + PurePath(file_name).suffix)
        self._tasks[task_id] = ExportTask(write, path, file_name)
        return {"id": task_id}


def _parse_export_options(payload: Payload) -> tuple[str, bool]:
    if (suffix := payload["suffix"]) not in OUTPUT_FORMATS:
        raise ChromistError(
            f"suffix must be one of {', '.join(OUTPUT_FORMATS)}, not {suffix!r:.60}"
        )
    return suffix, bool(payload.get("isLayer"))
