"""Record the kernels of a function once, and replay them on the same memory.

A small network spends most of a step in modules, autograd, views and allocation. A replay has none of
these: it is a list of kernel calls whose arguments and output tensors are already bound.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import GraphModule, Interpreter
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Result = TypeVar("Result")


def record_kernels(function: Callable[..., Result], *arguments: Tensor) -> Callable[[], Result]:
    """Record `function(*arguments)`, and return a function that replays it under `torch.inference_mode`.

    Each replay reads the current values of `arguments`, and overwrites the previous result. `function` may
    draw random numbers, but must not branch on a tensor's value. Any other tensor that it reads is treated as
    a constant.
    """
    traced = make_fx(function)(*arguments)
    traced.graph.eliminate_dead_code()
    recorder = _Recorder(traced, arguments)
    with torch.inference_mode():
        result = recorder.run(*arguments)
    calls = recorder.calls

    def replay() -> Result:
        for call in calls:
            call()
        return result

    return replay


class OptimizerReplay(TorchDispatchMode):
    """The step of a fused optimizer, whose kernels are replayed while the learning rate is constant."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        super().__init__()
        self.optimizer = optimizer
        self.learning_rate: float | None = None
        self.calls: list[Callable[[], Any]] = []

    def __call__(self) -> None:
        learning_rate = self.optimizer.param_groups[0]["lr"]
        if learning_rate != self.learning_rate:
            # This step is not recorded, because an optimizer's first step also initializes its state.
            self.learning_rate = learning_rate
            self.calls = []
            self.optimizer.step()
        elif not self.calls:
            with self:
                self.optimizer.step()
        else:
            with torch.no_grad():
                for call in self.calls:
                    call()

    def __torch_dispatch__(self, operator: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(operator, *args, **(kwargs or {}))
        if operator._schema.is_mutable:
            self.calls.append(call)
        return call()


class _Recorder(Interpreter):
    """An interpreter that runs a traced graph once, and collects the kernel calls that a replay needs."""

    def __init__(self, traced: GraphModule, arguments: tuple[Tensor, ...]) -> None:
        super().__init__(traced, garbage_collect_values=False)
        self.calls: list[Callable[[], Any]] = []
        self.variable_addresses = set(map(_get_storage_address, arguments))
        # A constant that is changed in place would not be the same on the next replay.
        self.can_fold_constants = not any(
            isinstance(node.target, OpOverload) and node.target._schema.is_mutable
            for node in traced.graph.nodes
        )

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        result = target(*args, **kwargs)
        if not isinstance(target, OpOverload):  # `getitem`, which selects one of several results
            return result
        input_tensors = _collect_tensors((args, kwargs))
        output_tensors = _collect_tensors(result)
        if target._schema.is_mutable:
            self.calls.append(partial(target, *args, **kwargs))
            return result
        is_view = input_tensors and all(
            _get_storage_address(tensor) == _get_storage_address(input_tensors[0])
            for tensor in output_tensors
        )
        is_random = torch.Tag.nondeterministic_seeded in target.tags
        is_variable = is_random or any(
            _get_storage_address(tensor) in self.variable_addresses for tensor in input_tensors
        )
        if not is_view and (is_variable or not self.can_fold_constants):
            self.variable_addresses.update(map(_get_storage_address, output_tensors))
            self.calls.append(_bind_output(target, args, kwargs, result))
        return result


def _collect_tensors(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _get_storage_address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _bind_output(operator: OpOverload, args: Any, kwargs: Any, result: Any) -> Callable[[], Any]:
    """Return the fastest call that writes the result of `operator` into `result`."""
    name = operator._opname
    if name in ("clone", "_to_copy"):
        return partial(result.copy_, args[0])
    if name == "relu":
        return partial(torch.clamp_min, args[0], 0, out=result)
    if name == "threshold_backward":
        return partial(torch.ops.aten.threshold_backward.grad_input, *args, grad_input=result)
    call_with_out = partial(getattr(torch._C._VariableFunctions, name, operator), *args, **kwargs, out=result)
    try:
        call_with_out()
    except (TypeError, RuntimeError):  # This operator has no `out` parameter.
        return partial(_copy_result, partial(operator, *args, **kwargs), result)
    return call_with_out


def _copy_result(compute: Callable[[], Any], result: Any) -> None:
    if isinstance(result, Tensor):
        result.copy_(compute())
        return
    for destination, value in zip(result, compute(), strict=True):
        if destination is not None:
            destination.copy_(value)
