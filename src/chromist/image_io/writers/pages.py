"""Encoding of output pages to a path or to an open file."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO, BinaryIO, cast

from chromist.errors import ImageError
from chromist.image_io.memory_readers import open_array
from chromist.image_io.metadata import Metadata
from chromist.image_io.writers.formats import (
    STRIP_ROWS,
    EncodingError,
    OutputFormat,
    OutputPage,
    get_output_format,
)
from chromist.utils.filesystem import StrPath, open_atomic
from chromist.utils.typing import Array

PageFactory = Callable[[], OutputPage]

_MAX_SPOOLED_BYTES = 2**26


def encode_pages(
    file: BinaryIO,
    output_format: OutputFormat,
    first_page: OutputPage,
    extra_pages: Sequence[PageFactory] = (),
    *,
    name: object = "the output",
) -> None:
    """Encode pages into an empty, readable and seekable `file`.

    Args:
        extra_pages: Only for TIFF. Each is called after the previous page is written.
        name: Identifies `file` in messages.

    Raises:
        ImageError: The image or its metadata does not fit `output_format`.
    """
    module_name = output_format.name.lower()
    write = getattr(import_module(f"{__package__}.{module_name}"), f"write_{module_name}")
    try:
        write(file, first_page, *extra_pages)
    except EncodingError as error:
        raise ImageError(f"{name}: {error}") from error


@contextmanager
def open_destination(destination: StrPath | IO[bytes]) -> Iterator[BinaryIO]:
    """Yield a file for `encode_pages`, which reaches `destination` only if the block succeeds.

    A file `destination` is written at its current position, and need not be seekable.
    """
    if isinstance(destination, str | os.PathLike):
        with open_atomic(destination) as file:
            yield file
        return
    with tempfile.SpooledTemporaryFile(_MAX_SPOOLED_BYTES) as buffer:
        yield cast(BinaryIO, buffer)
        buffer.seek(0)
        try:
            shutil.copyfileobj(buffer, destination)
        except (OSError, TypeError, ValueError) as error:
            raise ImageError(f"the output file cannot be written: {error!r:.200}") from error


def build_array_page(rgb: Array, *, colorized: bool = True, fingerprint: str = "") -> OutputPage:
    """Return a page for `rgb` (H, W, 3 or 4), whose dtype the output format must support.

    See `Metadata` for `colorized` and `fingerprint`.
    """
    metadata = Metadata(colorized=colorized, fingerprint=fingerprint)
    image = replace(open_array(rgb), metadata=metadata)
    return OutputPage(image, map(image.read_region, image.box.iter_strips(multiple=STRIP_ROWS)))


def write_array(path: Path, rgb: Array) -> None:
    """Write uint8 `rgb` (H, W, 3) atomically, in the format of the suffix of `path`."""
    page = build_array_page(rgb)
    output_format = get_output_format(path, page.image)
    with open_atomic(path) as file:
        encode_pages(file, output_format, page, name=path)
