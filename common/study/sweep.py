"""A study whose rows are a grid of configs, all trained and validated on the same samples."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common.config import Config, flatten_dict
from common.data.dataset import Dataset
from common.data.outputs import replace_output
from common.data.splits import Split, split_with_test_mask
from common.errors import UserError
from common.reporting.claims import Claim
from common.reporting.html import Section
from common.study.grid import Grid
from common.study.plan import Results, Row, Study
from common.study.scheduler import execute_study_runs
from common.study.study_run import StudyRun
from common.study.sweep_ranking import SweepRanking
from common.training.fitters import check_trainer
from common.utils.logging import logger


class Sweep(Study):
    """One row for each combination of `grid`. It makes no claim, and its report is a ranking."""

    def __init__(self, data: Dataset, grid: Grid) -> None:
        configs = list(grid.configs.values())
        super().__init__(_select_shared_samples(data, configs))
        paper_study: type[Study] = pkgutil.resolve_name(data.paper.study)
        self.grid = grid
        self.stackable_keys = paper_study.stackable_keys
        self._padding = _compute_padding(grid, paper_study.padding_keys)
        self._splits = create_seed_splits(self.data, configs[0], grid.seed_count)

    def rows(self) -> list[Row]:
        return [
            Row(name, recipe=self.grid.recipe, seed_count=self.grid.seed_count) for name in self.grid.configs
        ]

    def build_config(self, row: Row, overrides: Mapping[str, Any]) -> Config:
        return self.grid.configs[row.name].changed({**overrides, **self._padding})

    def get_splits(self, row: Row, config: Config) -> list[Split]:
        return [self._splits[config.seed]]

    def claims(self, results: Results) -> list[Claim]:
        return []

    def sections(self, results: Results) -> list[Section]:
        return self.rank_rows(results).build_sections()

    def rank_rows(self, results: Results) -> SweepRanking:
        return SweepRanking(self.data, self.grid, list(results.values()))


def run_sweep(
    data: Dataset, grid: Grid, output_directory: Path, shard: tuple[int, int] | None = None
) -> None:
    """Train and rank the rows of `grid`. With `shard`, run only that shard of the jobs, and rank nothing."""
    for config in grid.configs.values():
        check_trainer(config.trainer)
        data.paper.fetch_weights(config)
    study = Sweep(data, grid)
    study_run = StudyRun(study, overrides={}, seed_count=None, output_directory=output_directory)
    logger.info(f"Sweeping the recipe {grid.recipe}")
    execute_study_runs([study_run], shard)
    if shard:
        return

    ranking = study.rank_rows(study_run.results)
    with replace_output("sweep", output_directory / "sweep.csv"):
        ranking.write_outputs(output_directory)
    print(f"{ranking.to_text()}\n\nReport: {output_directory / 'report.html'}")
    if ranking.winner is None:
        raise UserError("every row diverged; try a lower --optimizer.rate")


def _select_shared_samples(data: Dataset, configs: list[Config]) -> Dataset:
    """Return the samples that the preprocessing of every one of `configs` can read."""
    subset = data.select_protocol_subset(configs[0])
    if any(data.select_protocol_subset(config).samples.ids != subset.samples.ids for config in configs[1:]):
        raise UserError("the rows would be scored on different samples: a swept key changes the sampling")
    for config in configs:
        subset = subset.drop_unreadable(config.preprocess)
    return subset.trainable(configs[0].preprocess)


def create_seed_splits(data: Dataset, config: Config, seed_count: int) -> dict[int, Split]:
    """Return a split for each seed, with a new validation split and the same test split.

    Otherwise one seed's test samples would be another's validation samples, and influence the ranking.
    """
    split_config = config.split
    first_split = data.create_split(config)
    test_mask = np.isin(np.arange(len(data.samples)), first_split.test)
    groups = data.groups if split_config.grouped else np.arange(len(data.samples))
    has_test_directory = bool(data.samples.test_ids)
    validation_fraction = (
        split_config.validation if has_test_directory else split_config.validation / (1 - split_config.test)
    )
    splits = {config.seed: first_split}
    for seed in range(config.seed + 1, config.seed + seed_count):
        split = split_with_test_mask(
            test_mask, data.strata, groups, validation_fraction, np.random.default_rng(seed)
        )
        splits[seed] = split if has_test_directory else split.with_gaps(split_config.gap)
    if not all(len(split.validation) for split in splits.values()):
        raise UserError(f"{data.source} has too few {data.group_noun}s for a validation split")
    return splits


def _compute_padding(grid: Grid, padding_keys: Mapping[str, str]) -> dict[str, int]:
    """Return overrides that pad each swept size to its maximum, so that all networks can be stacked."""
    rows = [flatten_dict(config.to_dict()) for config in grid.configs.values() if config.trainer.is_stackable]
    return {
        padding_key: max(max(row[size_key], row[padding_key]) for row in rows if size_key in row)
        for size_key, padding_key in padding_keys.items()
        if any(size_key in row for row in rows)
        and size_key in grid.swept_keys
        and padding_key not in grid.swept_keys
    }
