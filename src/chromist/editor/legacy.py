"""Migration of the autosaves of version 0.4, which are named by the hash of the photo's file."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chromist.editor.history import Edit, ProjectStore, Version
from chromist.editor.project import Project, count_objects, upgrade_project
from chromist.errors import ChromistError, GuideError
from chromist.guides.io.documents import parse_json, read_text

_ID_PATTERN = re.compile(r"[0-9a-f]{32}")
_MIGRATED_MARKER = "migrated"
_LABEL = "from Chromist 0.4"


class LegacyAutosaves:
    """The 0.4 autosaves in `state_directory`. Migration copies them, and deletes nothing."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        self._pending_ids = {
            path.parent.name
            for path in state_directory.glob("*/project.json")
            if _ID_PATTERN.fullmatch(path.parent.name)
            and not path.with_name(_MIGRATED_MARKER).exists()
        }

    def migrate_autosave(self, image_path: Path, store: ProjectStore) -> list[str]:
        """Copy the autosave of `image_path`, if any, into `store`. Returns warnings."""
        if not self._pending_ids or (legacy_id := hash_file(image_path)) not in self._pending_ids:
            return []
        directory, warnings = self._state_directory / legacy_id, []
        for path in sorted(directory.glob("project-*.json")):  # displaced by another tab
            with suppress(GuideError):
                store.archive_project(self._read_project(path, store), _LABEL)
        path = directory / "project.json"
        try:
            # A browser backup of 0.4 names this revision, and so continues this writer's edits.
            writer = "legacy-" + hashlib.sha256(path.read_bytes()).hexdigest()[:16]
            project = self._read_project(path, store)
            store.save_edit(Edit(project, "", writer, is_recovered=True, label=_LABEL))
        except GuideError as error:
            warnings.append(f"its autosave {_LABEL} is corrupt ({error}), and was left in place")
        (directory / _MIGRATED_MARKER).touch()
        self._pending_ids.discard(legacy_id)
        return warnings

    def iter_candidates(self, size: tuple[int, int]) -> Iterator[Version]:
        """Yield the unclaimed autosaves for images of `size`, with their ids as revisions.

        One of them belongs to the open photo if its file was modified before the migration.
        """
        for legacy_id in sorted(self._pending_ids):
            path = self._state_directory / legacy_id / "project.json"
            with suppress(ChromistError, OSError, TypeError):
                project = upgrade_project(parse_json(read_text(path)), "")
                if project.get("size") == list(size):
                    yield Version(0, path.stat().st_mtime, "", legacy_id, count_objects(project))

    def load_candidate(self, legacy_id: str, store: ProjectStore) -> Project:
        """Return an unclaimed autosave, after copying its assets into `store`."""
        if legacy_id not in self._pending_ids:
            raise ChromistError(f"there is no autosave {legacy_id!r:.60}")
        return self._read_project(self._state_directory / legacy_id / "project.json", store)

    def find_latest_photo(self) -> tuple[Path, str] | None:
        """Return the path and name of the photo that 0.4 opened last, if it still exists."""
        with suppress(ChromistError, KeyError, TypeError):
            record = parse_json(read_text(self._state_directory / "latest.json"))
            if Path(record["path"]).is_file():
                return Path(record["path"]), record["name"]
        return None

    def _read_project(self, path: Path, store: ProjectStore) -> Project:
        for asset_path in path.parent.glob("*.png"):
            store.assets.add_png(asset_path.read_bytes())
        return upgrade_project(parse_json(read_text(path)), store.fingerprint)


def hash_file(path: Path) -> str:
    """Return the id under which 0.4 stored the autosave and the browser backup of an image."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
