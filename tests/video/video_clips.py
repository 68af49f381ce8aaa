"""Small generated clips with their true colours, and helpers to write and read video files."""

from fractions import Fraction

import av
import cv2
import numpy as np
from skimage import data

from chromist import colorize_frames
from chromist.color.conversion import rgb_to_gray
from chromist.video.clip import VideoClip, ignore_progress
from chromist.video.config import VideoConfig
from chromist.video.frame_sequence import FrameSequence
from chromist.video.frame_source import ImageListSource
from chromist.video.job import ExportOptions, export_video
from chromist.video.project import VideoProject

NTSC_RATE = Fraction(30000, 1001)


def make_pan(name, frame_count, step_px=2, first_index=0):
    """Return 160x128 frames that pan across one of scikit-image's photos."""
    rgb = cv2.resize(getattr(data, name)(), (300, 200), interpolation=cv2.INTER_AREA)
    lefts = (step_px * index for index in range(first_index, first_index + frame_count))
    return [rgb[20:148, left : left + 160].copy() for left in lefts]


def to_grays(frames):
    return [rgb_to_gray(frame) for frame in frames]


def swap_red_and_blue(rgb):
    """Return colours that no network would predict."""
    return np.ascontiguousarray(rgb[..., ::-1])


def make_dissolve(first, second, length):
    weights = np.linspace(0, 1, length + 2)[1:-1]
    pairs = zip(weights, first[-length:], second, strict=False)
    mixed = [cv2.addWeighted(a, 1 - weight, b, weight, 0) for weight, a, b in pairs]
    return [*first[:-length], *mixed, *second[length:]]


def add_grain_and_flicker(grays):
    rng = np.random.default_rng(0)
    noisy = (gray * rng.normal(0.9, 0.03) + rng.normal(10, 4, gray.shape) for gray in grays)
    return [np.uint8(frame.clip(0, 255)) for frame in noisy]


def detect_shots(frames):
    return FrameSequence(ImageListSource(frames), VideoConfig()).detect_shots()


def colorize_all(frames, keys=None, engine="kernel", **options):
    return np.array(list(colorize_frames(frames, keys=keys, engine=engine, **options)))


def export_clip(
    input_path, output, keyframes=None, progress=ignore_progress, warnings=None, **options
):
    """Export in chunks of 6 frames. Return `output`, and append to the list `warnings`."""
    project = VideoProject(keyframes=keyframes or {}, engine="kernel")
    with VideoClip(input_path, on_warning=([] if warnings is None else warnings).append) as clip:
        export_video(clip, project, str(output), ExportOptions(chunk_length=6, **options), progress)
    return output


def write_video(
    path,
    frames,
    *,
    encoder="libx264",
    timestamps=None,
    audio_encoder=None,
    start_seconds=0,
    has_subtitles=False,
    rotation=0,
    tags=None,
    **codec_settings,
):
    """`timestamps` count 1/30000 s unless `time_base` is given. The default rate is NTSC's."""
    settings = {"pix_fmt": "yuv420p", "time_base": Fraction(1, 30000), "color_range": 1}
    settings |= codec_settings
    with av.open(path, "w") as output:
        output.metadata.update(tags or {})
        video = output.add_stream(encoder, NTSC_RATE, {"crf": "4"} if encoder == "libx264" else {})
        video.codec_context.height, video.codec_context.width = frames[0].shape[:2]
        for name, value in settings.items():
            setattr(video.codec_context, name, value)
        if rotation:
            video.set_display_rotation(rotation)
        if audio_encoder:
            audio = output.add_stream(audio_encoder, 48000, layout="mono")
            audio.codec_context.bit_rate = 96000
        if has_subtitles:
            _add_subtitles(output, path.with_suffix(".srt"))
        for index, samples in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.atleast_3d(samples) * np.ones(3, np.uint8))
            frame = frame.reformat(
                format=settings["pix_fmt"], dst_color_range=settings["color_range"]
            )
            frame.pts = timestamps[index] if timestamps else 1001 * index + 30000 * start_seconds
            frame.pts, frame.time_base = int(frame.pts), settings["time_base"]
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
        if audio_encoder:
            wave = np.sin(np.arange(1600 * len(frames), dtype=np.float32)[None] / 20) / 2
            frame = av.AudioFrame.from_ndarray(wave, "fltp", "mono")
            frame.sample_rate, frame.time_base = 48000, Fraction(1, 48000)
            frame.pts = int(48000 * start_seconds)
            output.mux(audio.encode(frame) + audio.encode(None))
    return path


def _add_subtitles(output, path):
    path.write_text("1\n00:00:00,100 --> 00:00:00,400\nCafé\n", encoding="utf-8")
    with av.open(path) as subtitles:
        stream = output.add_stream_from_template(subtitles.streams[0])
        stream.metadata["language"] = "fra"
        for packet in filter(lambda packet: packet.size, subtitles.demux()):
            packet.stream = stream
            output.mux(packet)


def read_packets(path, stream_type):
    """Return the time in seconds and the bytes of each packet."""
    with av.open(path) as container:
        packets = filter(lambda packet: packet.size, container.demux(**{stream_type: 0}))
        return [(packet.pts * Fraction(str(packet.time_base)), bytes(packet)) for packet in packets]


def read_frame_times(path):
    return sorted(seconds for seconds, _ in read_packets(path, "video"))


def read_frames(path):
    """Return RGB in 0..255, converted by the file's own matrix and range."""
    with av.open(path) as container:
        return np.array([f.to_ndarray(format="rgb48le") / 257 for f in container.decode(video=0)])
