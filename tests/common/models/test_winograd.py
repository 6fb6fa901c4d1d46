import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from common.models import winograd
from common.models.cpu_ops import rewrite_convolution
from common.models.winograd import convolve


@pytest.fixture(autouse=True, scope="module")
def winograd_enabled():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "IS_CPU_SUPPORTED", True)
        yield


def compute_outputs_and_gradients(function, tensors):
    outputs = function(*tensors)
    output_gradient = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    return outputs, *torch.autograd.grad(
        outputs, [tensor for tensor in tensors if tensor.requires_grad], output_gradient
    )


@settings(max_examples=40)
@given(
    kernel_size=st.sampled_from([3, 5]),
    is_padded=st.booleans(),
    groups=st.integers(1, 2),
    shape=st.tuples(st.integers(1, 5), st.integers(5, 14), st.integers(5, 14)),
    is_first_layer=st.booleans(),
)
def test_convolve_matches_conv2d_in_outputs_and_gradients(
    kernel_size, is_padded, groups, shape, is_first_layer
):
    sample_count, height, width = shape
    padding = kernel_size // 2 if is_padded else 0
    torch.manual_seed(0)
    tensors = (
        torch.randn(sample_count, 3 * groups, height, width, requires_grad=not is_first_layer),
        torch.randn(4, 3, kernel_size, kernel_size, requires_grad=True),
        torch.randn(4, requires_grad=True),
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"MIN_SAVING": 0, "MIN_TILES_PER_CHUNK": 3, "MAX_VALUES_PER_CHUNK": 1}.items():
            patch.setattr(winograd, name, value)  # Small inputs then use the method, in several chunks.
        actual_tensors = compute_outputs_and_gradients(
            lambda *operands: convolve(*operands, padding, groups), tensors
        )
    expected_tensors = compute_outputs_and_gradients(
        lambda *operands: functional.conv2d(*operands, padding=padding, groups=groups), tensors
    )
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual - expected).norm() < 1e-4 * expected.norm()


def test_winograd_applies_only_to_wide_fp32_layers():
    def uses_winograd(channel_count):
        layer = rewrite_convolution(nn.Conv2d(channel_count, channel_count, 3, padding=1, bias=False))
        outputs = layer(torch.ones(4, channel_count, 16, 16))
        return "Winograd" in outputs.grad_fn.name()

    assert uses_winograd(64)
    assert not uses_winograd(16)
    with torch.autocast("cpu", torch.bfloat16):
        assert not uses_winograd(64)


def test_rewritten_convolution_exports_as_conv2d():
    layer = rewrite_convolution(nn.Conv2d(64, 64, 3, padding=1))
    program = torch.export.export(layer, (torch.ones(4, 64, 16, 16),))
    assert [node.target for node in program.graph.nodes if node.op == "call_function"] == [
        torch.ops.aten.conv2d.default
    ]
