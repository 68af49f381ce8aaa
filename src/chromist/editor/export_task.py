"""Writing a file in the background, with progress and cancellation."""

import threading
from collections.abc import Callable
from pathlib import Path

from chromist.editor.responses import make_printable
from chromist.errors import ChromistError

ProgressCallback = Callable[[float], None]
# Writes the output path, and returns warnings.
Writer = Callable[[Path, ProgressCallback], list[str]]


class ExportTask:
    """Runs `write` on a thread. `file_name` names the download; `path` exists once it is done."""

    def __init__(self, write: Writer, path: Path, file_name: str) -> None:
        self.path, self.file_name = path, make_printable(file_name)
        self.is_done = self._is_cancelled = False
        self._progress, self._error = 0.0, "The export failed unexpectedly."
        self._warnings: list[str] = []
        self._thread = threading.Thread(target=self._run_writer, args=[write], daemon=False)
        self._thread.start()

    def get_status(self) -> dict[str, object]:
        has_failed = not self._thread.is_alive() and not self.is_done
        return {
            "progress": self._progress,
            "isDone": self.is_done,
            "error": make_printable(self._error) if has_failed else None,
            "warnings": self._warnings,
        }

    def discard_export(self) -> None:
        """Cancel the export, and delete its file."""
        self._is_cancelled = True
        self._thread.join()
        self.path.unlink(missing_ok=True)

    def _run_writer(self, write: Writer) -> None:
        try:
            self._warnings = write(self.path, self._set_progress)
            self.is_done = True
        except (ChromistError, OSError) as error:
            self._error = str(error).replace(str(self.path), self.file_name)

    def _set_progress(self, fraction: float) -> None:
        if self._is_cancelled or not threading.main_thread().is_alive():
            raise ChromistError("the export was cancelled")
        self._progress = fraction
