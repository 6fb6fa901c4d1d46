"""Small networks of one architecture that train as one flat tensor of weights.

Their gradient is recorded once and then replayed, which leaves modules, autograd and vmap out of a step.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from common.training.datamodule import DataModule
from common.training.device import select_module_hardware
from common.training.eligibility import FastPathUnsupportedError, check_overrides
from common.training.module import Module
from common.training.seed import seed_epoch
from common.training.stacked.gradient import FlatNetworks, check_close, fork_rng
from common.training.stacked.replay import OptimizerReplay, record_kernels
from common.training.tensors import fits_on_device

# The overrides that this engine calls just as a Trainer's fit does.
SUPPORTED_MODULE_OVERRIDES = (
    "configure_network",
    "configure_metrics",
    "adapt",
    "get_class_indices",
    "get_network_statistics",
)
SUPPORTED_DATAMODULE_OVERRIDES = "with_copies", "to_images", "get_epoch_indices"
CHECKED_STEP_COUNT = 3  # The third is the first optimizer step that is replayed.


class RecordedStep(NamedTuple):
    """The gradient computation for batches of one size."""

    replay: Callable[[], tuple[Tensor, Tensor]]
    sample_indices: Tensor  # the buffer from which `replay` reads the indices of the batch
    sample_weights: Tensor  # the weight of each sample in the loss of its module
    loss_sums: Tensor


class StackedEnsemble:
    """The shared weight tensor, optimizer and training step of several modules."""

    def __init__(self, modules: Sequence[Module], datamodules: Sequence[DataModule]) -> None:
        """Record the training step. Raise `FastPathUnsupportedError` unless it equals a Trainer's."""
        self.modules = list(modules)
        self.datamodules = list(datamodules)
        self.config = modules[0].config
        hardware = select_module_hardware(modules[0])
        for module, datamodule in zip(modules, datamodules, strict=True):
            _check_eligible(module, datamodule, hardware.accelerator)
        byte_count = sum(datamodule.training_set[0].nbytes for datamodule in datamodules)
        if hardware.accelerator == "cuda" and not fits_on_device(torch.device("cuda"), byte_count):
            raise FastPathUnsupportedError("the training set does not fit in GPU memory")
        for module, datamodule in zip(modules, datamodules, strict=True):
            module.prepare_weights(datamodule)
            module.to(hardware.accelerator)
        self.device = modules[0].device
        self.epoch_sizes = np.array([datamodule.epoch_size for datamodule in datamodules])
        precision_plugin = hardware.create_precision_plugin()
        self.autocast = precision_plugin.forward_context
        self.scaler = torch.amp.GradScaler(hardware.accelerator) if hardware.precision == "fp16" else None
        self.loss_scale = torch.ones((), device=self.device)
        try:
            self.networks = FlatNetworks(modules, datamodules, self.autocast)
            self.networks.check_against_eager_step()
            self.weights = nn.Parameter(self.networks.gather_weights())
            self.gradient = torch.empty_like(self.weights)
            self.weights.grad = self.gradient
            self._record_steps()
            self._check_against_eager_steps()
        except FastPathUnsupportedError:
            raise
        except Exception as error:  # A private torch API changed, or the network branches on a tensor value.
            raise FastPathUnsupportedError(f"its step cannot be recorded ({type(error).__name__})") from error
        self.optimizer = modules[0].create_optimizer([self.weights])
        self.step_optimizer = OptimizerReplay(self.optimizer)

    @property
    def learning_rate(self) -> float:
        return self.optimizer.param_groups[0]["lr"]

    def train_steps(self, steps: range) -> Tensor:
        """Run the training steps with these global indices, and return the mean loss of each module.

        The first call must start at the beginning of an epoch, and each later one where the last ended.
        """
        for step in steps:
            epoch, batch_index = divmod(step, len(self.epoch_steps))
            if batch_index == 0:
                self._start_epoch(epoch)
            if self.scaler:
                self.loss_scale.copy_(self.scaler.scale(torch.ones_like(self.loss_scale)))
            self._compute_gradient(self.epoch_steps[batch_index], self.batches[batch_index])
            if self.scaler:
                self.scaler.step(self.optimizer)
                self.scaler.update()
            else:
                self.step_optimizer()
        return self._pop_loss_sums() / len(steps)

    def copy_weights_to_modules(self) -> None:
        self.networks.scatter_weights(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.weights.detach(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict() if self.scaler else None,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.weights.detach().copy_(state_dict["weights"])  # in place, since the recorded steps read it
        self.optimizer.load_state_dict(state_dict["optimizer"])
        if self.scaler and state_dict["scaler"]:
            self.scaler.load_state_dict(state_dict["scaler"])
        self.copy_weights_to_modules()

    def _record_steps(self) -> None:
        """Record one step for the last batch of an epoch, and one for all other batches."""
        # A module with fewer samples than the largest pads its last batch with samples of weight 0.
        sample_mask = torch.from_numpy(np.arange(self.epoch_sizes.max()) < self.epoch_sizes[:, None])
        batch_masks = sample_mask.to(self.device).split(self.config.trainer.batch_size, dim=1)
        first_and_last_masks = batch_masks[:1] + batch_masks[1:][-1:]
        self.recorded_steps = [self._record_step(mask) for mask in first_and_last_masks]
        self.epoch_steps = [self.recorded_steps[0]] * (len(batch_masks) - 1) + [self.recorded_steps[-1]]

    def _record_step(self, batch_mask: Tensor) -> RecordedStep:
        sample_weights = batch_mask / batch_mask.sum(1, keepdim=True)
        sample_indices = torch.zeros_like(batch_mask, dtype=torch.int64)
        with fork_rng(self.device):
            compute_gradient = self.networks.create_gradient_function(sample_weights)
            replay = record_kernels(compute_gradient, self.weights.detach(), sample_indices, self.loss_scale)
        return RecordedStep(replay, sample_indices, sample_weights, torch.zeros_like(sample_weights))

    def _check_against_eager_steps(self) -> None:
        """Raise `FastPathUnsupportedError` if replayed and eager steps update the weights differently."""
        initial_weights = self.weights.detach().clone()
        batches = self._get_batches(0)
        batch_indices = [-index % len(batches) for index in range(CHECKED_STEP_COUNT)]
        eager_weights = nn.Parameter(initial_weights.clone())
        eager_optimizer = self.modules[0].create_optimizer([eager_weights])
        with fork_rng(self.device):
            for index in batch_indices:
                compute_gradient = self.networks.create_gradient_function(
                    self.epoch_steps[index].sample_weights
                )
                eager_weights.grad, _ = compute_gradient(
                    eager_weights.detach(), batches[index], self.loss_scale
                )
                eager_optimizer.step()
        step_optimizer = OptimizerReplay(self.modules[0].create_optimizer([self.weights]))
        with fork_rng(self.device):
            for index in batch_indices:
                self._compute_gradient(self.epoch_steps[index], batches[index])
                step_optimizer()
        with torch.no_grad():
            check_close(self.weights - initial_weights, eager_weights - initial_weights)
            self.weights.copy_(initial_weights)
        self._pop_loss_sums()

    def _start_epoch(self, epoch: int) -> None:
        seed_epoch(self.config.seed, epoch, self.device)
        self.optimizer.param_groups[0]["lr"] = self.config.optimizer.compute_learning_rate(
            epoch, self.config.trainer.epochs
        )
        self.batches = self._get_batches(epoch)

    def _get_batches(self, epoch: int) -> Sequence[Tensor]:
        """Return, for each step of `epoch`, each module's indices into the concatenated training sets."""
        indices = np.zeros((len(self.modules), self.epoch_sizes.max()), np.int64)
        for row, datamodule, epoch_size in zip(indices, self.datamodules, self.epoch_sizes, strict=True):
            row[:epoch_size] = datamodule.get_epoch_indices(epoch)
        indices += self.networks.sample_offsets[:, None]
        device_indices = torch.from_numpy(indices).to(self.device, non_blocking=True)
        return device_indices.split(self.config.trainer.batch_size, 1)

    def _compute_gradient(self, step: RecordedStep, sample_indices: Tensor) -> None:
        with torch.inference_mode():
            step.sample_indices.copy_(sample_indices)
            gradient, losses = step.replay()
            self.gradient.copy_(gradient)
            step.loss_sums.add_(losses)

    def _pop_loss_sums(self) -> Tensor:
        """Return each module's sum of batch losses since the last call."""
        sums = [(step.loss_sums * step.sample_weights).sum(1) for step in self.recorded_steps]
        for step in self.recorded_steps:
            step.loss_sums.zero_()
        return torch.stack(sums).sum(0)


def _check_eligible(module: Module, datamodule: DataModule, accelerator: str) -> None:
    """Raise `FastPathUnsupportedError` if this engine would skip a hook or an option of a Trainer's fit."""
    check_overrides(module, Module, SUPPORTED_MODULE_OVERRIDES)
    check_overrides(datamodule, DataModule, SUPPORTED_DATAMODULE_OVERRIDES)
    trainer_config = module.config.trainer
    train_inputs, _ = datamodule.training_set
    has_other_parameters = len(list(module.parameters())) != len(list(module.network.parameters()))
    conditions = {
        "it trains on several devices": trainer_config.devices > 1,
        "it trains on mps": accelerator == "mps",
        f"it does not apply trainer.{', trainer.'.join(trainer_config.arguments)}": trainer_config.arguments,
        "it does not apply trainer.compile": trainer_config.compile,
        "it does not apply augment.transforms": datamodule.transforms,
        "it does not call trainer.callbacks": trainer_config.callbacks,
        "the training set does not fit in memory": not isinstance(train_inputs, Tensor),
        "the module has parameters outside its network": has_other_parameters,
    }
    for reason, applies in conditions.items():
        if applies:
            raise FastPathUnsupportedError(reason)
