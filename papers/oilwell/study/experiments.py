"""The study's experiments: one for each distinct config in the paper's tables, and the controls."""

from typing import Any

from common.config import Config
from common.study.experiment import Row
from papers.oilwell.study.splits import SPLIT_DESCRIPTION, WELL_FOLD_COUNT, split_without_well_fold
from papers.oilwell.study.tables import (
    IMPROVED,
    IMPROVED_OVERRIDES,
    PLAIN,
    PLAIN_OVERRIDES,
    TABLES,
    Overrides,
)
from papers.oilwell.study.trivial_baselines import TRIVIAL_BASELINES

PLAIN_WITH_ADAM = "GoogLeNet with Adam"
IMPROVED_WITH_SGD = "Improved GoogLeNet with SGD"
IMPROVED_WITHOUT_CN = "Improved GoogLeNet without CN"
MAIN_OVERRIDES = {
    PLAIN: PLAIN_OVERRIDES,
    PLAIN_WITH_ADAM: PLAIN_OVERRIDES | {"optimizer.name": "adam"},
    IMPROVED_WITH_SGD: IMPROVED_OVERRIDES | {"optimizer.name": "sgd"},
    IMPROVED: IMPROVED_OVERRIDES,
}
FINAL_VALIDATION_ONLY: dict[str, Any] = {"trainer.check_every": 1000}
# The tables of the paper's figures 3 and 4. They share an experiment, and so a batch size.
PLOTTED_TITLES = "Normalization", "Optimizer"
MIN_PLOTTED_BATCH_SIZE = 32  # With 16, SGD at a learning rate of 0.01 is too noisy to converge.
# The entries whose training times are compared. Measuring a curve takes time, so both do.
TIMED_ENTRIES = ("Activation", "ReLU + ELU"), ("Activation", "ReLU")
# The main rows have one seed for each fold of wells. The others have fewer, to limit the study's time.
TABLE_SEED_COUNT = 3


def get_all_wells_name(name: str) -> str:
    """Return the name of the experiment `name` under the paper's own protocol, which leaves out no well."""
    return f"{name}, all wells"


class Experiments:
    """The rows of the study under `config`. Table entries with equal configs share a row."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.rows = [
            *(_create_row(name, overrides, is_main=True) for name, overrides in MAIN_OVERRIDES.items()),
            _create_row(
                IMPROVED_WITHOUT_CN,
                IMPROVED_OVERRIDES | FINAL_VALIDATION_ONLY | {"network.normalisation": "none"},
                TABLE_SEED_COUNT,
            ),
            *_create_baseline_rows(),
            *_create_all_wells_rows(),
        ]
        self._row_names_by_config = {
            self._serialize_config(overrides): name for name, overrides in MAIN_OVERRIDES.items()
        }
        self.row_names: dict[tuple[str, str], str] = {}  # by table title and entry label
        for title, table in TABLES.items():
            for label in table:
                # Under ReLU, CN changes neither an output nor an optimizer step, so one training serves both.
                trained_label = "CN" if (title, label) == ("Normalization", "none") else label
                self.row_names[title, label] = self._find_or_add_row(title, trained_label)

    def _serialize_config(self, overrides: Overrides) -> str:
        return self.config.changed(overrides).model_dump_json()

    def _find_or_add_row(self, title: str, label: str) -> str:
        """Return the name of the row that has the config of a table entry, and add that row if it is new."""
        overrides = dict(TABLES[title][label].overrides)
        if title in PLOTTED_TITLES and self.config.trainer.batch_size < MIN_PLOTTED_BATCH_SIZE:
            overrides["trainer.batch_size"] = MIN_PLOTTED_BATCH_SIZE
        config_key = self._serialize_config(overrides)
        if config_key not in self._row_names_by_config:
            name = f"{title}: {label}"
            self._row_names_by_config[config_key] = name
            if title not in PLOTTED_TITLES and (title, label) not in TIMED_ENTRIES:
                overrides |= FINAL_VALIDATION_ONLY
            self.rows.append(_create_row(name, overrides, TABLE_SEED_COUNT, is_listed=False))
        return self._row_names_by_config[config_key]


def _create_row(name: str, overrides: Overrides, seed_count: int = WELL_FOLD_COUNT, **options: Any) -> Row:
    """Create a row that can be tested both on random cards and on unseen wells."""
    return Row(
        name,
        overrides,
        splitter=split_without_well_fold,
        splitter_description=SPLIT_DESCRIPTION,
        seed_count=seed_count,
        **options,
    )


def _create_baseline_rows() -> list[Row]:
    return [
        _create_row(name, IMPROVED_OVERRIDES, estimator=estimator, is_main=True)
        for name, estimator in TRIVIAL_BASELINES.items()
    ]


def _create_all_wells_rows() -> list[Row]:
    """Create the rows of the headline and its trivial baselines."""
    return [
        Row(
            get_all_wells_name(name),
            IMPROVED_OVERRIDES | FINAL_VALIDATION_ONLY,
            seed_count=WELL_FOLD_COUNT,
            estimator=estimator,
            is_main=True,
        )
        for name, estimator in {IMPROVED: None, **TRIVIAL_BASELINES}.items()
    ]
