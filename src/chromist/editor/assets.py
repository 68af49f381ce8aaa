"""Conversion between `Guides` and the page's projects, whose images are content-addressed files."""

import hashlib
import json
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from chromist.editor.project import Project
from chromist.errors import GuideError
from chromist.guides.guides import Guides
from chromist.guides.io.documents import parse_json, validate_document
from chromist.guides.io.image_paths import ImageResolver, encode_png
from chromist.guides.io.project_json import (
    FORMAT,
    FORMAT_VERSION,
    deserialize_guides,
    serialize_guides,
)
from chromist.guides.references import downscale_reference
from chromist.guides.regions import MAX_REGIONS, Region
from chromist.image_io.loading import ImageLike, open_image
from chromist.utils.filesystem import open_atomic
from chromist.utils.typing import Array

REFERENCE_SIDE_PX = 1024  # several such references fit within a project's size limit
_ASSET_NAME_PATTERN = re.compile(r"[0-9a-f]{32}\.png")


class AssetStore(ImageResolver):
    """The references and masks of one project. No link from the page leads outside `directory`."""

    def __init__(self, directory: Path) -> None:
        super().__init__(None)
        self._directory = directory
        self._open_image = lru_cache(maxsize=32)(open_image)
        self._parse_region_cached = lru_cache(maxsize=MAX_REGIONS)(self._parse_region)

    def serialize_image(self, image: ImageLike) -> str:
        return self.add_png(encode_png(open_image(image)))

    def resolve_path(self, link: str) -> ImageLike:
        return self._open_image(self.get_path(link))

    def add_png(self, content: bytes) -> str:
        """Store a PNG file and return its asset name."""
        name = hashlib.sha256(content).hexdigest()[:32] + ".png"
        if not (self._directory / name).is_file():
            with open_atomic(self._directory / name) as file:
                file.write(content)
        return name

    def add_reference(self, image: ImageLike) -> str:
        """Store a downscaled copy of `image` and return its asset name."""
        return self.serialize_image(_downscale_asset(image))

    def get_path(self, name: str) -> Path:
        """Return the file of the asset `name`. Raises GuideError for any other link."""
        if _ASSET_NAME_PATTERN.fullmatch(name) and (self._directory / name).is_file():
            return self._directory / name
        raise GuideError(
            f"links to the file {name!r:.60}, which the page may not read; "
            "start with: chromist edit PHOTO --hints PROJECT"
        )

    def parse_project(self, project: object) -> Guides:
        """Convert a project from the page to guides.

        Each region may be given as its JSON text. Regions are cached by that text, because
        validating their polygons would otherwise dominate the latency of a preview.

        Raises:
            GuideError: `project` is invalid.
        """
        document = validate_document(project, FORMAT, FORMAT_VERSION)
        records = document.get("regions")
        if not isinstance(records, list) or len(records) > MAX_REGIONS:
            return deserialize_guides(document, self)
        texts = (record if isinstance(record, str) else json.dumps(record) for record in records)
        regions = tuple(map(self._parse_region_cached, texts))
        return replace(deserialize_guides(document | {"regions": []}, self), regions=regions)

    def serialize_project(self, guides: Guides) -> Project:
        """Convert `guides` to a project for the page, and store its images as assets."""
        references, pinned = (
            tuple(map(_downscale_asset, images)) for images in (guides.references, guides.pinned)
        )
        return serialize_guides(replace(guides, references=references, pinned=pinned), self)

    def _parse_region(self, text: str) -> Region:
        document = {"format": FORMAT, "version": FORMAT_VERSION, "regions": [parse_json(text)]}
        return deserialize_guides(document, self).regions[0]


def _downscale_asset(image: ImageLike) -> Array:
    return downscale_reference(open_image(image), REFERENCE_SIDE_PX)
