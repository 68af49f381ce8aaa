"""One open photo, and its sessions, which are prepared in the background."""

import itertools
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from chromist.coloring import Coloring
from chromist.editor.download import ModelDownload
from chromist.editor.history import ProjectStore
from chromist.editor.project import Project
from chromist.errors import ChromistError, ModelError
from chromist.guides.guides import ENGINES, Guides
from chromist.image_io.image import LazyImage
from chromist.models import hub
from chromist.preprocessing.pipeline import NEGATIVE_WARNING
from chromist.session import Session

QUICK_ENGINE, BEST_ENGINE = "kernel", "semantic"

_generations = itertools.count(1)
# Encoding takes about a gigabyte, so only one photo is prepared at a time.
_preparation_lock = threading.Lock()


def needs_weights(engine: object, has_references: bool) -> bool:
    """Return whether a solve with `engine` uses weights that are not shipped."""
    return engine == BEST_ENGINE or (engine == "pca" and has_references)


def require_weights(project: Project) -> None:
    """Raise ModelError if solving `project` would start a download that the page cannot cancel."""
    if needs_weights(project["engine"], bool(project["references"])) and hub.list_missing_models():
        raise ModelError("this engine's models are not downloaded; wait, or choose Quick")


class EditorDocument:
    """`generation` changes whenever a repeated request may give a better result than before."""

    def __init__(self, image: LazyImage, store: ProjectStore, download: ModelDownload) -> None:
        self.image, self.store = image, store
        self.generation = next(_generations)
        self.is_preparing = self.is_closed = False
        self._download = download
        self._create_session = cache(partial(Session, image))
        self._has_automatic_colors = self._is_prepared = False
        self._solve_notes: tuple[str, ...] = ()
        self._state_lock = threading.Lock()
        self._session_locks = {engine: threading.Lock() for engine in ENGINES}

    def get_session(self, engine: str | None = QUICK_ENGINE) -> Session:
        if engine is None or engine not in ENGINES:
            raise ChromistError(f"engine must be one of {', '.join(ENGINES)}, not {engine!r:.60}")
        with self._session_locks[engine]:
            return self._create_session(engine=engine)

    def is_likely_negative(self) -> bool:
        """Return whether the scan looks like a negative. The best engine recognizes more."""
        return NEGATIVE_WARNING in self.get_session().notes + self._solve_notes

    def read_guides(self, path: Path) -> Guides:
        """Read a hints file of any kind, even a project that was made for another photo."""
        is_project = path.suffix.lower() == ".json"
        return Guides.load(path) if is_project else self.get_session().read_guides(path)

    def request_engine(self, engine: object, has_references: bool) -> bool:
        """Return whether `engine` has its weights. Starts downloading or encoding as needed."""
        if not needs_weights(engine, has_references):
            return True
        if not self._download.request_weights():
            return False
        with self._state_lock:
            if not self._is_prepared and not self.is_preparing:
                self.is_preparing = True
                # Not a daemon: the process aborts if it exits while ONNX Runtime is running.
                threading.Thread(target=self._prepare_session, daemon=False).start()
        return True

    def choose_selection_engine(self, engine: object) -> str:
        """Return the engine that selects objects for a project of `engine`."""
        is_best = engine == BEST_ENGINE and self.request_engine(engine, False)
        return BEST_ENGINE if is_best else QUICK_ENGINE

    def get_preview_session(self, guides: Guides) -> tuple[Session, Guides]:
        """Return a session and guides that solve without waiting for a download or an encoder."""
        engine, has_references = guides.engine or QUICK_ENGINE, bool(guides.references)
        is_encoded = self._is_prepared if guides.hints else self._has_automatic_colors
        has_weights = self.request_engine(engine, has_references)
        if not needs_weights(engine, has_references) or (has_weights and is_encoded):
            return self.get_session(engine), guides
        return self.get_session(), replace(guides, references=())

    def solve_preview(self, guides: Guides) -> tuple[Coloring, str]:
        """Solve `guides`, or as much of them as is solvable. The string says what was left out."""
        session, guides = self.get_preview_session(guides)
        try:
            return session.solve(guides), ""
        except ChromistError as error:
            with suppress(ChromistError):
                coloring = self.get_session().solve(replace(guides, references=()))
                return coloring, f"The preview uses the Quick engine, because {error}"
            return self.get_session().solve(), f"The preview omits your edits, because {error}"

    def _is_in_use(self) -> bool:
        return not self.is_closed and threading.main_thread().is_alive()

    def _prepare_session(self) -> None:
        try:
            with _preparation_lock, suppress(ChromistError):  # the next preview reports an error
                if self._is_in_use():
                    coloring = self.get_session(BEST_ENGINE).solve()
                    self._has_automatic_colors, self.generation = True, next(_generations)
                    self._solve_notes = coloring.notes
                if self._is_in_use():
                    self.get_session(BEST_ENGINE).prepare()
        finally:
            self._has_automatic_colors = self._is_prepared = True
            self.generation, self.is_preparing = next(_generations), False
