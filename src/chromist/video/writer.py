"""Muxing encoded chunks with the input's timestamps, audio, subtitles, chapters and tags."""

import heapq
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import IO, Any

import av

from chromist.errors import ChromistError
from chromist.image_io.metadata.xmp import COLORIZED_NOTE
from chromist.utils.filesystem import open_atomic
from chromist.video.container import open_container
from chromist.video.encoder import VideoEncoder
from chromist.video.image_sequence import ImageSequenceReader
from chromist.video.reader import VideoReader
from chromist.video.side_streams import (
    AUDIO_ENCODERS,
    SIDE_STREAM_TYPES,
    AudioTranscoder,
    StreamCopier,
)

CONTAINER_FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_TRIAL_PACKET_COUNT = 8

# For each side stream to keep, by index: None to copy it, or the name of an audio encoder.
_StreamPlan = dict[int, str | None]


class VideoWriter:
    """Writes `path`. Trial runs into memory decide at once what its container can hold.

    Attributes:
        warnings: The streams that are converted or left out.

    Raises:
        ChromistError: The container cannot hold the codec, or a stream that another could hold.
    """

    def __init__(
        self, path: Path, encoder: VideoEncoder, source: VideoReader | ImageSequenceReader
    ) -> None:
        self._path, self._encoder, self._source = path, encoder, source
        self._format = CONTAINER_FORMATS[path.suffix.lower()]
        self._stream_plan: _StreamPlan = {}
        self.warnings: list[str] = []
        if not self._can_mux(self._format, {}):
            raise self._build_container_error(encoder.codec_name, self._find_suffixes({}))
        if isinstance(source, VideoReader):
            with open_container(source.path) as container:
                for stream in container.streams:
                    if stream.type in SIDE_STREAM_TYPES:
                        self._plan_stream(stream)

    def concatenate_chunks(self, chunk_paths: Sequence[Path], indices: range) -> None:
        """Write the output atomically, from chunks that hold the input's frames `indices`."""
        with open_atomic(self._path) as file, ExitStack() as stack:
            output, video_stream, start, side_packets = self._open_output(
                stack, file, self._format, self._stream_plan, indices
            )
            video_packets = self._iter_video_packets(chunk_paths, video_stream, indices, start)
            try:
                for packet in heapq.merge(video_packets, side_packets, key=_get_seconds):
                    output.mux(packet)
                output.close()
            except (OSError, av.FFmpegError) as error:
                raise ChromistError(f"{self._path}: cannot be written: {error.strerror}") from error

    def _plan_stream(self, stream: Any) -> None:
        codec_name = f" ({stream.codec_context.name})" if stream.codec_context else ""
        name = f"{stream.type} stream {stream.index}{codec_name}"
        encoder_name, encoder_title = AUDIO_ENCODERS[self._format]
        if self._can_mux(self._format, {stream.index: None}):
            self._stream_plan[stream.index] = None
        elif stream.type == "audio" and self._can_mux(self._format, {stream.index: encoder_name}):
            self._stream_plan[stream.index] = encoder_name
            self.warnings.append(
                f"{self._path}: cannot hold {name} as it is, so it is converted to {encoder_title}"
            )
        elif suffixes := self._find_suffixes({stream.index: None}):
            raise self._build_container_error(f"its {name}", suffixes)
        else:
            self.warnings.append(f"{self._path}: no container can hold {name}, so it is left out")

    def _find_suffixes(self, stream_plan: _StreamPlan) -> list[str]:
        suffixes = ".mkv", ".mov", ".mp4"
        return [s for s in suffixes if self._can_mux(CONTAINER_FORMATS[s], stream_plan)]

    def _build_container_error(self, content: str, suffixes: list[str]) -> ChromistError:
        advice = f"use {' or '.join(suffixes)}" if suffixes else "write a directory of frames"
        return ChromistError(f"{self._path}: this container cannot hold {content}; {advice}")

    def _can_mux(self, format_name: str, stream_plan: _StreamPlan) -> bool:
        with ExitStack() as stack:
            try:
                output, _, _, packets = self._open_output(
                    stack, io.BytesIO(), format_name, stream_plan, None
                )
                for packet in islice(packets, _TRIAL_PACKET_COUNT):
                    output.mux(packet)
                output.close()
            except (ValueError, AttributeError, av.FFmpegError):  # AttributeError: no decoder
                return False
        return True

    def _open_output(
        self,
        stack: ExitStack,
        file: IO[bytes],
        format_name: str,
        stream_plan: _StreamPlan,
        indices: range | None,
    ) -> tuple[Any, Any, Fraction, Iterator[Any]]:
        """Write the header.

        Returns:
            The container, its video stream, the input's time in seconds that becomes 0, and the
            packets of the side streams.
        """
        source, original, tags = self._source, None, {}
        if isinstance(source, VideoReader):
            original = stack.enter_context(open_container(source.path))
            tags = dict(original.metadata)
        start, stop = self._get_time_range(original if stream_plan else None, indices)
        has_custom_tags = format_name != "matroska" and any("." in name for name in tags)
        options = {"movflags": "use_metadata_tags"} if has_custom_tags else {}
        output = stack.enter_context(av.open(file, "w", format_name, container_options=options))
        output.metadata.update(_add_colorized_note(tags))
        video_stream = self._encoder.add_stream(output)
        video_stream.time_base = source.time_base
        converters: dict[int, StreamCopier | AudioTranscoder] = {}
        if original and isinstance(source, VideoReader):
            video_stream.metadata.update(original.streams[source.stream_index].metadata)
            output.set_chapters(_shift_chapters(original.chapters(), start, stop))
            for index, encoder_name in stream_plan.items():
                arguments = output, original.streams[index], start, stop
                converters[index] = (
                    AudioTranscoder(*arguments, encoder_name)
                    if encoder_name
                    else StreamCopier(*arguments)
                )
        output.start_encoding()
        side_packets = (
            output_packet
            for packet in (original.demux() if original and converters else ())
            if packet.stream.index in converters
            for output_packet in converters[packet.stream.index].convert_packet(packet)
        )
        return output, video_stream, start, side_packets

    def _get_time_range(
        self, original: Any, indices: range | None
    ) -> tuple[Fraction, Fraction | None]:
        """Return the input's seconds to keep. Audio may begin before and end after all frames."""
        start = Fraction(max(original.start_time or 0, 0) if original else 0, av.time_base)
        if indices is None:
            return start, None
        timestamps, time_base = self._source.timestamps, self._source.time_base
        first_frame_time = timestamps[indices.start] * time_base
        is_to_end = indices.stop == len(timestamps) - 1
        return (
            min(start, first_frame_time) if original and not indices.start else first_frame_time,
            None if is_to_end else timestamps[indices.stop] * time_base,
        )

    def _iter_video_packets(
        self, chunk_paths: Sequence[Path], stream: Any, indices: range, start: Fraction
    ) -> Iterator[Any]:
        """Yield the chunks' packets with the input's timestamps, less `start` seconds."""
        source, packet_count = self._source, 0
        timestamps = source.timestamps[indices.start : indices.stop + 1]
        offset, first_duration = round(start / source.time_base), timestamps[1] - timestamps[0]
        for path in chunk_paths:
            with open_container(path) as chunk:
                first_index, first_pts = packet_count, None
                for packet in filter(lambda packet: packet.size, chunk.demux()):
                    first_pts = packet.pts if first_pts is None else first_pts
                    seconds = (packet.pts - first_pts) * float(packet.time_base)
                    index = first_index + round(seconds * source.frame_rate)
                    decode_index = packet_count - self._encoder.codec.decode_delay
                    decode_time = timestamps[max(decode_index, 0)] - offset
                    packet.stream, packet.time_base = stream, source.time_base
                    packet.pts = timestamps[index] - offset
                    packet.dts = decode_time + min(decode_index, 0) * first_duration
                    packet.duration = timestamps[index + 1] - timestamps[index]
                    packet_count += 1
                    yield packet


def _add_colorized_note(tags: dict[str, str]) -> dict[str, str]:
    """Append the note to the comment, which is the tag that every container stores."""
    name = next((name for name in tags if name.lower() == "comment"), "comment")
    comment = tags.get(name, "")
    return (
        tags if COLORIZED_NOTE in comment else tags | {name: f"{comment}\n{COLORIZED_NOTE}".strip()}
    )


def _shift_chapters(chapters: list[Any], start: Fraction, stop: Fraction | None) -> list[Any]:
    """Clip chapters to the seconds from `start` to `stop`, and shift them so that `start` is 0."""
    shifted = []
    for chapter in chapters:
        time_base = Fraction(chapter["time_base"].numerator, chapter["time_base"].denominator)
        offset = round(start / time_base)
        end = chapter["end"] if stop is None else min(chapter["end"], round(stop / time_base))
        if end >= (clipped_start := max(chapter["start"], offset)):
            shifted.append(chapter | {"start": clipped_start - offset, "end": end - offset})
    return shifted


def _get_seconds(packet: Any) -> float:
    return float(packet.time_base) * int(packet.dts or packet.pts or 0)
