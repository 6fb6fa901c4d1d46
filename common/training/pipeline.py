"""The one pipeline from a dataset and a config to a finished run: split, fit, calibrate, export, evaluate.

A method changes a stage by overriding a hook of its `Module` or its `DataModule`.
"""

import math
import pkgutil
import time
from dataclasses import replace
from typing import Any

import numpy as np

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.errors import UserError
from common.inference.model import MODEL_FILE, Model
from common.reporting.evaluation import EvaluationReport
from common.reporting.html import Section, Table
from common.reporting.plots import plot_curves
from common.reporting.presenter import load_presenter
from common.runs.parent_run import ParentRun
from common.runs.run_directory import Run
from common.training.checkpoints import create_checkpoint, write_checkpoint
from common.training.cross_validation import cross_validate
from common.training.datamodule import DataModule
from common.training.device import select_accelerator
from common.training.export import export
from common.training.fitters import Fitter
from common.training.history import History
from common.training.module import Module
from common.training.tensorboard import TensorBoardWriter
from common.training.warm_start import load_parent_weights
from common.utils.logging import logger

FIRST_CHECKPOINT_NAME = "last.ckpt"
REFIT_CHECKPOINT_NAME = "refit.ckpt"


class Pipeline:
    """One training run. The constructor and `check` reject bad input before a run directory exists."""

    def __init__(
        self,
        data: Dataset,
        config: Config,
        recipe: str,
        parent_run: ParentRun | None = None,
        resumed_run: Run | None = None,
    ) -> None:
        """Split `data` and build the module. A `resumed_run` supplies its recorded split."""
        self.recipe = recipe
        self.parent_directory = parent_run.directory if parent_run else None
        if select_accelerator(config.trainer) == "cuda":
            data = replace(data, paper=data.paper.with_encoder_device("cuda"))
        datamodule_class = data.paper.load_datamodule_type().get_method_class(config)
        self.datamodule: DataModule = datamodule_class.create_for_run(
            data, config, parent_run, resumed_run.read_split() if resumed_run else None
        )
        self.data = self.datamodule.data
        self.config = self.datamodule.config
        if resumed_run and not resumed_run.matches_dataset(self.data):
            raise UserError(
                f"{data.source} differs from the data of {resumed_run.directory}; start a new run"
            )
        self.module = self._create_module(self.datamodule, self.config)
        self.fitter: Fitter = pkgutil.resolve_name(self.module.fitter)()
        self.fitter.check_trainer(self.config)

    def check(self) -> None:
        """Raise `UserError` for a network, a transform or a weights file that would fail during the run."""
        self.fitter.check_network(
            lambda: self._create_module(self.datamodule, self.config), self.datamodule, self.recipe
        )

    def run(self, run: Run) -> str:
        """Fill the run directory, from its checkpoint if it has one, and return the evaluation's summary."""
        metadata = self._record_start(run)
        writer = TensorBoardWriter(run.directory / "tensorboard")
        start_time = time.perf_counter()
        history = self.fitter.fit(
            self.module, self.datamodule, run.checkpoint_directory / FIRST_CHECKPOINT_NAME, "Training", writer
        )
        training_seconds = round(time.perf_counter() - start_time, 1)

        logger.info("Writing the model file and the report")
        scored_path = run.scored_model_path if self.datamodule.refits else run.directory / MODEL_FILE
        export(self.module, self.datamodule, scored_path)
        final_module = self.module
        final_datamodule = self.datamodule
        if self.datamodule.refits:
            final_module, final_datamodule = self._refit(run, "Refitting")
            export(final_module, final_datamodule, run.directory / MODEL_FILE)
        write_checkpoint(create_checkpoint(final_module), run.weights_path)
        final_datamodule.save_artifacts(run)

        model = Model(self.data.paper, scored_path)
        report = self.module.create_evaluation_report(model, self.datamodule)
        report = report or self._score_test_split(model)
        self.fitter.log_results(writer, final_module, report, self.data)
        writer.log_graph(scored_path)
        run_fields = {"paper": self.data.paper.name, "data": self.data.name, **metadata}
        writer.finalize(self.config, run_fields, report.metrics)
        self._write_report(run, report, metadata, training_seconds, history)
        return str(report.format_summary())

    def run_worker(self, run: Run) -> None:
        """Join the fits of rank 0 from another rank of `torchrun`."""
        self.fitter.fit(self.module, self.datamodule, run.checkpoint_directory / FIRST_CHECKPOINT_NAME)
        if self.datamodule.refits:
            self._refit(run)

    def _record_start(self, run: Run) -> dict[str, str]:
        """Write the config, the split and the parent's weights to `run`, and return the run's metadata."""
        metadata = {"recipe": self.recipe, **self.fitter.get_hardware(self.module).to_metadata()}
        if self.parent_directory:
            metadata["from"] = str(self.parent_directory)
        if parent_run := self.datamodule.parent_run:
            parent_run.save_to(run)
            self.datamodule.parent_run = replace(parent_run, weights_path=run.inherited_weights_path)
        else:
            run.inherited_rows_path.unlink(missing_ok=True)  # An aborted start may have left it.
        run.write_record(self.config, self.data, self.datamodule.split, metadata)
        logger.info(f"Training on {metadata['device']} in {metadata['precision']}, into {run.directory}")
        return metadata

    def _create_module(self, datamodule: DataModule, config: Config) -> Module:
        module = datamodule.create_module(config)
        if self.datamodule.parent_run:
            load_parent_weights(module, self.datamodule.parent_run)
        return module

    def _create_for_split(self, split: Split) -> tuple[Module, DataModule]:
        """Create a module for a further fit, without the user's loggers: they follow the first fit only."""
        datamodule = self.datamodule.with_split(split)
        return self._create_module(datamodule, self.config.changed({"trainer.logger": []})), datamodule

    def _refit(self, run: Run, description: str = "") -> tuple[Module, DataModule]:
        """Fit a new module on the training and the test split together."""
        module, datamodule = self._create_for_split(self.datamodule.split.merge_test_into_train())
        self.fitter.fit(module, datamodule, run.checkpoint_directory / REFIT_CHECKPOINT_NAME, description)
        return module, datamodule

    def _score_test_split(self, model: Model) -> Any:
        """Score `model` on the test split or, where that is too small, by cross-validation."""
        datamodule = self.datamodule
        folds = self.data.create_extra_folds(self.config, datamodule.split)
        if datamodule.parent_run and folds:
            folds = datamodule.parent_run.restrict_folds(folds, self.data, self.config)
        test_set = datamodule.get_test_set()
        if datamodule.refits and not folds:
            test_set = test_set.with_note(datamodule.refit_note)
        presenter = load_presenter(self.data.paper)
        report = presenter.build_evaluation_report(model, test_set) or EvaluationReport(model, test_set)
        if folds:
            fold_modules = [self._create_for_split(fold) for fold in folds]
            report = cross_validate(report, datamodule.split, fold_modules)
        report.review = presenter.review_run(report.predictions, report.model, self.data)
        return report

    def _write_report(
        self, run: Run, report: Any, metadata: dict[str, str], training_seconds: float, history: History
    ) -> None:
        split = self.datamodule.split
        split_sizes = {f"{name} samples": len(indices) for name, indices in split._asdict().items()}
        run_details = {"data": self.data.describe(), **split_sizes, **metadata}
        run_details |= self.fitter.get_used_config(self.config)
        finite_history = {
            name: [value if math.isfinite(value) else None for value in values]
            for name, values in history.items()
        }
        report.write(
            run.directory,
            {**metadata, "training_seconds": training_seconds, "curves": finite_history},
            [_plot_history(history)] if history else [],
            [Section("Settings", [Table(("setting", "value"), list(run_details.items()))])],
        )


def _plot_history(history: History) -> Section:
    curves_by_metric: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]] = {}
    for name, values in history.items():
        if name not in ("epoch", "loss/train"):
            metric_name, split_name = name.removeprefix("clean_").rsplit("/", 1)
            curves_by_metric.setdefault(metric_name, {})[split_name] = (
                np.array(history["epoch"]),
                np.array([values]),
            )
    caption = "Measured without dropout or augmentation."
    return Section(
        "Training", [plot_curves(curves, name, caption) for name, curves in curves_by_metric.items()]
    )
