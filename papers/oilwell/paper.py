"""The `Paper` of rod-pump diagnosis."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from common.data.cache import get_file_digest
from common.data.registry import Download
from common.data.samples import Inputs, Samples
from common.data.tables.sources import InMemoryTable
from common.paper import DATES_OPTION, WEIGHTS_OPTION, ArrayLayout, Option, Paper, create_columns_option
from papers.oilwell.config import FeaturesPreprocessConfig, OilWellConfig, PreprocessConfig
from papers.oilwell.data import preprocess, simulate
from papers.oilwell.data.cards import Card
from papers.oilwell.data.owid import read_owid
from papers.oilwell.data.read import assign_well_names, read_cards, read_table
from papers.oilwell.data.sampling import OilWellSampling
from papers.oilwell.data.schema import CARD_COLUMN_NAMES
from papers.oilwell.data.stages import render_stages
from papers.oilwell.data.teacher import BUNDLED_MODEL_PATH, TEACHERS


class OilWell(Paper[OilWellConfig, PreprocessConfig, Card]):
    name = "oilwell"
    title = "Rod-pump diagnosis from dynamometer cards"
    citation = (
        "Song Chunhe, Li Zexi, Yu Hongxia, Liu Yiyang, Feng Tieying and Zhang Xuejian, An oil well fault "
        "identification method based on improved GoogLeNet, Journal of Jiangsu University of Science and "
        "Technology 35(2), 52-58, 2021."
    )
    config_type = OilWellConfig
    datasets: ClassVar = {
        "owid": Download(
            "QiZishi/OWID-System",
            "a5833347506610ed59574fd827ce663978b5bbf3",
            "websystem_data/user_pred_dataset/predict_data",
            Path(__file__).parent / "assets/owid.sha256",
        ),
        "oilfield": Download(
            "SchlomoFeng/shapeformer",
            "ebd9443bc19336f5068d3f9c6c4d5ae214f67b97",
            "Dataset/Oilfield/OilfieldData",
            Path(__file__).parent / "assets/oilfield.sha256",
        ),
    }
    options: ClassVar = {
        "well": Option(
            "PATH", "a well file or spreadsheet, or a directory; by default wells.* beside the cards"
        ),
        "units": Option("P,L", "position and load units of cards whose file states none, such as in,lbf"),
        "columns": create_columns_option([*CARD_COLUMN_NAMES, "or a key of a well"]),
        "dates": DATES_OPTION,
        "weights": WEIGHTS_OPTION,
    }
    bundled_model = BUNDLED_MODEL_PATH
    sample_noun = "card"
    array_layout = ArrayLayout("card_id", ("position", "load"), sample_ndim=2)
    stores_neighbors = True
    sampling = OilWellSampling()
    module = "papers.oilwell.module:OilWellModule"
    datamodule = "papers.oilwell.datamodule:OilWellDataModule"
    app_hooks = "papers.oilwell.app_hooks:OilWellHooks"
    study = "papers.oilwell.study.claims:OilWellStudy"
    comparison = "papers.oilwell.study.comparison:Comparison"
    annotator = "papers.oilwell.prediction.diagnose:annotate_predictions"
    presenter = "papers.oilwell.prediction.presenter:OilWellPresenter"

    def read(self, path: Path) -> Samples:
        return read_cards(path, self.option_values, labeled=True)

    def read_dataset(self, name: str, directory: Path) -> Samples:
        if name == "owid":
            samples = read_owid(directory, sorted(self.datasets[name].read_checksums()))
            dataset_units = ""
        else:
            dataset_units = "m,kN"  # the file does not state them, but its values are plausible only in these
            samples = read_cards(directory / "OilfieldData2d_TEST.ts", {"units": dataset_units}, labeled=True)
        unused_keys = (
            key for key in ("units", "well") if self.option_values.get(key, dataset_units) != dataset_units
        )
        return replace(
            samples, unused_options=dict.fromkeys(unused_keys, f"{name} takes no other units and no wells")
        )

    def read_unlabelled(self, path: Path) -> Samples:
        return read_cards(path, self.option_values)

    def read_table(self, table: InMemoryTable) -> Samples:
        return read_table(table, self.option_values)

    def concatenate_samples(self, batches: Sequence[Samples]) -> Samples:
        samples = Samples.concatenate(batches)
        return assign_well_names(samples) if len(batches) > 1 else samples

    def resolve_auto_values(self, config: PreprocessConfig, samples: Samples) -> PreprocessConfig:
        if isinstance(config, FeaturesPreprocessConfig) and config.taught and not self.embedded_asset:
            teacher_path = TEACHERS[config.teacher_version].path
            config = config.changed({"teacher": get_file_digest(teacher_path)[:20]})
        return preprocess.resolve_auto_values(config, samples.raw)

    def read_asset(self, config: PreprocessConfig) -> bytes:
        if isinstance(config, FeaturesPreprocessConfig) and config.taught:
            return TEACHERS[config.teacher_version].path.read_bytes()
        return b""

    def preprocess(self, samples: Samples, config: PreprocessConfig) -> Inputs:
        return preprocess.preprocess_cards(samples.raw, config, self.embedded_asset)

    def simulate(self, directory: Path, seed: int) -> None:
        simulate.write_dataset(directory, seed)

    def picture(self, raw: Card, config: PreprocessConfig) -> np.ndarray:
        (card,) = preprocess.select_model_cards([raw], config)
        image = np.full((168, 252, 3), (243, 246, 249), np.uint8)
        preprocess.draw_card(image, card.position, card.load, (11, 98, 164), 2)
        return image

    def render_stages(self, samples: Samples, index: int, config: PreprocessConfig) -> dict[str, np.ndarray]:
        return render_stages(samples.raw[index], config)


PAPER = OilWell()
