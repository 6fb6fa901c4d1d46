"""The paper's channel normalization (CN).

Its equations replace w_ij by w_ij * lambda_i / lambda_j, and b_j by b_j / lambda_j. Lambda is a channel's
largest activation on the training set. Under ReLU, no output changes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from papers.oilwell.models.googlenet import AUXILIARY_BLOCK_INDICES, MIN_DIVISOR, ConvBlock, GoogLeNet

BATCH_SIZE = 32


class ChannelMaxima(NamedTuple):
    """The lambdas of a network. A layer that is missing from `inputs` or `outputs` has lambdas of 1 there."""

    inputs: dict[ConvBlock, Tensor]
    outputs: dict[ConvBlock, Tensor]
    features: Tensor  # the input of the first dense layer


@torch.no_grad()
def reparametrize_channels(network: GoogLeNet, images: Tensor) -> None:
    """Apply CN by storing the lambdas of `images`, so that the optimizer updates the unscaled weights."""
    maxima = _measure_channel_maxima(network, images)
    for layer, output_maxima in maxima.outputs.items():
        layer.get_buffer("scaling.output_maxima").mul_(output_maxima)
    for layer, input_maxima in maxima.inputs.items():
        layer.get_buffer("scaling.input_maxima").mul_(input_maxima)
    network.get_buffer("feature_maxima").mul_(maxima.features)


@torch.no_grad()
def rescale_channels(network: GoogLeNet, images: Tensor) -> None:
    """Apply CN by overwriting the weights. That multiplies an SGD step by (lambda_j / lambda_i)^2."""
    maxima = _measure_channel_maxima(network, images)
    for layer, output_maxima in maxima.outputs.items():
        layer.weight.div_(output_maxima[:, None, None, None])
        layer.get_parameter("bias").div_(output_maxima)
    for layer, input_maxima in maxima.inputs.items():
        layer.weight.mul_(input_maxima[:, None, None])
    first_dense = next(layer for layer in network.head.children() if isinstance(layer, nn.Linear))
    first_dense.weight.mul_(maxima.features)


def _measure_channel_maxima(network: GoogLeNet, images: Tensor) -> ChannelMaxima:
    """Return each channel's largest activation on `images`, or 1 for a channel that is never active."""
    layers = [
        module for module in (*network.stem, *network.stages.modules()) if isinstance(module, ConvBlock)
    ]
    maxima: dict[tuple[nn.Module | int, str], Tensor] = {}

    def update_maxima(key: tuple[nn.Module | int, str], feature_maps: Tensor) -> None:
        channel_maxima = feature_maps.amax((0, 2, 3)).float()
        maxima[key] = channel_maxima.maximum(maxima.get(key, channel_maxima))

    def record_layer(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        update_maxima((layer, "in"), inputs[0])  # max pooling keeps each channel's lambda
        update_maxima((layer, "out"), output)

    hooks = [layer.register_forward_hook(record_layer) for layer in layers]
    for batch in images.split(BATCH_SIZE):
        block_outputs = network.forward_blocks(batch.to(layers[0].weight.device))
        for block_index, feature_maps in enumerate(block_outputs):
            update_maxima((block_index, "out"), feature_maps)
    for hook in hooks:
        hook.remove()

    lambdas = {
        key: channel_maxima.where(channel_maxima > MIN_DIVISOR, 1) for key, channel_maxima in maxima.items()
    }
    input_lambdas = {layer: lambdas[layer, "in"] for layer in layers[1:]}
    for head, block_index in zip(network.auxiliary, AUXILIARY_BLOCK_INDICES, strict=False):
        assert isinstance(head.convolution, ConvBlock)
        input_lambdas[head.convolution] = lambdas[block_index, "out"]
    output_lambdas = {layer: lambdas[layer, "out"] for layer in layers}
    return ChannelMaxima(input_lambdas, output_lambdas, lambdas[len(block_outputs) - 1, "out"])
