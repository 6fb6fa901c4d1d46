"""The web app's view of `runs/`: its models, its reports, and the files that may be served."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from common.errors import UserError
from common.inference.model import MODEL_FILE
from common.paper import Paper, list_installed_papers
from common.runs.run_directory import Run

# The web app stores its files in this subdirectory of `runs/`, beside those of the papers.
APP_DIRECTORY_NAME = "app"
# This name is stored in each upload's prediction record.
BUNDLED_MODEL_NAME = "shipped model"
REPORT_FILE = "report.html"
OVERVIEW_FILE = "overview.html"
# These match, for example, `mine`, `dga/best` and `weldpool/monitor/weld`.
REPORT_DIRECTORY_PATTERNS = "*", "*/*", "*/*/*", "*/*/evaluations/*"
STUDY_TITLES = {
    "reproduce": "the paper, rerun",
    "full-size": "the paper, rerun at full size",
    "compare": "the recipe best against its baselines",
}


@dataclass(frozen=True)
class Workspace:
    runs_directory: Path

    def get_directory(self, paper: Paper, name: str) -> Path:
        """Return the web app's directory `runs/app/<paper>/<name>`."""
        return self.runs_directory / APP_DIRECTORY_NAME / paper.name / name

    def list_models(self, paper: Paper) -> dict[str, Path]:
        """Return the model files by name: the bundled model, and then the finished runs, newest first."""
        files = [*self.runs_directory.glob(f"*/{MODEL_FILE}"), *self.runs_directory.glob(f"*/*/{MODEL_FILE}")]
        run_models = [file for file in _sort_newest_first(files) if _is_finished_run(paper, Run(file.parent))]
        bundled_models = {BUNDLED_MODEL_NAME: paper.bundled_model} if paper.bundled_model else {}
        return bundled_models | {self.get_relative_name(file.parent): file for file in run_models}

    def get_model_path(self, paper: Paper, name: str) -> Path:
        path = self.list_models(paper).get(name)
        if not path:
            raise UserError(f"the model {name} no longer exists; choose another")
        return path

    def list_reports(self) -> dict[str, Path]:
        """Return the reports by title: the overview, the studies, and then the runs, newest first."""
        study_paths = {"All papers": self.runs_directory / OVERVIEW_FILE} | {
            f"{paper}: {title}": self.runs_directory / paper / study / REPORT_FILE
            for paper in list_installed_papers()
            for study, title in STUDY_TITLES.items()
        }
        report_paths = [
            file
            for pattern in REPORT_DIRECTORY_PATTERNS
            for file in self.runs_directory.glob(f"{pattern}/{REPORT_FILE}")
        ]
        run_reports = [
            file
            for file in report_paths
            if file not in study_paths.values() and self.resolve_output(self.get_relative_name(file))
        ]
        study_reports = {title: file for title, file in study_paths.items() if file.is_file()}
        return study_reports | {
            self.get_relative_name(file.parent): file for file in _sort_newest_first(run_reports)
        }

    def get_relative_name(self, path: Path) -> str:
        return path.relative_to(self.runs_directory).as_posix()

    def shorten_paths(self, text: str) -> str:
        """Remove the parents of the runs directory from the paths in `text`."""
        return text.replace(f"{self.runs_directory}{os.sep}", f"{self.runs_directory.name}{os.sep}")

    def get_url(self, path: Path) -> str:
        return f"/outputs/{quote(self.get_relative_name(path), errors='replace')}"

    def resolve_output(self, name: str) -> Path | None:
        """Return the file at the relative path `name` if it may be served, and otherwise None.

        Only reports and predictions are served. Uploaded files and models are not.
        """
        parts = PurePosixPath(name).parts
        if (
            not parts
            or parts[0].startswith("/")
            or ".." in parts
            or any(character in name for character in "\\\0")
        ):
            return None
        if parts[0].casefold() == APP_DIRECTORY_NAME:
            # Predictions are at `app/<paper>/answers/<upload>/answers.<suffix>`.
            is_public = len(parts) == 5 and parts[2] == "answers" and parts[4].startswith("answers.")
        else:
            is_public = parts[-1] in (REPORT_FILE, OVERVIEW_FILE)
        path = self.runs_directory.joinpath(*parts)
        try:
            if is_public and path.is_file() and path.resolve().is_relative_to(self.runs_directory):
                return path
        except OSError:  # For example, `name` is too long.
            pass
        return None


def _sort_newest_first(files: list[Path]) -> list[Path]:
    return sorted(filter(Path.is_file, files), key=lambda file: -file.stat().st_mtime)


def _is_finished_run(paper: Paper, run: Run) -> bool:
    try:
        return run.is_finished and run.read_record().get("paper") == paper.name
    except UserError:
        return False
