"""Downloading the model weights in the background."""

import threading
from typing import Literal

from chromist.errors import ModelError
from chromist.models import hub


class ModelDownload:
    """One download at a time. After a failure or a cancellation, only `start_download` retries."""

    def __init__(self) -> None:
        self._state: Literal["idle", "running", "cancelled", "failed"] = "idle"
        self._progress, self._error = (0, 0), ""
        self._cancel_event, self._lock = threading.Event(), threading.Lock()

    def request_weights(self) -> bool:
        """Return whether all weights are local, and start the first download if they are not."""
        if not hub.list_missing_models():
            return True
        if self._state == "idle":
            self.start_download()
        return False

    def start_download(self) -> None:
        """Start a download unless one is running."""
        with self._lock:
            if self._state == "running":
                return
            self._state, self._progress, self._error = "running", (0, 0), ""
            self._cancel_event.clear()
        threading.Thread(target=self._download_weights, daemon=True).start()

    def cancel_download(self) -> None:
        self._cancel_event.set()

    def get_status(self) -> dict[str, object]:
        done_bytes, total_bytes = self._progress
        return {
            "state": self._state,
            "doneBytes": done_bytes,
            "totalBytes": total_bytes,
            "error": self._error or None,
        }

    def _download_weights(self) -> None:
        try:
            hub.download_missing_models(progress=self._set_progress, cancel=self._cancel_event)
            self._state = "idle"
        except hub.DownloadCancelledError:
            self._state = "cancelled"
        except ModelError as error:
            self._error, self._state = str(error), "failed"

    def _set_progress(self, done_bytes: int, total_bytes: int) -> None:
        self._progress = done_bytes, total_bytes
