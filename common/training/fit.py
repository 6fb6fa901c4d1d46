"""The entry point of training, which selects the stacked engine or a Lightning Trainer."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from common.training.checkpoints import ENGINE_STATE_KEY, RunCheckpoints, read_checkpoint
from common.training.datamodule import DataModule
from common.training.device import benchmark_convolutions
from common.training.eligibility import FastPathUnsupportedError
from common.training.fit_options import FitOptions
from common.training.history import History
from common.training.module import Module
from common.training.stacked.ensemble import StackedEnsemble
from common.training.stacked.loop import StackedLoop
from common.training.trainer import fit_with_trainer
from common.utils.logging import logger


def fit_modules(
    modules: Sequence[Module],
    datamodules: Sequence[DataModule],
    split_names: Sequence[str] = ("train", "validation"),
    fit_options: FitOptions | None = None,
) -> list[History]:
    """Train each module on its data, stacked where possible, and leave it on the CPU in evaluation mode.

    Return the history of each module, with the metrics of the splits in `split_names`.
    """
    options = fit_options or FitOptions()
    if options.checkpoint_path and len(modules) > 1:
        raise ValueError(f"a checkpoint holds one module, but fit_modules received {len(modules)}")
    groups = defaultdict(list)
    for index, (module, datamodule) in enumerate(zip(modules, datamodules, strict=True)):
        # A key of 0 or less is unique, so a module that cannot be stacked trains alone.
        group_key = datamodule.steps_per_epoch if module.config.trainer.is_stackable else -index
        groups[group_key].append(index)
    histories: dict[int, History] = {}
    for indices in groups.values():
        group_histories = _fit_group(
            [modules[index] for index in indices],
            [datamodules[index] for index in indices],
            split_names,
            options,
        )
        histories.update(zip(indices, group_histories, strict=True))
    return [histories[index] for index in range(len(modules))]


def _fit_group(
    modules: list[Module], datamodules: list[DataModule], split_names: Sequence[str], options: FitOptions
) -> list[History]:
    """Train modules whose epochs have the same step count."""
    with tempfile.TemporaryDirectory() as temp_directory, benchmark_convolutions():
        checkpoints = RunCheckpoints(
            options.checkpoint_path or Path(temp_directory, "last.ckpt"), modules[0].config
        )
        if ensemble := _create_ensemble(modules, datamodules, checkpoints, options):
            histories = StackedLoop(ensemble, split_names, checkpoints, options).run()
        elif len(modules) == 1:
            histories = [fit_with_trainer(modules[0], datamodules[0], split_names, checkpoints, options)]
        else:
            pairs = zip(modules, datamodules, strict=True)
            return [_fit_group([module], [data], split_names, options)[0] for module, data in pairs]
        if checkpoints.best_path.exists():
            modules[0].load_state_dict(read_checkpoint(checkpoints.best_path)["state_dict"])
    for module in modules:
        module.cpu().eval()
    return histories


def _create_ensemble(
    modules: list[Module], datamodules: list[DataModule], checkpoints: RunCheckpoints, options: FitOptions
) -> StackedEnsemble | None:
    """Return None if the modules need a Trainer. A run resumes in the engine that wrote its checkpoint."""
    if not modules[0].config.trainer.fast:
        return None
    last_path = checkpoints.last_path
    if last_path.exists() and ENGINE_STATE_KEY not in checkpoints.load_last():
        return None
    try:
        if options.callbacks:
            raise FastPathUnsupportedError("it does not call Lightning callbacks")
        return StackedEnsemble(modules, datamodules)
    except FastPathUnsupportedError as reason:
        if options.description:
            logger.info(f"Using a Lightning Trainer and not the fast path: {reason}.")
        if last_path.exists():  # A Trainer cannot resume from it, and repeats the same steps from epoch 0.
            last_path.replace(last_path.with_stem(f"{last_path.stem}-fast"))
        return None
