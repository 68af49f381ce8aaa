"""One photo's autosave and version history.

`history.sqlite` holds every version that was ever saved. Versions share the rows of their
unchanged guides, so a version costs about as much as its edit. `project.json` is a copy of the
current version, as an ordinary project.
"""

import hashlib
import json
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from chromist.editor.assets import AssetStore
from chromist.editor.project import Project, count_objects, upgrade_project
from chromist.errors import ChromistError, GuideError
from chromist.guides.io.documents import parse_json, read_text, write_json
from chromist.guides.io.project_json import LIST_KEYS, format_project

SaveOutcome = Literal["saved", "conflict", "archived", "duplicate"]

_SCHEMA = """
CREATE TABLE IF NOT EXISTS chunks (hash TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS versions (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, label TEXT NOT NULL, revision TEXT NOT NULL,
    writer TEXT NOT NULL, sequence INTEGER NOT NULL, is_archived INTEGER NOT NULL,
    object_count INTEGER NOT NULL, skeleton TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS versions_by_writer ON versions (writer, sequence);
"""
_HINTS_PER_CHUNK = 64
_LOCK_TIMEOUT_S = 30


class CorruptHistoryError(ChromistError):
    """`history.sqlite` is not a valid database."""


@dataclass(frozen=True)
class Edit:
    """A project to save.

    Attributes:
        base_revision: The revision that the writer last loaded or saved; "" for none.
        writer: Identifies one tab's sequence of edits; "" for an edit by the server.
        sequence: The edit's position in that sequence.
        is_recovered: It comes from a browser backup, so it never displaces another writer's edit.
        label: Shown in the history.
    """

    project: Project
    base_revision: str
    writer: str = ""
    sequence: int = 0
    is_recovered: bool = False
    label: str = ""


@dataclass(frozen=True)
class Version:
    """A row of the history. `time` is in seconds since the epoch."""

    id: int
    time: float
    label: str
    revision: str
    object_count: int


class ProjectStore:
    """The state directory of the photo with the pixel fingerprint `directory.name`.

    Several threads and processes may use one directory. It is created by the first write.
    """

    def __init__(self, directory: Path) -> None:
        self.fingerprint = directory.name
        self.assets = AssetStore(directory)
        self.project_path = directory / "project.json"
        self._database_path = directory / "history.sqlite"

    def save_edit(self, edit: Edit) -> tuple[SaveOutcome, str]:
        """Add `edit` to the history, and return the outcome and the edit's revision.

        The outcome is "saved" if the edit continues the current version, "conflict" if it
        displaced another writer's, "archived" if it did not become current, and "duplicate" if
        the history already has it or a later edit of its writer.

        Raises:
            ChromistError: The project is invalid, or the directory is not writable.
        """
        project, revision = self._validate_project(edit.project)
        with self._open_transaction() as database:
            outcome = _classify_edit(database, edit, revision)
            if outcome != "duplicate":
                labels = {"conflict": "replaced another tab's edit", "archived": "recovered"}
                label = edit.label or labels.get(outcome, "")
                _insert_version(database, project, revision, edit, label, outcome == "archived")
        with self._open_transaction() as database:
            self._write_project_file(database)
        return outcome, revision

    def archive_project(self, project: Project, label: str) -> None:
        """Add `project` to the history without making it current."""
        project, revision = self._validate_project(project)
        with self._open_transaction() as database:
            _insert_version(database, project, revision, Edit(project, ""), label, True)

    def repair_files(self) -> list[str]:
        """Reconcile `project.json` with the history, and return warnings for the user.

        A corrupt file is renamed, and rebuilt from the other one. A `project.json` that another
        program changed becomes the current version.
        """
        if not self.project_path.exists() and not self._database_path.exists():
            return []
        try:
            return self._reconcile_project_file()
        except CorruptHistoryError:
            name = _set_aside(self._database_path)
            return [f"its history was corrupt and is kept as {name}", *self.repair_files()]

    def get_revision(self) -> str:
        """Return the current revision, or "" if nothing was saved."""
        if not self._database_path.exists():
            return ""
        with self._open_transaction() as database:
            return _get_head(database)[1]

    def get_save_time(self) -> float:
        """Return when the current version was saved, in seconds since the epoch; 0 if never."""
        if not self._database_path.exists():
            return 0
        with self._open_transaction() as database:
            query = "SELECT COALESCE(MAX(time), 0) FROM versions WHERE NOT is_archived"
            return float(database.execute(query).fetchone()[0])

    def load_version(self, version_id: int | None = None) -> tuple[Project, str] | None:
        """Return a version's project and revision, if it exists. The default is the current one."""
        if not self._database_path.exists():
            return None
        with self._open_transaction() as database:
            return _read_version(database, version_id or _get_head(database)[0])

    def list_versions(self, count: int, before_id: int | None = None) -> list[Version]:
        """Return up to `count` versions older than `before_id`, the newest first."""
        if not self._database_path.exists():
            return []
        with self._open_transaction() as database:
            rows = database.execute(
                "SELECT id, time, label, revision, object_count FROM versions "
                "WHERE id < ? ORDER BY id DESC LIMIT ?",
                (before_id or 2**62, count),
            )
            return [Version(*row) for row in rows]

    def _validate_project(self, project: object) -> tuple[Project, str]:
        upgraded = upgrade_project(project, self.fingerprint)
        self.assets.parse_project(upgraded)
        return upgraded, _hash_text(format_project(upgraded))

    def _reconcile_project_file(self) -> list[str]:
        warnings = []
        with self._open_transaction() as database:
            if self.project_path.exists():
                text = read_text(self.project_path)
                query = "SELECT 1 FROM versions WHERE revision = ?"
                try:
                    if not database.execute(query, (_hash_text(text),)).fetchone():
                        project, revision = self._validate_project(parse_json(text))
                        label = "changed outside the editor"
                        _insert_version(
                            database, project, revision, Edit(project, ""), label, False
                        )
                except GuideError as error:
                    name = _set_aside(self.project_path)
                    is_restored = bool(_get_head(database)[0])
                    warnings.append(
                        f"its autosave is corrupt ({error}) and is kept as {name}"
                        + ("; the latest version was restored from the history" * is_restored)
                    )
            self._write_project_file(database)
        return warnings

    def _write_project_file(self, database: sqlite3.Connection) -> None:
        if version := _read_version(database, _get_head(database)[0]):
            text = format_project(version[0])
            if not self.project_path.exists() or read_text(self.project_path) != text:
                write_json(self.project_path, text)

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the database's write lock, and commit if the block succeeds."""
        try:
            self._database_path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._database_path, _LOCK_TIMEOUT_S)) as database:
                database.executescript(_SCHEMA + "BEGIN IMMEDIATE;")
                yield database
                database.commit()
        except (OSError, sqlite3.OperationalError) as error:
            raise ChromistError(f"cannot write the autosave: {error}") from error
        except sqlite3.DatabaseError as error:
            raise CorruptHistoryError(f"the history is corrupt: {error}; reload") from error


