"""Conversion of camera frames to network inputs."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from common.data.images import read_color
from common.data.samples import Inputs, preprocess_each
from papers.hazmat.config import PreprocessConfig

# The width and height of Donkey Car's camera frames, in pixels.
CAMERA_SIZE = 160, 120
# A frame is blind if its tenth strongest edge or its brightest pixel is below these values.
MIN_EDGE_GRAY_LEVELS = 2.5
MIN_PEAK_GRAY_LEVEL = 20


def read_frame(path: Path) -> np.ndarray:
    return read_color(path, 2 * CAMERA_SIZE[1])


def resize_frame(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)


def preprocess_frame(frame: np.ndarray, config: PreprocessConfig) -> np.ndarray:
    """Resize an RGB frame of any size to the input size of `config`, with channels first."""
    return resize_frame(frame, (config.width, config.height)).transpose(2, 0, 1)


def preprocess_files(files: Sequence[Path], config: PreprocessConfig) -> Inputs:
    shape = 3, config.height, config.width
    return preprocess_each(lambda file: preprocess_frame(read_frame(file), config), files, shape, np.uint8)


def is_blind(frame: np.ndarray) -> bool:
    """Return whether `frame` has no edges: black, white or covered. Downscaling removes sensor noise."""
    thumbnail = cv2.cvtColor(resize_frame(frame, (40, 30)).astype(np.float32), cv2.COLOR_RGB2GRAY)
    edges = np.abs(thumbnail - cv2.blur(thumbnail, (3, 3)))[1:-1, 1:-1].ravel()
    return bool(np.partition(edges, -10)[-10] < MIN_EDGE_GRAY_LEVELS or thumbnail.max() < MIN_PEAK_GRAY_LEVEL)
