"""Helpers that encode videos as cameras and video editors do."""

from fractions import Fraction

import av
import numpy as np

AUDIO_SAMPLE_RATE = 16_000


def encode_video(
    path, frames, codec="libx264", pixel_format="yuv420p", fps=30, ticks=None, audio_seconds=0, **extra
):
    """Encode the grayscale `frames` to `path`. `ticks` are their timestamps, in units of 1 / `fps`.

    `extra` may give the container's `format`, its options as `container`, the codec's `options`, and the
    pixel `aspect` ratio.
    """
    with av.open(str(path), "w", format=extra.get("format"), options=extra.get("container", {})) as container:
        stream = container.add_stream(codec, rate=fps, options={"g": "10", **extra.get("options", {})})
        context = stream.codec_context
        context.height, context.width = frames[0].shape
        context.pix_fmt = pixel_format
        if "aspect" in extra:
            context.sample_aspect_ratio = extra["aspect"]
        audio_stream = container.add_stream("aac", rate=AUDIO_SAMPLE_RATE) if audio_seconds else None
        for tick, gray_frame in zip(ticks or range(len(frames)), frames, strict=True):
            is_16_bit = gray_frame.dtype == np.uint16
            pixels = gray_frame if is_16_bit else np.dstack([gray_frame] * 3)
            frame = av.VideoFrame.from_ndarray(pixels, format="gray16le" if is_16_bit else "rgb24")
            frame.pts = tick
            frame.time_base = Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio_stream:
            silence = np.zeros((2, audio_seconds * AUDIO_SAMPLE_RATE), np.float32)
            audio_frame = av.AudioFrame.from_ndarray(silence, format="fltp", layout="stereo")
            audio_frame.sample_rate = AUDIO_SAMPLE_RATE
            audio_frame.pts = 0
            container.mux(audio_stream.encode(audio_frame) + audio_stream.encode())
    return path


def trim_video(source, path, seconds):
    """Trim like `ffmpeg -ss SECONDS -c copy`, which keeps and hides the frames back to the last key frame."""
    with av.open(str(source)) as input_container, av.open(str(path), "w") as output_container:
        input_stream = input_container.streams.video[0]
        output_stream = output_container.add_stream_from_template(input_stream)
        start_tick = round(seconds / input_stream.time_base)
        input_container.seek(start_tick, stream=input_stream)
        for packet in input_container.demux(input_stream):
            if packet.size:
                packet.pts -= start_tick
                packet.dts -= start_tick
                packet.stream = output_stream
                output_container.mux(packet)
    return path
