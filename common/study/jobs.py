"""Jobs: groups of trials that run in parallel, and are cached under a digest of all their inputs."""

import gc
import inspect
import math
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from common.config import Config, flatten_dict
from common.data.cache import compute_digest, get_file_digest
from common.data.code_digest import compute_code_digest, find_module
from common.data.dataset import Dataset
from common.data.splits import Split
from common.errors import UserError
from common.study.experiment import Outcome, ProbeOutputs, Trial
from common.study.gpus import estimate_training_bytes
from common.study.plan import Study
from common.study.workers import GpuMemoryError
from common.training.datamodule import DataModule
from common.training.device import (
    Hardware,
    autocast_on_gpu,
    select_accelerator,
    select_hardware,
    select_module_hardware,
    use_inference_device,
)
from common.training.fit import fit_modules
from common.training.module import Module
from common.training.tensors import as_tensor
from common.utils.io import atomic_write
from common.utils.text import format_list

# A stack is one job, so these limits leave jobs for a GPU's other workers. They do not depend on the GPU,
# because all shards must plan the same jobs.
MAX_GPU_STACK_SIZE = 64
MAX_GPU_STACK_BYTES = 2**30
WARM_UP_OVERRIDES = {"trainer.epochs": 1, "trainer.epoch_steps": 3}


