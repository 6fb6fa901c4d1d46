"""The bundled model's network."""

import torch
from torch import Tensor, nn

from common.models.base import Network
from papers.oilwell.data.curves import CHANNEL_COUNT, SCALE_FEATURE_COUNT, STROKE_POINT_COUNT

CONV_CHANNELS = (32, 48, 64, 64)
KERNEL_SIZE = 5
HIDDEN_SIZE = 128


class CurveNetwork(Network):
    """A 1D CNN along the stroke, whose output is concatenated with an embedding of the scale features."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.along = nn.Sequential()
        for in_channels, out_channels, stride in zip(
            (CHANNEL_COUNT, *CONV_CHANNELS), CONV_CHANNELS, (1, 2, 2, 2), strict=False
        ):
            convolution = nn.Conv1d(
                in_channels, out_channels, KERNEL_SIZE, stride, KERNEL_SIZE // 2, bias=False
            )
            self.along.extend([convolution, nn.BatchNorm1d(out_channels), nn.ReLU(True)])
        self.along.append(nn.Flatten())
        flattened_size = self.along.eval()(torch.zeros(1, CHANNEL_COUNT, STROKE_POINT_COUNT)).shape[1]
        self.of_sizes = nn.Sequential(nn.Linear(SCALE_FEATURE_COUNT, 64), nn.ReLU(True))
        self.hidden = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(flattened_size + 64, HIDDEN_SIZE), nn.ReLU(True)
        )
        self.head = nn.Linear(HIDDEN_SIZE, class_count)
        self.train()

    def features(self, inputs: Tensor) -> Tensor:
        shapes = inputs[:, :-SCALE_FEATURE_COUNT].unflatten(1, (CHANNEL_COUNT, STROKE_POINT_COUNT))
        sizes = inputs[:, -SCALE_FEATURE_COUNT:]
        return self.hidden(torch.cat([self.along(shapes), self.of_sizes(sizes)], 1))

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        """Return the loads of both cards, averaged over windows of 10 points."""
        loads = inputs[:, :-SCALE_FEATURE_COUNT].unflatten(1, (2, 2, 2 * STROKE_POINT_COUNT))[:, :, 1]
        return loads.unflatten(2, (-1, 10)).mean(3).flatten(1)
