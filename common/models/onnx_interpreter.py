"""An interpreter that runs the 8-bit backbones' ONNX graphs in torch, on any device.

Quantized values are held in fp32. It covers the operators of a plain vision transformer and of a ResNet, with
the attribute values that they use, so a caller must compare its result with ONNX Runtime's.
"""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional

UINT8_MAX = 255


class OnnxInterpreter:
    """A function from a graph's only input to its only output."""

    def __init__(self, graph: onnx.GraphProto, device: str) -> None:
        self.input_name = graph.input[0].name
        self.output_name = graph.output[0].name
        self.constants = {constant.name: _load_constant(constant, device) for constant in graph.initializer}
        self.nodes = list(graph.node)
        self.last_uses = {name: index for index, node in enumerate(self.nodes) for name in node.input}

    def __call__(self, inputs: Tensor) -> Tensor:
        values: dict[str, Any] = {self.input_name: inputs, "": None}  # An omitted input has no name.
        values |= self.constants
        for index, node in enumerate(self.nodes):
            if node.op_type not in OPERATORS:
                raise NotImplementedError(f"the ONNX operator {node.op_type} is not supported")
            attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
            outputs = OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
            values.update(zip(node.output, outputs if len(node.output) > 1 else [outputs], strict=True))
            for name in set(node.input):
                if self.last_uses[name] == index:
                    del values[name]  # A batch's intermediate values would fill a small GPU.
        return values[self.output_name]


def _load_constant(constant: onnx.TensorProto, device: str) -> Any:
    """Return a shape or an index as Python integers, and any other constant as an fp32 tensor."""
    array = onnx.numpy_helper.to_array(constant)
    if constant.data_type == onnx.TensorProto.INT64:
        return array.tolist()
    return torch.tensor(array, dtype=torch.float32, device=device)


def _quantize(values: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    return ((values / scale).round() + zero_point).clamp(0, UINT8_MAX)


def _quantize_dynamically(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    minimum = values.min().clamp(max=0)
    scale = ((values.max().clamp(min=0) - minimum) / UINT8_MAX).clamp(min=torch.finfo().tiny)
    zero_point = (-minimum / scale).round()
    return _quantize(values, scale, zero_point), scale, zero_point


def _dequantize(values: Tensor, scale: Tensor, zero_point: Tensor, axis: int = 1) -> Tensor:
    shape = [-1 if index == axis else 1 for index in range(values.ndim)]
    return (values - zero_point.view(shape)) * scale.view(shape)


def _slice(
    values: Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int] | None = None
) -> Tensor:
    slices = [slice(None)] * values.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes), strict=True):
        slices[axis] = slice(start, end, step)
    return values[tuple(slices)]


def _convolve(
    values: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: list[int],
    pads: list[int],
    **attributes: Any,
) -> Tensor:
    return functional.conv2d(
        values,
        weight,
        bias,
        stride=strides,
        padding=pads[:2],
        dilation=attributes["dilations"],
        groups=attributes["group"],
    )


def _create_pooling(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda values, kernel_shape, strides, pads, **_: pool(values, kernel_shape, strides, pads[:2])


# Each takes an operator's inputs as positional arguments, and its attributes as keywords.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "AveragePool": _create_pooling(functional.avg_pool2d),
    "Cast": lambda values, to: values.float(),
    "Concat": lambda *values, axis: torch.cat(values, axis),
    "Conv": _convolve,
    "DequantizeLinear": _dequantize,
    "Div": torch.div,
    "DynamicQuantizeLinear": _quantize_dynamically,
    "Gather": lambda values, index, axis=0: values.select(axis, index),
    "Gelu": lambda values, approximate=b"none": functional.gelu(values, approximate=approximate.decode()),
    "LayerNormalization": lambda values, weight, bias, epsilon, **_: functional.layer_norm(
        values, weight.shape, weight, bias, epsilon
    ),
    "MatMul": torch.matmul,
    "MatMulInteger": lambda left, right, left_zero, right_zero: (left - left_zero) @ (right - right_zero),
    "MaxPool": _create_pooling(functional.max_pool2d),
    "Mul": torch.mul,
    "QuantizeLinear": _quantize,
    "ReduceMean": lambda values, axes, keepdims=1, **_: values.mean(axes, keepdim=bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda values, shape, **_: values.reshape(shape),
    "Resize": lambda values, roi, scales, sizes, **_: functional.interpolate(
        values, sizes[-2:], mode="bilinear"
    ),
    "Sign": torch.sign,
    "Slice": _slice,
    "Softmax": lambda values, axis=-1: values.softmax(axis),
    "Split": lambda values, num_outputs, axis=0: values.chunk(num_outputs, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": torch.squeeze,
    "Sub": torch.sub,
    "Transpose": lambda values, perm: values.permute(perm),
}
