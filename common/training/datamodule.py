"""The DataModule base class, which holds a dataset as tensors on the device and slices batches from them."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from common.config import Config, ImageAugmentConfig, flatten_dict
from common.data.dataset import Dataset, open_data
from common.data.splits import Split
from common.errors import UserError
from common.inference.model import Model, ModelCard
from common.paper import Paper, load_paper
from common.reporting.neighbors import save_training_cases
from common.runs.parent_run import ParentRun
from common.runs.run_directory import Run
from common.training.loaders import (
    Batch,
    BatchKey,
    BatchLoader,
    BatchReader,
    PrefetchingReader,
    count_loader_workers,
)
from common.training.methods import MethodSelector
from common.training.schedule import StepSchedule
from common.training.tensors import as_tensor, move_to_device_if_fits
from common.training.torch_dataset import read_torch_dataset

if TYPE_CHECKING:
    from common.training.transforms import Transforms

# During a fit, the metrics of a split are measured on at most this many samples.
MAX_HISTORY_SAMPLES = 2000


class DataModule(MethodSelector, LightningDataModule):
    """The base DataModule. Override `with_copies` for offline augmentation and `augment` for online."""

    paper_name: ClassVar[str] = ""  # the paper that reads a `data` which is not yet a `Dataset`
    refit_note: ClassVar[str] = (
        "The test scores a first model. The model file is trained again, on the test split too."
    )
    config: Config
    data: Dataset
    split: Split
    parent_run: ParentRun | None = None  # the parent run whose weights initialize the module

    # The parameters are typed `Any` because LightningCLI derives its options from the annotations.
    def __init__(self, data: Any, config: Any = None, split: Any = None) -> None:
        """Store the arguments. Unless `data` is a `Dataset` and `config` is given, `setup` reads and splits.

        Args:
            data: A dataset's name, a path, a list of those, a torch `Dataset`, or what `open_data` returns.
            config: A recipe's name, a dict of all config values, or a `Config`. By default, the module's.
            split: The indices of each split. By default, they follow from `config`.
        """
        super().__init__()
        self.source = data
        self.requested_split = split
        if isinstance(config, str | dict):
            paper = get_paper(self)
            config = paper.config(config) if isinstance(config, str) else paper.config_type.parse(config)
        self.config = config
        if isinstance(data, Dataset) and config:
            self._read_and_split()

    @classmethod
    def create_for_run(
        cls, data: Dataset, config: Config, parent_run: ParentRun | None = None, split: Split | None = None
    ) -> "DataModule":
        """Select and split the samples of a run. A resumed run passes its recorded `split`."""
        data = cls.select_samples(data, config)
        if parent_run and not split:
            split = parent_run.create_split(data, config)
        datamodule = cls(data, config, split)
        datamodule.parent_run = parent_run
        return datamodule

    @classmethod
    def select_samples(cls, data: Dataset, config: Config) -> Dataset:
        """Return the samples of `data` that a run splits."""
        return data.select_protocol_subset(config).trainable(config.preprocess)

    def prepare_data(self) -> None:
        """Download a built-in dataset and fill the preprocessing cache, which other processes then read."""
        self._read_and_split()

    def setup(self, stage: str | None = None) -> None:
        """Read and split the data, and check that the Trainer's module was made for such data."""
        self._read_and_split()
        module = self.trainer.lightning_module if self.trainer else None
        if isinstance(self.source, Dataset) or not (outputs := getattr(module, "outputs", None)):
            return
        if outputs != self.outputs:
            raise UserError(f"the module has the outputs {outputs}, but the data has {self.outputs}")

    def _read_and_split(self) -> None:
        if hasattr(self, "split"):
            return
        module_config = getattr(self.trainer.lightning_module, "config", None) if self.trainer else None
        config = self.config or module_config
        if not config:
            raise UserError(f"{type(self).__name__} needs `config`, or a Trainer whose module has one")
        self.config = config
        if module_config and module_config.preprocess != self.config.preprocess:
            raise UserError(
                "the module and the DataModule differ in `preprocess`; pass `config` to the module only"
            )
        self.__class__ = self.get_method_class(self.config)
        if isinstance(self.source, Dataset):
            self.data = self.source
        else:
            read_data = read_torch_dataset if isinstance(self.source, torch.utils.data.Dataset) else open_data
            data = read_data(get_paper(self), self.source)
            self.data = self.select_samples(data, self.config)
        self.split = self.requested_split or self.create_split()

    def create_split(self) -> Split:
        """Return the split to use if the constructor received none."""
        return self.data.create_split(self.config)

    def with_split(self, split: Split) -> Self:
        """Return a DataModule of the same samples for a further fit."""
        return type(self)(self.data, self.config, split)

    @property
    def outputs(self) -> list[str]:
        """The names of the module's outputs."""
        return self.data.outputs

    @property
    def refits(self) -> bool:
        """Whether a run fits its model file again, with the test split included."""
        return self.config.split.refit and not self.data.samples.test_ids

    def create_module(self, config: Config) -> Any:
        """Create the paper's module with `config`, for the outputs of this dataset."""
        return self.data.paper.load_module_type()(config, self.outputs)

    def get_test_set(self) -> Dataset:
        return self.data.select_samples(self.split.test.tolist())

    def with_copies(self, inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the training samples with any augmented copies, which are generated once before the fit."""
        return inputs, targets

    def augment(self, inputs: Tensor) -> Tensor:
        """Augment a training batch on the device, with random numbers from torch's global RNG."""
        return inputs

    def augmented(self, batch: Batch) -> Batch:
        """Apply `augment` to `batch`, which has passed through `transforms`.

        Override this if augmentation changes the targets too. An override disables the fast path.
        """
        inputs, targets = batch
        return self.augment(inputs), targets

    @cached_property
    def transforms(self) -> "Transforms | None":
        """The albumentations transforms of `augment.transforms`, or None if the config has none."""
        if not flatten_dict(self.config.to_effective_dict()).get("augment.transforms"):
            return None
        from common.training.transforms import Transforms  # albumentations is slow to import

        return Transforms(cast(ImageAugmentConfig, self.config.augment).transforms)

    def save_artifacts(self, run: Run) -> None:
        """Write what `run` stores of its training samples. Its model file exists already."""
        if self.data.paper.stores_neighbors:
            save_training_cases(Model(self.data.paper, run.directory), self.data, self.split.train)

    def create_model_card(self, config: Config, temperature: float | None) -> ModelCard:
        """Describe a model with the module's `config` that was trained on these samples."""
        data = self.data
        prediction_paper = data.paper.with_encoder_device("")
        return ModelCard(
            paper=data.paper.name,
            outputs=self.outputs,
            preprocess=prediction_paper.resolve_auto_values(config.preprocess, data.samples).to_dict(),
            temperature=temperature,
            uncertain_below=config.uncertain_below,
            data=data.name,
            simulated=data.is_simulated,
            facts=self.get_model_card_metadata(),
        )

    def get_example_inputs(self) -> Tensor:
        """Return a batch of two samples, for the ONNX exporter to trace."""
        inputs, _ = self.splits["train"]
        return inputs[[0, 0]]

    def get_model_card_metadata(self) -> dict[str, Any]:
        """Return JSON values that describe the training data, for `ModelCard.facts`."""
        return {}

    def to_images(self, inputs: Tensor) -> Tensor:
        """Convert `inputs` to (sample, channel, height, width) for TensorBoard. A vector is one row."""
        return inputs.float() if inputs.ndim == 4 else inputs.float().reshape(len(inputs), 1, 1, -1)

    @cached_property
    def splits(self) -> dict[str, Batch]:
        """The inputs and targets of each non-empty split, without augmented copies."""
        inputs = self.data.preprocess(self.config.preprocess).values
        return {
            split_name: (as_tensor(inputs[indices]), torch.from_numpy(self.data.targets[indices]))
            for split_name, indices in self.split._asdict().items()
            if len(indices)
        }

    def subsample_split(self, split_name: str, max_count: int) -> Batch:
        """Return at most `max_count` evenly spaced samples of the split `split_name`."""
        inputs, targets = self.splits[split_name]
        stride = math.ceil(len(targets) / max_count)
        return inputs[::stride], targets[::stride]

    @cached_property
    def training_set(self) -> Batch:
        """The inputs and targets of the training split, with the augmented copies from `with_copies`."""
        tensors = self.splits["train"]
        arrays = [tensor.numpy() for tensor in tensors]
        # Spawning moves each tensor to shared memory and frees its buffer, so no two may alias one buffer.
        inputs, targets = (
            tensor if with_copies is array else as_tensor(with_copies)
            for tensor, array, with_copies in zip(tensors, arrays, self.with_copies(*arrays), strict=True)
        )
        return inputs, targets

    @property
    def epoch_size(self) -> int:
        """The number of samples that one epoch trains on."""
        return self.config.trainer.epoch_steps * self.config.trainer.batch_size or self._train_sample_count

    @property
    def _train_sample_count(self) -> int:
        _, targets = self.training_set
        return len(targets)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.epoch_size / self.config.trainer.batch_size)

    @property
    def schedule(self) -> StepSchedule:
        return StepSchedule(self.config.trainer, self.steps_per_epoch)

    def get_epoch_indices(self, epoch: int) -> np.ndarray:
        """Return the `epoch_size` training indices of `epoch`. Samples are reshuffled after each pass."""
        sample_count = self._train_sample_count
        epoch_size = self.epoch_size
        first_pass, offset = divmod(epoch * epoch_size, sample_count)
        pass_indices = range(first_pass, first_pass + math.ceil((offset + epoch_size) / sample_count))
        permutations = [_get_permutation(sample_count, self.config.seed, index) for index in pass_indices]
        indices = np.concatenate(permutations) if len(permutations) > 1 else permutations[0]
        return indices[offset : offset + epoch_size]

    def sample_batch(self, max_count: int) -> Batch:
        """Return at most `max_count` random samples of `training_set`. The seed determines which."""
        inputs, targets = self.training_set
        indices = torch.from_numpy(_get_permutation(len(targets), self.config.seed, 0)[:max_count])
        return inputs[indices], targets[indices]

    def train_dataloader(self) -> BatchLoader:
        """Return a loader that yields this rank's shard of each training batch."""
        trainer = self.trainer
        device = trainer.strategy.root_device if trainer else torch.device("cpu")
        rank = trainer.global_rank if trainer else 0
        world_size = trainer.world_size if trainer else 1
        inputs, targets = self.training_set
        if not self.transforms:
            inputs = move_to_device_if_fits(inputs, device)
        targets = targets.to(inputs[:1].device)
        reader = BatchReader(inputs, targets, self.transforms)
        read_batches = reader.read_batches
        if trainer and device.type == "cuda" and targets.is_cpu:
            read_batches = PrefetchingReader(reader, count_loader_workers(trainer.num_devices)).read_batches

        def iterate_epoch() -> Iterator[Batch]:
            repeats_batches = getattr(trainer, "overfit_batches", 0)
            epoch_index = trainer.current_epoch if trainer and not repeats_batches else 0
            epoch_indices = torch.from_numpy(self.get_epoch_indices(epoch_index)).to(targets.device)
            keys = []
            for batch_index, batch_indices in enumerate(epoch_indices.split(self.config.trainer.batch_size)):
                # The modulo gives every rank a sample, even if the batch is smaller than `world_size`.
                shard_indices = batch_indices[rank % len(batch_indices) :: world_size]
                keys.append(BatchKey(shard_indices, (self.config.seed, epoch_index, batch_index, rank)))
            yield from read_batches(keys)

        return BatchLoader(iterate_epoch, self.steps_per_epoch)

    def get_shard_weight(self, batch_index: int, rank: int, world_size: int) -> float:
        """Return the factor on a rank's mean loss that makes the mean over ranks equal the batch's mean."""
        batch_size = self.config.trainer.batch_size
        sample_count = min(batch_size, self.epoch_size - batch_index * batch_size)
        shard_size = len(range(rank, sample_count, world_size))
        return shard_size * world_size / sample_count

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        return self.augmented(batch) if self.trainer and self.trainer.training else batch

    def val_dataloader(self) -> BatchLoader:
        """Return the validation loader. During a fit, it has at most `MAX_HISTORY_SAMPLES` samples."""
        is_fitting = self.trainer and self.trainer.state.fn == "fit"
        return self.create_sequential_loader("validation", MAX_HISTORY_SAMPLES if is_fitting else None)

    def test_dataloader(self) -> BatchLoader:
        return self.create_sequential_loader("test")

    def predict_dataloader(self) -> BatchLoader:
        return self.create_sequential_loader("test")

    def create_sequential_loader(self, split_name: str, max_count: int | None = None) -> BatchLoader:
        """Create an unshuffled loader of a split, evenly subsampled if `max_count` is given."""
        if split_name not in self.splits:
            return BatchLoader(lambda: iter(()), 0)
        inputs, targets = (
            self.subsample_split(split_name, max_count) if max_count else self.splits[split_name]
        )
        if max_count and self.trainer:  # Every validation of a fit reads these samples.
            inputs = move_to_device_if_fits(inputs, self.trainer.strategy.root_device)
            targets = targets.to(inputs[:1].device)
        batch_size = get_evaluation_batch_size(inputs, self.config)
        batch_count = math.ceil(len(targets) / batch_size)
        return BatchLoader(
            lambda: zip(inputs.split(batch_size), targets.split(batch_size), strict=True), batch_count
        )


def get_paper(owner: Any) -> Paper:
    """Return the paper that the class attribute `paper_name` of a module or a DataModule names."""
    if not owner.paper_name:
        raise UserError(f"{type(owner).__name__} needs a `paper_name` to look up a recipe or a dataset")
    return load_paper(owner.paper_name)


def get_evaluation_batch_size(inputs: Tensor, config: Config) -> int:
    """Return a batch size that gives about 2**18 input values, and at least `trainer.batch_size`."""
    return max(config.trainer.batch_size, 2**18 // inputs[0].numel())


@lru_cache(maxsize=64)  # The models of a sweep share seeds, and therefore permutations.
def _get_permutation(sample_count: int, seed: int, pass_index: int) -> np.ndarray:
    return np.random.default_rng([seed, pass_index]).permutation(sample_count)
