"""The `Paper` that connects dissolved gas analysis to the shared commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from common.data.samples import Inputs, Samples
from common.data.tables.sources import InMemoryTable
from common.errors import UserError
from common.paper import DATES_OPTION, ArrayLayout, Option, Paper, create_columns_option
from papers.dga.config import DGAConfig, PreprocessConfig
from papers.dga.data import labeled_data, preprocess, simulate, unit_matching
from papers.dga.data.oil_test import OilTest
from papers.dga.data.read import read_oil_tests
from papers.dga.data.sampling import DGASampling
from papers.dga.data.schema import COLUMN_NAMES
from papers.dga.data.stages import render_stages
from papers.dga.standards.gases import FAULT_GASES


class DGA(Paper[DGAConfig, PreprocessConfig, OilTest]):
    """The datasets, readers and preprocessing of the DGA paper."""

    name = "dga"
    title = "Transformer diagnosis from dissolved gases"
    citation = (
        "Pei Xiaodeng, Luo Lin, Chen Shuai and Wang Qiao (Liaoning Shihua University), on diagnosing "
        "transformer faults from dissolved gases with a one-dimensional convolutional network."
    )
    config_type = DGAConfig
    datasets = labeled_data.DATASETS
    array_layout = ArrayLayout("id", FAULT_GASES, sample_ndim=1)
    bundled_model = Path(__file__).parent / "assets/model.onnx"
    options: ClassVar = {
        "columns": create_columns_option(COLUMN_NAMES),
        "dates": DATES_OPTION,
        "units": Option(
            "UNIT",
            "unit of the gas concentrations if the table states none: ppm, ppb, mL/L or vol%",
            user_data_only=True,
        ),
        "limits": Option("PATH", "YAML file of gas limits that override IEEE's", predict_only=True),
        "today": Option("YYYY-MM-DD", "reference date for the overdue column", predict_only=True),
    }
    sampling = DGASampling()
    module = "papers.dga.module:DGAModule"
    datamodule = "papers.dga.datamodule:DGADataModule"
    app_hooks = "papers.dga.app_hooks:DGAHooks"
    study = "papers.dga.study.claims:DGAStudy"
    comparison = "papers.dga.study.comparison:Comparison"
    annotator = "papers.dga.prediction.diagnose:annotate_predictions"
    presenter = "papers.dga.prediction.presenter:DGAPresenter"

    def read(self, path: Path) -> Samples:
        if self.option_values.get("dates"):
            raise UserError("--dates would have no effect: training and evaluation use no dates")
        return labeled_data.select_labeled_samples(read_oil_tests(path, self.option_values), path)

    def read_dataset(self, name: str, directory: Path) -> Samples:
        readers = {"literature": labeled_data.read_literature, "iec-tc10": labeled_data.read_iec_tc10}
        read_directory = readers.get(name, self.read)
        return read_directory(directory)

    def read_unlabelled(self, path: Path) -> Samples:
        return read_oil_tests(path, self.option_values)

    def read_table(self, table: InMemoryTable) -> Samples:
        return read_oil_tests(table, self.option_values)

    def concatenate_samples(self, batches: Sequence[Samples]) -> Samples:
        samples = Samples.concatenate(batches)
        return unit_matching.join_histories(samples) if len(batches) > 1 else samples

    def preprocess(self, samples: Samples, config: PreprocessConfig) -> Inputs:
        return preprocess.preprocess_oil_tests(samples.raw, config)

    def simulate(self, directory: Path, seed: int) -> None:
        simulate.write_dataset(directory, seed)

    def picture(self, raw: OilTest, config: PreprocessConfig) -> np.ndarray:
        """Return an RGB bar chart of each fault gas's fraction of the total."""
        heights = np.repeat(preprocess.compute_gas_fractions(np.array([raw.gases[:5]]))[0], 12)
        bar_mask = (np.linspace(1, 0, 40)[:, None] <= heights) & (np.arange(60) % 12 < 10)
        return np.where(bar_mask[..., None], (11, 98, 164), (243, 246, 249)).astype(np.uint8)

    def render_stages(self, samples: Samples, index: int, config: PreprocessConfig) -> dict[str, np.ndarray]:
        return render_stages(samples.raw[index], config)


PAPER = DGA()
