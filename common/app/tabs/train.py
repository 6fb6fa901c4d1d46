"""The training section of the tab "Correct and train"."""

from pathlib import Path
from typing import Any

import gradio as gr

from common.app.jobs import Job
from common.app.tabs.job_controls import JobControls
from common.app.tabs.sidebar import Sidebar
from common.app.training import start_training
from common.app.uploads import Upload
from common.app.views import render_macro
from common.app.workspace import REPORT_FILE
from common.data.registry import SIMULATED
from common.runs.run_directory import Run

STOPPED_MESSAGE = "Training was stopped, so no model was written."


class TrainView:
    """The selection of uploads and recipe, and the controls of the `train` job."""

    def __init__(self, sidebar: Sidebar) -> None:
        self.sidebar = sidebar
        paper = sidebar.paper
        gr.HTML(render_macro("text", "Train", "heading"))
        with gr.Row():
            self.data_checkboxes = gr.CheckboxGroup([], label="Train on", interactive=True, scale=3)
            recipe_choices = [("recommended", ""), *((name, name) for name in paper.recipes)]
            recipe_dropdown = gr.Dropdown(
                recipe_choices, value="", label="Recipe", interactive=True, filterable=False
            )
        self.controls = JobControls("Train", self._render_output)
        self.controls.bind_start_button(
            lambda *values: start_training(sidebar.workspace, paper, *values),
            [self.data_checkboxes, recipe_dropdown],
        )
        use_model_button = gr.Button("Use the new model", variant="primary", visible=False)
        run_directory = self.controls.finished_directory
        run_directory.change(lambda path: gr.update(visible=bool(path)), run_directory, use_model_button)
        model_selected = use_model_button.click(self._select_model, run_directory, sidebar.model_dropdown)
        sidebar.increment_revision_on(model_selected.then)
        self.outputs = [self.data_checkboxes, *self.controls.outputs]

    def load_upload(self, upload_name: str | None) -> dict[Any, Any]:
        """Return the values of `outputs` by component, with `upload_name` selected for training."""
        names = list(Upload.list_all(self.sidebar.workspace, self.sidebar.paper))
        choices = [*((name, name) for name in names), ("simulated data, to try it out", SIMULATED)]
        checkbox_update = gr.update(choices=choices, value=[upload_name] if upload_name in names else [])
        return dict(zip(self.outputs, [checkbox_update, *self.controls.poll_job()], strict=True))

    def _select_model(self, run_directory: str) -> dict[str, Any]:
        model_name = self.sidebar.workspace.get_relative_name(Path(run_directory))
        return self.sidebar.refresh_model_choices(model_name)

    def _render_output(self, job: Job, run_directory: Path) -> str:
        workspace = self.sidebar.workspace
        run = Run(run_directory)
        if job.was_stopped and not job.is_running and not run.is_finished:
            return render_macro("messages", [STOPPED_MESSAGE])
        html = render_macro("messages", [workspace.shorten_paths(line) for line in job.lines])
        if run.is_finished:
            html += render_macro("link", "Open its report", workspace.get_url(run_directory / REPORT_FILE))
        return html
