import struct
from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.data.video_decoder import VideoDecoder
from common.errors import UnreadableError
from tests.videos import encode_video, trim_video

TEXTURE = cv2.normalize(
    cv2.GaussianBlur(np.random.default_rng(0).random((96, 200)), (0, 0), 4), None, 0, 255, cv2.NORM_MINMAX
).astype(np.uint8)
FRAMES = [TEXTURE[:, 2 * i : 2 * i + 128] for i in range(36)]
HIGH_QUALITY = {"crf": "12", "preset": "veryfast"}
ENCODINGS = {
    "h264.mp4": {"options": HIGH_QUALITY, "container": {"movflags": "faststart"}},
    "h264.mkv": {"options": HIGH_QUALITY},
    "h264.avi": {"options": HIGH_QUALITY},
    "long audio.mkv": {"options": HIGH_QUALITY, "audio_seconds": 3},
    "long audio.mp4": {"options": HIGH_QUALITY, "audio_seconds": 3, "container": {"movflags": "faststart"}},
    "jpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p", "options": {"qmax": "2"}},
}
ENCODINGS_WITHOUT_DURATION = {
    "h264.mts": {"options": HIGH_QUALITY, "format": "mpegts"},
    "bare.h264": {"options": HIGH_QUALITY},
}


def decode_video(path):
    """Return the timestamps, the frames, and the number of corrupt or missing frames."""
    video = VideoDecoder(path, path.name)
    timestamps, frames = zip(*video.read_frames(), strict=True)
    return timestamps, frames, video.missing_frame_count + sum(frame is None for frame in frames)


def compute_max_error(frames, expected):
    """Return the largest mean absolute error of any frame."""
    return np.abs(np.array(frames, float) - expected).mean((1, 2)).max()


@pytest.mark.parametrize("name", ENCODINGS | ENCODINGS_WITHOUT_DURATION)
def test_intact_video_yields_every_frame_with_timestamp(tmp_path, name):
    timestamps, frames, lost_count = decode_video(
        encode_video(tmp_path / name, FRAMES, **(ENCODINGS | ENCODINGS_WITHOUT_DURATION)[name])
    )
    assert timestamps == pytest.approx(np.arange(36) / 30, abs=1e-3)
    assert compute_max_error(frames, FRAMES) < 3
    assert lost_count == 0


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("corruption", ["truncated", "zeroed"])
def test_corrupt_video_reports_lost_frames(tmp_path, name, corruption):
    path = encode_video(tmp_path / name, FRAMES, **ENCODINGS[name])
    content = path.read_bytes()
    start, end = (round(fraction * len(content)) for fraction in (0.6, 0.72))
    path.write_bytes(
        content[:start] + (bytes(end - start) + content[end:] if corruption == "zeroed" else b"")
    )
    _, frames, lost_count = decode_video(path)
    assert lost_count > 0
    assert compute_max_error(frames[:8], FRAMES[:8]) < 3


def test_losslessly_trimmed_video_has_no_lost_frames(tmp_path):
    original_path = encode_video(tmp_path / "original.mp4", FRAMES, options=HIGH_QUALITY)
    timestamps, frames, lost_count = decode_video(trim_video(original_path, tmp_path / "trimmed.mp4", 0.6))
    assert VideoDecoder(tmp_path / "trimmed.mp4", "").frame_count > len(frames) == 18
    assert (timestamps[0], lost_count) == (0, 0)
    assert compute_max_error(frames, FRAMES[18:]) < 3


def test_video_starting_between_key_frames_has_no_lost_frames(tmp_path):
    path = encode_video(tmp_path / "joined.mts", FRAMES, **ENCODINGS_WITHOUT_DURATION["h264.mts"])
    path.write_bytes(path.read_bytes()[188 * (path.stat().st_size // 188 // 3) :])
    _, frames, lost_count = decode_video(path)
    assert (len(frames) > 10, lost_count) == (True, 0)
    assert compute_max_error(frames, FRAMES[-len(frames) :]) < 3


@settings(max_examples=10)
@given(st.lists(st.integers(1, 40), min_size=2, max_size=12), st.sampled_from(["mp4", "mkv"]))
def test_variable_frame_rate_timestamps_are_preserved(tmp_path_factory, tick_intervals, suffix):
    ticks = np.cumsum([0, *tick_intervals]).tolist()
    path = tmp_path_factory.mktemp("uneven") / f"a.{suffix}"
    timestamps, _, lost_count = decode_video(
        encode_video(path, FRAMES[: len(ticks)], "mpeg4", fps=50, ticks=ticks)
    )
    assert (timestamps, lost_count) == (pytest.approx(np.array(ticks) / 50), 0)


def test_interlaced_frame_uses_one_field(tmp_path):
    interlaced_frames = [np.where(np.arange(96)[:, None] % 2, 255 - frame, frame) for frame in FRAMES[:6]]
    options = {"flags": "+ildct+ilme", **HIGH_QUALITY}
    _, frames, lost_count = decode_video(
        encode_video(tmp_path / "interlaced.mp4", interlaced_frames, options=options)
    )
    assert (compute_max_error(frames, FRAMES[:6]) < 5, lost_count) == (True, 0)


@pytest.mark.parametrize(("pixel_format", "gain"), [("gray16le", 1), ("gray12le", 16), ("yuv420p12le", 16)])
def test_12_bit_video_preserves_levels(tmp_path, pixel_format, gain):
    ramp = gain * np.arange(4096, dtype=np.uint16).reshape(64, 64)
    _, (frame, _), _ = decode_video(encode_video(tmp_path / "12-bit.mkv", [ramp] * 2, "ffv1", pixel_format))
    assert len(np.unique(frame)) > 3000  # The encoder dithers, and limits the range.
    assert np.corrcoef(frame.ravel(), ramp.ravel())[0, 1] > 0.9999


def test_decoder_applies_rotation_and_pixel_aspect(tmp_path):
    path = encode_video(tmp_path / "phone.mp4", FRAMES[:2], options=HIGH_QUALITY)
    # MP4 display matrices, in 16.16 fixed point. The last element is in 2.30 fixed point.
    one = 1 << 16
    upright = (one, 0, 0, 0, one, 0, 0, 0, 1 << 30)
    clockwise = (0, one, 0, -one, 0, 0, 0, 0, 1 << 30)
    before, _, after = path.read_bytes().rpartition(struct.pack(">9i", *upright))
    path.write_bytes(before + struct.pack(">9i", *clockwise) + after)
    _, rotated_frames, _ = decode_video(path)
    assert compute_max_error(rotated_frames, np.rot90(FRAMES[:2], -1, (1, 2))) < 3
    _, wide_frames, _ = decode_video(encode_video(tmp_path / "wide.mp4", FRAMES[:2], aspect=Fraction(3, 2)))
    assert wide_frames[0].shape == (96, 192)


def test_decoder_accepts_unusual_file_name_and_metadata(tmp_path):
    path = encode_video(tmp_path / "weld.avi", FRAMES[:2], **ENCODINGS["jpeg.avi"])
    unusual_path = tmp_path / "12:30 焊%d.avi"
    unusual_path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    _, frames, _ = decode_video(unusual_path)
    assert len(frames) == 2


@pytest.mark.parametrize("content", [b"", b"some text", b"RIFF\x24\0\0\0AVI "])
def test_decoder_rejects_non_video_content(tmp_path, content):
    path = tmp_path / "weld.mp4"
    path.write_bytes(content)
    with pytest.raises(UnreadableError, match="not a readable video"):
        VideoDecoder(path, "weld")
