"""What reading and writing a video file preserves."""

from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import compute_gray_levels
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from video_clips import (
    colorize_all,
    export_clip,
    make_pan,
    read_frame_times,
    read_frames,
    read_packets,
    to_grays,
    write_video,
)

from chromist import ChromistError
from chromist.image_io.metadata.xmp import COLORIZED_NOTE
from chromist.video.clip import VideoClip
from chromist.video.reader import repair_timestamps

TRUTH = make_pan("astronaut", 14)
GRAYS, KEYS = to_grays(TRUTH), {0: TRUTH[0]}


@pytest.mark.parametrize("steps", [[1001] * 13, [1001, 500, 4000, 1001, 77, 2002] * 2 + [900]])
@pytest.mark.parametrize(("codec_name", "name"), [("h264", "out.mp4"), ("prores", "out.mov")])
def test_audio_packets_and_timestamps_are_preserved(tmp_path, steps, codec_name, name):
    timestamps = [0, *accumulate(steps)]
    source = write_video(tmp_path / "in.mp4", GRAYS, timestamps=timestamps, audio_encoder="aac")
    output = export_clip(source, tmp_path / name, KEYS, codec_name=codec_name)
    assert read_packets(output, "audio") == read_packets(source, "audio")
    assert read_frame_times(output) == read_frame_times(source)
    assert np.abs(read_frames(output) - TRUTH).mean() < 6


def test_avi_with_reordered_frames_keeps_its_frame_rate(tmp_path):
    step = Fraction(1001, 30000)
    source = write_video(tmp_path / "in.avi", GRAYS, timestamps=range(14), time_base=step)
    assert set(np.diff(read_frame_times(export_clip(source, tmp_path / "out.mov", KEYS)))) == {step}


def test_matroska_keeps_audio_and_subtitles(tmp_path):
    source = write_video(tmp_path / "in.mkv", GRAYS, audio_encoder="aac", has_subtitles=True)
    output = export_clip(source, tmp_path / "out.mkv", KEYS, codec_name="ffv1")
    for stream_type in ("audio", "subtitles"):
        assert read_packets(output, stream_type) == read_packets(source, stream_type)
    assert read_frame_times(output) == read_frame_times(source)
    with av.open(output) as container:
        assert container.streams.subtitles[0].language == "fra"


def test_rejected_subtitles_name_the_container_that_holds_them(tmp_path):
    source = write_video(tmp_path / "in.mkv", GRAYS, has_subtitles=True)
    with pytest.raises(ChromistError, match=r"cannot hold its subtitle.*; use \.mkv$"):
        export_clip(source, tmp_path / "out.mp4")


@pytest.mark.parametrize("settings", [{}, {"color_range": 2}, {"pix_fmt": "yuv420p10le"}])
def test_range_and_matrix_are_converted(tmp_path, settings):
    source = write_video(tmp_path / "in.mp4", GRAYS[:1], **settings)
    [frame] = read_frames(export_clip(source, tmp_path / "out.mkv", KEYS, codec_name="ffv1"))
    assert abs((compute_gray_levels(frame / 255) - GRAYS[0]).mean()) < 0.6
    assert np.abs(frame - colorize_all(GRAYS[:1], KEYS)[0]).mean() < 1.3


@pytest.mark.parametrize(
    ("turn_count", "codec_name", "name"),
    [(1, "h264", "a.mp4"), (2, "ffv1", "a.mkv"), (3, "prores", "a.mov")],
)
def test_rotated_anamorphic_clip_is_auto_oriented(tmp_path, turn_count, codec_name, name):
    stored = [np.ascontiguousarray(np.rot90(frame, -turn_count)) for frame in GRAYS[:1]]
    source = write_video(
        tmp_path / "in.mp4", stored, rotation=90 * turn_count, sample_aspect_ratio=Fraction(4, 3)
    )
    output = export_clip(source, tmp_path / name, KEYS, codec_name=codec_name)
    assert np.abs(read_frames(output)[0] - TRUTH[0]).mean() < 5
    with av.open(output) as container:
        assert next(container.decode(video=0)).rotation == 0
        assert str(container.streams.video[0].sample_aspect_ratio) == ("4/3", "3/4")[turn_count % 2]


