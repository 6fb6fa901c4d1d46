"""The gradient of several networks of one architecture, whose weights are stored in one flat tensor."""

import copy
import math
import pickle
import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp, vmap

from common.training.datamodule import DataModule
from common.training.eligibility import FastPathUnsupportedError
from common.training.module import Module

GradientFunction = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


class FlatNetworks:
    """A functional view of networks that may differ in seed, data and buffers (a dropout probability)."""

    def __init__(
        self, modules: Sequence[Module], datamodules: Sequence[DataModule], autocast: Callable[[], Any]
    ) -> None:
        self.modules = modules
        self.datamodule = datamodules[0]
        self.autocast = autocast
        # A single network gets no stack axis, because unbatched kernels are faster than a batch of one.
        self.stack_shape = (len(modules),) if len(modules) > 1 else ()
        networks = [module.network for module in modules]
        self.parameter_shapes = {
            name: (*self.stack_shape, *parameter.shape)
            for name, parameter in networks[0].named_parameters()
            if parameter.requires_grad
        }
        states = [dict(network.named_buffers()) | dict(network.named_parameters()) for network in networks]
        # These are the buffers and frozen parameters whose values differ between the modules.
        self.per_module_state = {
            name: torch.stack([state[name] for state in states])
            for name, value in states[0].items()
            if name not in self.parameter_shapes and not all(state[name].equal(value) for state in states)
        }
        inputs, targets = zip(*(datamodule.training_set for datamodule in datamodules), strict=True)
        self.sample_offsets = np.cumsum([0, *map(len, targets[:-1])])
        self.samples = [torch.cat(tensors).to(modules[0].device) for tensors in (inputs, targets)]

    def gather_weights(self) -> Tensor:
        """Return a flat copy of the trainable parameters, ordered by parameter and then by module."""
        stacks = (
            torch.stack([module.network.get_parameter(name) for module in self.modules])
            for name in self.parameter_shapes
        )
        return torch.cat([stack.detach().flatten() for stack in stacks])

    @torch.no_grad()
    def scatter_weights(self, weights: Tensor) -> None:
        """Copy the flat `weights` into the parameters of the modules."""
        for name, stack in self.unflatten_weights(weights).items():
            for module, values in zip(self.modules, stack if self.stack_shape else [stack], strict=True):
                module.network.get_parameter(name).copy_(values)

    def unflatten_weights(self, weights: Tensor) -> dict[str, Tensor]:
        """Return views of the flat `weights`, by parameter name."""
        chunks = weights.split([math.prod(shape) for shape in self.parameter_shapes.values()])
        return {
            name: chunk.view(shape)
            for (name, shape), chunk in zip(self.parameter_shapes.items(), chunks, strict=True)
        }

    def compute_losses(self, state: dict[str, Tensor], inputs: Tensor, targets: Tensor) -> Tensor:
        """Augment `inputs`, and return the loss of each sample for one network with the tensors `state`."""
        inputs = self.datamodule.augment(inputs)
        with self.autocast():
            outputs = functional_call(self.modules[0].network, state, inputs)
        return self.modules[0].loss(outputs.float(), targets)

    def create_gradient_function(self, sample_weights: Tensor) -> GradientFunction:
        """Create a function `(weights, sample_indices, loss_scale) -> (gradient, per-sample losses)`.

        `sample_weights` holds the weight of each sample of each module's batch in that module's loss.
        """
        compute_all_losses = (
            vmap(self.compute_losses, randomness="different") if self.stack_shape else self.compute_losses
        )

        def compute_gradient(
            weights: Tensor, sample_indices: Tensor, loss_scale: Tensor
        ) -> tuple[Tensor, Tensor]:
            batch = [
                tensor.index_select(0, sample_indices.flatten()).unflatten(0, (*self.stack_shape, -1))
                for tensor in self.samples
            ]

            def compute_batch_losses(flat_weights: Tensor) -> Tensor:
                return compute_all_losses(
                    self.unflatten_weights(flat_weights) | self.per_module_state, *batch
                )

            losses, backpropagate, *_ = vjp(compute_batch_losses, weights)
            (gradient,) = backpropagate(sample_weights.view_as(losses) * loss_scale)
            return gradient, losses

        return compute_gradient

    def check_against_eager_step(self) -> None:
        """Check that an eager step of the first module has no side effects and gives this class's gradient.

        Otherwise, raise `FastPathUnsupportedError`.
        """
        module = copy.deepcopy(self.modules[0])
        inputs, targets = (tensor[: module.config.trainer.batch_size] for tensor in self.samples)
        parameters = {name: module.network.get_parameter(name) for name in self.parameter_shapes}
        initial_snapshot = _snapshot_side_effects(module.network)
        with fork_rng(module.device):
            batch = self.datamodule.augment(inputs), targets
            with self.autocast():
                loss = module.compute_batch_loss(batch)
            eager_gradients = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
        if _snapshot_side_effects(module.network) != initial_snapshot:
            raise FastPathUnsupportedError(
                "the network changes its state in a step, or draws random numbers outside torch"
            )
        if any(gradient is None for gradient in eager_gradients):
            raise FastPathUnsupportedError("some trainable parameters receive no gradient")
        with fork_rng(module.device):
            detached = {name: parameter.detach() for name, parameter in parameters.items()}
            differentiate = torch.func.grad(lambda state: self.compute_losses(state, inputs, targets).mean())
            functional_gradients = differentiate(detached)
        actual = torch.cat([gradient.flatten() for gradient in functional_gradients.values()])
        expected = torch.cat([gradient.flatten() for gradient in eager_gradients])
        check_close(actual, expected)


def fork_rng(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context manager that restores the RNG states of the CPU and of `device` on exit."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


def check_close(actual: Tensor, expected: Tensor) -> None:
    """Raise `FastPathUnsupportedError` if the relative error exceeds 1%.

    Values that are not finite count as 0, because both tensors may overflow in fp16.
    """
    actual = actual.nan_to_num(0, 0, 0)
    expected = expected.nan_to_num(0, 0, 0)
    if (actual - expected).norm() > 0.01 * expected.norm():
        raise FastPathUnsupportedError("its first steps differ from those of eager torch")


def _snapshot_side_effects(network: nn.Module) -> list[Any]:
    """Return the state that a replay would not update: numeric attributes, buffers and non-torch RNGs."""
    numeric_attributes = [
        value
        for layer in network.modules()
        for value in vars(layer).values()
        if isinstance(value, int | float)
    ]
    buffers = [buffer.cpu().numpy().tobytes() for buffer in network.buffers()]
    return [numeric_attributes, buffers, random.getstate(), pickle.dumps(np.random.get_state())]
