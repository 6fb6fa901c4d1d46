"""The benchmark of the recipe `best` against extra trees."""

from functools import partial

from common.reporting.claims import Claim
from common.reporting.html import Block, Confusion, Section
from common.study.benchmark import BEST, Benchmark
from common.study.plan import Results, Row
from papers.dga.study.baselines import predict_with_nearest_neighbors, predict_with_ratio_trees
from papers.dga.study.experiments import UNSEEN_SUFFIX, split_by_block

EXTRA_TREES = "Extra trees"


class Comparison(Benchmark):
    """Cross-validation in five folds and, on `literature`, with each source block held out."""

    paper_network_name = "CNN"
    fold_count = 5

    @property
    def bias_note(self) -> str:
        note = "The design of best was chosen on these rows and blocks, so its scores are optimistic."
        return note if self.data.source == "literature" else ""

    def create_baseline_rows(self) -> list[Row]:
        return [self.create_row(EXTRA_TREES, estimator=predict_with_ratio_trees)]

    def create_trivial_rows(self) -> list[Row]:
        return [
            self.create_row("Nearest neighbor", estimator=partial(predict_with_nearest_neighbors, 1)),
            self.create_row("5 nearest neighbors", estimator=partial(predict_with_nearest_neighbors, 5)),
            *super().create_trivial_rows(),
        ]

    def create_further_rows(self) -> list[Row]:
        if self.data.source != "literature":
            return []
        return [
            self.create_row(
                name + UNSEEN_SUFFIX,
                splitter=split_by_block,
                splitter_description="by source",
                estimator=estimator,
            )
            for name, estimator in {BEST: None, EXTRA_TREES: predict_with_ratio_trees}.items()
        ]

    def evaluate_further_claims(self, results: Results) -> list[Claim]:
        if BEST + UNSEEN_SUFFIX not in results:
            return []
        scores = (results[name + UNSEEN_SUFFIX].score() for name in (BEST, EXTRA_TREES))
        return [self.create_claim("The recipe best beats extra trees on unseen blocks of the sheet", *scores)]

    def sections(self, results: Results) -> list[Section]:
        matrices: list[Block] = [
            Confusion(result.confusion_matrix, self.data.outputs, f"{name}: test samples of all seeds.")
            for name, result in results.items()
            if name.startswith((BEST, EXTRA_TREES))
        ]
        return [Section("Confusion", matrices)]
