"""Exporting a video, so that an interrupted run resumes and concurrent runs cannot mix."""

import copy
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import count, dropwhile
from pathlib import Path

from chromist.errors import ChromistError
from chromist.guides.guides import Guides
from chromist.guides.io.image_paths import ImageResolver
from chromist.models.archive import find_model
from chromist.utils.executors import WorkerDied, get_worker_count, map_in_processes, map_on_cluster
from chromist.utils.filesystem import (
    check_outputs_differ_from_inputs,
    check_writable,
    is_directory_argument,
    lock_output,
)
from chromist.utils.fingerprint import compute_fingerprint
from chromist.utils.output_policy import Provenance, check_replaceable, is_up_to_date
from chromist.video.array_store import ArrayStore
from chromist.video.clip import ProgressCallback, VideoClip, ignore_progress
from chromist.video.encoder import CODECS, VideoEncoder
from chromist.video.features import VideoNetworks
from chromist.video.image_sequence import ImageSequenceReader
from chromist.video.keyframes import validate_keyframes
from chromist.video.memory import load_references
from chromist.video.project import VideoProject
from chromist.video.tasks import (
    ChunkSink,
    ExportTask,
    FrameSink,
    get_frame_path,
    run_task,
    split_frames,
)
from chromist.video.writer import CONTAINER_FORMATS, VideoWriter

_MIN_FRAMES_PER_WORKER = 240  # fewer do not repay starting a process


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """How a video is written.

    Attributes:
        codec_name: One of `CODECS`.
        frame_slice: The frames to write.
        worker_count: The number of processes. By default, long videos use one per CPU.
        scheduler_address: A Dask scheduler, whose workers see the same paths.
        chunk_length: The frames in each file that survives an interruption.
    """

    codec_name: str = "h264"
    frame_slice: slice | None = None
    worker_count: int | None = None
    scheduler_address: str | None = None
    chunk_length: int = 120


def export_video(
    clip: VideoClip,
    project: VideoProject,
    output: str,
    options: ExportOptions | None = None,
    progress: ProgressCallback = ignore_progress,
) -> range:
    """Colorize `clip` into `output`: a video file, or a directory for numbered PNG frames.

    Returns:
        The indices of the frames that the output holds.

    Raises:
        ChromistError: An argument is invalid, the output belongs to another input or another
            run, or it cannot be written.
    """
    options, output_path = options or ExportOptions(), Path(output)
    is_video = is_video_output(output)
    if options.codec_name not in CODECS:
        raise ChromistError(
            f"codec must be one of {', '.join(CODECS)}, not {options.codec_name!r:.60}"
        )
    input_paths = list_input_paths(clip, project)
    check_outputs_differ_from_inputs([output_path], input_paths)
    check_writable(output_path if is_video else get_frame_path(output_path, 0))
    # An unusable engine or reference fails before the whole video is read.
    load_references(project.references, VideoNetworks(project.engine, clip.config))
    settings = json.dumps(project.to_document(ImageResolver(Path(os.devnull))))
    fingerprint = compute_fingerprint(
        (settings, clip.config, is_video and (options.codec_name, clip.source.frame_rate)),
        input_paths,
    )
    with lock_output(output_path), _open_work_directory(output_path, fingerprint) as work_directory:
        sink: ChunkSink | FrameSink
        if is_video:
            sink = ChunkSink(work_directory, _create_encoder(clip, options.codec_name))
            writer = VideoWriter(output_path, sink.encoder, clip.source)
            for warning in writer.warnings:
                clip.on_warning(warning)
        else:
            sink = _create_frame_sink(clip, output_path, fingerprint, input_paths)
        shots = clip.detect_shots(progress)
        indices = _resolve_frame_slice(clip, options.frame_slice or slice(None))
        chunk_groups = split_frames(shots, indices, options.chunk_length)
        tasks = _plan_tasks(clip, project, sink, chunk_groups, work_directory, progress)
        _run_tasks(tasks, options, clip, progress)
        if isinstance(sink, ChunkSink):
            chunk_paths = [sink.get_path(chunk) for chunks in chunk_groups for chunk in chunks]
            writer.concatenate_chunks(chunk_paths, indices)
    return indices


def is_video_output(output: str) -> bool:
    """Return whether `output` names a video file, and not a directory of frames.

    Raises:
        ChromistError: `output` is a file name without the suffix of a supported container.
    """
    path = Path(output)
    if is_directory_argument(output) and not path.is_file():
        return False
    if path.suffix.lower() not in CONTAINER_FORMATS and (path.suffix or path.is_file()):
        raise ChromistError(
            f"{output}: must end in one of {', '.join(CONTAINER_FORMATS)}, or be a directory"
        )
    return bool(path.suffix)


