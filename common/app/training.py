"""The web app's invocation of `train` on uploads."""

from collections.abc import Sequence
from pathlib import Path

from common.app.hooks import load_hooks
from common.app.jobs import Job
from common.app.review import LabelReview
from common.app.uploads import Upload
from common.app.workspace import Workspace
from common.data.registry import SIMULATED
from common.errors import UserError
from common.paper import Paper
from common.utils.io import find_unused_path


def start_training(workspace: Workspace, paper: Paper, names: Sequence[str], recipe: str) -> tuple[Job, Path]:
    """Start `train` on the uploads `names`, which may include `simulated`.

    Return the job and its run directory. If `recipe` is empty, `train` chooses one.
    """
    if not names:
        raise UserError("select at least one entry under Train on")
    uploads = Upload.list_all(workspace, paper)
    sources = []
    paper_options: dict[str, str] = {}
    for name in names:
        upload = uploads.get(name)
        if name == SIMULATED:
            sources.append(name)
        elif not upload:
            raise UserError(f"the upload {name} no longer exists")
        elif load_hooks(paper).supports_corrections:
            sources += map(str, _save_corrections(upload))
        else:
            configured_paper = upload.configure_paper(upload.prediction_record.options)
            sources += map(str, upload.list_inputs(configured_paper))
            paper_options |= {
                key: value
                for key, value in configured_paper.option_values.items()
                if not paper.options[key].predict_only
            }
    if not recipe and sources == [SIMULATED] and "best" in paper.recipes:
        recipe = "best"  # On a built-in dataset, `train` would default to the recipe `paper`.
    run_directory = find_unused_path(
        workspace.runs_directory / paper.name / f"{recipe or 'model'}-{names[0]}"
    )
    options = {"data": ",".join(sources), "recipe": recipe, "out": run_directory, **paper_options}
    arguments = (f"--{key}={value}" for key, value in options.items() if value)
    return Job(f"papers.{paper.name}.train", *arguments), run_directory


def _save_corrections(upload: Upload) -> list[Path]:
    """Write the corrected labels of `upload`, and return the paths to pass as `--data`."""
    review = LabelReview(upload)
    if review.read_errors:
        raise UserError(f"{upload.name}: {review.read_errors[0]}")
    sources = review.save()
    if not sources:
        raise UserError(f"{upload.name} has no labeled samples; label some, or deselect it")
    return sources
