"""Opening any accepted image input as a `LazyImage`."""

import os
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias, cast

from chromist.errors import ImageError
from chromist.image_io.decoding import build_lazy_image
from chromist.image_io.formats import detect_format
from chromist.image_io.image import LazyImage, validate_page
from chromist.image_io.memory_readers import (
    convert_to_array,
    is_array_like,
    is_pil_image,
    open_array,
    open_pil_image,
)
from chromist.image_io.source import ImageSource, translate_decoder_errors
from chromist.utils.filesystem import StrPath
from chromist.utils.typing import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class ArrayLike(Protocol):
    """An object that NumPy converts to an array, such as a CPU tensor."""

    def __array__(self) -> Array: ...


ImageLike: TypeAlias = "StrPath | bytes | IO[bytes] | Array | ArrayLike | Image | LazyImage"
ImageLikes: TypeAlias = "ImageLike | list[ImageLike] | tuple[ImageLike, ...] | None"

# Readers are imported on demand, because each loads its own codec library.
_READER_MODULES = {"bmp": "bmp_pnm", "pnm": "bmp_pnm", "gif": "gif_avif", "avif": "gif_avif"}
_BUFFER_TYPES = (bytes, bytearray, memoryview)


def open_image(image: ImageLike, page: int = 1) -> LazyImage:
    """Open an image. Only a file's header is read now; an array is used without a copy.

    Args:
        image: A path, the bytes of an image file, a binary file, a PIL image, or an array-like
            of shape (H, W) or (H, W, 1 to 4) with dtype uint8, uint16, or float in 0..1.
        page: 1-based index of the page or frame of a file.

    Raises:
        ImageError: The input has an unsupported type, format or size, or a corrupt header.
            Corrupt pixel data raises on the first pixel access.
    """
    if source := _get_encoded_source(image):
        return _open_source(source, page)
    if page != 1:
        raise ImageError(f"page must be 1 for an image that is already decoded, not {page!r:.60}")
    if isinstance(image, LazyImage):
        return image
    if is_pil_image(image):
        return open_pil_image(image)
    if is_array_like(image):
        return open_array(convert_to_array(image))
    raise ImageError(
        "an image must be a path, bytes, a binary file, an array or a PIL image, "
        f"not {type(image).__name__}"
    )


def as_list(images: ImageLikes) -> list[ImageLike]:
    """Normalize None, one image or a sequence of images to a list."""
    if isinstance(images, list | tuple):
        return list(images)
    return [] if images is None else [images]


def _get_encoded_source(image: Any) -> ImageSource | None:
    if isinstance(image, str | os.PathLike):
        return ImageSource.from_path(os.fsdecode(image))
    if isinstance(image, _BUFFER_TYPES):
        return ImageSource("the image bytes", data=bytes(image))
    return ImageSource.from_file(cast(IO[bytes], image)) if hasattr(image, "read") else None


def _open_source(source: ImageSource, page: int) -> LazyImage:
    format_name = detect_format(source)
    if format_name is None:
        raise ImageError(
            f"{source.name}: is not an image in PNG, JPEG, TIFF, WebP, AVIF, GIF, HEIC, BMP, PGM, "
            "JPEG 2000 or DICOM format"
        )
    if not hasattr(page, "__index__"):
        raise ImageError(f"page must be an integer, not {page!r:.60}")
    module_name = _READER_MODULES.get(format_name, format_name)
    reader = import_module(f"chromist.image_io.readers.{module_name}")
    with translate_decoder_errors(source.name):
        encoded = reader.read_header(source, page)
    validate_page(source.name, page, encoded.page_count)
    return build_lazy_image(encoded, source)
