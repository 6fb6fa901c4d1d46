"""Files that were uploaded together, and the predictions and corrections that belong to them."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

from common.app.hooks import load_hooks
from common.app.jobs import Job
from common.app.predict import MISSING_COLUMNS_FILE
from common.app.workspace import Workspace
from common.data import archives
from common.data.directories import get_natural_sort_key, is_ignored_name
from common.data.registry import SIMULATED
from common.errors import UserError
from common.paper import Paper
from common.utils.io import atomic_write, find_unused_path, sanitize_file_name, write_json

EXAMPLE_NAME = "simulated-example"
MAX_NAME_LENGTH = 60
REQUEST_FILE = "request.json"
RECORD_FILE = "judgement.json"
# These fields of `PredictionRecord` have other keys in `RECORD_FILE`.
STORED_KEYS = {"missing_columns": "wanted", "headers": "headings"}


@dataclass
class PredictionRecord:
    """The arguments and the messages of an upload's latest prediction."""

    model: str = ""
    options: dict[str, str] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    missing_columns: list[str] = field(default_factory=list)  # Required columns that a table lacks.
    headers: list[str] = field(default_factory=list)  # The headers of that table.

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        field_names = {key: name for name, key in STORED_KEYS.items()}
        return cls(**{field_names.get(key, key): stored[key] for key in stored})

    def to_dict(self) -> dict[str, Any]:
        return {STORED_KEYS.get(name, name): value for name, value in asdict(self).items()}