@dataclass(frozen=True)
class Job:
    """Trials that are trained together and stored in one file of `directory`."""

    data: Dataset
    trials: list[Trial]
    directory: Path

    @cached_property
    def path(self) -> Path:
        """Return the result file's path: a digest of the data, code, configs, splits and option files."""
        code_digests = sorted({self._hash_code(trial) for trial in self.trials})
        trial_keys = [
            (trial.row.name, trial.row.is_timed, self._resolve_config(trial), trial.split, trial.keep_network)
            for trial in self.trials
        ]
        file_digests = [get_file_digest(path) for path in self.data.paper.option_paths if path.is_file()]
        return (
            self.directory
            / f"{compute_digest(self.data.fingerprint, code_digests, trial_keys, file_digests)}.pt"
        )

    def _resolve_config(self, trial: Trial) -> dict[str, Any]:
        """Return the trial's effective config, with the accelerator and precision that it would run on."""
        if trial.row.estimator:  # It may train a network of any size.
            hardware = select_hardware(trial.config.trainer, math.inf)
        else:
            hardware = _summarize_module(self.data, trial.config).hardware
        hardware_values = {
            "trainer.accelerator": hardware.accelerator,
            "trainer.precision": hardware.precision,
        }
        return flatten_dict(trial.config.to_effective_dict()) | hardware_values

    def _hash_code(self, trial: Trial) -> str:
        """Return the digest of the code that decides a trial's outcome."""
        paper = self.data.paper
        shared_sources = Job, paper, trial.config
        if trial.row.estimator:
            return compute_code_digest(*shared_sources, _bind_instance_state(trial.row.estimator))
        config_strings = _collect_strings(trial.config.to_effective_dict())
        return compute_code_digest(
            *shared_sources,
            paper.load_module_type(),
            paper.load_datamodule_type(),
            *_summarize_module(self.data, trial.config).layer_types,
            *map(find_module, config_strings),  # A config value can name a user's callback.
            _bind_instance_state(trial.row.probe),
        )

    @property
    def is_corrupt(self) -> bool:
        """Return whether the result file exists but fails its checksums or does not match the trials."""
        if not self.path.exists():
            return False
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch.load does not verify the checksums.
                return archive.testzip() is not None or len(self.load_outcomes()) != len(self.trials)
        except Exception:  # A corrupt file can raise any exception.
            return True

    @property
    def name(self) -> str:
        row_names = dict.fromkeys(f'"{trial.row.name}"' for trial in self.trials)
        return f"{format_list(list(row_names), 3)} on {self.data.name}"

    @property
    def cost(self) -> int:
        """Return a rough measure of the work, for scheduling and the progress bar."""
        if self.trials[0].row.estimator:
            return len(self.trials)
        return sum(trial.config.trainer.epochs * len(trial.split.train) for trial in self.trials)

    @property
    def accelerator(self) -> str:
        """Return the job's device type. A timed estimator measures networks, so it runs where they train."""
        trial = self.trials[0]
        if trial.row.estimator and not trial.row.is_timed:
            return "cpu"
        return select_accelerator(trial.config.trainer)

    @property
    def gpu_bytes(self) -> float:
        """Return the GPU memory to reserve: 0 on the CPU, and infinity if the job needs a GPU to itself."""
        trial = self.trials[0]
        if self.accelerator != "cuda":
            return 0
        if trial.row.is_timed:
            return math.inf
        return len(self.trials) * _estimate_trial_bytes(self.data, trial.config)

    def run(self) -> int:
        """Run the trials, store their outcomes, and return `cost`."""
        outcomes = None
        with suppress(torch.OutOfMemoryError):  # Its traceback would keep the job's tensors allocated.
            if self.trials[0].row.estimator:
                outcomes = [self._run_estimator(trial) for trial in self.trials]
            else:
                outcomes = self._train_networks()
        if torch.cuda.is_initialized():  # The next job on this GPU may go to another worker.
            gc.collect()
            torch.cuda.empty_cache()
        if outcomes is None:
            raise GpuMemoryError(
                f"the experiment {self.name} does not fit in GPU memory; lower --trainer.batch_size"
            )
        with atomic_write(self.path) as temp_path, temp_path.open("wb") as file:
            torch.save(outcomes, file)
        return self.cost

    def load_outcomes(self) -> list[Outcome]:
        return torch.load(self.path, weights_only=True)

    def _run_estimator(self, trial: Trial) -> Outcome:
        assert trial.row.estimator
        # Each process verifies the cached inputs once. Do that before the timer starts.
        self.data.preprocess(trial.config.preprocess)
        get_elapsed = _start_timer()
        estimator_result = trial.row.estimator(self.data, trial.config, trial.split)
        outputs, probe_outputs = (
            estimator_result if isinstance(estimator_result, tuple) else (estimator_result, {})
        )
        return {
            "outputs": torch.from_numpy(np.array(outputs, np.float32)),
            "history": {},
            "facts": {},
            "probed": _to_tensors(probe_outputs),
            **get_elapsed(1),
        }

    def _train_networks(self) -> list[Outcome]:
        trials = self.trials
        _warm_up_torch(self.accelerator)
        if trials[0].row.is_timed and self.accelerator == "cuda":
            # A process loads and selects kernels in its first steps of each network, which takes seconds.
            fit_modules(*self._create_modules(WARM_UP_OVERRIDES), split_names=Split._fields)
        modules, datamodules = self._create_modules({})
        get_elapsed = _start_timer()
        # The papers plot test curves, so those are recorded too. They select nothing.
        histories = fit_modules(modules, datamodules, split_names=Split._fields)
        timings = get_elapsed(len(trials))
        return [
            {**self._evaluate_module(trial, module), "history": history, **timings}
            for trial, module, history in zip(trials, modules, histories, strict=True)
        ]

    def _create_modules(self, overrides: dict[str, Any]) -> tuple[list[Module], list[DataModule]]:
        """Create the module and the DataModule of each trial, with `overrides` applied to its config."""
        paper = self.data.paper
        modules = []
        datamodules = []
        for trial in self.trials:
            config = trial.config.changed(overrides) if overrides else trial.config
            modules.append(paper.load_module_type()(config, self.data.outputs))
            datamodules.append(paper.load_datamodule_type()(self.data, config, trial.split))
        return modules, datamodules

    def _evaluate_module(self, trial: Trial, module: Module) -> Outcome:
        """Return the outputs of `module` for all samples, with its metadata and the row's probe outputs."""
        with use_inference_device(module):
            inputs = as_tensor(self.data.preprocess(trial.config.preprocess).values)
            with autocast_on_gpu(module):
                outputs = module.run_inference(inputs)
            probe_outputs = trial.row.probe(module, self.data, trial.split) if trial.row.probe else {}
        parameter_count = sum(parameter.numel() for parameter in module.parameters())
        return {
            "outputs": outputs,
            "facts": select_module_hardware(module).to_metadata() | {"weights": parameter_count},
            "weights": dict(module.state_dict()) if trial.keep_network else None,
            "probed": _to_tensors(probe_outputs),
        }


def _to_tensors(probe_outputs: ProbeOutputs) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(values) for name, values in probe_outputs.items()}