def test_transport_stream_offset_is_removed(tmp_path):
    source = write_video(tmp_path / "in.ts", GRAYS, audio_encoder="aac", start_seconds=3600)
    output = export_clip(source, tmp_path / "out.mp4", KEYS)
    video_start, audio_start = read_frame_times(output)[0], read_packets(output, "audio")[0][0]
    assert audio_start == 0
    assert video_start == pytest.approx(1024 / 48000, abs=1e-4)  # AAC's priming, as in the input


def test_audio_hidden_by_an_edit_list_is_not_copied(tmp_path):
    source = write_video(tmp_path / "in.mp4", GRAYS * 3, audio_encoder="aac", start_seconds=-1)
    with av.open(export_clip(source, tmp_path / "out.mkv", KEYS)) as container:
        assert container.duration / 1e6 == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv"])
@pytest.mark.parametrize(("source_name", "encoder"), [("in.asf", "wmav2"), ("in.vob", "pcm_dvd")])
def test_unsupported_audio_is_converted_with_a_warning(tmp_path, source_name, encoder, name):
    source = write_video(tmp_path / source_name, GRAYS[:5], encoder="mpeg4", audio_encoder=encoder)
    warnings = []
    with av.open(export_clip(source, tmp_path / name, KEYS, warnings=warnings)) as container:
        samples = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])
        is_copied = container.streams.audio[0].codec_context.name == encoder
    assert samples.size == pytest.approx(8000, abs=3000)
    assert samples.std() > 0.1
    assert is_copied or "is converted to" in warnings[0]


def test_empty_theora_packets_repeat_the_frame():
    """The fixture is one second of gray at 25 frames a second, encoded by libtheora."""
    path = Path(__file__).parents[1] / "fixtures" / "repeated-frames.ogv"
    assert len(read_packets(path, "video")) < 25
    with VideoClip(path) as clip:
        assert (clip.frame_count, clip.get_frame_time(25)) == (25, 1)


def test_silent_video_starts_at_zero(tmp_path):
    timing = {"timestamps": range(2), "time_base": Fraction(1001, 30000), "max_b_frames": 1}
    source = write_video(tmp_path / "in.m2v", GRAYS[:2], encoder="mpeg2video", **timing)
    assert read_frame_times(export_clip(source, tmp_path / "out.mp4", KEYS))[0] == 0


def test_elementary_stream_is_not_called_incomplete(tmp_path):
    rate = Fraction(1001, 30000)
    settings = {
        "time_base": rate,
        "bit_rate": 20000,
        "max_bit_rate": 20000,
        "rc_buffer_size": 10**6,
    }
    source = write_video(
        tmp_path / "in.m1v", GRAYS, encoder="mpeg1video", timestamps=range(14), **settings
    )
    with av.open(source) as container:
        assert container.duration > 1e6  # FFmpeg's estimate from the bit rate
    with VideoClip(source) as clip:
        assert clip.frame_count == 14


@pytest.mark.parametrize("field_order", [2, 3])
@pytest.mark.parametrize(
    ("codec_name", "name", "height"),
    [
        ("h264", "a.mp4", 128),
        ("h264", "a.mp4", 126),
        ("prores", "a.mov", 126),
        ("ffv1", "a.mkv", 126),
    ],
)
def test_field_order_is_preserved(tmp_path, field_order, codec_name, name, height):
    frames = [gray[:height] for gray in GRAYS[:1]]
    source = write_video(
        tmp_path / "in.mov", frames, encoder="rawvideo", pix_fmt="uyvy422", field_order=field_order
    )
    with av.open(
        export_clip(source, tmp_path / name, {0: TRUTH[0]}, codec_name=codec_name)
    ) as container:
        codec = container.streams.video[0].codec_context
        assert next(container.decode(video=0)).interlaced_frame
        assert codec.field_order in (field_order, field_order + 2)