@dataclass(frozen=True)
class Upload:
    """A named set of uploaded files for one paper, stored under `runs/app/<paper>/`."""

    workspace: Workspace
    paper: Paper
    name: str

    @classmethod
    def list_all(cls, workspace: Workspace, paper: Paper) -> dict[str, Self]:
        """Return the uploads of `paper` by name, newest first."""
        directories = workspace.get_directory(paper, "files").glob("[!.]*/")
        newest_first = sorted(directories, key=lambda directory: -directory.stat().st_mtime)
        return {directory.name: cls(workspace, paper, directory.name) for directory in newest_first}

    @classmethod
    def from_files(
        cls, workspace: Workspace, paper: Paper, uploaded_files: Sequence[tuple[str, Path]]
    ) -> Self:
        """Create an upload from (relative name, temporary path) pairs.

        Each file is copied to its relative name, and top-level archives are unpacked.
        """
        files = []
        for relative_name, file in uploaded_files:
            parts = PurePosixPath(relative_name.replace("\\", "/").lstrip("/")).parts
            if parts and not any(map(is_ignored_name, parts)):
                files.append((parts, file))
        if not files:
            raise UserError("the upload has no files other than hidden or temporary ones")

        first_name, *other_names = dict.fromkeys(parts[0] for parts, _ in files)
        name = sanitize_file_name(_get_stem(first_name))[:MAX_NAME_LENGTH]
        if other_names:
            name += f"-and-{len(other_names)}-more"
        if name in (EXAMPLE_NAME, SIMULATED):
            name += "-files"

        directory = find_unused_path(workspace.get_directory(paper, "files") / name)
        with atomic_write(directory) as temp_directory:
            for parts, file in files:
                path = temp_directory.joinpath(*parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                copy_path = shutil.copyfile(file, find_unused_path(path.with_name(path.stem), path.suffix))
                if len(parts) == 1 and archives.is_archive(copy_path):
                    content_directory = _unpack_archive(copy_path)
                    archive_name = sanitize_file_name(_get_stem(copy_path.name))
                    shutil.copytree(content_directory, find_unused_path(temp_directory / archive_name))
                    copy_path.unlink()
        return cls(workspace, paper, directory.name)

    @classmethod
    def from_example(cls, workspace: Workspace, paper: Paper) -> Self:
        """Return the simulated example of `paper`, and write its files if they do not exist yet."""
        upload = cls(workspace, paper, EXAMPLE_NAME)
        if not upload.files_directory.exists():
            with atomic_write(upload.files_directory) as temp_directory:
                temp_directory.mkdir()
                load_hooks(paper).write_example(temp_directory)
        return upload

    @property
    def files_directory(self) -> Path:
        return self.workspace.get_directory(self.paper, "files") / self.name

    @property
    def predictions_directory(self) -> Path:
        return self.workspace.get_directory(self.paper, "answers") / self.name

    @property
    def corrections_directory(self) -> Path:
        return self.workspace.get_directory(self.paper, "corrections") / self.name

    @property
    def decisions_path(self) -> Path:
        return self.workspace.get_directory(self.paper, "decisions") / f"{self.name}.json"

    @property
    def entries(self) -> list[Path]:
        """Return the top-level files and directories of the upload."""
        return sorted(self.files_directory.glob("[!.]*"), key=get_natural_sort_key)

    def configure_paper(self, options: dict[str, str]) -> Paper:
        """Return the paper with `options`. The value of a PATH option must name one of `entries`."""
        path_keys = {key for key in options if self.paper.options[key].metavar == "PATH"}
        if any(self.files_directory / options[key] not in self.entries for key in path_keys):
            raise UserError(f"{' and '.join(sorted(path_keys))}: choose one of the uploaded files")
        absolute_paths = {key: str(self.files_directory / options[key]) for key in path_keys}
        return self.paper.with_options(**options | absolute_paths)

    def list_inputs(self, paper: Paper) -> list[Path]:
        """Return the `entries` to predict, without sidecar files and files that `paper`'s options name."""
        input_paths = [
            path
            for path in self.entries
            if path not in paper.option_paths and not load_hooks(paper).is_sidecar_file(path)
        ]
        return input_paths or self.entries

    @property
    def prediction_record(self) -> PredictionRecord:
        """Return the record of the latest prediction, or an empty one."""
        try:
            stored = json.loads((self.predictions_directory / RECORD_FILE).read_bytes())
            return PredictionRecord.from_dict(stored)
        except (OSError, ValueError, TypeError, LookupError):
            return PredictionRecord()

    def run_prediction(self, model_name: str, options: dict[str, str]) -> PredictionRecord:
        """Run `predict` in a subprocess, and replace the earlier predictions with its outputs.

        If `model_name` is empty, only `options` are recorded.
        """
        shutil.rmtree(self.predictions_directory, ignore_errors=True)
        self.predictions_directory.mkdir(parents=True)
        record = PredictionRecord(model_name, options)
        if model_name:
            paper = self.configure_paper(options)
            model_path = self.workspace.get_model_path(self.paper, model_name)
            request = {
                "paper": paper.name,
                "model": str(model_path),
                "options": dict(paper.option_values),
                "directory": str(self.files_directory),
                "inputs": [input_path.name for input_path in self.list_inputs(paper)],
            }
            request_path = self.predictions_directory / REQUEST_FILE
            write_json(request_path, request)
            job = Job("common.app.predict", request_path)
            exit_status = job.wait()
            record.messages = [
                self.shorten_paths(line) for line in job.lines if not line.startswith("Wrote ")
            ]
            if exit_status < 0:
                record.messages.append("error: the prediction was killed; is there enough memory?")
            missing_columns_path = self.predictions_directory / MISSING_COLUMNS_FILE
            if missing_columns_path.exists():
                record.missing_columns, record.headers = json.loads(missing_columns_path.read_bytes())
        write_json(self.predictions_directory / RECORD_FILE, record.to_dict())
        return record

    def shorten_paths(self, text: str) -> str:
        """Make the paths of uploaded files in `text` relative to the upload."""
        return text.replace(f"{self.files_directory}{os.sep}", "")


def _get_stem(name: str) -> str:
    return PurePosixPath(name).stem.removesuffix(".tar")


def _unpack_archive(archive: Path) -> Path:
    """Unpack `archive`, and return the directory of its content.

    A single top-level directory is skipped, because a reader would take its name for a class.
    """
    try:
        directory = archives.unpack_archive(archive)
    except UserError as error:
        raise UserError(str(error).replace(str(archive), archive.name)) from None
    children = [path for path in directory.iterdir() if not is_ignored_name(path.name)]
    return children[0] if len(children) == 1 and children[0].is_dir() else directory
