"""The arguments of Lightning's `Trainer` that pass through `trainer.*`, declared without importing torch."""

import sys
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_serializer

from common.utils.yaml import parse_yaml

# Lightning's argument names, and the config keys or options that replace them.
REPLACEMENTS = {
    "max_epochs": "trainer.epochs",
    "val_check_interval": "trainer.check_every",
    "check_val_every_n_epoch": "trainer.check_every",
    "num_nodes": "trainer.devices under torchrun",
    "default_root_dir": "--out",
    "lr": "optimizer.rate",
    "learning_rate": "optimizer.rate",
}
UNSUPPORTED_REASONS = {
    "limit_test_batches": "the test split is scored from the model file, without a Trainer",
    "limit_predict_batches": "predictions come from the model file, without a Trainer",
    "use_distributed_sampler": "the DataModule shards each batch itself",
    "barebones": "a run needs its logger and its checkpoints",
    "model_registry": "a run keeps its checkpoints in its run directory",
}
PRECISION_ALIASES = {"32": "fp32", "32-true": "fp32", "16": "fp16", "16-mixed": "fp16", "bf16-mixed": "bf16"}
ACCELERATOR_ALIASES = {"gpu": "mps" if sys.platform == "darwin" else "cuda"}


def explain_lightning_name(key: str) -> str | None:
    """Return why `key` is rejected, if it ends in a Lightning argument that does not pass through."""
    name = key.lstrip("-").rpartition(".")[2]
    if name in REPLACEMENTS:
        return f"use {REPLACEMENTS[name]} instead"
    if name in UNSUPPORTED_REASONS:
        return f"does not apply, because {UNSUPPORTED_REASONS[name]}"
    return None


def create_alias_validator(aliases: dict[str, str]) -> BeforeValidator:
    """Create a validator that replaces each of `aliases` by its value."""
    return BeforeValidator(lambda value: aliases.get(str(value), value))


def _parse_text(value: Any) -> Any:
    """Parse a command line's text as YAML, which distinguishes 1 (one batch) from 1.0 (all batches)."""
    return parse_yaml(value, "the value") if isinstance(value, str) else value


PARSE_YAML = BeforeValidator(_parse_text)
Count = Annotated[int, Field(gt=0)]
BatchLimit = Count | Annotated[float, Field(gt=0, le=1)]
ClassSpecification = str | dict[str, Any]  # A name, or `class_path` and `init_args`.


class TrainerArguments(BaseModel):
    """The `Trainer` arguments that no other config key replaces. None means that one is not set."""

    model_config = ConfigDict(defer_build=True)

    accumulate_grad_batches: Count | None = None
    benchmark: bool | None = None
    detect_anomaly: bool | None = None
    deterministic: bool | Literal["warn"] | None = None
    enable_autolog_hparams: bool | None = None
    enable_checkpointing: bool | None = None
    enable_model_summary: bool | None = None
    enable_progress_bar: bool | None = None
    fast_dev_run: Annotated[bool | Count | None, PARSE_YAML] = None
    gradient_clip_algorithm: Literal["norm", "value"] | None = None
    gradient_clip_val: float | None = Field(None, ge=0)
    inference_mode: bool | None = None
    limit_train_batches: Annotated[BatchLimit | None, PARSE_YAML] = None
    limit_val_batches: Annotated[BatchLimit | Literal[0] | None, PARSE_YAML] = None
    log_every_n_steps: Count | None = None
    max_steps: Annotated[Count | Literal[-1] | None, PARSE_YAML] = None
    max_time: Annotated[str, Field(pattern=r"^\d+:\d+:\d+:\d+$")] | dict[str, int] | None = None
    min_epochs: int | None = Field(None, ge=0)
    min_steps: int | None = Field(None, ge=0)
    num_sanity_val_steps: int | None = Field(None, ge=-1)
    overfit_batches: Annotated[BatchLimit | Literal[0] | None, PARSE_YAML] = None
    plugins: Annotated[list[ClassSpecification] | ClassSpecification | None, PARSE_YAML] = None
    profiler: Annotated[ClassSpecification | None, PARSE_YAML] = None
    reload_dataloaders_every_n_epochs: int | None = Field(None, ge=0)
    strategy: Annotated[ClassSpecification | None, PARSE_YAML] = None
    sync_batchnorm: bool | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the `Trainer` arguments that are set, by name."""
        values = {name: getattr(self, name) for name in TrainerArguments.model_fields}
        return {name: value for name, value in values.items() if value is not None}

    @model_serializer(mode="wrap")
    def omit_absent_arguments(self, serialize: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """Omit the unset arguments from stored configs and cache keys."""
        return {name: value for name, value in serialize(self).items() if value is not None}
