"""The TensorBoard run of one row of a study."""

from pathlib import Path

from common.study.results import Result
from common.training.tensorboard import TensorBoardWriter


def write_tensorboard_run(
    directory: Path,
    result: Result,
    metadata: dict[str, str],
    scores: dict[str, float],
    include_test: bool = True,
) -> None:
    """Log the row's curves, averaged over its trials, with its config, `metadata` and final `scores`.

    Without `include_test`, only training and validation curves are logged, and no image or embedding.
    """
    data = result.data
    trial, outcome = result.trials[0]
    writer = TensorBoardWriter(directory)
    if not result.row.estimator:
        datamodule = data.paper.load_datamodule_type()(data, trial.config, trial.split)
        history = {
            name: curve for name, curve in result.mean_history.items() if include_test or "/test" not in name
        }
        writer.log_history(history, datamodule.steps_per_epoch)
        if include_test:
            writer.log_inputs(datamodule)
    if include_test and result.row.keep_network:
        writer.log_features(result.load_module(), data)
    if include_test and not data.paper.quantities:
        writer.log_confusion_matrix(result.confusion_matrix, data.outputs)
    writer.finalize(trial.config, {"paper": data.paper.name, **metadata, **outcome["facts"]}, scores)
