"""The augmented views of a leaf cutout that the backbone embeds."""

from typing import NamedTuple

import cv2
import numpy as np

from papers.leaves.data.segmentation import BACKGROUND_LEVEL, remove_shadow


class View(NamedTuple):
    flip_axes: tuple[int, ...] = ()
    zoom: float = 1
    rotation_degrees: float = 0
    shadow_removed: bool = False  # Removes the shadow and the paper's texture, as on a scan.


# Every photo is embedded in the inference views. Training photos also get the training views.
INFERENCE_VIEWS = View(), View((0, 1), 0.9)
TRAINING_VIEWS = View((0,), 1.08, 8, shadow_removed=True), View((1,), 0.85, -12, shadow_removed=True)


def render_views(
    cutout: np.ndarray, views: tuple[View, ...], border_mode: int = cv2.BORDER_CONSTANT
) -> list[np.ndarray]:
    height, width = cutout.shape[:2]

    def render_view(view: View) -> np.ndarray:
        rotation = cv2.getRotationMatrix2D(
            ((width - 1) / 2, (height - 1) / 2), view.rotation_degrees, view.zoom
        )
        source = remove_shadow(cutout) if view.shadow_removed else cutout
        flipped = np.ascontiguousarray(np.flip(source, view.flip_axes))
        return cv2.warpAffine(
            flipped,
            rotation,
            (width, height),
            flags=cv2.INTER_CUBIC,
            borderMode=border_mode,
            borderValue=(BACKGROUND_LEVEL,) * 3,
        )

    return [render_view(view) for view in views]
