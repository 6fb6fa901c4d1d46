"""The `Paper` definition of leaf classification."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from common.data.images import downscale_image
from common.data.samples import Inputs, Samples
from common.embedding import EmbeddingPaper
from papers.leaves.config import (
    FLAVIA,
    LEAFSNAP,
    LEAFSNAP_LAB,
    EmbeddingPreprocessConfig,
    LeavesConfig,
    PreprocessConfig,
)
from papers.leaves.data import downloads, preprocess, read, simulate
from papers.leaves.data.read import REPORT_IMAGE_SIZE
from papers.leaves.data.sampling import LeavesSampling
from papers.leaves.data.stages import render_preprocessing_stages
from papers.leaves.data.views import INFERENCE_VIEWS, View


class Leaves(EmbeddingPaper[LeavesConfig, PreprocessConfig, Path]):
    name = "leaves"
    title = "Tree species from leaf photos"
    citation = (
        "Wei Shuwei, Zeng Shangyou, Zhou Yue and Wang Xinjiao, Multiple types of leaves' classification "
        "based on parallel residual convolution neural network, 2020."
    )
    config_type = LeavesConfig
    datasets = downloads.DATASETS
    reproduce_dataset = FLAVIA
    dataset_group_nouns: ClassVar = {LEAFSNAP_LAB: "tree"}
    options: ClassVar = {"weights": EmbeddingPaper.options["weights"]._replace(applies_to_bundled_model=True)}
    bundled_model = Path(__file__).parent / "assets/model.onnx"
    sample_noun = "photo"
    group_noun = "distinct image"
    stores_neighbors = True
    sampling = LeavesSampling()
    module = "papers.leaves.module:LeavesModule"
    datamodule = "papers.leaves.datamodule:LeavesDataModule"
    app_hooks = "papers.leaves.app_hooks:LeavesHooks"
    study = "papers.leaves.study.reproduction:LeavesStudy"
    comparison = "papers.leaves.study.comparison:LeavesComparison"
    annotator = "papers.leaves.prediction.top_k:annotate_predictions"
    presenter = "papers.leaves.prediction.presenter:LeavesPresenter"

    def read(self, path: Path) -> Samples:
        return read.read_labeled_photos(path)

    def read_dataset(self, name: str, directory: Path) -> Samples:
        readers = {LEAFSNAP: read.read_leafsnap, LEAFSNAP_LAB: read.read_leafsnap_lab}
        return readers.get(name, self.read)(directory)

    def read_unlabelled(self, path: Path) -> Samples:
        return read.read_unlabeled_photos(path)

    def preprocess(
        self, samples: Samples, config: PreprocessConfig, views: tuple[View, ...] = INFERENCE_VIEWS
    ) -> Inputs:
        if not isinstance(config, EmbeddingPreprocessConfig):
            return preprocess.preprocess_photos(samples.raw, config.size)
        encoder = self.load_encoder(config, is_single_image=len(samples) == 1)
        use_cache = bool(samples.targets) and not self.encoder_device
        return preprocess.compute_embeddings(samples.raw, config, encoder, views, use_cache)

    def simulate(self, directory: Path, seed: int) -> None:
        simulate.write_dataset(directory, seed)

    def picture(self, raw: Path, config: PreprocessConfig) -> np.ndarray:
        return downscale_image(read.read_photo(raw, REPORT_IMAGE_SIZE), REPORT_IMAGE_SIZE)

    def render_stages(self, samples: Samples, index: int, config: PreprocessConfig) -> dict[str, np.ndarray]:
        return render_preprocessing_stages(samples.raw[index], config)


PAPER = Leaves()
