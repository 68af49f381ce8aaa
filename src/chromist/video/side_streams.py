"""The audio, subtitles and attachments that pass from the input to the output."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av

SIDE_STREAM_TYPES = "audio", "subtitle", "attachment"
# For audio that a container cannot hold as it is: the encoder, and its name in messages.
AUDIO_ENCODERS = {
    "mp4": ("aac", "AAC"),
    "mov": ("pcm_s24le", "24-bit PCM"),
    "matroska": ("flac", "FLAC"),
}
_AAC_BITS_PER_SECOND = 128_000  # for each channel
_DEFAULT_SAMPLE_RATE = 48_000
_MIN_GAP_SECONDS, _MAX_PRIMING_SECONDS = 0.1, 0.06
_PREROLL_PACKET_COUNT = 2  # that a decoder needs before the first audible one
_NAMED_LAYOUTS = {"1 channels": "mono", "2 channels": "stereo"}  # MP4 rejects unnamed ones


class StreamCopier:
    """Copies a stream's packets from `start` to `stop` seconds, shifted so that `start` is 0."""

    def __init__(self, output: Any, stream: Any, start: Fraction, stop: Fraction | None) -> None:
        self._start, self._stop = start, stop
        self._preroll: deque[Any] = deque(maxlen=_PREROLL_PACKET_COUNT * (stream.type == "audio"))
        self._stream = output.add_stream_from_template(stream, opaque=True)
        self._stream.time_base, self._stream.disposition = stream.time_base, stream.disposition
        self._stream.metadata.update(stream.metadata)
        if stream.type == "audio":
            codec, copied_codec = stream.codec_context, self._stream.codec_context
            if codec.layout.name in _NAMED_LAYOUTS:
                copied_codec.layout = _NAMED_LAYOUTS[codec.layout.name]
            # The padding counts samples from the first packet, so dropping packets invalidates it.
            if start or codec.initial_padding > _MAX_PRIMING_SECONDS * codec.rate:
                copied_codec.initial_padding = 0

    def convert_packet(self, packet: Any) -> Iterator[Any]:
        """Yield the output packets for one input packet. An empty one ends the stream."""
        if not packet.size:
            return
        time_base = Fraction(packet.time_base.numerator, packet.time_base.denominator)
        seconds = self._start if packet.pts is None else packet.pts * time_base
        if self._stop is not None and seconds >= self._stop:
            return
        offset = round(self._start / time_base)
        packet.pts = None if packet.pts is None else packet.pts - offset
        packet.dts = None if packet.dts is None else packet.dts - offset
        packet.stream = self._stream
        # An MP4 edit list hides packets by marking them, and no other container keeps the mark.
        if packet.is_discard or (packet.pts or 0) < -(packet.duration or 0):
            self._preroll.append(packet)
            return
        while self._preroll:
            yield self._preroll.popleft()
        yield packet


class AudioTranscoder:
    """Like `StreamCopier`, but decodes the audio and encodes it with `encoder_name`."""

    def __init__(
        self, output: Any, stream: Any, start: Fraction, stop: Fraction | None, encoder_name: str
    ) -> None:
        decoder, self._start, self._stop = stream.codec_context, start, stop
        rates = av.Codec(encoder_name, "w").audio_rates
        rate = decoder.rate if not rates or decoder.rate in rates else _DEFAULT_SAMPLE_RATE
        layout = decoder.layout.name
        if layout.endswith("channels"):
            layout = f"{decoder.layout.nb_channels}c"  # the default layout for that count
        self._stream = output.add_stream(encoder_name, rate, layout=layout)
        self._stream.disposition = stream.disposition
        self._stream.metadata.update(stream.metadata)
        if encoder_name == "aac":
            self._stream.codec_context.bit_rate = _AAC_BITS_PER_SECOND * decoder.layout.nb_channels
        elif decoder.format.bits > 16:
            self._stream.codec_context.format = "s32"
        self._next_seconds: Fraction | None = None

    def convert_packet(self, packet: Any) -> Iterator[Any]:
        for frame in packet.decode():
            seconds = self._next_seconds or Fraction(0)
            if frame.time is not None:
                # Containers round timestamps, so only a real gap overrides the sample count.
                stated = Fraction(frame.time)
                if self._next_seconds is None or stated - seconds > _MIN_GAP_SECONDS:
                    seconds = stated
            self._next_seconds = seconds + Fraction(frame.samples, frame.sample_rate)
            if self._next_seconds > self._start and (self._stop is None or seconds < self._stop):
                frame.time_base = Fraction(1, frame.sample_rate)
                frame.pts = round((seconds - self._start) * frame.sample_rate)
                yield from self._stream.encode(frame)
        if not packet.size:
            yield from self._stream.encode(None)