def _classify_edit(database: sqlite3.Connection, edit: Edit, revision: str) -> SaveOutcome:
    query = "SELECT 1 FROM versions WHERE writer = ? AND sequence >= ?"
    if edit.writer and database.execute(query, (edit.writer, edit.sequence)).fetchone():
        return "duplicate"
    head_id, head_revision, head_writer = _get_head(database)
    if revision == head_revision:
        return "duplicate"
    # A writer whose acknowledgement was lost has an outdated base, but conflicts with nobody.
    if not head_id or edit.base_revision == head_revision or edit.writer == head_writer != "":
        return "saved"
    return "archived" if edit.is_recovered else "conflict"


def _get_head(database: sqlite3.Connection) -> tuple[int, str, str]:
    """Return the id, revision and writer of the current version; the id is 0 if there is none."""
    query = "SELECT id, revision, writer FROM versions WHERE NOT is_archived ORDER BY id DESC"
    head: tuple[int, str, str] = database.execute(query + " LIMIT 1").fetchone() or (0, "", "")
    return head


def _insert_version(
    database: sqlite3.Connection,
    project: Project,
    revision: str,
    edit: Edit,
    label: str,
    is_archived: bool,
) -> None:
    skeleton = dict(project)
    for key in LIST_KEYS:
        items, size = project[key], _HINTS_PER_CHUNK if key == "hints" else 1
        texts = [json.dumps(items[start : start + size]) for start in range(0, len(items), size)]
        skeleton[key] = list(map(_hash_text, texts))
        rows = zip(skeleton[key], texts, strict=True)
        database.executemany("INSERT OR IGNORE INTO chunks VALUES (?, ?)", rows)
    database.execute(
        "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            time.time(),
            label,
            revision,
            edit.writer,
            edit.sequence,
            is_archived,
            count_objects(project),
            json.dumps(skeleton),
        ),
    )


def _read_version(database: sqlite3.Connection, version_id: int) -> tuple[Project, str] | None:
    query = "SELECT skeleton, revision FROM versions WHERE id = ?"
    if not (row := database.execute(query, (version_id,)).fetchone()):
        return None
    project: Project = json.loads(row[0])
    for key in LIST_KEYS:
        chunks = (
            database.execute("SELECT json FROM chunks WHERE hash = ?", (chunk_hash,)).fetchone()[0]
            for chunk_hash in project[key]
        )
        project[key] = [item for chunk in chunks for item in json.loads(chunk)]
    return project, row[1]


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _set_aside(path: Path) -> str:
    """Rename a corrupt file, and return its new name."""
    return path.rename(path.with_name(f"corrupt-{secrets.token_hex(4)}-{path.name}")).name
