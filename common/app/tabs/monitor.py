"""The monitor tab, which runs a paper's monitor on a file or a camera and shows its live status."""

import base64
from pathlib import Path
from typing import Any

import gradio as gr

from common.app.charts import render_chart
from common.app.hooks import MonitorHooks, MonitorSnapshot
from common.app.jobs import Job
from common.app.tabs.job_controls import JobControls
from common.app.tabs.sidebar import Sidebar, create_dropdown, create_option_field
from common.app.uploads import Upload
from common.app.views import render_macro
from common.app.workspace import REPORT_FILE
from common.errors import UserError
from common.utils.io import find_unused_path, sanitize_file_name

CAMERA_SOURCES = {f"camera {index}": str(index) for index in range(3)}
MAX_SHOWN_EVENT_COUNT = 8


class MonitorView:
    """The selection of a source, the monitor's options, and the controls of its job."""

    def __init__(self, sidebar: Sidebar, monitor: MonitorHooks) -> None:
        self.sidebar = sidebar
        self.monitor = monitor
        self.source_dropdown = create_dropdown(
            "Source", info="An uploaded file or a camera. Without a model, the monitor only measures."
        )
        with gr.Accordion("More options", open=False, visible=bool(monitor.options)), gr.Row():
            option_fields = [create_option_field(name, option) for name, option in monitor.options.items()]
        self.controls = JobControls("Watch", self._render_output)
        inputs = [sidebar.upload_dropdown, sidebar.model_dropdown, self.source_dropdown, *option_fields]
        self.controls.bind_start_button(self._start_monitor, inputs)
        self.outputs = [self.source_dropdown, *self.controls.outputs]

    def _list_sources(self, upload_name: str | None) -> dict[str, str]:
        """Return the command-line argument of each source by display name: files first, then cameras."""
        sources = {}
        upload = Upload.list_all(self.sidebar.workspace, self.sidebar.paper).get(upload_name or "")
        if upload:
            for path in self.monitor.list_sources(upload.files_directory):
                name = upload.name if path == upload.files_directory else upload.shorten_paths(str(path))
                sources[name] = str(path)
        return sources | CAMERA_SOURCES

    def load_upload(self, upload_name: str | None) -> dict[Any, Any]:
        """Return the values of `outputs` by component, with the first source of `upload_name` selected."""
        names = list(self._list_sources(upload_name))
        source_update = gr.update(choices=names, value=None if names[0] in CAMERA_SOURCES else names[0])
        return dict(zip(self.outputs, [source_update, *self.controls.poll_job()], strict=True))

    def _start_monitor(
        self, upload_name: str | None, model_name: str | None, source_name: str | None, *option_values: str
    ) -> tuple[Job, Path]:
        """Start the monitor command, and return its job and its output directory."""
        workspace = self.sidebar.workspace
        paper = self.sidebar.paper
        source = self._list_sources(upload_name).get(source_name or "")
        if not source:
            raise UserError("choose a source: a camera, or an uploaded file")
        model_arguments = [workspace.get_model_path(paper, model_name)] if model_name else []
        run_name = sanitize_file_name(Path(source_name or "").stem)
        output_directory = find_unused_path(workspace.runs_directory / paper.name / "monitor" / run_name)
        texts = [(value or "").strip() for value in option_values]
        flags = [f"--{name}={text}" for name, text in zip(self.monitor.options, texts, strict=True) if text]
        job = Job(*self.monitor.command, *flags, f"--out={output_directory}", *model_arguments, source)
        return job, output_directory

    def _render_output(self, job: Job, output_directory: Path) -> str:
        workspace = self.sidebar.workspace
        # The command prints its events as JSON lines. They are omitted, because the snapshot describes them.
        lines = [workspace.shorten_paths(line) for line in job.lines if not line.startswith("{")]
        html = _render_snapshot(self.monitor.read_snapshot(output_directory))
        html += render_macro("messages", lines)
        report_path = output_directory / REPORT_FILE
        if not job.is_running and report_path.exists():
            html += render_macro("report", workspace.get_url(report_path))
        return html


def _render_snapshot(snapshot: MonitorSnapshot) -> str:
    """Return the HTML of the latest frame, the charts and the latest events."""
    if not snapshot.image_png:
        return ""
    image_url = f"data:image/png;base64,{base64.b64encode(snapshot.image_png).decode()}"
    curves = {title: points for title, points in snapshot.curves.items() if points}
    endpoint_times = [time for points in curves.values() for time, _ in (points[0], points[-1])]
    alarm_times = [time for time, _, is_alarm in snapshot.events if is_alarm]
    charts = [
        render_chart(title, points, (min(endpoint_times), max(endpoint_times)), alarm_times)
        for title, points in curves.items()
    ]
    latest_events = snapshot.events[::-1][:MAX_SHOWN_EVENT_COUNT]
    return render_macro("monitor_status", snapshot, image_url, charts, latest_events)
