"""A frame at each stage of preprocessing."""

from collections.abc import Sequence

import numpy as np

from common.data.images import normalize_brightness
from papers.weldpool.config import Preprocess
from papers.weldpool.data.frames import RawFrame
from papers.weldpool.data.preprocess import (
    create_classifier_input,
    create_pair_loader,
    remove_background,
    remove_spatter,
)


def render_stages(raw_frames: Sequence[RawFrame], index: int, config: Preprocess) -> dict[str, np.ndarray]:
    """Return the frame at `index` after each stage. The AND needs its predecessor from `raw_frames`."""
    frame, previous = create_pair_loader(raw_frames, config)(index)
    stages = {"frame": normalize_brightness(frame)}
    cleaned_frame = normalize_brightness(remove_spatter(frame, previous))
    if config.pair:
        stages["AND"] = cleaned_frame
    if config.otsu:
        stages["Otsu"] = remove_background(cleaned_frame)
    if config.output != "shape":
        input_image = create_classifier_input(cleaned_frame, config)[0]
        stages[f"{input_image.shape[1]}x{input_image.shape[0]}"] = input_image
    return stages
