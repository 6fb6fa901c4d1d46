"""The benchmark of the recipe `best` against its baseline, in repeated cross-validation by run."""

from collections.abc import Sequence

from common.data.dataset import Dataset
from common.reporting.html import Block, Confusion, Section
from common.study.benchmark import BEST, Benchmark
from common.study.plan import Results, Row, Study
from papers.weldpool.config import WeldPoolConfig
from papers.weldpool.data.views import embed_augmented_views
from papers.weldpool.study.anomaly import AnomalyStudy
from papers.weldpool.study.baselines import predict_nearest_thumbnail
from papers.weldpool.study.frame_baseline import extract_frame_features, predict_with_frame_features

BASELINE = "Whole frame and logistic regression"


class Comparison(Benchmark):
    paper_network_name = "CNN-M"
    fold_count = 3
    seed_count = 5

    @classmethod
    def create_further_studies(cls, datasets: Sequence[Dataset]) -> list[Study]:
        (data,) = datasets
        return AnomalyStudy.create_if_supported(data.trainable(data.paper.config("best").preprocess))

    @property
    def bias_note(self) -> str:
        note = "The design of best was chosen on these frames, so its score is optimistic."
        return note if self.data.source == "tig304" else ""

    def cache_features(self) -> None:
        config = self.data.paper.config("best")
        assert isinstance(config, WeldPoolConfig)
        embed_augmented_views(self.data, config)
        extract_frame_features(self.data, config)

    def create_baseline_rows(self) -> list[Row]:
        return [self.create_row(BASELINE, estimator=predict_with_frame_features)]

    def create_trivial_rows(self) -> list[Row]:
        thumbnails = self.create_row(
            "Nearest 8x8 thumbnail",
            {"preprocess.otsu": False},
            recipe="paper",
            estimator=predict_nearest_thumbnail,
        )
        return [thumbnails, *super().create_trivial_rows()]

    def sections(self, results: Results) -> list[Section]:
        matrices: list[Block] = [
            Confusion(results[name].confusion_matrix, self.data.outputs, f"{name}: all seeds.")
            for name in (BEST, BASELINE)
        ]
        return [Section("Confusion", matrices)]
