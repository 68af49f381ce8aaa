"""The project format: `Guides` to JSON and back.

Every stored key is a string literal in this module, so renaming a field cannot change the format.
Versions 2 and 3 only add optional keys, so one reader serves all versions.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from chromist.errors import ChromistError, GuideError
from chromist.guides.annotations import Annotation, Hint, Stroke
from chromist.guides.attributes import GuideAttributes
from chromist.guides.colors import RGB, to_hex
from chromist.guides.dense import DenseHints
from chromist.guides.guides import Guides
from chromist.guides.io.documents import (
    DocumentSource,
    error_context,
    get_source_name,
    parse_json,
    read_text,
    validate_document,
    validate_hint_count,
    write_json,
)
from chromist.guides.io.image_paths import ImageResolver, encode_png
from chromist.guides.io.palette import deserialize_swatch, serialize_swatch
from chromist.guides.lasso import Lasso
from chromist.guides.mask_sources import MaskSource
from chromist.guides.masks import open_mask_image
from chromist.guides.regions import Region
from chromist.utils.filesystem import StrPath, open_atomic

T = TypeVar("T")
Record = dict[str, Any]

FORMAT = "chromist-project"
FORMAT_VERSION = 3

# The optional keys of each record, with the values that are not written.
_SETTING_DEFAULTS: Record = {
    "size": None,
    "fingerprint": None,
    "engine": None,
    "keep_colors": False,
    "strength": 1.0,
    "variant": 0,
    "temperature": 0.0,
    "invert": False,
    "named_colors": {},
}
_ATTRIBUTE_DEFAULTS: Record = {
    "lightness": 0.0,
    "hidden": False,
    "name": None,
    "color_name": None,
}
_ANNOTATION_DEFAULTS: Record = {
    "radius": None,
    "within": None,
    "strength": 1.0,
    **_ATTRIBUTE_DEFAULTS,
}
_REGION_DEFAULTS: Record = {
    "label": None,
    "strength": 1.0,
    "equation": 10,
    "norm": "rec601",
    "overlay": False,
    "selection": None,
    **_ATTRIBUTE_DEFAULTS,
}
LIST_KEYS = ("references", "pinned", "dense", "protected", "regions", "hints")


def load_project(source: DocumentSource) -> Guides:
    """Implement `Guides.load`."""
    text = read_text(source, "the project")
    with error_context(get_source_name(source, "the project")):
        document = validate_document(parse_json(text), FORMAT, FORMAT_VERSION)
        return deserialize_guides(document, _make_resolver(source))


def save_project(guides: Guides, output: StrPath | BinaryIO, *, replace: bool = True) -> None:
    """Implement `Guides.save`."""
    text = format_project(serialize_guides(guides, _make_resolver(output)))
    write_json(output, text, replace=replace)


def save_project_directory(guides: Guides, directory: StrPath) -> None:
    """Implement `Guides.save_folder`."""
    if not isinstance(directory, str | os.PathLike):
        raise GuideError(f"folder must be a path, not {directory!r:.60}")
    regions = list(guides.regions)
    mask_paths = [Path(directory, f"region-{index + 1}.png") for index in range(len(regions))]
    project_path = Path(directory, "project.json")
    if existing_paths := [path for path in (*mask_paths, project_path) if path.exists()]:
        raise ChromistError(f"{existing_paths[0]}: exists already; choose a new directory")
    for index, (region, path) in enumerate(zip(guides.regions, mask_paths, strict=True)):
        if not isinstance(region.mask, Lasso):
            with open_atomic(path, replace=False) as file:
                file.write(encode_png(open_mask_image(region.mask, region.label)))
            regions[index] = replace(region, mask=path, label=None)
    save_project(replace(guides, regions=tuple(regions)), project_path, replace=False)


def serialize_guides(guides: Guides, resolver: ImageResolver) -> Record:
    """Convert `guides` to a JSON document. `resolver` links or embeds its images."""
    settings = {
        "size": guides.size,
        "fingerprint": guides.fingerprint,
        "engine": guides.engine,
        "keep_colors": guides.keep_colors,
        "strength": guides.strength,
        "variant": guides.variant,
        "temperature": guides.temperature,
        "invert": guides.invert,
        "named_colors": {name: to_hex(color) for name, color in guides.named_colors.items()},
    }
    return {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        **_omit_defaults(settings, _SETTING_DEFAULTS),
        "references": [resolver.serialize_image(image) for image in guides.references],
        "pinned": [resolver.serialize_image(image) for image in guides.pinned],
        "dense": [_serialize_dense_hints(dense, resolver) for dense in guides.dense],
        "protected": [_serialize_mask(mask, resolver) for mask in guides.protected],
        "regions": [_serialize_region(region, resolver) for region in guides.regions],
        "hints": [_serialize_annotation(hint, resolver) for hint in guides.hints],
    }


def deserialize_guides(document: Mapping[str, Any], resolver: ImageResolver) -> Guides:
    """Invert `serialize_guides` for a document that passed `validate_document`.

    Raises:
        GuideError: A key is unknown or missing, or a value is invalid.
    """

    def read_list(
        key: str, item_name: str, deserialize_item: Callable[[Any, ImageResolver], T]
    ) -> list[T]:
        if not isinstance(records := document.get(key, []), list):
            raise GuideError(f"{key} must be a list, not {records!r:.60}")
        validate_hint_count(len(records))
        items = []
        for number, record in enumerate(records, 1):
            with error_context(f"{item_name} {number}"):
                items.append(deserialize_item(record, resolver))
        return items

    settings = _fill_defaults(
        dict(document), ("format", "version"), _SETTING_DEFAULTS | dict.fromkeys(LIST_KEYS)
    )
    return Guides(
        hints=read_list("hints", "hint", _deserialize_annotation),
        regions=read_list("regions", "region", _deserialize_region),
        references=read_list("references", "reference", _deserialize_image),
        pinned=read_list("pinned", "pinned image", _deserialize_image),
        dense=read_list("dense", "dense hints", _deserialize_dense_hints),
        protected=read_list("protected", "protected mask", _deserialize_mask),
        size=settings["size"],
        fingerprint=settings["fingerprint"],
        engine=settings["engine"],
        keep_colors=settings["keep_colors"],
        strength=settings["strength"],
        variant=settings["variant"],
        temperature=settings["temperature"],
        invert=settings["invert"],
        named_colors=settings["named_colors"],
    )


def format_project(document: Mapping[str, Any]) -> str:
    """Format `document` as JSON with one guide to a line."""
    text = json.dumps({key: value for key, value in document.items() if key not in LIST_KEYS})[:-1]
    for key in LIST_KEYS:
        lines = ",".join(f"\n{json.dumps(record)}" for record in document.get(key, ()))
        text += f',\n"{key}": [{lines}]'
    return text + "}\n"


def _make_resolver(project: object) -> ImageResolver:
    return ImageResolver(Path(project) if isinstance(project, str | os.PathLike) else None)


def _omit_defaults(record: Record, defaults: Record) -> Record:
    return {
        key: value for key, value in record.items() if key not in defaults or value != defaults[key]
    }


def _fill_defaults(record: object, required_keys: tuple[str, ...], defaults: Record) -> Record:
    """Return `record` with `defaults` for its absent optional keys, after validating its keys."""
    if not isinstance(record, dict):
        raise GuideError(f"must be an object with {', '.join(required_keys)}, not {record!r:.60}")
    if unknown_keys := record.keys() - defaults.keys() - set(required_keys):
        raise GuideError(f"has the unknown field {min(unknown_keys)!r:.60}")
    if missing_keys := [key for key in required_keys if key not in record]:
        raise GuideError(f"lacks the field {missing_keys[0]!r}")
    return defaults | record


def _serialize_attributes(guide: GuideAttributes) -> Record:
    return {
        "lightness": guide.lightness,
        "hidden": guide.hidden,
        "name": guide.name,
        "color_name": guide.color_name,
    }


def _deserialize_attributes(record: Record) -> Record:
    """Return the keyword arguments for the fields of `GuideAttributes`."""
    return {
        "lightness": record["lightness"],
        "hidden": record["hidden"],
        "name": record["name"],
        "color_name": record["color_name"],
    }


def _deserialize_image(link: object, resolver: ImageResolver) -> Any:
    return resolver.resolve_image(link)


def _serialize_mask(mask: MaskSource, resolver: ImageResolver, label: RGB | None = None) -> object:
    if isinstance(mask, Lasso):
        return {"lasso": mask.rings}
    return resolver.serialize_path(mask) or resolver.serialize_image(open_mask_image(mask, label))


def _deserialize_mask(record: object, resolver: ImageResolver) -> Any:
    match record:
        case {"lasso": [first_ring, *more_rings], **other_keys} if not other_keys:
            return Lasso(first_ring, *more_rings)
        case dict():
            raise GuideError(f'a lasso must be {{"lasso": [polygon, ...]}}, not {record!r:.60}')
    return resolver.resolve_image(record)


def _serialize_annotation(annotation: Annotation, resolver: ImageResolver) -> Record:
    record: Record = (
        {"x": annotation.x, "y": annotation.y}
        if isinstance(annotation, Hint)
        else {"points": annotation.points, "width": annotation.width}
    )
    within = annotation.within
    record |= {
        "color": to_hex(annotation.color),
        "radius": annotation.radius,
        "within": None if within is None else _serialize_mask(within, resolver),
        "strength": annotation.strength,
        **_serialize_attributes(annotation),
    }
    return _omit_defaults(record, _ANNOTATION_DEFAULTS)


def _deserialize_annotation(stored: object, resolver: ImageResolver) -> Annotation:
    is_stroke = isinstance(stored, dict) and "points" in stored
    required_keys = ("points", "color", "width") if is_stroke else ("x", "y", "color")
    record = _fill_defaults(stored, required_keys, _ANNOTATION_DEFAULTS)
    within = record["within"]
    options = {
        "radius": record["radius"],
        "within": None if within is None else _deserialize_mask(within, resolver),
        "strength": record["strength"],
        **_deserialize_attributes(record),
    }
    if is_stroke:
        return Stroke(record["points"], record["color"], record["width"], **options)
    return Hint(record["x"], record["y"], record["color"], **options)


def _serialize_region(region: Region, resolver: ImageResolver) -> Record:
    record: Record = {"mask": _serialize_mask(region.mask, resolver, region.label)}
    # An embedded mask has its label applied already.
    if region.label and not isinstance(region.mask, Lasso) and resolver.serialize_path(region.mask):
        record["label"] = to_hex(region.label)
    optional = {
        "overlay": region.overlay,
        "selection": region.selection,
        **_serialize_attributes(region),
    }
    return record | {
        "strength": region.strength,
        "equation": region.equation,
        "norm": region.norm,
        **_omit_defaults(optional, _REGION_DEFAULTS),
        "swatch": to_hex(region.color) if region.color else serialize_swatch(region.swatch),
    }


def _deserialize_region(stored: object, resolver: ImageResolver) -> Region:
    record = _fill_defaults(stored, ("mask", "swatch"), _REGION_DEFAULTS)
    swatch = record["swatch"]
    return Region(
        _deserialize_mask(record["mask"], resolver),
        swatch if isinstance(swatch, str) else deserialize_swatch(swatch),
        label=record["label"],
        strength=record["strength"],
        equation=record["equation"],
        norm=record["norm"],
        overlay=record["overlay"],
        selection=record["selection"],
        **_deserialize_attributes(record),
    )


def _serialize_dense_hints(dense: DenseHints, resolver: ImageResolver) -> Record:
    record: Record = {"picture": resolver.serialize_image(dense.picture)}
    if dense.mask is not None:
        record["mask"] = _serialize_mask(dense.mask, resolver)
    return record


def _deserialize_dense_hints(stored: object, resolver: ImageResolver) -> DenseHints:
    record = _fill_defaults(stored, ("picture",), {"mask": None})
    mask = None if record["mask"] is None else resolver.resolve_image(record["mask"])
    return DenseHints(resolver.resolve_image(record["picture"]), mask)
