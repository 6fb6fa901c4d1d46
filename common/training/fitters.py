"""The fit stage of the pipeline, with gradients and without. `Module.fitter` names one of these classes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning import Callback
from lightning.pytorch.loggers import Logger

from common.config import Config, TrainerConfig, flatten_dict
from common.data.dataset import Dataset
from common.errors import UserError
from common.training.components import instantiate_components
from common.training.datamodule import DataModule
from common.training.device import Hardware, select_accelerator, select_module_hardware, use_inference_device
from common.training.export_check import check_export
from common.training.fit import fit_modules
from common.training.fit_options import FitOptions
from common.training.history import CLEAN_LOSS, History
from common.training.module import Module
from common.training.tensorboard import TensorBoardWriter, WeightHistograms
from common.training.tensors import as_tensor
from common.training.trainer import fit_single_step
from common.training.trainer_arguments import check_arguments
from common.utils import distributed
from common.utils.logging import logger


def check_trainer(trainer_config: TrainerConfig) -> None:
    """Raise `UserError` for a missing device, or an invalid Trainer argument, callback or logger."""
    check_arguments(trainer_config, select_accelerator(trainer_config))
    instantiate_components(trainer_config.callbacks, Callback)
    instantiate_components(trainer_config.logger, Logger)


class Fitter(ABC):
    """The interface of the pipeline's fit stage."""

    @abstractmethod
    def check_trainer(self, config: Config) -> None:
        """Raise `UserError` if the fit cannot run in this process."""

    def check_network(  # noqa: B027
        self, create_module: Callable[[], Module], datamodule: DataModule, recipe: str
    ) -> None:
        """Raise `UserError` if a network or a transform of the user's would fail during the run."""

    @abstractmethod
    def get_hardware(self, module: Module) -> Hardware: ...

    @abstractmethod
    def fit(
        self,
        module: Module,
        datamodule: DataModule,
        checkpoint_path: Path,
        description: str = "",
        writer: TensorBoardWriter | None = None,
    ) -> History:
        """Fit `module` and leave it on the CPU. `description` labels the progress bar."""

    @abstractmethod
    def log_results(self, writer: TensorBoardWriter, module: Module, report: Any, data: Dataset) -> None:
        """Log the evaluation. That also reopens the event file, which the Trainer has closed."""

    def get_used_config(self, config: Config) -> dict[str, Any]:
        """Return the config values that affect the run, by dotted key."""
        return flatten_dict(config.to_effective_dict())


class GradientFitter(Fitter):
    """A resumable fit with the optimizer and the Trainer that the config describes."""

    def check_trainer(self, config: Config) -> None:
        check_trainer(config.trainer)

    def check_network(self, create_module: Callable[[], Module], datamodule: DataModule, recipe: str) -> None:
        config = datamodule.config
        data = datamodule.data
        if config.has_paper_network and not datamodule.parent_run:
            return
        module = create_module()
        module.load_pretrained(data.paper.option_values.get("weights", ""))
        sample_indices = datamodule.split.train[[0, 0, -1]]
        inputs = as_tensor(data.preprocess(config.preprocess).values[sample_indices])
        if datamodule.transforms:
            datamodule.transforms.check(inputs)
        # A parent run has already exported its network, and a recipe's default network is known to export.
        if datamodule.parent_run:
            return
        network_name = flatten_dict(config.to_dict()).get("network.name")
        default_name = flatten_dict(data.paper.config(recipe).to_dict())["network.name"]
        if network_name != default_name:
            logger.info(f"Checking that {network_name} can be exported")
            check_export(module, inputs)

    def get_hardware(self, module: Module) -> Hardware:
        return select_module_hardware(module)

    def fit(
        self,
        module: Module,
        datamodule: DataModule,
        checkpoint_path: Path,
        description: str = "",
        writer: TensorBoardWriter | None = None,
    ) -> History:
        fit_options = FitOptions(checkpoint_path, description=description)
        if writer:
            writer.log_inputs(datamodule)
            writer.log_preprocessing_stages(datamodule.data, datamodule.config)
            step_hooks = [WeightHistograms(module, datamodule, writer.logger)]
            fit_options = FitOptions(checkpoint_path, [writer.logger], step_hooks, description)
        (history,) = fit_modules([module], [datamodule], fit_options=fit_options)
        if history and not math.isfinite(history[CLEAN_LOSS][-1]):
            raise UserError(
                f"training diverged by epoch {history['epoch'][-1]:g}; try a lower --optimizer.rate"
            )
        return history

    def log_results(self, writer: TensorBoardWriter, module: Module, report: Any, data: Dataset) -> None:
        writer.log_evaluation(report)
        with use_inference_device(module):
            writer.log_features(module, data)


class GradientFreeFitter(Fitter):
    """A fit of a `GradientFreeModule` in one step on the CPU. A resumed run repeats that step."""

    def check_trainer(self, config: Config) -> None:
        if distributed.is_torchrun():
            raise UserError("a fit without gradients runs in one process; start it without torchrun")

    def get_hardware(self, module: Module) -> Hardware:
        return Hardware("cpu", "fp32")

    def fit(
        self,
        module: Module,
        datamodule: DataModule,
        checkpoint_path: Path,
        description: str = "",
        writer: TensorBoardWriter | None = None,
    ) -> History:
        fit_single_step(module, datamodule, checkpoint_path, [writer.logger] if writer else [])
        return {}

    def log_results(self, writer: TensorBoardWriter, module: Module, report: Any, data: Dataset) -> None:
        writer.summary_writer.add_text("summary", report.format_summary())

    def get_used_config(self, config: Config) -> dict[str, Any]:
        config_values = super().get_used_config(config)
        return {
            key: value
            for key, value in config_values.items()
            if not key.startswith(("optimizer.", "trainer."))
        }