def _start_timer() -> Callable[[int], dict[str, float]]:
    """Return a function that divides the elapsed wall-clock and CPU seconds by a trial count."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    return lambda trial_count: {
        "seconds": (time.perf_counter() - wall_start) / trial_count,
        "cpu_seconds": (time.process_time() - cpu_start) / trial_count,
    }


@cache
def _warm_up_torch(device: str) -> None:
    """Run one optimizer step, so that torch's lazy imports and setup count toward no trial's time."""
    weights = torch.ones(1, 1, 1, 1, requires_grad=True, device=device)
    torch.nn.functional.conv2d(torch.ones(2, 1, 2, 2, device=device), weights).sum().backward()
    torch.optim.Adam([weights], fused=True).step()


def _bind_instance_state(function: Callable[..., Any] | None) -> Callable[..., Any] | None:
    """Bind a method's instance attributes as keywords, so that its code digest includes them."""
    return partial(function, **vars(function.__self__)) if inspect.ismethod(function) else function


def _collect_strings(value: Any) -> list[str]:
    """Return all strings in the nested dicts and lists of `value`."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _collect_strings(item)]
    return [value] if isinstance(value, str) else []


class ModuleSummary(NamedTuple):
    """The properties of a paper's module under one config that job planning needs."""

    layer_types: frozenset[type]
    parameter_shapes: list[tuple[int, ...]]
    hardware: Hardware


_module_summaries: dict[tuple[type, str], ModuleSummary] = {}


def _summarize_module(data: Dataset, config: Config) -> ModuleSummary:
    """Instantiate the paper's module under `config`, and return its memoized summary."""
    module_type = data.paper.load_module_type()
    key = module_type, compute_digest(config.to_dict(), data.outputs)
    if key not in _module_summaries:
        if config.is_one_class:
            raise UserError("a one-class recipe has no optimizer: only `train` and `compare` accept it")
        module = module_type(config, data.outputs)
        shapes = [tuple(parameter.shape) for parameter in module.parameters()]
        _module_summaries[key] = ModuleSummary(
            frozenset(map(type, module.modules())), shapes, select_module_hardware(module)
        )
    return _module_summaries[key]


_trial_bytes: dict[str, int] = {}


def _estimate_trial_bytes(data: Dataset, config: Config) -> int:
    """Return the memoized estimate of the GPU memory for one trial, which does not depend on the seed."""
    key = compute_digest(data.paper.name, data.fingerprint, config.to_dict() | {"seed": 0})
    if key not in _trial_bytes:
        module = data.paper.load_module_type()(config, data.outputs)
        inputs = as_tensor(data.preprocess(config.preprocess).values[np.arange(1)])
        _trial_bytes[key] = estimate_training_bytes(module, inputs, len(data.samples))
    return _trial_bytes[key]


def plan_jobs(study: Study, trials: Sequence[Trial], directory: Path) -> list[Job]:
    """Group the `trials` that differ only in seed, fold or stackable keys, up to the stack size."""
    trial_groups = defaultdict(list)
    for trial in trials:
        config_values = flatten_dict(trial.config.to_dict())
        shared_values = {
            key: value for key, value in config_values.items() if key not in ("seed", *study.stackable_keys)
        }
        if trial.row.estimator or trial.row.is_timed:
            group_key = compute_digest(shared_values, trial.row.name)
        else:
            group_key = compute_digest(
                shared_values, _summarize_module(study.data, trial.config).parameter_shapes
            )
        trial_groups[group_key].append(trial)
    jobs = []
    for group in trial_groups.values():
        job_count = math.ceil(len(group) / _get_max_job_size(study.data, group))
        for indices in np.array_split(np.arange(len(group)), job_count):
            jobs.append(Job(study.data, [group[index] for index in indices], directory))
    return jobs


def _get_max_job_size(data: Dataset, trials: Sequence[Trial]) -> int:
    """Return how many of the compatible `trials` can share a job."""
    trainer = trials[0].config.trainer
    if trials[0].row.estimator:
        return len(trials)
    if not trainer.is_stackable:
        return 1
    if select_accelerator(trainer) != "cuda":
        return trainer.stack
    fitting_count = MAX_GPU_STACK_BYTES // _estimate_trial_bytes(data, trials[0].config)
    return max(1, min(fitting_count, MAX_GPU_STACK_SIZE))


def select_shard(jobs: Sequence[Job], shard_number: int, shard_count: int) -> list[Job]:
    """Return the jobs of the 1-based `shard_number`.

    Shards have similar costs, and do not depend on which jobs are finished.
    """
    return sorted(jobs, key=lambda job: -job.cost)[shard_number - 1 :: shard_count]
