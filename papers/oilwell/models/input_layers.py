"""The input layers of the paper's networks."""

import torch
from torch import Tensor, nn

from papers.oilwell.config import CNNConfig


class MeanImageNormalization(nn.Module):
    """Subtraction of the mean training image, as in MATLAB's input layer, and scaling to `target_std`."""

    mean: Tensor
    unit: Tensor  # the gray levels that make one output unit

    def __init__(self, image_size: int, target_std: float) -> None:
        super().__init__()
        self.target_std = target_std
        self.register_buffer("mean", torch.zeros(1, image_size, image_size))
        self.register_buffer("unit", torch.tensor(255.0))

    def fit_statistics(self, images: Tensor) -> None:
        """Set the buffers `mean` and `unit` from the training `images`."""
        variance, mean = torch.var_mean(images.float(), 0, correction=0)
        self.mean.copy_(mean)
        self.unit.copy_(variance.mean().sqrt().clamp(min=1) / self.target_std)

    def forward(self, images: Tensor) -> Tensor:
        return (images.float() - self.mean) / self.unit


class UnitRangeScaling(nn.Module):
    """Scaling of pixel values from 0..255 to 0..1."""

    unit = 1  # so that local response normalization does not rescale these values

    def forward(self, images: Tensor) -> Tensor:
        return images.float() / 255


def build_input_layer(config: CNNConfig, image_size: int) -> MeanImageNormalization | UnitRangeScaling:
    """Return the input layer that `config.centred` selects."""
    return MeanImageNormalization(image_size, config.spread) if config.centred else UnitRangeScaling()
