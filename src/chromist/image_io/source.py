"""The bytes of an encoded image: a file on disk or a buffer in memory."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO

from chromist.errors import ChromistError, ImageError
from chromist.utils.filesystem import StrPath


@dataclass(frozen=True, eq=False)
class ImageSource:
    """A reopenable byte source. It holds no file handle, so Windows can delete the file.

    Attributes:
        name: Identifies the source in messages.
        path: Absolute path of the underlying file, if there is one.
        data: The content, if it is in memory; otherwise `path` is read.
    """

    name: str
    path: Path | None = None
    data: bytes | None = None

    @classmethod
    def from_path(cls, path: StrPath) -> "ImageSource":
        return cls(str(Path(path)), Path(path).absolute())

    @classmethod
    def from_file(cls, file: IO[bytes]) -> "ImageSource":
        """Read a binary file object completely, from its start if it is seekable."""
        filename = getattr(file, "name", None)
        path = Path(filename) if isinstance(filename, str) and os.path.isfile(filename) else None
        name = str(path or "the image file")
        if isinstance(file, io.TextIOBase):
            raise ImageError(f'{name}: is open in text mode; open it with mode "rb"')
        try:
            if hasattr(file, "seekable") and file.seekable():
                file.seek(0)
            return cls(name, path and path.absolute(), bytes(file.read()))
        except (OSError, TypeError, ValueError) as error:
            raise ImageError(f"{name}: cannot be read: {error}") from error

    def open_file(self) -> BinaryIO:
        """Return a new file object. Raises `ImageError` if the file cannot be opened."""
        if self.data is not None:
            return io.BytesIO(self.data)
        try:
            return open(self.path or "", "rb")
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise ImageError(f"{self.name}: cannot be read: {reason}") from error

    def read_bytes(self) -> bytes:
        with self.open_file() as file:
            return file.read()


@contextmanager
def translate_decoder_errors(name: str) -> Iterator[None]:
    """Raise a decoder's exception, whose type varies by library, as an `ImageError`."""
    try:
        yield
    except (ChromistError, MemoryError):
        raise
    except Exception as error:
        reason = " ".join(str(getattr(error, "detail", "") or error).split())[:200]
        raise ImageError(f"{name}: is incomplete or corrupt ({reason})") from error
