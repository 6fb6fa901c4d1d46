"""Checks of the output directory and the dataset, which run before any slow work."""

import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from common.data.outputs import check_replaceable
from common.errors import UserError
from common.paper import Paper
from common.utils.text import format_list

if TYPE_CHECKING:
    from common.data.dataset import Dataset

MAX_CLASS_COUNT = 2000


def check_writable_directory(directory: Path) -> None:
    """Raise `UserError` unless `directory` is writable or can be created. Leave no file behind."""
    try:
        existing_path = next(
            path for path in (directory, *directory.parents) if path.exists() or path.is_symlink()
        )
        if not existing_path.is_dir():
            raise UserError(f"cannot write in {directory}: {existing_path} is not a directory")
        tempfile.TemporaryFile(dir=existing_path).close()
    except OSError as error:
        raise UserError(f"cannot write in {directory}: {error.strerror}") from None


def check_study_directory(directory: Path, paper_name: str, command_name: str) -> None:
    """Raise `UserError` unless `directory` is empty, or holds earlier work of the same command and paper."""
    check_writable_directory(directory)
    is_sweep = command_name == "sweep"
    summary_path = directory / ("sweep.json" if is_sweep else "results.json")
    foreign_summary_path = directory / ("results.json" if is_sweep else "sweep.json")
    job_directory = directory / "rows"
    has_jobs = job_directory.is_dir() and all(path.suffix == ".pt" for path in job_directory.glob("[!.]*"))
    if any(directory.glob("*")) and (not has_jobs or foreign_summary_path.exists()):
        kind = "sweep" if is_sweep else "study"
        raise UserError(f"{directory} holds something other than a {kind}; choose another --out")
    table_paths = [directory / "sweep.csv"] if is_sweep else []
    check_replaceable(command_name, directory / "report.html", summary_path, *table_paths)
    if summary_path.exists():
        stored_paper_name = json.loads(summary_path.read_bytes())["paper"]
        if stored_paper_name != paper_name:
            raise UserError(
                f"{directory} holds results of the paper {stored_paper_name}; choose another --out"
            )


def find_one_class_recipe(paper: Paper) -> str | None:
    """Return the first recipe of `paper` that trains on a single class, if there is one."""
    return next((recipe for recipe in paper.recipes if paper.config(recipe).is_one_class), None)


def check_classes(data: "Dataset") -> None:
    """Raise `UserError` if a classification dataset has too few or too many classes, or only singletons."""
    if data.paper.quantities:
        return
    if len(data.outputs) < 2:
        recipe = find_one_class_recipe(data.paper)
        hint = f"; only `train --recipe {recipe}` supports a single class" if recipe else ""
        raise UserError(
            f"{data.source}: training needs two classes, but every label is '{data.outputs[0]}'{hint}"
        )
    description = f"{data.source} has {len(data.outputs):,} classes ({format_list(data.outputs, 3)})"
    if len(data.outputs) > MAX_CLASS_COUNT:
        raise UserError(
            f"{description}, over the limit of {MAX_CLASS_COUNT:,}; "
            "check that its labels are classes, not ids or measurements"
        )
    if max(Counter(data.samples.targets).values()) < 2:
        raise UserError(
            f"{description} of one {data.paper.sample_noun} each, so no sample can be held out for testing"
        )
