"""No network, at any width, triggers the oneDNN buffer overflow that `StridedPointwise` describes."""

from typing import get_args

import pytest
import timm
import torch
from torch import nn

from common.models.layers import StridedPointwise
from common.paper import load_paper
from papers.oilwell import config
from papers.oilwell.models.baselines import BaselineNetwork

FLOATS_PER_AVX512_REGISTER = 16
NETWORKS = [
    *(("oilwell", "paper", {"network.name": name}) for name in ("googlenet", *get_args(config.BaselineName))),
    *(("leaves", "paper", {"network.name": name}) for name in ("mynet", "resnet", "tranet")),
    *(("hazmat", recipe, {}) for recipe in ("paper", "light", "donkey", "best")),
    ("weldpool", "paper", {}),
    ("weldpool", "light", {}),
]


@pytest.mark.parametrize(("name", "recipe", "overrides"), NETWORKS, ids=str)
def test_no_strided_pointwise_convolution_has_few_channels(name, recipe, overrides):
    paper = load_paper(name)
    width_overrides = {} if name == "weldpool" else {"network.width": 0.001}
    module = paper.load_module_type()(
        paper.config(recipe).changed(overrides | width_overrides), ["one", "two"]
    )
    convolutions = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
    strided = [layer for layer in convolutions if layer.kernel_size == (1, 1) and layer.stride != (1, 1)]
    assert [layer for layer in strided if layer.in_channels < FLOATS_PER_AVX512_REGISTER] == []


@pytest.mark.parametrize("channel_count", [2, 4, 7, 12])
@pytest.mark.parametrize("image_size", [7, 32])
def test_strided_pointwise_matches_conv2d_in_outputs_and_gradients(channel_count, image_size):
    torch.manual_seed(0)
    strided = nn.Conv2d(channel_count, 8, 1, 2)
    feature_maps = torch.randn(16, channel_count, image_size, image_size)

    def compute_outputs_and_gradients(layer, feature_maps):
        outputs = layer(feature_maps.requires_grad_())
        gradients = torch.autograd.grad(outputs.square().mean(), [feature_maps, *layer.parameters()])
        return [tensor.float() for tensor in (outputs, *gradients)]

    actual = compute_outputs_and_gradients(
        StridedPointwise(strided), feature_maps.contiguous(memory_format=torch.channels_last)
    )
    torch.testing.assert_close(
        actual, compute_outputs_and_gradients(strided.double(), feature_maps.double())
    )  # fp64 bypasses oneDNN.


def test_resnet_baseline_matches_timm_with_same_weights():
    network_config = (
        load_paper("oilwell").config().changed({"network.name": "resnet18", "network.width": 0.06}).network
    )
    body = BaselineNetwork(network_config, 33, 5).body.eval()
    timm_model = timm.create_model("resnet18", num_classes=0, channels=(4, 8, 16, 30)).eval()
    body.load_state_dict(timm_model.state_dict())
    images = torch.rand(2, 3, 33, 33)
    torch.testing.assert_close(body(images), timm_model(images))
