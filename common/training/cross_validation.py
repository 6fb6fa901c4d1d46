"""The cross-validation of a small dataset, whose test split alone has too few samples."""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from common.data.splits import Split
from common.reporting.evaluation import EvaluationReport
from common.training.datamodule import DataModule
from common.training.export import CalibratedNetwork, calibrate_module
from common.training.fit import FitOptions, fit_modules
from common.training.module import GRAPH_OUTPUTS, Module


class TorchSession:
    """A substitute for an ONNX Runtime session, since an export takes longer than training a small model."""

    def __init__(self, network: CalibratedNetwork) -> None:
        self.network = network

    @torch.no_grad()
    def run(
        self, output_names: Sequence[str], input_feed: dict[str, np.ndarray], run_options: object = None
    ) -> list[np.ndarray]:
        """Compute the named outputs with torch, to which ONNX Runtime's `run_options` do not apply."""
        outputs = dict(zip(GRAPH_OUTPUTS, self.network(torch.tensor(input_feed["inputs"])), strict=True))
        return [outputs[name].numpy() for name in output_names]


def cross_validate(
    first_report: EvaluationReport, split: Split, folds: list[tuple[Module, DataModule]]
) -> EvaluationReport:
    """Train and evaluate the additional `folds`, and pool them with `first_report`, that of `split.test`."""
    modules, datamodules = zip(*folds, strict=True)
    fit_modules(modules, datamodules, fit_options=FitOptions(description="Cross-validating"))
    data = datamodules[0].data
    fold_reports = [first_report]
    test_indices = split.test.tolist()
    for module, datamodule in folds:
        model = copy.copy(first_report.model)
        calibrated_network, model.card = calibrate_module(module, datamodule)
        model.session = TorchSession(calibrated_network)
        fold_test_indices = datamodule.split.test.tolist()
        fold_reports.append(EvaluationReport(model, data.select_samples(fold_test_indices)))
        test_indices += fold_test_indices
    return EvaluationReport(first_report.model, data.select_samples(test_indices), folds=fold_reports)
