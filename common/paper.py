"""The interface between a paper's package and the shared commands."""

import importlib
import inspect
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import FrozenInstanceError
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, NoReturn, Self, TypeVar

import numpy as np
import yaml

from common.config import Config, ConfigSection
from common.data.registry import Download
from common.data.samples import Inputs, Samples
from common.data.sampling import Sampling
from common.data.tables.sources import InMemoryTable
from common.errors import UserError

ConfigT = TypeVar("ConfigT", bound=Config)
PreprocessT = TypeVar("PreprocessT", bound=ConfigSection)
RawT = TypeVar("RawT")


class Option(NamedTuple):
    """A command-line option of a paper. Its value arrives in `Paper.option_values`."""

    metavar: str  # The value of a PATH option is made absolute.
    help: str
    training_only: bool = False  # `Config.find_unused_keys` lists its name where it has no effect.
    user_data_only: bool = False  # It does not apply to a built-in dataset.
    predict_only: bool = False
    applies_to_bundled_model: bool = False  # A training option that `predict` takes for the bundled model.


DATES_OPTION = Option(
    "dmy|mdy|ymd", "the order of day, month and year in dates such as 1/6/25", user_data_only=True
)
WEIGHTS_OPTION = Option(
    "PATH", "a local file with the backbone's weights, instead of a download", training_only=True
)


def create_columns_option(names: Iterable[str]) -> Option:
    """Create the `--columns` option for a reader that accepts `ColumnOverrides` of `names`."""
    help_text = f"the header or 1-based index of the column for any of: {', '.join(names)}"
    return Option("NAME=HEADER,...", help_text, user_data_only=True)


class ArrayLayout(NamedTuple):
    """The layout by which a numeric array from a Python caller becomes a table for `Paper.read_table`."""

    id_column: str
    value_columns: tuple[str, ...]  # One name for each index of the last axis.
    sample_ndim: int


