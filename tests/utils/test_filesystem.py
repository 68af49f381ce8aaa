import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from chromist import ChromistError
from chromist.utils.filesystem import (
    atomic_write_path,
    check_outputs_differ_from_inputs,
    lock_output,
    open_atomic,
)


@contextmanager
def open_through_path(path, **options):
    with atomic_write_path(path, **options) as temporary_path, temporary_path.open("wb") as file:
        yield file


@pytest.fixture(params=["anonymous file", "named file", "no hard links", "path"])
def open_for_writing(request, monkeypatch):
    """Each implementation of an atomic write: Linux, Windows and macOS, FAT, and by path."""

    def reject_link(*_, **__):
        raise PermissionError

    if request.param in ("named file", "no hard links"):
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", reject_link)
    return open_through_path if request.param == "path" else open_atomic


@pytest.fixture
def existing_path(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("replace", [True, False])
def test_write_creates_file_and_directories(tmp_path, open_for_writing, replace):
    with open_for_writing(tmp_path / "a" / "out", replace=replace) as file:
        file.write(b"new")
    assert read_directory(tmp_path / "a") == {"out": b"new"}


def test_exception_leaves_old_file_and_no_temporary_file(existing_path, open_for_writing):
    with pytest.raises(ZeroDivisionError), open_for_writing(existing_path) as file:
        file.write(b"new") / 0
    assert read_directory(existing_path.parent) == {"out": b"old"}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_replacement_keeps_mode(existing_path, open_for_writing, mode):
    existing_path.chmod(mode)
    with open_for_writing(existing_path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 & ~mode == 0
        file.write(b"new")
    assert (existing_path.read_bytes(), existing_path.stat().st_mode & 0o777) == (b"new", mode)


def test_write_protected_file_is_rejected(existing_path, open_for_writing):
    existing_path.chmod(0o444)
    with pytest.raises(ChromistError, match="write-protected"), open_for_writing(existing_path):
        pass
    assert read_directory(existing_path.parent) == {"out": b"old"}


def test_file_created_during_write_is_kept_without_replace(tmp_path, open_for_writing):
    path = tmp_path / "out"
    with pytest.raises(ChromistError, match="exists"), open_for_writing(path, replace=False):
        path.write_bytes(b"other")
    assert read_directory(tmp_path) == {"out": b"other"}


def test_special_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "out")
    with pytest.raises(ChromistError, match="not a regular file"), open_atomic(tmp_path / "out"):
        pass


def test_lock_excludes_another_process_until_holder_is_killed(tmp_path):
    code = (
        "import sys; from chromist.utils.filesystem import lock_output\n"
        "with lock_output(sys.argv[1]): print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(ChromistError, match="another Chromist"), lock_output(tmp_path / "out"):
            pass
        holder.kill()
    with lock_output(tmp_path / "out"):
        pass
    assert read_directory(tmp_path) == {}


def test_lock_applies_to_every_name_of_an_output(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "out")
    with (
        lock_output(tmp_path / "out"),
        pytest.raises(ChromistError, match="another Chromist"),
        lock_output(tmp_path / "link"),
    ):
        pass


def test_hard_link_to_input_is_rejected(existing_path, tmp_path):
    os.link(existing_path, tmp_path / "link")
    with pytest.raises(ChromistError, match="is an input"):
        check_outputs_differ_from_inputs([tmp_path / "link"], [existing_path])


def test_files_are_distinguished_when_all_inodes_are_zero(existing_path, tmp_path, monkeypatch):
    def stat_without_inode(*arguments, **options):
        mode, _, *fields = original_stat(*arguments, **options)
        return os.stat_result((mode, 0, *fields))

    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to(tmp_path / "input")
    original_stat = os.stat
    monkeypatch.setattr(os, "stat", stat_without_inode)
    check_outputs_differ_from_inputs([existing_path], [tmp_path / "input"])
    with pytest.raises(ChromistError, match="is an input"):
        check_outputs_differ_from_inputs([tmp_path / "link"], [tmp_path / "input"])
