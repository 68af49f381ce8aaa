"""Atomic writes, output locks, and the checks that apply to every file Chromist replaces.

A write through this module is atomic (temporary file, then rename), keeps the permissions of the
file that it replaces, and rejects a write-protected file. `output_policy` adds the rule for files
whose names a command derives from its inputs.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from chromist.errors import ChromistError

StrPath = str | os.PathLike[str]

_temporary_paths: set[Path] = set()


@contextmanager
def atomic_write_path(path: StrPath, *, replace: bool = True) -> Iterator[Path]:
    """Yield an empty temporary file, and rename it to `path` if the block succeeds.

    This is for libraries that need a path; prefer `open_atomic`. Missing directories are created.

    Raises:
        ChromistError: `path` cannot be written, or it exists and `replace` is false.
    """
    path = Path(path)
    with _reserve_temporary_path(path, replace) as temporary_path:
        temporary_path.touch(_get_creation_mode(path), exist_ok=False)
        yield temporary_path
        _rename_into_place(temporary_path, path, replace)


@contextmanager
def open_atomic(
    path: StrPath,
    *,
    replace: bool = True,
    commit_guard: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Iterator[BinaryIO]:
    """Yield a readable, seekable binary file that becomes `path` if the block succeeds.

    On Linux the file is anonymous until it is complete, so even SIGKILL leaves no partial file.
    The rename runs inside `commit_guard()`, which may raise to cancel it.

    Raises:
        ChromistError: `path` cannot be written, or it exists and `replace` is false.
    """
    path = Path(path)
    with _reserve_temporary_path(path, replace) as temporary_path:
        mode = _get_creation_mode(path)
        try:
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, mode)
        except (AttributeError, OSError):  # the platform or the file system lacks O_TMPFILE
            with open(temporary_path, "x+b", opener=partial(os.open, mode=mode)) as named_file:
                yield named_file
            with commit_guard():
                _rename_into_place(temporary_path, path, replace)
            return
        with open(descriptor, "r+b") as file:
            yield file
            file.flush()
            # os.link follows the /proc symlink only when it is given a directory descriptor.
            link_as = partial(os.link, f"/proc/self/fd/{descriptor}", src_dir_fd=descriptor)
            with commit_guard():
                try:
                    link_as(path)
                except FileExistsError:
                    link_as(temporary_path)
                    _rename_into_place(temporary_path, path, replace)


@contextmanager
def lock_output(path: StrPath, *, timeout: float = 0) -> Iterator[None]:
    """Hold an exclusive inter-process lock on the output file or directory `path`.

    The lock file is a hidden sibling of `path`, and is deleted on release. The operating system
    releases the lock of a process that dies.

    Raises:
        ChromistError: another run still holds the lock after `timeout` seconds, or the lock file
            cannot be created.
    """
    import filelock

    real_path = Path(os.path.realpath(path))
    name_hash = hashlib.sha256(os.fsencode(real_path.name.casefold())).hexdigest()[:12]
    lock_path = real_path.parent / f".chromist-{name_hash}.lock"
    lock = filelock.FileLock(lock_path, timeout=timeout, thread_local=False)
    with _translate_os_errors(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ChromistError(
                f"{path}: another Chromist run is writing this output; "
                "wait for it, or choose another output"
            ) from None
    try:
        # Deleting precedes releasing: filelock retries if it has locked a deleted inode.
        with _remove_on_exit(lock_path):
            yield
    finally:
        lock.release()


def check_writable(path: StrPath) -> None:
    """Raise ChromistError unless a regular file can be created or replaced at `path`."""
    path = Path(path)
    with _translate_os_errors(path):
        if path.exists():
            if not path.is_file():
                raise ChromistError(f"{path}: cannot be written: it is not a regular file")
            # The mode is tested as well because os.access is always true for root.
            if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
                raise ChromistError(
                    f"{path}: is write-protected; make it writable, or choose another output"
                )
        directory = next(filter(Path.exists, path.absolute().parents), path)
        if not directory.is_dir():
            raise OSError(errno.ENOTDIR, f"{directory} is not a directory")
        if not os.access(directory, os.W_OK | os.X_OK):
            raise OSError(errno.EACCES, f"no write permission for the directory {directory}")


def check_outputs_differ_from_inputs(
    output_paths: Iterable[StrPath], input_paths: Iterable[StrPath | None]
) -> None:
    """Raise ChromistError if an output is the same file as an input, under any name or link."""
    input_ids = {_get_file_id(path) for path in input_paths if path is not None} - {None}
    for output_path in output_paths:
        if _get_file_id(output_path) in input_ids:
            raise ChromistError(f"{output_path}: is an input; choose another name for the output")


def is_directory_argument(argument: str) -> bool:
    """Return whether a command-line path is an existing directory or ends in a separator."""
    return Path(argument).is_dir() or argument.endswith(("/", os.sep))


def remove_temporary_files() -> None:
    """Delete this process's temporary files and lock files, before an immediate exit."""
    for path in list(_temporary_paths):
        with suppress(OSError):
            path.unlink()


@contextmanager
def _reserve_temporary_path(path: Path, replace: bool) -> Iterator[Path]:
    with _translate_os_errors(path):
        _check_destination(path, replace)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.parent / f".chromist-{os.urandom(6).hex()}.part"
        with _remove_on_exit(temporary_path):
            yield temporary_path


def _check_destination(path: Path, replace: bool) -> None:
    if not replace and os.path.lexists(path):
        raise ChromistError(f"{path}: exists already; choose another output")
    check_writable(path)


def _rename_into_place(temporary_path: Path, path: Path, replace: bool) -> None:
    if not replace:
        # A hard link fails atomically if `path` exists. FAT has none, and needs the check below.
        with suppress(OSError):
            os.link(temporary_path, path)
            return
    _check_destination(path, replace)
    if path.exists():
        _copy_permissions(path.stat(), temporary_path)
    temporary_path.replace(path)


def _get_creation_mode(path: Path) -> int:
    """The temporary file grants other users no more than the file that it will replace."""
    return path.stat().st_mode & 0o666 | 0o600 if path.exists() else 0o666


def _copy_permissions(source: os.stat_result, path: Path) -> None:
    mode = source.st_mode & 0o777
    if hasattr(os, "chown"):
        # A user may set a file's group to one of theirs, but only root may set its owner.
        for owner_id in (-1, source.st_uid):
            with suppress(OSError):
                os.chown(path, owner_id, source.st_gid)
        if path.stat().st_gid != source.st_gid:
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):  # FAT and some network file systems have no modes
        path.chmod(mode)


@contextmanager
def _remove_on_exit(path: Path) -> Iterator[None]:
    _temporary_paths.add(path)
    try:
        yield
    finally:
        _temporary_paths.discard(path)
        with suppress(OSError):
            path.unlink()


@contextmanager
def _translate_os_errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ChromistError(f"{path}: cannot be written: {error.strerror or error}") from error


def _get_file_id(path: StrPath) -> Hashable:
    """Return a key that is equal for all names of one file, or None if it does not exist."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    if status.st_ino:
        return status.st_dev, status.st_ino
    # Some network and cloud drives report inode 0 for every file. They usually ignore case.
    return os.path.realpath(path).casefold()
