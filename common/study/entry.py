"""A user's network as an entry of a benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.config import Config
from common.data.cache import get_file_digest
from common.errors import UserError
from common.paper import Paper
from common.reporting.claims import Claim
from common.reporting.html import Section
from common.study.benchmark import Benchmark
from common.study.grid import format_option_value, get_option_values
from common.study.plan import Results, Row, Study
from common.study.provenance import remove_directories
from common.study.reproduce import check_single_device
from common.training.fitters import check_trainer
from common.training.tensors import as_tensor
from common.utils.text import format_count

NETWORK_KEY = "network.name"


@dataclass(frozen=True)
class Entry:
    """The network that a user enters, with the options that apply to it alone."""

    paper: Paper  # With the entry's own options, such as `weights`.
    recipe: str
    overrides: Mapping[str, Any]  # They include `NETWORK_KEY`.
    explicit_keys: Sequence[str] = ()  # The overrides that must have an effect.
    is_default_recipe: bool = True


class EntryStudy(Study):
    """The training of one entry on the folds of `benchmark`. The benchmark's leaderboard reports it."""

    def __init__(self, benchmark: Benchmark, entry: Entry) -> None:
        super().__init__(replace(benchmark.data, paper=entry.paper, subset_of=None))
        for key in entry.explicit_keys:
            if benchmark.is_protocol_key(key):
                raise UserError(
                    f"--{key} cannot be set for an entry: the benchmark decides the samples and folds"
                )
        self.entry = entry
        self.default_config = entry.paper.config(entry.recipe).changed(benchmark.get_protocol_overrides())
        self.config = self.default_config.changed(
            {key: value for key, value in entry.overrides.items() if not benchmark.is_protocol_key(key)}
        )
        self.benchmark = type(benchmark)(self.data, benchmark.folds, self.config.seed)

    @property
    def name(self) -> str:
        return f"{self.benchmark.name}, {self.entry_name}"

    @property
    def entry_name(self) -> str:
        """Return the network's name, followed by everything in which the entry differs from the default."""
        values = get_option_values(self.config)
        default_values = get_option_values(self.default_config)
        ignored_keys = {NETWORK_KEY, *self.config.find_unused_keys()}
        settings = {} if self.entry.is_default_recipe else {"recipe": self.entry.recipe}
        for key, value in values.items():
            if key not in ignored_keys and value != default_values.get(key):
                settings[key] = format_option_value(remove_directories(value))
        if weights_file := self.data.paper.option_values.get("weights"):
            settings["weights"] = f"{Path(weights_file).name} {get_file_digest(Path(weights_file))[:8]}"
        settings_text = ", ".join(f"{key}={value}" for key, value in settings.items())
        return f"{values[NETWORK_KEY]} ({settings_text})" if settings else values[NETWORK_KEY]

    def check(self) -> None:
        """Raise `UserError` if the entry would fail to train, so that no reference row trains in vain."""
        data = self.data
        config = self.config
        check_single_device(config)
        if config.is_one_class:
            raise UserError(f"the recipe {self.entry.recipe} trains on one class, so it cannot be an entry")
        check_trainer(config.trainer)
        data.paper.fetch_weights(config)
        module = data.paper.load_module_type()(config, data.outputs)
        module.load_pretrained(data.paper.option_values.get("weights", ""))
        inputs, errors = data.preprocess(config.preprocess)
        if errors:
            index, error = min(errors.items())
            count_text = format_count(len(errors), data.paper.sample_noun)
            raise UserError(
                f"the entry's preprocessing fails on {count_text}: {data.samples.ids[index]}: {error}"
            )
        split, *_ = self.benchmark.create_splits(data, config)
        if transforms := data.paper.load_datamodule_type()(data, config, split).transforms:
            transforms.check(as_tensor(inputs[split.train[[0, -1]]]))

    def rows(self) -> list[Row]:
        return [self.benchmark.create_row(self.entry_name, recipe=self.entry.recipe)]

    def build_config(self, row: Row, overrides: Mapping[str, Any]) -> Config:
        return self.config

    def claims(self, results: Results) -> list[Claim]:
        return []

    def sections(self, results: Results) -> list[Section]:
        return []
