"""Loading of frames from image files, videos and arrays, in grayscale at the working size."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from common.data import images, video
from common.data.cache import compute_digest, get_cached_directory, get_file_digest
from common.data.code_digest import compute_code_digest
from common.errors import UnreadableError, UserError
from common.utils.progress import track_progress
from papers.weldpool.data.pool import MIN_EMISSIVE_CONTRAST, BitDepthConverter, compute_contrast

# Frames are first downscaled by an integer factor, to a shorter side of at least this many pixels.
WORKING_SIZE = 128
MAX_VIDEO_FRAME_COUNT = 500_000


@dataclass(frozen=True, slots=True)
class VideoFrame:
    """A reference to a decoded and downscaled video frame in the file `pixel_path`."""

    # The identity of the video: its content digest in training, and otherwise its path.
    video: str
    number: int
    time: float
    shape: tuple[int, int]
    pixel_path: Path
    dtype: str = "uint8"
    # This reference keeps a temporary directory alive as long as its frames.
    temp_directory: tempfile.TemporaryDirectory[str] | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.video} {self.number}"


RawFrame = Path | VideoFrame | np.ndarray


def get_downscale_factor(frame: np.ndarray) -> int:
    return max(1, min(frame.shape[:2]) // WORKING_SIZE)


def downscale_frame(frame: np.ndarray) -> np.ndarray:
    scale = 1 / get_downscale_factor(frame)
    return frame if scale == 1 else cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def load_frame(raw: RawFrame) -> np.ndarray:
    """Return `raw` as a grayscale array at the working size."""
    if isinstance(raw, VideoFrame):
        pixel_count = raw.shape[0] * raw.shape[1]
        dtype = np.dtype(raw.dtype)
        offset = raw.number * pixel_count * dtype.itemsize
        return np.fromfile(raw.pixel_path, dtype, pixel_count, offset=offset).reshape(raw.shape)
    # A video remains a path only if it yielded no frames.
    if isinstance(raw, Path) and is_video(raw):
        raise UnreadableError("not a readable video")
    return downscale_frame(images.read_grey(raw))


def is_video(path: Path) -> bool:
    return path.suffix.lower() in video.VIDEO_SUFFIXES


def read_video_frames(path: Path, for_training: bool) -> tuple[list[VideoFrame], list[float], int]:
    """Return a video's frames, the times of those skipped for lack of a pool, and the damaged count.

    Frames are skipped only `for_training`, which also caches the decoded video.
    """
    video_id = get_file_digest(path)[:20] if for_training else str(path)
    temp_directory = None
    if for_training:
        code_digest = compute_code_digest(_decode_video)
        directory = get_cached_directory(
            f"weldpool/video-{compute_digest(video_id, code_digest)}",
            lambda temp_path: _decode_video(path, temp_path),
        )
    else:
        temp_directory = tempfile.TemporaryDirectory(prefix="fieldnets-")
        directory = Path(temp_directory.name)
        _decode_video(path, directory)
    index = json.loads((directory / "index.json").read_text())
    pixel_path = directory / "pixels"
    # Before and after the weld, a video shows the bare plate, which belongs to no class.
    min_contrast = MIN_EMISSIVE_CONTRAST if np.median(index["contrasts"]) > 1.5 * MIN_EMISSIVE_CONTRAST else 0
    frames = [
        VideoFrame(video_id, number, time, tuple(index["shape"]), pixel_path, index["depth"], temp_directory)
        for number, time, contrast in zip(index["numbers"], index["times"], index["contrasts"], strict=True)
        if contrast > min_contrast or not for_training
    ]
    idle_times = sorted(set(index["times"]) - {frame.time for frame in frames})
    return frames, idle_times, index["missing"]


def _decode_video(path: Path, directory: Path) -> None:
    """Write the downscaled frames of `path` to `directory/pixels`, and their metadata to `index.json`."""
    from common.data.video_decoder import VideoDecoder  # Image inputs do not need PyAV.

    decoder = VideoDecoder(path, str(path))
    to_uint8 = BitDepthConverter()
    frame = None
    numbers = []
    times = []
    contrasts = []
    damaged_count = 0
    with (
        (directory / "pixels").open("wb") as pixel_file,
        track_progress(path.name, decoder.frame_count or 1) as advance,
    ):
        for number, (time, pixels) in enumerate(decoder.read_frames()):
            if max(decoder.stream.frames, number + 1) > MAX_VIDEO_FRAME_COUNT:
                raise UserError(
                    f"{path} exceeds the limit of {MAX_VIDEO_FRAME_COUNT:,} frames; `monitor` has no limit"
                )
            advance(1)
            if pixels is None:
                damaged_count += 1
                continue
            frame = downscale_frame(pixels)
            pixel_file.seek(number * frame.nbytes)
            pixel_file.write(frame.data)
            numbers.append(number)
            times.append(round(time, 4))
            contrasts.append(round(compute_contrast(to_uint8(frame)), 2))
    if frame is None:
        raise UnreadableError(f"{path} is not a readable video")
    index = {
        "shape": frame.shape,
        "depth": frame.dtype.name,
        "missing": damaged_count + decoder.missing_frame_count,
    }
    index |= {"numbers": numbers, "times": times, "contrasts": contrasts}
    (directory / "index.json").write_text(json.dumps(index))
