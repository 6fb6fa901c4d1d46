"""The start and stop buttons and the progress display that training and monitoring share."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import gradio as gr

from common.app.jobs import Job
from common.app.tabs.sidebar import catch_user_errors
from common.app.views import render_macro


class JobControls:
    """The controls of one job at a time. The job keeps running if the browser is closed."""

    def __init__(self, start_label: str, render_output: Callable[[Job, Path], str]) -> None:
        """Create the controls. `render_output(job, output_directory)` gives the HTML below the progress."""
        self.render_output = render_output
        self.job: Job | None = None
        self.output_directory = Path()
        with gr.Row():
            self.start_button = gr.Button(start_label, variant="primary")
            self.stop_button = gr.Button("Stop", variant="stop", interactive=False)
        self.error_html = gr.HTML()
        self.output_html = gr.HTML()
        self.timer = gr.Timer(1, active=False)
        # This is the job's output directory once it has exited with status 0, and otherwise empty.
        self.finished_directory = gr.State("")
        self.outputs = [
            self.start_button,
            self.stop_button,
            self.output_html,
            self.timer,
            self.finished_directory,
        ]
        self.timer.tick(self.poll_job, None, self.outputs, show_progress="hidden")
        self.stop_button.click(self._stop_job, None, self.outputs, show_progress="hidden")

    def bind_start_button(self, start_job: Callable[..., tuple[Job, Path]], inputs: list[Any]) -> None:
        """Make the start button call `start_job` with the values of `inputs`, unless a job is running."""

        def handle_click(*values: Any) -> list[Any]:
            errors: list[str] = []
            if not (self.job and self.job.is_running):
                with catch_user_errors(errors.append):
                    self.job, self.output_directory = start_job(*values)
            return [render_macro("messages", errors), *self.poll_job()]

        outputs = [self.error_html, *self.outputs]
        self.start_button.click(handle_click, inputs, outputs, show_progress_on=self.error_html)

    def _stop_job(self) -> list[Any]:
        if self.job:
            self.job.stop()
        return self.poll_job()

    def poll_job(self) -> list[Any]:
        """Return the current values of `outputs`."""
        job = self.job
        is_running = bool(job and job.is_running)
        html = ""
        if job:
            if is_running:
                elapsed = timedelta(seconds=round(time.monotonic() - job.start_time))
                html = render_macro("progress", elapsed, *job.progress)
            html += self.render_output(job, self.output_directory)
        has_succeeded = job is not None and not is_running and job.wait() == 0
        return [
            gr.update(interactive=not is_running),
            gr.update(interactive=is_running),
            html,
            gr.Timer(active=is_running),
            str(self.output_directory) if has_succeeded else "",
        ]