def list_input_paths(clip: VideoClip, project: VideoProject) -> list[Path]:
    """Return every file that an export reads. Raises GuideError if a keyframe is invalid."""
    first_frame, pixel_aspect = clip.frames.read_image(0), float(clip.source.pixel_aspect)
    sources = validate_keyframes(project.keyframes, first_frame, pixel_aspect)
    images = [*(project.keyframes[index] for index in sources), *project.references]
    paths = [clip.path, *(Path(image) for image in images if isinstance(image, str | os.PathLike))]
    paths += [p for s in sources.values() if isinstance(s, Guides) for p in s.get_linked_paths()]
    if isinstance(clip.source, ImageSequenceReader):
        paths += clip.source.frame_paths
    if project.engine and Path(project.engine).exists():
        paths.append(find_model(project.engine))
    return paths


def _resolve_frame_slice(clip: VideoClip, frame_slice: slice) -> range:
    """A stop past the end means the end. Raises ChromistError if no frame is selected."""
    stop = clip.frame_count if frame_slice.stop is None else frame_slice.stop
    indices = range(frame_slice.start or 0, stop)
    indices = range(indices.start, min(stop, clip.frame_count)) or indices
    clip.validate_range(indices)
    return indices


@contextmanager
def _open_work_directory(output_path: Path, fingerprint: str) -> Iterator[Path]:
    """Yield the directory for this job's chunks and keyframes, and delete other jobs'.

    It outlives a failure only if it holds a finished chunk.
    """
    output_path = output_path.resolve()
    parent = output_path.with_name(f".{output_path.name}.chromist-parts")
    directory = parent / fingerprint
    if not directory.exists():
        shutil.rmtree(parent, ignore_errors=True)
    try:
        yield directory
    except BaseException:
        if not any(directory.glob("*.chunk")):
            shutil.rmtree(parent, ignore_errors=True)
        raise
    shutil.rmtree(parent, ignore_errors=True)


def _create_encoder(clip: VideoClip, codec_name: str) -> VideoEncoder:
    source = clip.source
    return VideoEncoder(
        codec_name,
        clip.box.shape,
        source.frame_rate,
        source.pixel_aspect,
        source.field_order,
        source.transfer,
    )


def _create_frame_sink(
    clip: VideoClip, directory: Path, fingerprint: str, input_paths: Sequence[Path]
) -> FrameSink:
    """Reject a directory with any frame of another video, even past the end of this one."""
    provenance = Provenance.from_input("video", clip.source.path, fingerprint)
    frame_paths = sorted(path for path in directory.glob("*.png") if path.stem.isdecimal())
    check_outputs_differ_from_inputs(frame_paths, input_paths)
    for path in frame_paths:
        if not is_up_to_date(path, provenance):
            check_replaceable(path, provenance)
    provenance.content_hash  # noqa: B018  (cached here, or each worker would hash the input)
    return FrameSink(directory.absolute(), provenance)


def _plan_tasks(
    clip: VideoClip,
    project: VideoProject,
    sink: ChunkSink | FrameSink,
    chunk_groups: Sequence[Sequence[range]],
    work_directory: Path,
    progress: ProgressCallback,
) -> list[ExportTask]:
    """Compute the anchors of every task that has a chunk left to write."""
    store, source = ArrayStore(work_directory), copy.copy(clip.source)
    if isinstance(sink, ChunkSink):
        source.high_bit_depth = sink.encoder.codec.is_high_bit_depth
    engine_name = project.engine
    if engine_name and Path(engine_name).exists():
        engine_name = str(find_model(engine_name).absolute())
    template = ExportTask((), (), source, sink, store, engine_name, project.strength, clip.config)
    memory, tasks = clip.create_memory(project, store), []
    for number, chunks in enumerate(chunk_groups, 1):
        task = replace(template, chunks=tuple(dropwhile(sink.has_chunk, chunks)))
        if task.chunks:
            tasks.append(replace(task, plans=tuple(memory.iter_plans(task.indices))))
        progress("Matching", number / len(chunk_groups))
    for warning in memory.describe_unused_references():
        clip.on_warning(warning)
    return tasks


def _run_tasks(
    tasks: list[ExportTask], options: ExportOptions, clip: VideoClip, progress: ProgressCallback
) -> None:
    lengths = [len(task.indices) for task in tasks]
    frame_count, counter = sum(lengths), count(1)

    def report_frame() -> None:
        progress("Colouring", next(counter) / frame_count)

    # Workers have one thread each, so they gain nothing if one task holds most of the frames.
    useful_count = frame_count // max([*lengths, _MIN_FRAMES_PER_WORKER])
    worker_count = options.worker_count or get_worker_count(useful_count)
    if options.scheduler_address:
        address = options.scheduler_address
        results = map_on_cluster(run_task, tasks, address, on_warning=clip.on_warning)
    elif min(worker_count, len(tasks)) > 1:
        longest_first = sorted(tasks, key=lambda task: -len(task.indices))
        results = map_in_processes(run_task, longest_first, worker_count)
    else:
        for task in tasks:
            run_task(task, report_frame)
        return
    with closing(results):
        for task, result in results:
            if isinstance(result, WorkerDied):
                raise ChromistError(
                    f"frames {task.indices.start}:{task.indices.stop}: {result.message}; "
                    "run the command again with --workers 1"
                )
            for _ in task.indices:
                report_frame()
