"""The benchmark of the recipe `best` against extra trees, on held-out wells."""

from collections.abc import Sequence

from common.data.dataset import Dataset, open_data
from common.data.registry import OfflineError
from common.reporting.html import Confusion, Section
from common.study.benchmark import BEST, Benchmark
from common.study.plan import Results, Row, Study
from common.utils.logging import logger
from papers.oilwell.study.baselines import (
    run_extra_trees,
    run_extra_trees_with_recipe_features,
    run_nearest_shape,
)
from papers.oilwell.study.trivial_baselines import predict_from_thumbnails
from papers.oilwell.study.zero_shot import ZeroShotStudy

BASELINES = {
    "Extra trees": run_extra_trees,
    "Extra trees with our features": run_extra_trees_with_recipe_features,
}


def open_other_fields(data: Dataset) -> list[Dataset]:
    """Return `oilfield` if `data` is the default dataset `owid` and it is available, or else nothing."""
    try:
        return [open_data(data.paper, "oilfield")] if data.sources == ["owid"] else []
    except OfflineError as error:
        logger.warning(f"{error}. It is omitted from the report.")
        return []


class Comparison(Benchmark):
    """The study that `compare` runs. It has two folds, because a condition of `owid` has only two wells."""

    paper_network_name = "Improved GoogLeNet"
    fold_count = 2

    @classmethod
    def open_default_datasets(cls, data: Dataset) -> list[Dataset]:
        return [data, *open_other_fields(data)]

    @classmethod
    def create_further_studies(cls, datasets: Sequence[Dataset]) -> list[Study]:
        return [ZeroShotStudy(data) for data in datasets if data.source in data.paper.datasets]

    @property
    def bias_note(self) -> str:
        design_data = {"oilfield": "these cards", "owid": "half of these wells"}.get(self.data.source)
        return (
            f"The recipe best was designed on {design_data}, so its score is optimistic."
            if design_data
            else ""
        )

    def create_best_row(self) -> Row:
        return self.create_row(BEST, {"trainer.check_every": 1000})  # No curve is plotted.

    def create_baseline_rows(self) -> list[Row]:
        return [self.create_row(name, estimator=estimator) for name, estimator in BASELINES.items()]

    def create_trivial_rows(self) -> list[Row]:
        return [
            self.create_row("Nearest shape", estimator=run_nearest_shape),
            self.create_row(
                "8x8 thumbnails and logistic regression", recipe="paper", estimator=predict_from_thumbnails
            ),
            *super().create_trivial_rows(),
        ]

    def sections(self, results: Results) -> list[Section]:
        matrix = Confusion(
            results[BEST].confusion_matrix, self.data.outputs, f"{BEST}: test cards of all seeds."
        )
        return [Section("Confusion", [matrix], is_collapsed=True)]
