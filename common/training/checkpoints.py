"""The checkpoint files of a fit, which are written atomically and verified before they are read."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning import LightningModule
from lightning.pytorch.plugins import TorchCheckpointIO

from common.config import Config
from common.errors import UserError
from common.migrations import migrate_last_checkpoint, migrate_stacked_checkpoint
from common.utils.io import atomic_write

ENGINE_STATE_KEY = "stacked_engine"  # In a checkpoint of the stacked engine, the state to resume from.


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Load a checkpoint onto the CPU. Raise `UserError` if it is unreadable or fails its CRC check."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:
                return torch.load(path, "cpu", weights_only=True)
    except (zipfile.BadZipFile, OSError, RuntimeError):
        pass
    raise UserError(f"{path} is damaged; delete it to make --resume train from the start")


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    with atomic_write(path) as temp_path, temp_path.open("wb") as file:
        torch.save(checkpoint, file)


def create_checkpoint(module: LightningModule) -> dict[str, Any]:
    """Return the weights and hyperparameters of `module`, in the form that `load_from_checkpoint` reads."""
    return {
        "state_dict": module.state_dict(),
        "hyper_parameters": dict(module.hparams),
        "pytorch-lightning_version": lightning.__version__,
    }


class RunCheckpoints(TorchCheckpointIO):
    """The checkpoint paths of one fit, and the plugin through which a Trainer reads and writes them."""

    def __init__(self, last_path: Path, config: Config) -> None:
        self.config = config
        self.last_path = last_path.resolve()  # the state to resume from
        self.best_path = self.last_path.with_stem(f"{last_path.stem}-best")  # for `trainer.keep: best`

    def load_last(self) -> dict[str, Any]:
        """Read `last_path`, and migrate its content if an earlier release wrote it."""
        checkpoint = read_checkpoint(self.last_path)
        migrate_last_checkpoint(checkpoint, self.config, partial(write_checkpoint, path=self.best_path))
        migrate_stacked_checkpoint(checkpoint, self.config)
        return checkpoint

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        """Read a checkpoint. Spawned processes return their weights in another file than `last_path`."""
        return self.load_last() if Path(path) == self.last_path else read_checkpoint(Path(path))
