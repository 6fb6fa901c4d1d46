"""Preprocessing: the AND with the previous frame, Otsu's threshold, and resizing or feature extraction."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from common.data.images import normalize_brightness
from common.data.samples import Inputs, preprocess_each
from common.errors import UnreadableError
from papers.weldpool.config import Preprocess, ResizingPreprocess
from papers.weldpool.data.frames import RawFrame, load_frame
from papers.weldpool.data.read import find_predecessors

if TYPE_CHECKING:
    from common.inference.encoder import Encoder

INPUT_SIZE = 32
MAX_DIMMED_POOL_FRACTION = 0.03
LOG_LOOKUP_TABLE = 500 * np.log(np.arange(256, dtype=np.float32) + 32)


def preprocess_frames(
    raw_frames: Sequence[RawFrame], config: Preprocess, encoder: "Encoder | None" = None
) -> Inputs:
    """Return the network inputs of `raw_frames`, which are embeddings if there is an `encoder`."""
    load_pair = create_pair_loader(raw_frames, config)

    def preprocess_frame(index: int) -> np.ndarray:
        return create_network_input(remove_spatter(*load_pair(index)), config)

    if encoder:
        return encoder.embed_each(
            lambda index: [to_backbone_image(preprocess_frame(index))],
            range(len(raw_frames)),
            (1, encoder.embedding_size),
        )
    if config.output == "shape":
        return preprocess_each(preprocess_frame, range(len(raw_frames)), (3,), np.float32)
    if isinstance(config, ResizingPreprocess):
        return preprocess_each(
            preprocess_frame, range(len(raw_frames)), (1, config.height, config.width), np.uint8
        )
    return preprocess_each(preprocess_frame, range(len(raw_frames)), (2, INPUT_SIZE, INPUT_SIZE), np.uint8)


def create_pair_loader(
    raw_frames: Sequence[RawFrame], config: Preprocess
) -> Callable[[int], tuple[np.ndarray, np.ndarray | None]]:
    """Return a function that loads the frame at an index, and its predecessor for the AND or None."""
    predecessors = find_predecessors(raw_frames) if config.pair else {}
    # Most frames are loaded twice: for themselves, and as a predecessor.
    load_cached = lru_cache(maxsize=32)(lambda index: load_frame(raw_frames[index]))

    def load_pair(index: int) -> tuple[np.ndarray, np.ndarray | None]:
        previous = None
        if index in predecessors:
            with suppress(UnreadableError):
                previous = load_cached(predecessors[index])
        return load_cached(index), previous

    return load_pair


def create_network_input(
    frame: np.ndarray, config: Preprocess, encoder: "Encoder | None" = None
) -> np.ndarray:
    """Return the network input of a `frame` from which spatter has already been removed."""
    if frame.min() == frame.max():
        raise UnreadableError("the frame is blank")
    frame = normalize_brightness(frame)
    classifier_input = create_classifier_input(frame, config)
    if encoder:
        return encoder.embed_images([to_backbone_image(classifier_input)])
    return (
        np.array([classifier_input[0], compute_local_contrast(frame)])
        if config.output == "image"
        else classifier_input
    )


def to_backbone_image(classifier_input: np.ndarray) -> np.ndarray:
    """Convert an input of shape (1, height, width) to the RGB image that an encoder takes."""
    return cv2.cvtColor(classifier_input[0], cv2.COLOR_GRAY2RGB)


def create_classifier_input(frame: np.ndarray, config: Preprocess) -> np.ndarray:
    """Return the image or the shape features to classify, from a brightness-normalized `frame`."""
    pool = remove_background(frame) if config.otsu else frame
    if config.output == "shape":
        return compute_shape_features(pool)
    size = config.image_size if isinstance(config, ResizingPreprocess) else (INPUT_SIZE, INPUT_SIZE)
    return normalize_brightness(cv2.resize(pool, size, interpolation=cv2.INTER_AREA))[None]


def compute_local_contrast(frame: np.ndarray) -> np.ndarray:
    """Return a 32x32 map of how much the log brightness differs from its local mean.

    It separates scenes that look similar at 32x32, for out-of-distribution detection; CNN-M's layers do not
    read it. It is too coarse to respond to sensor noise or video compression.
    """
    levels = cv2.LUT(
        cv2.resize(frame, (2 * INPUT_SIZE, 2 * INPUT_SIZE), interpolation=cv2.INTER_AREA), LOG_LOOKUP_TABLE
    )
    differences = cv2.absdiff(levels, cv2.blur(levels, (3, 3)))
    return cv2.convertScaleAbs(
        cv2.resize(differences, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA)
    )


def remove_spatter(frame: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
    """Return the grayscale AND (the minimum) of `frame` and `previous`, if both show the same pool.

    This removes whatever is bright in only one of them.
    """
    return np.minimum(frame, previous) if previous is not None and _is_same_pool(frame, previous) else frame


def _is_same_pool(frame: np.ndarray, previous: np.ndarray) -> bool:
    """Return whether the AND with `previous` leaves the pool of `frame` intact.

    Consecutive numbers in file names do not prove that two frames are consecutive.
    """
    if frame.shape != previous.shape or frame.dtype != previous.dtype:
        return False
    current_small, previous_small = (cv2.resize(image, (48, 48)) for image in (frame, previous))
    current_small = cv2.morphologyEx(
        current_small, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)
    )  # Remove the spatter.
    pool_mask = current_small > (float(current_small.min()) + float(current_small.max())) / 2
    return bool(
        (previous_small[pool_mask] < 0.6 * current_small[pool_mask]).sum()
        <= MAX_DIMMED_POOL_FRACTION * pool_mask.sum()
    )


def remove_background(frame: np.ndarray) -> np.ndarray:
    """Set the pixels below Otsu's threshold to 0, and keep the gray values of the pool."""
    return cv2.threshold(frame, 0, 255, cv2.THRESH_TOZERO | cv2.THRESH_OTSU)[1]


def compute_shape_features(pool: np.ndarray) -> np.ndarray:
    """Return BP's inputs from Canny edges: aspect ratio, fraction of the frame's area, and complexity."""
    # The padding closes the outline of a pool that touches the border.
    padded = cv2.copyMakeBorder(pool, 4, 4, 4, 4, cv2.BORDER_CONSTANT)
    edges = cv2.Canny(cv2.GaussianBlur(padded, (3, 3), 0), 50, 150)
    kernel = np.ones((5, 5), np.uint8)
    # Without the interior, a gap in the edge gives a contour along both of its sides, with almost no area.
    interior = cv2.erode(padded, kernel)
    mask = cv2.morphologyEx(cv2.max(edges, interior), cv2.MORPH_CLOSE, kernel)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(outlines, key=cv2.contourArea, default=None)
    if outline is None or not (area := cv2.contourArea(outline)):
        return np.zeros(3, np.float32)
    _, side_lengths, _ = cv2.minAreaRect(outline)
    width, length = sorted(side_lengths)
    complexity = cv2.arcLength(outline, True) ** 2 / area
    return np.array([length / width, area / pool.size, complexity], np.float32)
