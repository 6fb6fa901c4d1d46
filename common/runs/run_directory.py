"""The run directory: the paths of its files, and its record of the config, data and split."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from common.config import Config
from common.errors import UserError
from common.inference.writers import write_csv
from common.migrations import has_comparable_fingerprint, matches_split_rows, migrate_run_record
from common.utils.io import iterate_numbered_paths, remove_temp_files, write_text
from common.utils.yaml import read_yaml

if TYPE_CHECKING:
    from common.data.dataset import Dataset
    from common.data.splits import Split

RUN_FORMAT = 3
RECORD_KEY = "run"
RECORDED_PACKAGES = ("fieldnets", "torch", "lightning", "numpy", "opencv-python-headless", "onnxruntime")
# Builds that can be installed in place of a recorded package.
ALTERNATIVE_PACKAGES = (
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
    "onnxruntime-gpu",
)


def get_package_versions() -> dict[str, str]:
    """Return the versions of the installed packages. A checkout runs without `fieldnets` installed."""
    versions = {}
    for package in (*RECORDED_PACKAGES, *ALTERNATIVE_PACKAGES):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def read_config_file(path: Path) -> dict[str, Any]:
    """Read the YAML file at `path`, which must hold a mapping."""
    values = read_yaml(path)
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold a YAML mapping of config keys; --print_config shows the format")
    return values


@dataclass(frozen=True)
class Run:
    """The directory that `train` writes."""

    directory: Path

    @classmethod
    def create(cls, directory: Path, renumber: bool) -> "Run":
        """Reserve an empty run directory: `directory` or, with `renumber`, the first free `directory-N`."""
        for run in map(cls, iterate_numbered_paths(directory)):
            run.directory.mkdir(parents=True, exist_ok=True)
            try:
                if not any(run.directory.iterdir()):
                    run.checkpoint_directory.mkdir()  # This fails if another process created it first.
                    break
            except FileExistsError:
                pass
            if not renumber:
                raise run.create_not_empty_error()
        return run

    def create_not_empty_error(self) -> UserError:
        return UserError(f"{self.directory} is not empty; choose another --out, or add --resume")

    @property
    def config_path(self) -> Path:
        return self.directory / "config.yaml"

    @property
    def checkpoint_directory(self) -> Path:
        return self.directory / "checkpoints"

    @property
    def scored_model_path(self) -> Path:
        """Return the path of the model that was evaluated before `split.refit` trained on the test split."""
        return self.checkpoint_directory / "scored.onnx"

    @property
    def weights_path(self) -> Path:
        """Return the path of the exported model's checkpoint, for `load_from_checkpoint`."""
        return self.checkpoint_directory / "model.ckpt"

    @property
    def inherited_weights_path(self) -> Path:
        """Return the path of this run's copy of its parent run's weights."""
        return self.checkpoint_directory / "inherited.ckpt"

    @property
    def inherited_rows_path(self) -> Path:
        """Return the path of the table of samples that ancestor runs trained or calibrated on."""
        return self.directory / "inherited.csv"

    @property
    def is_finished(self) -> bool:
        """Return whether `metrics.json`, which training writes last, exists."""
        return (self.directory / "metrics.json").exists()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the run against other processes, and remove the temporary files of a killed one."""
        from filelock import FileLock, Timeout

        try:
            lock = FileLock(self.checkpoint_directory / ".lock", blocking=False).acquire()
        except Timeout:
            raise UserError(f"{self.directory} is being trained by another process") from None
        with lock:
            remove_temp_files(self.directory, self.checkpoint_directory)
            yield

    def read_record(self) -> dict[str, Any]:
        """Read and migrate the `run` section of `config.yaml`: the paper, data, options and versions."""
        record = read_config_file(self.config_path).get(RECORD_KEY) if self.config_path.exists() else None
        if not (isinstance(record, dict) and isinstance(record.get("format"), int)):
            raise UserError(f"{self.directory} is not a run directory: it has no config.yaml from `train`")
        if record["format"] > RUN_FORMAT:
            raise UserError(f"{self.directory} has format {record['format']}, which needs a newer fieldnets")
        return migrate_run_record(record)

    def write_record(self, config: Config, data: "Dataset", split: "Split", metadata: dict[str, Any]) -> None:
        """Write `splits.csv`, and then `config.yaml` with `metadata` in its `run` section."""
        split_name_by_index = {
            index: name for name, indices in split._asdict().items() for index in indices.tolist()
        }
        columns: dict[str, list[Any]] = {
            "id": data.samples.ids,
            "target": [str(target) for target in data.samples.targets],
            "group": data.samples.groups,
            "split": [split_name_by_index.get(index, "gap") for index in range(len(data.samples))],
            "digest": data.duplicate_digests,
        }
        write_csv(self.directory / "splits.csv", columns)
        record = {
            "format": RUN_FORMAT,
            "paper": data.paper.name,
            "data": data.sources[0] if len(data.sources) == 1 and "," not in data.source else data.sources,
            "options": dict(data.paper.option_values),
            "fingerprint": data.fingerprint,
            **metadata,
            "versions": get_package_versions(),
        }
        content = config.to_effective_dict() | {RECORD_KEY: record}
        write_text(self.config_path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))

    def read_data_source(self) -> str | list[str]:
        """Return the run's data source, in the form that `open_data` accepts."""
        return self.read_record()["data"]

    def matches_dataset(self, data: "Dataset") -> bool:
        """Return whether `data` holds the samples that the run started with."""
        record = self.read_record()
        if has_comparable_fingerprint(record):
            return record["fingerprint"] == data.fingerprint
        return matches_split_rows(
            self.read_split_rows(include_test=True), data.duplicate_digests, data.samples.targets
        )

    def read_split(self) -> "Split":
        """Read the sample indices of each split from `splits.csv`."""
        from common.data.splits import Split

        split_names = np.array([row["split"] for row in self.read_split_rows(include_test=True)])
        return Split(*(np.flatnonzero(split_names == name) for name in Split._fields))

    def read_split_rows(self, include_test: bool = False) -> list[dict[str, str]]:
        """Read `splits.csv`, by default without the test rows. Return no rows if the file is missing."""
        rows = _read_csv_rows(self.directory / "splits.csv")
        return [row for row in rows if include_test or row["split"] != "test"]

    def read_inherited_rows(self) -> list[dict[str, str]]:
        """Read the non-test rows of the ancestor runs. Return no rows if the run has no parent."""
        return _read_csv_rows(self.inherited_rows_path)


def _read_csv_rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
