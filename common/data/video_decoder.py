"""Grayscale decoding of video files, streams and cameras, with timestamps and detection of corrupt frames."""

import time
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from av.format import Flags
from av.video.reformatter import VideoReformatter

from common.data.images import MAX_PIXELS
from common.errors import UnreadableError, UserError

STREAM_TIMEOUT_SECONDS = 5  # A stream that sends no data for this long counts as disconnected.
DEFAULT_FPS = 25  # FFmpeg's default, for a source that states no frame rate
# Frames are buffered while FFmpeg probes a stream, so the probe is short. The unit is microseconds.
STREAM_OPTIONS = {"analyzeduration": "500000"}
RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp"}  # UDP loses packets.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS), "err_detect": "crccheck", "flags": "output_corrupt"}
# A header may overstate the duration by the sum of these, without the file counting as truncated.
DURATION_TOLERANCE_FRAMES = 2.5
DURATION_TOLERANCE_SECONDS = 0.05
MAX_MATROSKA_OVERHEAD_BYTES = 1024  # A larger gap between two packets means lost data.

# The seconds since the first frame, and the grayscale pixels: uint8, uint16 for a source of more than 8 bits,
# or None for a corrupt frame.
DecodedFrame = tuple[float, np.ndarray | None]


class VideoDecoder:
    """A PyAV decoder of a video file or a stream URL. `name` identifies the source in error messages."""

    def __init__(self, source: Path | str, name: str) -> None:
        self.container = _open_container(source, name)
        stream = self.container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context:
            raise UnreadableError(f"{name} is not a readable video")
        self.stream = stream
        self.codec = stream.codec_context
        if self.codec.width * self.codec.height > MAX_PIXELS:
            raise UserError(f"{name} has frames over the limit of {MAX_PIXELS // 10**6} megapixels")
        self.codec.options = dict(DECODER_OPTIONS)
        if self.codec.name == "h264":  # The multithreaded H.264 decoder does not report corruption.
            self.codec.thread_count = 1
        self.has_timestamps = not self.container.format.flags & Flags.no_timestamps.value
        self.fps = float((self.has_timestamps and stream.average_rate) or stream.guessed_rate or 0)
        self.frame_interval = 1 / (self.fps or DEFAULT_FPS)
        self.is_live = not (isinstance(source, Path) or self.container.duration)
        # An estimate: a trimmed file counts its hidden frames, and the audio can outlast the video.
        self.frame_count = stream.frames or round((self.container.duration or 0) / av.time_base * self.fps)
        self._missing_seconds = 0.0

    def read_frames(self) -> Iterator[DecodedFrame]:
        """Yield the time and the pixels of each frame, and close the container at the end."""
        convert_to_gray = _GrayConverter(float(self.stream.sample_aspect_ratio or 1))
        clock = _FrameClock(self.frame_interval)
        is_intact = True
        with self.container:
            for frame in self._decode_frames():
                if frame is None:
                    is_intact = False
                    yield max(0, clock.latest_time), None
                else:  # Frames reference earlier ones, so corruption lasts until the next key frame.
                    is_intact = not frame.is_corrupt and (is_intact or frame.key_frame)
                    yield clock(self._get_timestamp(frame)), convert_to_gray(frame) if is_intact else None

    @property
    def missing_frame_count(self) -> int:
        """The estimated number of frames that a truncated file lacks, once `read_frames` has ended."""
        return round(self._missing_seconds / self.frame_interval)

    def _get_timestamp(self, frame: av.VideoFrame) -> float | None:
        """Return the timestamp of `frame` in seconds, or None if it has none."""
        if not self.has_timestamps:
            return time.monotonic() if self.is_live else None
        ticks = frame.dts if self.container.format.name == "avi" else frame.pts  # AVI stores only the DTS.
        return None if ticks is None else float(ticks * (self.stream.time_base or 0))

    def _decode_frames(self) -> Iterator[av.VideoFrame | None]:
        """Yield each decoded frame, and None for lost data. Errors before the first key frame are ignored."""
        has_key_frame = False
        has_started = False
        for packet in self._read_packets():
            has_key_frame = has_key_frame or packet is None or packet.is_keyframe
            try:
                frames = [None] if packet is None else self.codec.decode(packet)
            except av.FFmpegError:
                frames = [None]
            for frame in frames:
                has_started = has_started or (has_key_frame if frame is None else not frame.is_corrupt)
                if has_started:
                    yield frame

    def _read_packets(self) -> Iterator[av.Packet | None]:
        """Yield the video packets, None for lost bytes, and finally an empty packet to flush the decoder."""
        # The time range of the packets of all tracks.
        start_seconds = 0.0
        end_seconds = 0.0
        end_offset = 0  # the byte offset at which the latest packet ends
        skips_corrupt_data = "matroska" in self.container.format.name
        try:
            for packet in self.container.demux():
                if not (packet.size and packet.stream) or packet.stream.type == "data":
                    continue
                if skips_corrupt_data and packet.pos:
                    if end_offset and packet.pos - end_offset > MAX_MATROSKA_OVERHEAD_BYTES:
                        yield None
                    end_offset = max(end_offset, packet.pos) + packet.size
                ticks = packet.dts if packet.pts is None else packet.pts
                if ticks is not None:
                    start_seconds = min(start_seconds, float(ticks * packet.time_base))
                    end_seconds = max(end_seconds, float((ticks + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index == self.stream.index:
                    yield packet
        except av.FFmpegError:
            if not self.is_live:
                yield None
        missing_seconds = self._get_stated_duration() - (end_seconds - start_seconds)
        tolerance_seconds = DURATION_TOLERANCE_FRAMES * self.frame_interval + DURATION_TOLERANCE_SECONDS
        if missing_seconds > tolerance_seconds:
            self._missing_seconds = missing_seconds
        yield av.Packet()

    def _get_stated_duration(self) -> float:
        """Return the duration that the container's header states, in seconds, or 0 if it states none."""
        if not self.has_timestamps or self.container.format.flags & Flags.ts_discont.value:
            return 0  # These formats state no duration, and FFmpeg only estimates one.
        if self.container.format.name == "avi":  # FFmpeg shortens the duration of a truncated AVI file.
            return float(self.stream.frames * (self.stream.time_base or 0))
        return (self.container.duration or 0) / av.time_base


class CameraCapture:
    """A camera, opened by its device index. OpenCV supports each platform's camera API, and PyAV does not."""

    is_live = True
    frame_count = 0
    missing_frame_count = 0

    def __init__(self, device_index: int, name: str) -> None:
        self.capture = cv2.VideoCapture(device_index)
        if not self.capture.isOpened():
            raise UnreadableError(f"{name} cannot be opened")
        self.fps = max(0.0, self.capture.get(cv2.CAP_PROP_FPS))

    def read_frames(self) -> Iterator[DecodedFrame]:
        """Yield the time and the pixels of each frame, and release the camera at the end."""
        clock = _FrameClock(1 / (self.fps or DEFAULT_FPS))
        try:
            while True:
                has_frame, bgr_frame = self.capture.read()
                if not has_frame:
                    break
                timestamp = self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # 0 if the driver gives none
                yield (
                    clock(timestamp if timestamp > 0 else time.monotonic()),
                    cv2.cvtColor(bgr_frame, cv2.COLOR_BGR2GRAY),
                )
        finally:
            self.capture.release()


def _open_container(source: Path | str, name: str) -> av.container.InputContainer:
    try:
        if isinstance(source, Path):  # FFmpeg cannot mistake an absolute path for a URL.
            return av.open(str(source.absolute()))
        options = STREAM_OPTIONS | (RTSP_OPTIONS if source.startswith("rtsp") else {})
        return av.open(source, container_options=options, timeout=STREAM_TIMEOUT_SECONDS)
    except av.FFmpegError:  # Its message may contain the stream's password.
        reason = "is not a readable video" if isinstance(source, Path) else "cannot be opened"
        raise UnreadableError(f"{name} {reason}") from None


class _FrameClock:
    """A monotonic clock of seconds since the first frame.

    It advances by `frame_interval` where a timestamp is missing or goes backward.
    """

    def __init__(self, frame_interval: float) -> None:
        self.frame_interval = frame_interval
        self.latest_time = -frame_interval
        self.start_timestamp: float | None = None

    def __call__(self, timestamp: float | None) -> float:
        if timestamp is None:
            self.latest_time += self.frame_interval
        elif self.start_timestamp is None or timestamp - self.start_timestamp < self.latest_time:
            self.latest_time += self.frame_interval
            self.start_timestamp = timestamp - self.latest_time
        else:
            self.latest_time = timestamp - self.start_timestamp
        return self.latest_time


class _GrayConverter:
    """A converter of frames to grayscale as a player shows them: upright, with square pixels, at one size."""

    def __init__(self, pixel_aspect: float) -> None:
        self.pixel_aspect = pixel_aspect
        self.reformatter = VideoReformatter()
        self.size = (0, 0)
        self.format = ""
        self.quarter_turns = 0

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        if not self.format:
            self.size = max(1, round(frame.width * np.clip(self.pixel_aspect, 0.25, 4))), frame.height
            self.format = "gray16le" if frame.format.components[0].bits > 8 else "gray"
            self.quarter_turns = round(frame.rotation / 90)
        pixels: np.ndarray = self.reformatter.reformat(frame, format=self.format).to_ndarray()
        if frame.interlaced_frame:  # Keep one field, because the two were captured at different times.
            pixels = pixels[::2]
        if pixels.shape[::-1] != self.size:
            pixels = cv2.resize(pixels, self.size)
        return np.ascontiguousarray(np.rot90(pixels, self.quarter_turns))