class Paper(ABC, Generic[ConfigT, PreprocessT, RawT]):
    """The base of the one class in each paper's `paper.py`, which must not import torch.

    An instance is immutable: `with_options` and `with_asset` return copies. The optional type parameters are
    the paper's config, the `preprocess` section of that config, and one item of `Samples.raw`.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    citation: ClassVar[str]
    config_type: type[ConfigT]
    quantities: ClassVar[tuple[str, ...]] = ()  # The regression targets; empty for a classifier.
    sample_noun: ClassVar[str] = "sample"
    group_noun: ClassVar[str] = "group"
    datasets: ClassVar[Mapping[str, Download]] = {}  # The first built-in dataset is the default.
    reproduce_dataset: ClassVar[str] = ""  # The default of `reproduce`, where it is not the first.
    dataset_group_nouns: ClassVar[Mapping[str, str]] = {}  # Replaces `group_noun`, by built-in dataset.
    options: ClassVar[Mapping[str, Option]] = {}
    sampling: ClassVar[Sampling] = Sampling()
    array_layout: ClassVar[ArrayLayout | None] = None  # None where a sample is an image.
    bundled_model: ClassVar[Path | None] = None  # The default model of `predict`.
    stores_neighbors: ClassVar[bool] = False  # Whether a run stores training samples to show as neighbors.

    # Import paths of the form "package.module:name", so that a command imports only what it uses.
    module: ClassVar[str]
    datamodule: ClassVar[str]
    study: ClassVar[str]
    comparison: ClassVar[str] = ""  # The study of `compare`: the recipe `best` against its baselines.
    annotator: ClassVar[str] = ""  # A function of (predictions, model) that adds columns, statuses and notes.
    presenter: ClassVar[str] = "common.reporting.presenter:Presenter"
    app_hooks: ClassVar[str] = "common.app.hooks:AppHooks"  # The paper's features in the web app.

    _option_values: dict[str, str]
    _embedded_asset: bytes
    # The torch device on which preprocessing runs a backbone. If it is empty, ONNX Runtime does, on the CPU.
    encoder_device: str = ""

    def __init__(self, option_values: Mapping[str, str] | None = None, embedded_asset: bytes = b"") -> None:
        vars(self).update(_option_values=dict(option_values or {}), _embedded_asset=embedded_asset)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        # A frozen dataclass would let an instance of a subclass shadow the class attributes above.
        raise FrozenInstanceError(f"cannot assign to {name}: a Paper is immutable")

    @property
    def option_values(self) -> MappingProxyType[str, str]:
        """Return the values that the user passed for `options`, by name."""
        return MappingProxyType(self._option_values)

    @property
    def option_paths(self) -> list[Path]:
        """Return the values of the PATH options that the user passed."""
        values = self.option_values
        return [Path(values[name]) for name in values if self.options[name].metavar == "PATH"]

    @property
    def embedded_asset(self) -> bytes:
        """Return the result of `read_asset` that the loaded model embeds. It is empty without a model."""
        return self._embedded_asset

    def with_options(self, **option_values: str) -> Self:
        """Return a copy whose `option_values` are updated with the arguments."""
        return type(self)(self._option_values | option_values, self.embedded_asset)

    def with_asset(self, embedded_asset: bytes) -> Self:
        """Return a copy that holds the `embedded_asset` of a loaded model."""
        return type(self)(self.option_values, embedded_asset)

    def with_encoder_device(self, device: str) -> Self:
        """Return a copy with that `encoder_device`. Other copies, such as a loaded model's, have none."""
        paper = self.with_options()
        vars(paper).update(encoder_device=device)
        return paper

    @abstractmethod
    def read(self, path: Path) -> Samples:
        """Read labeled samples, for training and evaluation."""

    @abstractmethod
    def read_unlabelled(self, path: Path) -> Samples:
        """Read samples to predict."""

    @abstractmethod
    def preprocess(self, samples: Samples, config: PreprocessT) -> Inputs:
        """Return the network's input for each sample, in training and prediction alike."""

    @abstractmethod
    def simulate(self, directory: Path, seed: int) -> None:
        """Write the dataset `simulated`, in a layout that `read` accepts."""

    @abstractmethod
    def picture(self, raw: RawT, config: PreprocessT) -> np.ndarray:
        """Return a small grayscale or RGB image of one sample, for reports."""

    def read_dataset(self, name: str, directory: Path) -> Samples:
        """Read a built-in dataset. Override it where one needs corrections that users' files do not."""
        return self.read(directory)

    def read_table(self, table: InMemoryTable) -> Samples:
        """Read samples to predict from a DataFrame, a dict or arrays. `array_layout` requires it."""
        raise NotImplementedError

    def concatenate_samples(self, batches: Sequence[Samples]) -> Samples:
        """Combine the inputs of one prediction. Override it where one input affects another."""
        return Samples.concatenate(batches)

    def render_stages(self, samples: Samples, index: int, config: PreprocessT) -> dict[str, np.ndarray]:
        """Return an image of the sample at `index` after each stage of preprocessing, by stage name."""
        return {"sample": self.picture(samples.raw[index], config)}

    def resolve_auto_values(self, config: PreprocessT, samples: Samples) -> PreprocessT:
        """Return `config` with each `auto` resolved from the training `samples`, for the model card."""
        return config

    def fetch_weights(self, config: ConfigT) -> None:
        """Download any pretrained weights that training needs, or raise `OfflineError`."""

    def read_asset(self, config: PreprocessT) -> bytes:
        """Return what preprocessing needs besides `config`. The model file embeds it."""
        return b""

    @property
    def recipes(self) -> dict[str, Path]:
        """Return the YAML files in `configs/<name>`, beside the `papers` directory of this class."""
        module_depth = type(self).__module__.count(".")
        root = Path(inspect.getfile(type(self))).parents[module_depth]
        return {path.stem: path for path in sorted(root.glob(f"configs/{self.name}/*.yaml"))}

    def config(self, recipe: str = "paper") -> ConfigT:
        """Load and validate the config of `recipe`."""
        if recipe not in self.recipes:
            raise UserError(f"{self.name} has no recipe {recipe}; its recipes are {', '.join(self.recipes)}")
        return self.config_type.parse(yaml.safe_load(self.recipes[recipe].read_bytes()))

    def load_module_type(self) -> type[Any]:
        """Import the paper's `LightningModule` class, which imports torch."""
        return pkgutil.resolve_name(self.module)

    def load_datamodule_type(self) -> type[Any]:
        """Import the paper's `LightningDataModule` class, which imports torch."""
        return pkgutil.resolve_name(self.datamodule)


def list_installed_papers() -> list[str]:
    """List the names of the packages in the `papers` namespace."""
    return [
        package.name
        for package in pkgutil.iter_modules(importlib.import_module("papers").__path__)
        if package.ispkg
    ]


def load_paper(name: str) -> Paper:
    """Import the paper `name`. It must be installed, so that a model file cannot name code to run."""
    if name not in list_installed_papers():
        raise UserError(
            f"the paper {name} is not installed; installed papers: {', '.join(list_installed_papers())}"
        )
    return importlib.import_module(f"papers.{name}.paper").PAPER
