"""The code that all papers share: data, training, inference, studies, reports and commands."""

import os
import pkgutil
from typing import Any

for name, value in {
    "NO_ALBUMENTATIONS_UPDATE": "1",  # Disable the version check, which uses the network on import.
    "OPENCV_FFMPEG_LOGLEVEL": "-8",  # FFmpeg's messages repeat ours, and can contain a stream's password.
    "OPENCV_LOG_LEVEL": "ERROR",  # On a full disk, OpenCV would warn for each video frame.
    "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages save torch a page fault per 4 kB of activations.
}.items():
    os.environ.setdefault(name, value)


def __getattr__(name: str) -> Any:
    """Import `load_model` lazily. Every module imports this package, so it must import none of them."""
    if name != "load_model":
        raise AttributeError(f"module 'common' has no attribute '{name}'")
    return pkgutil.resolve_name("common.inference.model:load_model")
