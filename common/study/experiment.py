"""An experiment (`Row`), and its trials: one for each seed and fold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split

if TYPE_CHECKING:
    from common.training.module import Module

# Additional arrays that a trial measures, by name. One with the shape of the outputs can be scored like them.
ProbeOutputs = dict[str, np.ndarray]
Probe = Callable[["Module", Dataset, Split], ProbeOutputs]
# Fits a model other than the paper's module, and returns its outputs for every sample of the dataset.
Estimator = Callable[[Dataset, Config, Split], np.ndarray | tuple[np.ndarray, ProbeOutputs]]
# The stored result of a trial. It holds only built-in types and tensors, so loading it runs no code.
Outcome = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """One experiment, and one row of a results table: a recipe with overrides, run over seeds and folds."""

    name: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    recipe: str = "paper"
    fold_count: int = 1  # With 1, the config's own split is used instead of cross-validation.
    splitter: Callable[[Dataset, Config], list[Split]] | None = None  # Creates custom folds.
    splitter_description: str = "by source"
    seed_count: int = 3  # `--seeds` overrides it.
    estimator: Estimator | None = None  # Unless `is_timed`, it runs in a worker that sees no GPU.
    probe: Probe | None = None
    keep_network: bool = False  # Whether to store the first trial's weights, for plots.
    is_main: bool = False  # Whether `--main` runs it, as `make records` does at full scale.
    # A sentence for the report that justifies exempting the row from the fit threshold, as where a network's
    # small capacity is the subject. The network must still be better than a constant.
    fit_exception: str = ""
    is_listed: bool = True  # Whether the report's table lists it. A sweep is better shown as a plot.
    is_timed: bool = False  # Whether a claim compares its training time. Its jobs then share no GPU.

    def create_splits(self, data: Dataset, config: Config) -> list[Split]:
        """Return one split of `data` for each fold, under the seed of `config`."""
        if self.splitter:
            return self.splitter(data, config)
        if self.fold_count > 1:
            return data.create_folds(config, self.fold_count)
        return [data.create_split(config)]


@dataclass(frozen=True)
class Trial:
    """One training of a row, with one seed and one fold."""

    row: Row
    config: Config
    split: Split
    keep_network: bool = False
