"""The `Paper` definition of the inspection car."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from common.data.registry import Download
from common.data.samples import Inputs, Samples
from common.errors import UserError
from common.paper import WEIGHTS_OPTION, Option, Paper, create_columns_option
from papers.hazmat.config import IMAGENET_INIT, HazmatConfig, PreprocessConfig, PretrainedConfig
from papers.hazmat.data import preprocess
from papers.hazmat.data.stages import render_preprocessing_stages
from papers.hazmat.data.tubs import ALL_KEYS

# The GitHub repository, commit and directory of each tub.
BUILTIN_TUBS = {
    "lab": ("Yan7668114/mycar2", "d2b0d48a23f6f04b9136696f67264d4da2014897", "data"),
    "garage": ("JustinWit/csc3520-autonomous-rc-car", "3e7fc5dff137dbe2ac5f1f53f987711386900401", "data"),
    "hall": ("AustinHLee2/donkeycar", "13ba261eacfd5352df7a9a6f4036cb22ba5cbd2b", "mycar/tub"),
}
MNIST_DOWNLOAD = Download(
    "", "", "mnist", Path(__file__).parent / "assets/mnist.sha256", "https://ossci-datasets.s3.amazonaws.com"
)


class Hazmat(Paper[HazmatConfig, PreprocessConfig, Path]):
    """The hazmat paper. Readers and reports are imported lazily, so that a car needs few packages."""

    name = "hazmat"
    title = "Steering an inspection car"
    citation = (
        "Sha Yun, Li Qifei, Gan Jianwang, Liu Xuejun and Wei Li'ang, Application of PSdropout convolutional "
        "neural network in inspection car for hazardous chemicals, CAAI Transactions on Intelligent Systems "
        "15(6), 1131-1139, 2020."
    )
    config_type = HazmatConfig
    datasets: ClassVar = {
        **{
            name: Download(*source, Path(__file__).parent / f"assets/{name}.sha256")
            for name, source in BUILTIN_TUBS.items()
        },
        "mnist": MNIST_DOWNLOAD,
    }
    options: ClassVar = {
        "records": Option(
            "A-B,...", "use only the records with these indices, such as 700-3999 or 0-500,700-"
        ),
        "throttle": Option(
            "MIN..MAX", "use only the records in this throttle range, such as 0.1.. or 0.1..0.6"
        ),
        "columns": create_columns_option(ALL_KEYS),
        "weights": WEIGHTS_OPTION,
    }
    sample_noun = "frame"
    group_noun = "block"
    quantities: ClassVar[tuple[str, ...]] = ("angle", "throttle")
    bundled_model: ClassVar[Path] = Path(__file__).parent / "assets/starter.onnx"
    module = "papers.hazmat.module:HazmatModule"
    datamodule = "papers.hazmat.datamodule:HazmatDataModule"
    app_hooks = "papers.hazmat.app_hooks:HazmatHooks"
    study = "papers.hazmat.study.scenes:HazmatStudy"
    comparison = "papers.hazmat.study.comparison:HazmatComparison"
    annotator = "papers.hazmat.prediction.commands:annotate_predictions"
    presenter = "papers.hazmat.prediction.presenter:HazmatPresenter"

    def read(self, path: Path) -> Samples:
        from papers.hazmat.data.read import read_frames

        return read_frames(path, self.option_values, require_labels=True)

    def read_dataset(self, name: str, directory: Path) -> Samples:
        """Read a built-in tub, without warnings about its manifest.

        The manifest of `lab` is not downloaded, as it lists records outside the dataset. No record is
        deleted.
        """
        if name == "mnist":
            raise UserError("mnist is not a driving dataset; `reproduce` loads it automatically")
        return replace(self.read(directory), notes=())

    def read_unlabelled(self, path: Path) -> Samples:
        from papers.hazmat.data.read import read_frames

        return read_frames(path, self.option_values, require_labels=False)

    def fetch_weights(self, config: HazmatConfig) -> None:
        if not isinstance(config.network, PretrainedConfig):
            return
        from papers.hazmat.models.networks import build_resnet_stages
        from papers.hazmat.models.pretrained import PretrainedWeights

        if "weights" in self.option_values or config.network.start == IMAGENET_INIT:
            build_resnet_stages(self.option_values.get("weights", ""))
        else:
            PretrainedWeights.from_name(config.network.start)

    def preprocess(self, samples: Samples, config: PreprocessConfig) -> Inputs:
        return preprocess.preprocess_files(samples.raw, config)

    def simulate(self, directory: Path, seed: int) -> None:
        from papers.hazmat.data.simulate import write_dataset

        write_dataset(directory, seed)

    def picture(self, raw: Path, config: PreprocessConfig) -> np.ndarray:
        return preprocess.resize_frame(preprocess.read_frame(raw), preprocess.CAMERA_SIZE)

    def render_stages(self, samples: Samples, index: int, config: PreprocessConfig) -> dict[str, np.ndarray]:
        return render_preprocessing_stages(samples.raw[index], config)


PAPER = Hazmat()
