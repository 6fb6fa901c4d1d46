"""Frame sources: a directory of images, a video file, a camera or a stream."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.data import images, video
from common.data.directories import find_files
from common.data.video_decoder import DEFAULT_FPS, CameraCapture, VideoDecoder
from common.errors import UnreadableError, UserError
from common.utils.logging import logger
from common.utils.text import format_count, format_list
from papers.weldpool.data.frames import downscale_frame, get_downscale_factor, is_video
from papers.weldpool.data.read import parse_frame_numbers
from papers.weldpool.monitoring.region import Region

STREAM_LOST = "stream lost"
STREAM_BACK = "stream back"
CUT_OFF = "cut off"
GAP = "gap"


class Frame(NamedTuple):
    """One frame of a source."""

    # Counted from 0, including the dropped frames of a live source.
    number: int
    # Seconds since the first frame.
    time: float | None
    # The image at the working size, or None if it is unreadable.
    pixels: np.ndarray | None
    downscale_factor: int = 1
    # Whether the frame with the previous number directly precedes this one in time.
    is_consecutive: bool = True
    file: str = ""
    error: str = ""
    region: Region | None = None
    # The content of `region`, cropped before downscaling.
    crop: "Frame | None" = None

    @property
    def search_area(self) -> "Frame":
        """The frame that is searched for the pool: the crop if there is one, and otherwise this frame."""
        return self.crop or self

    def with_pixels(self, pixels: np.ndarray, region: Region | None = None) -> "Frame":
        """Return a copy with the downscaled `pixels`, and with their crop to `region`."""
        crop = self.with_pixels(region.crop_frame(pixels)) if region else None
        return self._replace(
            pixels=downscale_frame(pixels),
            downscale_factor=get_downscale_factor(pixels),
            region=region,
            crop=crop,
        )


class SourceEvent(NamedTuple):
    """An interruption or a recovery of the source."""

    kind: str
    note: str


class Source:
    """An iterable of frames and source events."""

    name: str
    is_live = False
    # `fps` and `frame_count` are 0 if unknown.
    fps = 0.0
    frame_count = 0
    region: Region | None = None

    def __iter__(self) -> Iterator[Frame | SourceEvent]:
        raise NotImplementedError


def open_source(text: str, fps: float | None, retry_seconds: float) -> Source:
    """Open `text`, the SOURCE argument: a stream URL, a camera number, a video or a directory."""
    if "://" in text:
        # A password can be in the user info, the path or the query, so the name has only scheme and host.
        host = re.fullmatch(r"(\w+://)(?:[^/?#]*@)?([\w.\[\]:-]+)(?:[/?#][^@]*)?", text)
        return VideoSource(text, host[1] + host[2] if host else "the stream", fps, retry_seconds)
    path = Path(text).expanduser()
    if camera := re.fullmatch(r"/dev/video(\d{1,3})" if path.exists() else r"(\d{1,3})", text):
        return VideoSource(int(camera[1]), f"camera {camera[1]}", fps, retry_seconds)
    if not path.exists() and "@" in text:
        raise UserError("SOURCE is not a file or a directory; a stream URL begins with rtsp:// or http://")
    if path.is_file() and path.suffix.lower() not in images.IMAGE_SUFFIXES:
        return VideoSource(path, text, fps, 0)
    return DirectorySource(path, fps)


def _find_frame_files(path: Path) -> list[Path]:
    files = find_files(
        path, images.IMAGE_SUFFIXES | video.VIDEO_SUFFIXES, f"images ({images.FORMAT_DESCRIPTION})"
    )
    image_paths = [file for file in files if not is_video(file)]
    video_paths = [file for file in files if is_video(file)]
    if not image_paths:
        raise UserError(f"{path} contains only videos; pass one of them as SOURCE, such as {video_paths[0]}")
    if video_paths:
        logger.warning(
            f"Monitoring only the images, and ignoring {format_list(list(map(str, video_paths)), 3)}"
        )
    return image_paths


class DirectorySource(Source):
    """The images below a directory, in natural order."""

    def __init__(self, path: Path, fps: float | None) -> None:
        self.name = str(path)
        self.fps = fps or 0
        self.files = _find_frame_files(path)
        self.frame_count = len(self.files)
        keys_by_path = parse_frame_numbers(self.files)
        self.keys = [keys_by_path[file] for file in self.files]

    def _get_frame_offsets(self) -> list[int]:
        """Return each file's offset from the first, in frame intervals.

        A triggered camera skips numbers, so the numbers in the file names are used if they are clearly a
        frame counter.
        """
        numbers = [number for _, number in self.keys if number is not None]
        increments = Counter(current - previous for previous, current in pairwise(numbers))
        is_single_sequence = (
            len(numbers) == self.frame_count and len({pattern for pattern, _ in self.keys}) == 1
        )
        if is_single_sequence and increments and min(increments) > 0 and increments.most_common(1)[0][0] == 1:
            return [number - numbers[0] for number in numbers]
        return list(range(self.frame_count))

    def __iter__(self) -> Iterator[Frame | SourceEvent]:
        for index, (file, offset) in enumerate(zip(self.files, self._get_frame_offsets(), strict=True)):
            if index and file.parent != self.files[index - 1].parent:
                yield SourceEvent(GAP, f"{file.parent} may be another weld")
            pattern, number = self.keys[index]
            is_consecutive = number is not None and self.keys[index - 1] == (pattern, number - 1)
            frame = Frame(index, offset / self.fps if self.fps else None, None, 1, is_consecutive, str(file))
            try:
                yield frame.with_pixels(images.read_grey(file), self.region)
            except UnreadableError as error:
                yield frame._replace(error=str(error))


class VideoSource(Source):
    """A video file, a camera or a stream. A lost live source is reopened for `retry_seconds`."""

    def __init__(
        self, location: Path | int | str, name: str, fps: float | None, retry_seconds: float
    ) -> None:
        self.location = location
        self.name = name
        self.retry_seconds = retry_seconds
        self.initial_decoder = self._open_decoder()
        self.is_live = self.initial_decoder.is_live
        self.fps = fps or self.initial_decoder.fps
        self.frame_count = self.initial_decoder.frame_count
        self.slowdown_factor = (
            fps / (self.initial_decoder.fps or DEFAULT_FPS) if fps and not self.is_live else 1
        )

    def __iter__(self) -> Iterator[Frame | SourceEvent]:
        decoder: CameraCapture | VideoDecoder | None = self.initial_decoder
        number = 0
        time_offset = 0.0
        seconds = 0.0
        while decoder:
            damaged_count = 0
            for index, (decoder_seconds, pixels) in enumerate(decoder.read_frames()):
                seconds = time_offset + decoder_seconds / self.slowdown_factor
                frame = Frame(number, seconds, None, is_consecutive=index > 0)
                last_arrival_time = time.monotonic()
                if pixels is None:
                    damaged_count += 1
                    yield frame._replace(error="the frame is damaged")
                else:
                    yield frame.with_pixels(pixels, self.region)
                number += 1
            if number == damaged_count:
                raise UserError(f"{self.name} has no readable frame")
            if not self.is_live:
                if lost_count := damaged_count + decoder.missing_frame_count:
                    yield SourceEvent(
                        CUT_OFF, f"about {format_count(lost_count, 'frame')} could not be decoded"
                    )
                return
            yield SourceEvent(STREAM_LOST, f"no more frames from {self.name}")
            decoder = self._reopen_decoder()
            if decoder:
                # The timestamps of a reopened stream restart at 0.
                time_offset = seconds + time.monotonic() - last_arrival_time
                yield SourceEvent(STREAM_BACK, self.name)

    def _open_decoder(self) -> CameraCapture | VideoDecoder:
        if isinstance(self.location, int):
            return CameraCapture(self.location, self.name)
        return VideoDecoder(self.location, self.name)

    def _reopen_decoder(self) -> CameraCapture | VideoDecoder | None:
        """Try to reopen the source for `retry_seconds`, and return None on timeout."""
        deadline = time.monotonic() + self.retry_seconds
        while time.monotonic() < deadline:
            time.sleep(0.25)
            with suppress(UnreadableError):
                return self._open_decoder()
        return None
