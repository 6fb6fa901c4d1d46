"""The LightningModule base classes. A paper supplies `configure_network`, and optionally `loss`."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import onnx
import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import RichProgressBar, TQDMProgressBar
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import MeanAbsoluteError, MeanSquaredError, MetricCollection
from torchmetrics.classification import MulticlassAccuracy

from common.config import Config, flatten_dict
from common.errors import UserError
from common.inference.model import Model
from common.migrations import migrate_config
from common.models.base import Network, SelfJudging
from common.models.cpu_ops import apply_cpu_ops
from common.models.layers import Standardize
from common.models.onnx_graph import to_onnx
from common.training.compilation import compute_compiled_loss
from common.training.datamodule import Batch, DataModule, get_evaluation_batch_size, get_paper
from common.training.eligibility import replayable
from common.training.lr_scheduler import create_lr_scheduler
from common.training.methods import MethodSelector
from common.training.seed import fork_seeded_rng

# The input statistics are estimated from at most this many training samples.
MAX_ADAPT_SAMPLES = 20_000
UNPREPARED_KEY = "unprepared_state"
GRAPH_OUTPUTS = ["outputs", "novelty", "features"]


class Module(MethodSelector, LightningModule):
    """The base LightningModule, which wraps a paper's network with its loss, metrics and optimizer."""

    config_type: ClassVar[type[Config]]
    # Whether to use bf16 on a CPU regardless of the parameter count, as for a small compute-heavy network.
    bf16_at_any_size: ClassVar[bool] = False
    paper_name: ClassVar[str] = ""  # the paper whose recipes `config` can name
    fitter: ClassVar[str] = "common.training.fitters:GradientFitter"  # the fit stage of the pipeline
    network_class: ClassVar[type] = nn.Module  # what the hooks of a method's class require of `network`
    config: Config

    def __init__(
        self,
        config: str | dict[str, Any] | Config = "paper",
        outputs: list[str] | None = None,
        overrides: dict[str, Any] | None = None,
    ) -> None:
        """Build the network or, if `outputs` is None, leave that to `setup`.

        Args:
            config: A recipe's name, a dict of all config values, or a `Config`.
            outputs: The classes, or the quantities of a regression. By default, those of the DataModule.
            overrides: Values that replace those of `config`, by dotted key.
        """
        super().__init__()
        if isinstance(config, str):
            self.config = get_paper(self).config(config)
        elif isinstance(config, Config):
            self.config = config
        else:  # A checkpoint's hyperparameters may come from an earlier release.
            self.config = self.config_type.parse(migrate_config(config, self.config_type))
        if overrides:
            self.config = self.config.changed(flatten_dict(overrides))
        self.outputs: list[str] = []
        self.is_warm_started = False  # whether the weights come from a parent run or a checkpoint
        self.needs_pretrained_weights = self.config.is_pretrained
        self.is_prepared = False  # whether `prepare_weights` has run
        if outputs is not None:
            self._build_network(outputs)

    def setup(self, stage: str) -> None:
        if hasattr(self, "network"):
            return
        if not (datamodule := self._get_datamodule()):
            raise UserError(f"{type(self).__name__} needs `outputs`, or its paper's DataModule")
        self._build_network(datamodule.outputs)

    def _build_network(self, outputs: list[str]) -> None:
        self.outputs = list(outputs)
        self._record_hyperparameters()
        declared_class = type(self)
        self.__class__ = self.get_method_class(self.config)
        with fork_seeded_rng(self.config.seed):
            self.network = self.configure_network()
        apply_cpu_ops(self.network)
        if not isinstance(self.network, self.network_class):  # A user's subclass has built its own.
            self.__class__ = declared_class
        self.metrics = self.configure_metrics()
        self.validation_metrics = self.metrics.clone(postfix="/validation")
        self.test_metrics = self.metrics.clone(postfix="/test")

    def _record_hyperparameters(self) -> None:
        """Save plain values, so that a checkpoint loads with `weights_only`."""
        self.save_hyperparameters({"config": self.config.to_dict(), "outputs": self.outputs})

    @property
    def learning_rate(self) -> float:
        """Return `optimizer.rate`, under the name that `Tuner.lr_find` reads and sets."""
        return self.config.optimizer.rate

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        """The value of `optimizer.rate`, under the name that `Tuner.lr_find` reads and sets."""
        self.config = self.config.changed({"optimizer.rate": value})
        self._record_hyperparameters()

    def configure_network(self) -> Network:
        """Create the network for `self.config` and `self.outputs`. The RNG is seeded with `config.seed`."""
        raise NotImplementedError

    def configure_metrics(self) -> MetricCollection:
        """Return scalar metrics of the outputs and the targets. Each stage gets its own copy."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each sample, without reduction."""
        raise NotImplementedError

    def get_class_indices(self, targets: Tensor) -> Tensor:
        """Return the class index of each target. In a regression, all samples have the index 0."""
        return torch.zeros(len(targets), dtype=torch.int64)

    def adapt(self, datamodule: DataModule) -> None:
        """Fit the state that depends on the training set before the first step; by default, input scaling."""
        for layer in self.network.children():
            if isinstance(layer, Standardize):
                inputs, _ = datamodule.subsample_split("train", MAX_ADAPT_SAMPLES)
                layer.fit(inputs)

    def adapt_warm_started(self, datamodule: DataModule) -> None:
        """Replace `adapt` in a warm start. Fit only state that the loaded weights do not depend on."""

    def load_pretrained(self, weights_path: str = "") -> None:
        """Load any pretrained weights, once. This runs when training starts, not when a checkpoint loads."""
        if self.needs_pretrained_weights and not self.is_warm_started:
            with fork_seeded_rng(self.config.seed):
                self.network.load_pretrained(weights_path)
        self.needs_pretrained_weights = False

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Mark the checkpoint that Lightning's `Tuner` saves before `on_fit_start`, and restores later."""
        if not self.is_prepared and self.trainer.state.fn == "fit":
            checkpoint[UNPREPARED_KEY] = {
                "inherited": self.is_warm_started,
                "awaits_pretrained": self.needs_pretrained_weights,
            }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.is_prepared = UNPREPARED_KEY not in checkpoint
        if self.is_prepared:
            # `adapt` fits a self-calibrating network from scratch.
            self.is_warm_started = not isinstance(self.network, SelfJudging)
        else:
            self.is_warm_started = checkpoint[UNPREPARED_KEY]["inherited"]
            self.needs_pretrained_weights = checkpoint[UNPREPARED_KEY]["awaits_pretrained"]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.create_optimizer(
            parameter for parameter in self.parameters() if parameter.requires_grad
        )
        lr_scheduler = create_lr_scheduler(optimizer, self.config, self._trainer)
        return {"optimizer": optimizer, "lr_scheduler": lr_scheduler}

    def create_optimizer(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        """Create the optimizer that `config.optimizer` describes, for `parameters`."""
        optimizer_config = self.config.optimizer
        # Under fp16, Lightning cannot clip the gradients of a fused optimizer.
        clips_gradients = self._trainer and self.trainer.gradient_clip_val
        arguments: dict[str, Any] = {
            "lr": optimizer_config.rate,
            "weight_decay": optimizer_config.weight_decay,
            "fused": not clips_gradients,
        }
        if optimizer_config.name == "sgd":
            sgd = torch.optim.SGD(parameters, momentum=optimizer_config.momentum, **arguments)
            # Fused SGD would leave its momentum uninitialized if the fp16 GradScaler skipped the first step.
            if optimizer_config.momentum:
                for parameter in sgd.param_groups[0]["params"]:
                    sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
            return sgd
        adam_class = torch.optim.AdamW if optimizer_config.name == "adamw" else torch.optim.Adam
        return adam_class(parameters, betas=(optimizer_config.momentum, 0.999), **arguments)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def _get_datamodule(self) -> DataModule | None:
        """Return the Trainer's `DataModule`, or None if the Trainer has other data loaders."""
        datamodule = getattr(self.trainer, "datamodule", None)
        return datamodule if isinstance(datamodule, DataModule) else None

    def on_fit_start(self) -> None:
        if not (self.trainer.ckpt_path and self.is_prepared):
            self._prepare_for_trainer()

    def on_train_start(self) -> None:
        """Prepare the weights for `Tuner.lr_find`, which trains before `on_fit_start` is called."""
        if not self.is_prepared:
            self._prepare_for_trainer()

    def _prepare_for_trainer(self) -> None:
        if datamodule := self._get_datamodule():
            self.prepare_weights(datamodule)
        else:
            self.load_pretrained()
        self.is_prepared = True

    def prepare_weights(self, datamodule: DataModule) -> None:
        """Load pretrained weights, and adapt the network to the training set of `datamodule`."""
        self.load_pretrained(datamodule.data.paper.option_values.get("weights", ""))
        with fork_seeded_rng(self.config.seed):
            if self.is_warm_started:
                self.adapt_warm_started(datamodule)
            else:
                self.adapt(datamodule)

    def compute_batch_loss(self, batch: Batch) -> Tensor:
        inputs, targets = batch
        return self.loss(self(inputs).float(), targets).mean()

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        is_compiled = self.config.trainer.compile
        loss = compute_compiled_loss(self, batch) if is_compiled else self.compute_batch_loss(batch)
        _, targets = batch
        # Lightning reads a `prog_bar` value after each step, which synchronizes with a GPU.
        progress_bar = self._trainer and self.trainer.progress_bar_callback
        shows_loss = isinstance(progress_bar, TQDMProgressBar | RichProgressBar)
        self.log("loss/train", loss, prog_bar=shows_loss, batch_size=len(targets))
        if torch.distributed.is_initialized() and (datamodule := self._get_datamodule()):
            return loss * datamodule.get_shard_weight(batch_idx, self.global_rank, self.trainer.world_size)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> None:
        self.evaluate_batch(batch, self.validation_metrics, self.log_dict)

    def test_step(self, batch: Batch, batch_idx: int = 0) -> None:
        self.evaluate_batch(batch, self.test_metrics, self.log_dict)

    def predict_step(self, batch: Batch | Tensor, batch_idx: int = 0) -> Tensor:
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def evaluate_batch(self, batch: Batch, metrics: MetricCollection, log_dict: Callable[..., None]) -> None:
        """Update a stage's `metrics` and log the metric objects, for Lightning to compute at the end."""
        inputs, targets = batch
        outputs = self(inputs).float()
        metrics.update(outputs, targets.contiguous())
        batch_means = {"loss": self.loss(outputs, targets).mean(), **self.get_network_statistics()}
        batch_means = {f"{name}{metrics.postfix}": value for name, value in batch_means.items()}
        log_dict(batch_means, batch_size=len(targets), sync_dist=True)
        log_dict(metrics, batch_size=len(targets))

    def get_network_statistics(self) -> dict[str, Tensor]:
        """Return scalars that depend on the network's state alone, to be logged beside the metrics."""
        return {}

    def compute_metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Compute the loss and the metrics of a whole split. The result must not be averaged over batches."""
        outputs = outputs.float()
        self.metrics.reset()
        self.metrics.update(outputs, targets.contiguous())
        loss = self.loss(outputs, targets).mean()
        return {"loss": loss, **self.metrics.compute(), **self.get_network_statistics()}

    @torch.no_grad()
    def run_inference(self, inputs: Tensor, layer: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Run the network, or `layer`, in batches in evaluation mode, and return its outputs on the CPU."""
        was_training = self.network.training
        self.network.eval()
        batch_size = get_evaluation_batch_size(inputs, self.config)
        outputs = [(layer or self)(batch.to(self.device)).float() for batch in inputs.split(batch_size)]
        self.network.train(was_training)
        return torch.cat(outputs).cpu()

    def create_graph(self, calibrated_network: nn.Module, datamodule: DataModule) -> onnx.ModelProto:
        """Convert the calibrated network to the ONNX graph of the model file."""
        example_inputs = datamodule.get_example_inputs()
        return to_onnx(calibrated_network, example_inputs, GRAPH_OUTPUTS, [{0: "samples"}]).model_proto

    def create_evaluation_report(self, model: Model, datamodule: DataModule) -> Any:
        """Return the evaluation of the exported `model`, or None to have it scored on the test split."""
        return None


class GradientFreeModule(Module):
    """The base of a method that `adapt` fits completely, so that it has no optimizer."""

    fitter = "common.training.fitters:GradientFreeFitter"

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, batch: Batch, batch_idx: int = 0) -> None:  # type: ignore[override]
        statistics = {f"{name}/train": value for name, value in self.get_network_statistics().items()}
        self.log_dict(statistics, batch_size=1)


class Classifier(Module):
    """The base of a classification module, with cross-entropy loss and accuracy."""

    def configure_metrics(self) -> MetricCollection:
        accuracy = MulticlassAccuracy(len(self.outputs), average="micro", validate_args=False)
        return MetricCollection({"accuracy": accuracy}, compute_groups=False)

    @replayable
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return each sample's cross-entropy. `targets` holds class indices or class probabilities."""
        log_probabilities = outputs.log_softmax(-1)
        if targets.ndim == 1:
            return -log_probabilities.gather(-1, targets[:, None]).squeeze(1)
        return -(targets * log_probabilities).sum(-1)

    def get_class_indices(self, targets: Tensor) -> Tensor:
        return targets if targets.ndim == 1 else targets.argmax(1)


class Regressor(Module):
    """The base of a regression module, with mean squared error loss."""

    def configure_metrics(self) -> MetricCollection:
        return MetricCollection({"mse": MeanSquaredError(), "mae": MeanAbsoluteError()}, compute_groups=False)

    @replayable
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(outputs, targets, reduction="none").mean(-1)
