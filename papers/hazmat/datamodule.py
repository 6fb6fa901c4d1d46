"""On-device augmentation of frames, with matching changes to their steering angles."""

from functools import partial

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional

from common.training.crops import crop_images
from common.training.datamodule import Batch, DataModule
from papers.hazmat.config import HazmatConfig

# The value of cutout patches and of the padding that a shift exposes.
FILL_GRAY_LEVEL = 100
MAX_VERTICAL_SHIFT_PIXELS = 2
# Above this lag-1 autocorrelation of the angles, the frames are assumed to be in chronological order.
MIN_ANGLE_AUTOCORRELATION = 0.6


class HazmatDataModule(DataModule):
    paper_name = "hazmat"
    config: HazmatConfig

    def with_copies(self, inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Smooth the targets over time. Drivers steer in pulses, whose mean is the intended command."""
        angles = targets[:, 0] - targets[:, 0].mean()
        sigma_frames = self.config.augment.smoothing
        if sigma_frames and angles[1:] @ angles[:-1] > MIN_ANGLE_AUTOCORRELATION * (angles @ angles):
            segments = np.split(targets, np.flatnonzero(np.diff(self.split.train) > 1) + 1)
            targets = np.concatenate(
                [gaussian_filter1d(segment, sigma_frames, axis=0) for segment in segments]
            )
        return inputs, targets

    def augmented(self, batch: Batch) -> Batch:
        """Apply shift, mirroring, cutout and color jitter."""
        batch = super().augmented(batch)
        augment_config = self.config.augment
        frames, commands = batch
        batch_size, _, height, width = frames.shape
        if not (
            augment_config.shift
            or augment_config.mirror
            or augment_config.cutout
            or augment_config.color_jitter
        ):
            return batch
        draw_offsets = partial(torch.randint, size=(batch_size,), device=frames.device)
        frame_indices = torch.arange(batch_size, device=frames.device)
        frames = frames.permute(0, 2, 3, 1)
        commands = commands.clone()
        if max_shift := round(augment_config.shift * width):
            padded = functional.pad(
                frames,
                (0, 0, max_shift, max_shift, MAX_VERTICAL_SHIFT_PIXELS, MAX_VERTICAL_SHIFT_PIXELS),
                value=FILL_GRAY_LEVEL,
            )
            lefts = draw_offsets(2 * max_shift + 1)
            tops = draw_offsets(2 * MAX_VERTICAL_SHIFT_PIXELS + 1)
            # In the channels-last format, a frame is one plane with three values for each pixel.
            planes = padded.flatten(2)[:, None]
            frames = crop_images(planes, frame_indices, tops, 3 * lefts, height, 3 * width).view(frames.shape)
            commands[:, 0] += augment_config.correction * (max_shift - lefts) / width
        if augment_config.mirror:
            frames = torch.cat([frames[: batch_size // 2].flip(2), frames[batch_size // 2 :]])
            commands[: batch_size // 2, 0] *= -1
        frames = frames.clone(memory_format=torch.contiguous_format)
        if patch_size := min(height, round(augment_config.cutout * width)):
            tops = draw_offsets(height - patch_size + 1)
            lefts = draw_offsets(width - patch_size + 1)
            patches = frames.unfold(1, patch_size, 1).unfold(2, patch_size, 1)
            # A Python number would be copied from the host, which synchronizes with a GPU.
            patches[frame_indices, tops, lefts] = frames.new_full((), FILL_GRAY_LEVEL)
        if augment_config.color_jitter:
            frames = _jitter_colors(frames, augment_config.color_jitter)
        return frames.permute(0, 3, 1, 2), commands


def _jitter_colors(frames: Tensor, std: float) -> Tensor:
    """Multiply the colors of each channels-last frame by the identity matrix plus Gaussian noise."""
    noise = torch.randn(len(frames), 3, 3, device=frames.device)
    mixing_matrices = torch.eye(3, device=frames.device) + std * noise
    return (frames.flatten(1, 2).float() @ mixing_matrices).view(frames.shape)
