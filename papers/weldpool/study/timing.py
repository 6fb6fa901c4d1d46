"""The CPU time that CNN-M and BP need to classify decoded frames."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from common.data.images import normalize_brightness, read_grey
from common.reporting.intervals import Estimate
from common.training.module import Module
from papers.weldpool.config import WeldPoolConfig
from papers.weldpool.data.frames import RawFrame, downscale_frame, load_frame
from papers.weldpool.data.preprocess import create_classifier_input, remove_spatter
from papers.weldpool.data.read import find_predecessors

TIMED_FRAME_COUNT = 100
REPEAT_COUNT = 15
ROUNDS_PER_REPEAT = 3


def measure_cpu_times(modules: Sequence[Module], raw_frames: Sequence[RawFrame]) -> list[Estimate]:
    """Measure each module's CPU seconds for `TIMED_FRAME_COUNT` decoded frames, in paired repeats.

    Downscaling and the AND are the same for all modules, so a repeat times them once and adds that time to
    each module's. Their variance, which is large for large frames, then cancels in a difference.
    """
    raw_frames = raw_frames[:TIMED_FRAME_COUNT]
    frames = [read_grey(raw) if isinstance(raw, Path) else load_frame(raw) for raw in raw_frames]
    clean_frames = partial(_clean_frames, frames, find_predecessors(raw_frames))
    cleaned_frames = clean_frames()
    classifiers = [partial(_classify_frames, module, cleaned_frames) for module in modules]
    with _use_one_thread():
        repeats = [_time_call(clean_frames) + _time_interleaved(classifiers) for _ in range(REPEAT_COUNT)]
    seconds = np.array(repeats) * TIMED_FRAME_COUNT / len(frames)
    return [Estimate.from_repeats(module_seconds) for module_seconds in seconds.T]


def _clean_frames(frames: Sequence[np.ndarray], predecessors: dict[int, int]) -> list[np.ndarray]:
    downscaled_frames = [downscale_frame(frame) for frame in frames]
    previous_frames = {index: downscaled_frames[previous] for index, previous in predecessors.items()}
    return [
        normalize_brightness(remove_spatter(frame, previous_frames.get(index)))
        for index, frame in enumerate(downscaled_frames)
    ]


def _classify_frames(module: Module, cleaned_frames: Sequence[np.ndarray]) -> None:
    assert isinstance(module.config, WeldPoolConfig)
    inputs = [create_classifier_input(frame, module.config.preprocess) for frame in cleaned_frames]
    module.run_inference(torch.from_numpy(np.stack(inputs)))


def _time_interleaved(functions: Sequence[Callable[[], object]]) -> np.ndarray:
    """Return each function's minimum CPU seconds over alternating calls. Interference only adds time."""
    return np.min([list(map(_time_call, functions)) for _ in range(ROUNDS_PER_REPEAT)], axis=0)


def _time_call(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


@contextmanager
def _use_one_thread() -> Iterator[None]:
    """Disable the thread pools of torch and OpenCV, whose busy waiting counts as process time."""
    torch_thread_count = torch.get_num_threads()
    opencv_thread_count = cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_thread_count)
        cv2.setNumThreads(opencv_thread_count)