@pytest.mark.parametrize(("transfer", "gamma"), [(8, 1), (5, 2.8)])
def test_transfer_function_is_preserved(tmp_path, transfer, gamma):
    stored = np.full((64, 64), 100, np.uint8)
    expected = 255 * (1.055 * (100 / 255) ** (gamma / 2.4) - 0.055)
    source = write_video(
        tmp_path / "in.mkv",
        [stored],
        encoder="ffv1",
        pix_fmt="gray",
        color_trc=transfer,
        color_range=2,
    )
    with VideoClip(source) as clip:
        assert clip.read_frame(0) / 257 == pytest.approx(expected, abs=1.5)
    output = export_clip(source, tmp_path / "out.mp4", {0: np.dstack([stored] * 3)})
    with av.open(output) as container:
        assert container.streams.video[0].codec_context.color_trc == transfer
    assert np.abs(read_frames(output)[0, ..., 1] - stored).mean() < 3


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv"])
def test_comment_gains_the_colorized_note(tmp_path, name):
    source = write_video(tmp_path / "in.mp4", GRAYS[:1], tags={"comment": "Reel 4", "title": "Sea"})
    with av.open(export_clip(source, tmp_path / name, KEYS)) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
    assert (tags["title"], tags["comment"]) == ("Sea", f"Reel 4\n{COLORIZED_NOTE}")


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.h264"])
def test_random_access_matches_sequential_decoding(tmp_path, name):
    source = write_video(tmp_path / name, to_grays(make_pan("coffee", 120, 1)), gop_size=12)
    with VideoClip(source) as clip:
        expected = [image.read_region(clip.box) for image in clip.source.iter_frames(0)]
        for index in (119, 84, 71, 37, 12, 0):
            np.testing.assert_array_equal(clip.read_frame(index), expected[index])


def write_stills(directory, suffix, encoder, frame):
    directory.mkdir()
    codec = av.CodecContext.create(encoder, "w")
    codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name
    [packet] = codec.encode(frame)
    for number in range(2):
        (directory / f"{number}{suffix}").write_bytes(bytes(packet))
    return directory


def test_dpx_sequence_is_read(tmp_path):
    frame = av.VideoFrame.from_ndarray(TRUTH[0].astype(np.uint16) * 257, "rgb48le")
    frame = frame.reformat(format="gbrp10le")
    with VideoClip(write_stills(tmp_path / "in", ".dpx", "dpx", frame)) as clip:
        assert np.abs(clip.read_frame(1) / 257 - TRUTH[0]).max() < 1


def test_openexr_sequence_is_converted_from_linear_light(tmp_path):
    frame = av.VideoFrame.from_ndarray(
        np.full((32, 32, 3), [0.18, 0.5, 3], np.float32), "gbrpf32le"
    )
    with VideoClip(write_stills(tmp_path / "in", ".exr", "exr", frame)) as clip:
        assert clip.read_frame(1)[0, 0] / 257 == pytest.approx([118, 188, 255], abs=1)


@pytest.mark.parametrize(
    ("numbers", "scale", "expected"),
    [
        ([1, 2, 8], 257, ["missing: 5, first between 2 and 8"]),
        ([1, 2], 64, ["dark"]),
        ([2, 4, 6], 257, []),
    ],
)
def test_frame_directory_warnings(tmp_path, numbers, scale, expected):
    for number in numbers:
        Image.fromarray(GRAYS[0].astype(np.uint16) * scale).save(tmp_path / f"f{number}.tif")
    warnings = []
    VideoClip(tmp_path, on_warning=warnings.append).close()
    assert len(warnings) == len(expected)
    assert all(word in warning for word, warning in zip(expected, warnings, strict=True))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.none() | st.integers(-50, 50), min_size=1))
def test_repaired_timestamps_increase_strictly(raw_timestamps):
    timestamps = repair_timestamps(raw_timestamps, 3)
    assert len(timestamps) == len(raw_timestamps)
    assert (np.diff(timestamps) > 0).all()
