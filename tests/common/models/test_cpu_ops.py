import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from common.models import cpu_ops, winograd
from common.models.layers import ConvActivationPool, DropoutMask
from common.paper import load_paper


def compute_outputs_and_gradients(layer, *inputs):
    outputs = layer(*inputs)
    output_gradient = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    return outputs, *torch.autograd.grad(outputs, inputs, output_gradient)


def test_response_norm_matches_torch_in_outputs_and_gradients():
    torch.manual_seed(0)
    feature_maps = (100 * torch.randn(2, 9, 3, 3)).requires_grad_()
    reference = nn.LocalResponseNorm(5)
    rewritten = cpu_ops.rewrite_response_norm(reference)
    assert rewritten is not reference
    torch.testing.assert_close(
        *(compute_outputs_and_gradients(layer, feature_maps) for layer in (rewritten, reference))
    )


@settings(max_examples=20)
@given(
    sample_count=st.integers(1, 3),
    in_channels=st.integers(1, 3),
    kernel_size=st.sampled_from([3, 5]),
    input_size=st.integers(6, 11),
)
def test_conv_pool_matches_reference_layer(sample_count, in_channels, kernel_size, input_size):
    torch.manual_seed(0)
    feature_maps = torch.randn(sample_count, in_channels, input_size, input_size, requires_grad=True)
    weight = torch.randn(2, in_channels, kernel_size, kernel_size, requires_grad=True)
    bias = torch.randn(2, requires_grad=True)
    reference = ConvActivationPool(weight.shape, input_size, nn.ReLU())
    actual = compute_outputs_and_gradients(cpu_ops.rewrite_conv_pool(reference), feature_maps, weight, bias)
    expected = compute_outputs_and_gradients(reference, feature_maps, weight, bias)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "rewrite", [cpu_ops.rewrite_dropout, lambda layer: layer], ids=["bytes", "reference"]
)
def test_dropout_zeroes_expected_fraction_and_preserves_mean(rewrite):
    torch.manual_seed(0)
    ones = torch.ones(9, 7, 31, 33).to(memory_format=torch.channels_last)
    dropout = rewrite(nn.Dropout(0.2))
    mask, keep_probability = rewrite(DropoutMask(0.2))(ones)
    for outputs in (dropout(ones), mask / keep_probability):
        assert (outputs == 0).float().mean().item() == pytest.approx(0.2, abs=0.01)
        assert outputs.mean().item() == pytest.approx(1, abs=0.01)
    assert dropout.eval()(ones).equal(ones)


@pytest.mark.parametrize(
    "options",
    [{"stride": 2}, {"dilation": 2}, {"padding": 0}, {"padding_mode": "reflect"}, {"groups": 2}, {}],
    ids=str,
)
def test_rewrite_convolution_preserves_outputs_for_any_options(options, monkeypatch):
    monkeypatch.setattr(winograd, "IS_CPU_SUPPORTED", True)
    torch.manual_seed(0)
    reference = nn.Conv2d(128, 128, 3, **{"padding": 1} | options)
    feature_maps = torch.randn(4, 128, 16, 16)
    rewritten = cpu_ops.rewrite_convolution(copy.deepcopy(reference))
    torch.testing.assert_close(rewritten(feature_maps), reference(feature_maps), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("paper_name", "recipe", "overrides", "layer_type"),
    [
        ("weldpool", "paper", {}, cpu_ops.MatmulConvActivationPool),
        ("hazmat", "donkey", {}, cpu_ops.ByteDropout),
        ("leaves", "paper", {"network.name": "tranet", "network.width": 0.1}, cpu_ops.MatmulResponseNorm),
    ],
)
def test_module_rewrites_layers_and_preserves_state_dict_keys(paper_name, recipe, overrides, layer_type):
    paper = load_paper(paper_name)
    module = paper.load_module_type()(paper.config(recipe).changed(overrides), ["a", "b"])
    reference = module.configure_network()
    assert layer_type in map(type, module.network.modules())
    assert layer_type not in map(type, reference.modules())
    assert list(module.network.state_dict()) == list(reference.state_dict())
