"""The hooks that describe a paper to the web app. The defaults suffice for prediction and training."""

import os
import pkgutil
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from common.data.directories import SPLIT_DIRECTORY_NAMES, is_ignored_name
from common.data.samples import Samples
from common.errors import UserError
from common.paper import Option, Paper
from common.utils.io import find_unused_path

# This differs from the seed of the dataset `simulated`, on which a model may have been trained.
EXAMPLE_SEED = 1


class Recording(NamedTuple):
    """Consecutive samples, which are labeled by segment and not individually."""

    name: str
    indices: list[int]  # Indices into the upload's samples.
    timestamps: list[float]  # One for each index, increasing, in `AppHooks.time_unit`.


class MonitorSnapshot(NamedTuple):
    """The current status of a running monitor."""

    image_png: bytes = b""  # The latest frame.
    state: str = ""
    alarm: str = ""
    time_unit: str = ""  # The unit of the times in `curves` and `events`.
    curves: Mapping[str, list[tuple[float, float]]] = {}  # (time, value) pairs by chart title.
    events: Sequence[tuple[float, str, bool]] = ()  # (time, description, is_alarm)


class MonitorHooks:
    """A paper's monitor command.

    The command takes `[MODEL] SOURCE --out DIR`, and writes `DIR/report.html` when it ends or is stopped.
    """

    tab_title: ClassVar[str]
    command: ClassVar[tuple[str, ...]]  # The module name, followed by fixed arguments.
    options: ClassVar[Mapping[str, Option]] = {}

    def list_sources(self, directory: Path) -> list[Path]:
        """Return the uploaded files or directories in `directory` that can be monitored."""
        raise NotImplementedError

    def read_snapshot(self, output_directory: Path) -> MonitorSnapshot:
        """Read the status of the monitor that is writing to `output_directory`."""
        raise NotImplementedError


class AppHooks:
    """The default hooks. A paper may name a subclass in its `app_hooks.py` as `Paper.app_hooks`."""

    tab_title = ""  # One or two words. The default is the paper's name.
    upload_hint = ""  # A sentence that describes the files to upload.
    supports_corrections = False  # Whether `write_labeled` is implemented.
    time_unit = ""  # The unit of `Recording.timestamps`. Setting it enables the segment editor.
    monitor: MonitorHooks | None = None

    def __init__(self, paper: Paper) -> None:
        self.paper = paper

    def write_example(self, directory: Path) -> None:
        """Write simulated files, like those that a user would upload, to `directory`."""
        (directory / "samples").mkdir()
        self.paper.simulate(directory / "samples", EXAMPLE_SEED)

    def is_sidecar_file(self, path: Path) -> bool:
        """Return whether the uploaded file `path` only holds metadata of other files."""
        return False

    def get_correction_key(self, raw: Any) -> Any:
        """Return the values whose digest ties a stored correction to its sample. They must never change."""
        return self.paper.sampling.get_duplicate_key(raw)

    def read_with_labels(self, path: Path) -> Samples:
        """Read the samples that `predict` finds in `path`, with the targets and groups that `train` finds.

        A sample that `train` does not find gets the target None and an empty group.
        """
        samples = self.paper.read_unlabelled(path)
        try:
            labeled = self.paper.read(path)
        except UserError:  # `path` has no labels.
            labeled = Samples([], [])
        if len(labeled) == len(samples) and labeled.ids == samples.ids:
            labeled_indices: list[int | None] = list(range(len(samples)))
        else:
            id_counts = Counter(samples.ids)
            index_by_id = {}
            for index, labeled_id in enumerate(labeled.ids):
                index_by_id[labeled_id] = index
                index_by_id[str(path / labeled_id)] = (
                    index  # `read` may return ids that are relative to `path`.
                )
            labeled_indices = [
                index_by_id.get(sample_id) if id_counts[sample_id] == 1 else None for sample_id in samples.ids
            ]
        targets = [None if index is None else labeled.targets[index] for index in labeled_indices]
        groups = ["" if index is None else labeled.groups[index] for index in labeled_indices]
        return replace(samples, targets=targets, groups=groups, test_ids=labeled.test_ids)

    def list_recordings(self, samples: Samples) -> list[Recording]:
        return []

    def write_labeled(self, samples: Samples, directory: Path) -> list[str]:
        """Write the samples whose target is not None, and return their `--data` paths within `directory`.

        `directory` is then renamed within its parent, so a table may refer to files by relative paths.
        """
        raise NotImplementedError


def load_hooks(paper: Paper) -> AppHooks:
    """Import and instantiate the class that `paper.app_hooks` names."""
    return pkgutil.resolve_name(paper.app_hooks)(paper)


def copy_to_class_directory(file: Path, directory: Path, label: str, subdirectory: str = "") -> None:
    """Hard-link or copy `file` into `<directory>/<label>/<subdirectory>/`, under an unused name."""
    if is_ignored_name(label) or label.casefold() in SPLIT_DIRECTORY_NAMES or set(label) & set('/\\:*?"<>|'):
        raise UserError(f"'{label}' is not a valid name for a class directory; choose another label")
    class_directory = directory / label / subdirectory
    class_directory.mkdir(parents=True, exist_ok=True)
    destination = find_unused_path(class_directory / file.stem, file.suffix)
    try:
        os.link(file, destination)
    except OSError:
        shutil.copyfile(file, destination)


def get_relative_path(directory: Path, file: Path) -> str:
    """Return the POSIX path of `file` relative to `directory`, which may contain `..`."""
    return Path(os.path.relpath(file, directory)).as_posix()
