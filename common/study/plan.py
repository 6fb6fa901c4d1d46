"""The base class of a paper's study, and the constant baseline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.reporting.claims import Claim
from common.reporting.headline import Headline
from common.reporting.html import Section
from common.study.experiment import Row

if TYPE_CHECKING:
    from common.study.results import Result

Results = Mapping[str, "Result"]
SHARED_OVERRIDE_PREFIXES = "seed", "trainer."  # These overrides also apply to recipes other than `paper`.


class Study(ABC):
    """The experiments and claims of one paper on one dataset."""

    # The config overrides of `--scale quick`.
    quick: ClassVar[Mapping[str, Any]] = {}
    # Whether `--scale full` takes over 20 minutes on two CPU cores.
    full_needs_gpu: ClassVar[bool] = False
    # The config keys that only set buffers, and so may differ within a stacked ensemble.
    stackable_keys: tuple[str, ...] = ()
    # For each stackable key that is a size, the key of the size that it is padded to.
    padding_keys: ClassVar[Mapping[str, str]] = {}

    def __init__(self, data: Dataset) -> None:
        self.data = data

    @classmethod
    def parts(cls, data: Dataset, config: Config) -> list["Study"]:
        """Create the studies that share the report on `data`, each with a dataset that is ready to train."""
        return [cls(data.trainable(config.preprocess))]

    @property
    def name(self) -> str:
        return self.data.name

    @property
    def preface(self) -> str:
        """Return a caveat that the report shows before the claims."""
        return ""

    @abstractmethod
    def rows(self) -> list[Row]:
        """Return the experiments, which must have distinct names."""

    def build_config(self, row: Row, overrides: Mapping[str, Any]) -> Config:
        """Return the config of the first seed of `row`, with those of the user's `overrides` that apply.

        A recipe other than `paper` takes only `seed` and `trainer.*`, and never more epochs than its own.
        """
        config = self.data.paper.config(row.recipe)
        if row.recipe == "paper":
            return config.changed({**overrides, **row.overrides})
        overridden_config = config.changed(
            {key: value for key, value in overrides.items() if key.startswith(SHARED_OVERRIDE_PREFIXES)}
        )
        epochs = min(config.trainer.epochs, overridden_config.trainer.epochs)
        return overridden_config.changed({"trainer.epochs": epochs, **row.overrides})

    def get_splits(self, row: Row, config: Config) -> list[Split]:
        """Return one split for each fold of `row`, under the seed of `config`."""
        return row.create_splits(self.data, config)

    @abstractmethod
    def claims(self, results: Results) -> list[Claim]:
        """Test the claims on `results`, which maps each row's name to its result."""

    def main_claims(self, results: Results) -> list[Claim]:
        """Test the claims that need only the main rows. If there are any, `headline` must need no others."""
        return []

    @abstractmethod
    def sections(self, results: Results) -> list[Section]:
        """Build the report's tables and plots that compare the paper's results with ours.

        Mark any further section as `is_collapsed`. The report adds the table of all rows itself.
        """

    def findings(self, results: Results) -> list[str]:
        """Return the sentences with which the report opens, each derived from `results`."""
        return []

    def headline(self, results: Results) -> Headline | None:
        """Return the paper's main metric beside ours."""
        return None

    def extend_headline(self, headline: Headline, results_by_study: Mapping[str, Results]) -> Headline:
        """Return `headline` with the estimates that come from the other `parts`, given by `name`."""
        return headline


def constant(data: Dataset, config: Config, split: Split) -> np.ndarray:
    """Predict the training set's majority class (as log class frequencies), or its mean target."""
    targets = data.targets[split.train]
    prediction = targets.mean(0) if data.paper.quantities else np.log(np.bincount(targets) / len(targets))
    return np.tile(prediction, (len(data.samples), 1))
