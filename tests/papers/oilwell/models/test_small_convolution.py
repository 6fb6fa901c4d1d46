import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from papers.oilwell.models.cpu_ops import rewrite_small_convolution


@given(st.sampled_from([1, 3, 5]), st.integers(1, 5), st.integers(1, 5), st.booleans(), st.booleans())
def test_rewritten_convolution_has_the_same_outputs_and_gradients(
    kernel_size, height, width, has_bias, is_channels_last
):
    torch.manual_seed(0)
    layer = nn.Conv2d(3, 4, kernel_size, padding="same", bias=has_bias)
    rewritten = rewrite_small_convolution(copy.deepcopy(layer))
    assert "_conv_forward" in vars(rewritten)
    memory_format = torch.channels_last if is_channels_last else torch.contiguous_format
    inputs = torch.randn(2, 3, height, width).contiguous(memory_format=memory_format).requires_grad_()

    def compute_outputs_and_gradients(convolution):
        outputs = convolution(inputs)
        return outputs, torch.autograd.grad(outputs.square().sum(), [inputs, *convolution.parameters()])

    torch.testing.assert_close(
        compute_outputs_and_gradients(rewritten), compute_outputs_and_gradients(layer), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    "options", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 0}, {"padding_mode": "reflect"}]
)
def test_rewrite_skips_other_convolutions(options):
    layer = nn.Conv2d(4, 4, 3, **{"padding": 1} | options)
    assert "_conv_forward" not in vars(rewrite_small_convolution(layer))
