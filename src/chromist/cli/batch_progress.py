"""The terminal side of a batch: pipes, progress, messages and the exit status."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from chromist.batch.jobs import JobResult
from chromist.batch.planning import Plan
from chromist.batch.report import check_report_path, write_report
from chromist.cli.console import print_message, show_progress
from chromist.errors import ChromistError

STDIO_ARGUMENT = "-"


@dataclass(frozen=True)
class RedirectedPaths:
    """A command's paths with temporary files for pipes, and the names of those in messages."""

    input_paths: Sequence[Path]
    output: str
    display_names: dict[str, str] = field(default_factory=dict)


@contextmanager
def redirect_stdio(
    input_paths: Sequence[Path], output: str, suffix: str | None
) -> Iterator[RedirectedPaths]:
    """Replace pipes by temporary files: copy the input before the block, and the output after it.

    An input pipe is `-` or a FIFO, such as the shell's `<(command)`.
    """
    reads_pipe = any(str(path) == STDIO_ARGUMENT or path.is_fifo() for path in input_paths)
    writes_stdout = output == STDIO_ARGUMENT
    if not reads_pipe and not writes_stdout:
        yield RedirectedPaths(input_paths, output)
        return
    if len(input_paths) > 1 or input_paths[0].is_dir():
        raise ChromistError("a pipe takes exactly one image")
    if writes_stdout and sys.stdout.isatty():
        raise ChromistError("-o - writes binary data; redirect stdout to a file or a program")
    with tempfile.TemporaryDirectory(prefix="chromist-") as directory:
        is_stdin = str(input_paths[0]) == STDIO_ARGUMENT
        input_copy_path = Path(directory, "stdin" if is_stdin else input_paths[0].name)
        stdout_path = Path(directory, f".stdout{suffix or '.png'}")
        if reads_pipe:
            with (
                nullcontext(sys.stdin.buffer) if is_stdin else input_paths[0].open("rb") as pipe,
                input_copy_path.open("wb") as file,
            ):
                shutil.copyfileobj(pipe, file)
        yield RedirectedPaths(
            [input_copy_path] if reads_pipe else input_paths,
            str(stdout_path) if writes_stdout else output,
            {str(input_copy_path): input_copy_path.name, str(stdout_path): "stdout"},
        )
        if writes_stdout:
            with stdout_path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.flush()


def report_progress(
    plan: Plan,
    job_results: Iterable[JobResult],
    paths: RedirectedPaths,
    *,
    report_path: Path | None = None,
) -> None:
    """Print the results of the plan's jobs as they arrive. Exit with 1 if any image failed."""
    if report_path:
        check_report_path(report_path, plan)
    results = list(plan.precomputed_results)
    is_single_image = len(plan.jobs) + len(results) == 1

    print_once = cache(print_message)

    def print_result(result: JobResult) -> None:
        for message in result.shared_messages:
            print_once(message)
        input_path = result.job.input_path
        for message in result.messages:
            for path in (input_path, result.job.output_path):
                message = message.replace(str(path.absolute()), str(path))
            is_only_failure = is_single_image and result.status == "failed"
            if not is_only_failure and not message.startswith(str(input_path)):
                message = f"{input_path}: {message}"
            for temporary_name, display_name in paths.display_names.items():
                message = message.replace(temporary_name, display_name)
            print_message(message)

    for result in results:
        print_result(result)
    title = f"{len(plan.jobs):,} photos"
    try:
        with nullcontext(None) if is_single_image else show_progress(title) as update_progress:
            for finished_count, result in enumerate(job_results, 1):
                results.append(result)
                print_result(result)
                if update_progress:
                    update_progress(finished_count / len(plan.jobs))
    finally:
        if report_path:
            write_report(report_path, plan, results)
    counts = Counter(result.status for result in results)
    if counts["skipped"] or any(path.is_dir() for path in paths.input_paths):
        print_message(
            f"{counts['done']:,} coloured, {counts['skipped']:,} already finished, "
            f"{counts['failed']:,} failed, {len(plan.ignored_paths):,} other files ignored"
        )
    if counts["failed"]:
        sys.exit(1)
