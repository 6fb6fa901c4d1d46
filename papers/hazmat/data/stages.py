"""A camera frame at each stage of preprocessing."""

from pathlib import Path

import numpy as np

from papers.hazmat.config import PreprocessConfig
from papers.hazmat.data.preprocess import preprocess_frame, read_frame


def render_preprocessing_stages(file: Path, config: PreprocessConfig) -> dict[str, np.ndarray]:
    """Return the image after each preprocessing stage, by stage name."""
    frame = read_frame(file)
    return {
        "frame": frame,
        f"{config.width}x{config.height}": preprocess_frame(frame, config).transpose(1, 2, 0),
    }
