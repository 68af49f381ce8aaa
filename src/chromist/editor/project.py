"""Functions on a project in its JSON form, which they never modify in place.

A round trip through `Guides` would encode the project's assets again, and so rename them.
"""

from typing import Any

from chromist.guides.colors import parse_color
from chromist.guides.io.documents import validate_document
from chromist.guides.io.palette import deserialize_swatch
from chromist.guides.io.project_json import FORMAT, FORMAT_VERSION, LIST_KEYS

# A project as JSON values, in the format of docs/hints.md.
Project = dict[str, Any]


def upgrade_project(project: object, fingerprint: str) -> Project:
    """Return `project` in the current version, with all lists, an engine and `fingerprint`.

    Raises:
        GuideError: `project` is not a project, or has a newer version.
    """
    document = validate_document(project, FORMAT, FORMAT_VERSION)
    # This is the engine with which version 0.4 rendered a project that names none.
    engine = document.get("engine") or ("semantic" if document.get("references") else "kernel")
    lists = {key: document.get(key, []) for key in LIST_KEYS}
    return (
        document | lists | {"version": FORMAT_VERSION, "engine": engine, "fingerprint": fingerprint}
    )


def count_objects(project: Project) -> int:
    """Return the number of rows in the page's object list."""
    return sum(len(project[key]) for key in ("protected", "regions", "hints"))


def has_edits(project: Project) -> bool:
    """Return whether `project` changes the automatic colours. The engine does not count."""
    guide_keys = "protected", "regions", "hints", "dense", "references"
    setting_keys = "variant", "temperature", "invert", "keep_colors"
    return any(map(project.get, guide_keys + setting_keys)) or project.get("strength", 1) != 1


def apply_named_colors(project: Project, album_colors: dict[str, str]) -> Project:
    """Return `project` with the album's values for the named colours that it defines.

    As in `Guides.apply_named_colors`, a swatch whose mean is already that colour is kept.
    """
    project_colors = project.get("named_colors", {})
    colors = {name: album_colors.get(name, color) for name, color in project_colors.items()}
    if colors == project_colors:
        return project

    def recolor_guide(guide: dict[str, Any], key: str) -> dict[str, Any]:
        if (name := guide.get("color_name")) not in colors:
            return guide
        color = deserialize_swatch(guide[key]) if isinstance(guide[key], dict) else guide[key]
        is_current = parse_color(color) == parse_color(colors[name])
        return guide if is_current else guide | {key: colors[name]}

    return project | {
        "hints": [recolor_guide(hint, "color") for hint in project["hints"]],
        "regions": [recolor_guide(region, "swatch") for region in project["regions"]],
        "named_colors": colors,
    }


def replace_reference(project: Project, old_name: str | None, new_name: str | None) -> Project:
    """Return `project` with the asset `new_name` as a reference, in place of `old_name`."""
    references = [name for name in project["references"] if name not in (old_name, new_name)]
    if new_name is None or project.get("keep_colors"):
        return project | {"references": references}
    engine = project["engine"] if project["engine"] in ("pca", "welsh") else "semantic"
    return project | {"references": [*references, new_name], "engine": engine}
