"""The exceptions of the public API."""

from collections.abc import Iterator
from contextlib import contextmanager


class ChromistError(Exception):
    """Base of all errors that a user can correct. The message is one line and names the cause."""


class ImageError(ChromistError):
    """An image cannot be read or written."""


class GuideError(ChromistError):
    """A hint, a stroke or a file of them is not valid."""


class ModelError(ChromistError):
    """A model or a checkpoint is missing, corrupt or of the wrong type."""


class EngineFallbackWarning(UserWarning):
    """The default engine's weights are unavailable, and `kernel` is used instead."""


@contextmanager
def require_extra(extra: str, message_prefix: str = "") -> Iterator[None]:
    """Convert a failed import into a ChromistError with the pip command for `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ChromistError(
            f"{message_prefix}{error.name} is not installed; "
            f'install Chromist with its {extra} extra, as in: pip install ".[{extra}]"'
        ) from error
