"""The selection of a run's device and precision."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache

import torch
from lightning.pytorch.plugins import MixedPrecision, Precision

from common.config import TrainerConfig
from common.errors import UserError
from common.training.module import Module
from common.utils import distributed
from common.utils.logging import logger

# On a CPU, casting costs a network with fewer parameters more time than bf16 saves.
MIN_PARAMETERS_FOR_CPU_BF16 = 500_000


@dataclass(frozen=True)
class Hardware:
    """The accelerator and the precision of a fit."""

    accelerator: str
    precision: str

    def create_precision_plugin(self) -> Precision:
        if self.precision == "fp32":
            return Precision()
        if self.precision == "bf16":
            return MixedPrecision("bf16-mixed", self.accelerator)
        return MixedPrecision("16-mixed", self.accelerator, torch.amp.GradScaler(self.accelerator))

    def to_metadata(self) -> dict[str, str]:
        """Return the device name and the precision, as a run records them."""
        device = torch.cuda.get_device_name() if self.accelerator == "cuda" else self.accelerator
        return {"device": device, "precision": self.precision}


def select_accelerator(trainer_config: TrainerConfig) -> str:
    """Resolve `trainer.accelerator`. Raise `UserError` if the requested devices are not usable."""
    if trainer_config.accelerator == "cpu":
        return "cpu"
    if trainer_config.accelerator == "mps":
        if not torch.backends.mps.is_available():
            raise UserError("trainer.accelerator mps requires Apple silicon, which torch does not detect")
        return "mps"
    if cuda_error := get_cuda_error():
        if trainer_config.accelerator == "cuda":
            raise UserError(cuda_error)
        _warn_once(f"Training on the CPU, because {cuda_error}.")
        return "cpu"
    if trainer_config.accelerator == "auto" and not torch.cuda.is_available():
        return "cpu"
    requested_count = (
        distributed.get_local_world_size() if distributed.is_torchrun() else trainer_config.devices
    )
    if torch.cuda.device_count() < requested_count:
        raise UserError(f"CUDA devices: {requested_count} requested, {torch.cuda.device_count()} found")
    return "cuda"


_warn_once = cache(logger.warning)


def get_cuda_error() -> str:
    """Return why an installed GPU cannot be used, or an empty string if it can or if there is none."""
    if not (torch.version.cuda and torch.cuda.device_count()):
        return ""
    build = f"torch {torch.__version__}"
    with warnings.catch_warnings(action="ignore"):  # torch's own warning has many lines.
        if not torch.cuda.is_available():
            return f"the GPU driver cannot run CUDA {torch.version.cuda}, which {build} needs; update either"
        major, minor = torch.cuda.get_device_capability()
    supported_capabilities = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()]
    if 10 * major + minor < min(supported_capabilities, default=0):
        return f"{torch.cuda.get_device_name()} is too old for {build}; install a build for an older CUDA"
    return ""


def select_hardware(trainer_config: TrainerConfig, parameter_count: float) -> Hardware:
    """Resolve `trainer.accelerator` and `trainer.precision` for a network of `parameter_count` parameters."""
    accelerator = select_accelerator(trainer_config)
    if trainer_config.precision != "auto":
        return Hardware(accelerator, trainer_config.precision)
    if accelerator == "cuda":
        return Hardware("cuda", "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16")
    is_bf16_faster = (
        accelerator == "cpu" and has_cpu_bf16() and parameter_count >= MIN_PARAMETERS_FOR_CPU_BF16
    )
    return Hardware(accelerator, "bf16" if is_bf16_faster else "fp32")


def select_module_hardware(module: Module) -> Hardware:
    if module.bf16_at_any_size:
        return select_hardware(module.config.trainer, math.inf)
    parameter_count = sum(parameter.numel() for parameter in module.parameters())
    return select_hardware(module.config.trainer, parameter_count)


def select_device() -> str:
    """Return "cuda" if a GPU is usable, otherwise "cpu", for work whose result does not depend on it."""
    return "cuda" if torch.cuda.is_available() and not get_cuda_error() else "cpu"


@contextmanager
def use_inference_device(module: Module) -> Iterator[Module]:
    """Move `module` to a GPU for the block, if one is usable and its config allows it, and back to the CPU.

    The module may have been trained on another machine, so a missing GPU is no error.
    """
    allows_gpu = module.config.trainer.accelerator in ("auto", "cuda")
    try:
        yield module.to(select_device() if allows_gpu else "cpu")
    finally:
        module.cpu()


def autocast_on_gpu(module: Module) -> AbstractContextManager[object]:
    """Return a context in which `module` evaluates at its training precision on a GPU, and else in fp32."""
    if module.device.type != "cuda":
        return nullcontext()
    return select_module_hardware(module).create_precision_plugin().forward_context()


@contextmanager
def benchmark_convolutions() -> Iterator[None]:
    """Let cuDNN select the fastest algorithm for each shape in the block.

    A Trainer that is created in the block turns this off for `benchmark=False` or `deterministic=True`.
    """
    was_enabled = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_enabled


def has_cpu_bf16() -> bool:
    """Return whether the CPU has bf16 instructions and torch is not restricted to pre-AVX-512 kernels."""
    return torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"
