"""The tab Try, which runs `predict` on an upload and shows its report."""

import time
from collections.abc import Iterator

import gradio as gr

from common.app.tabs.sidebar import NO_UPLOAD_MESSAGE, Sidebar, catch_user_errors
from common.app.uploads import EXAMPLE_NAME, PredictionRecord, Upload
from common.app.views import render_macro
from common.data.tables.overrides import add_overrides

NO_MODEL_MESSAGE = "This paper has no bundled model. Train one under Correct and train."
EXAMPLE_MESSAGE = "The example is simulated. It shows how the web app works, not how accurate a model is."


class PredictView:
    """The messages and the report of a prediction, which reruns whenever the sidebar changes."""

    def __init__(self, sidebar: Sidebar) -> None:
        self.sidebar = sidebar
        # Handlers that read the predictions share this Gradio queue, so they wait until those are written.
        self.concurrency_id = sidebar.paper.name
        messages_html = gr.HTML(render_macro("text", NO_UPLOAD_MESSAGE))
        # This holds the `PredictionRecord` if a table lacks required columns, and otherwise None.
        failed_record = gr.State(None)
        if "columns" in sidebar.option_fields:
            gr.render(failed_record, [failed_record.change])(self._build_column_picker)
        report_html = gr.HTML()
        self.prediction_event = sidebar.revision.change(
            self._run_prediction,
            [sidebar.model_dropdown, *sidebar.upload_fields],
            [messages_html, failed_record, report_html],
            show_progress="hidden",
            trigger_mode="always_last",
            concurrency_id=self.concurrency_id,
        )

    def _run_prediction(
        self, model_name: str | None, upload_name: str | None, *option_values: str
    ) -> Iterator[tuple[str, PredictionRecord | None, str]]:
        """Yield the messages, the record of any missing columns, and the report: first a placeholder."""
        if not upload_name:
            yield render_macro("text", NO_UPLOAD_MESSAGE), None, ""
            return
        yield render_macro("text", f"Predicting {upload_name} …", "busy"), None, ""
        errors: list[str] = []
        with catch_user_errors(errors.append):
            upload = self.sidebar.get_upload(upload_name)
            record = upload.run_prediction(model_name or "", self.sidebar.collect_options(option_values))
            lines = [EXAMPLE_MESSAGE] if upload_name == EXAMPLE_NAME else []
            lines += record.messages if model_name else [NO_MODEL_MESSAGE]
            failed_record = record if record.missing_columns else None
            yield render_macro("messages", lines), failed_record, _render_report(upload)
        if errors:
            yield render_macro("messages", errors), None, ""

    def _build_column_picker(self, record: PredictionRecord | None) -> None:
        """Create a dropdown of the table's headers for each of `record.missing_columns`."""
        if not record:
            return
        choices = [(header or f"column {index + 1}", index) for index, header in enumerate(record.headers)]
        with gr.Group(), gr.Row():
            dropdowns = [
                gr.Dropdown(
                    choices, value=None, label=f"Column for {name}", interactive=True, filterable=False
                )
                for name in record.missing_columns
            ]

        def format_columns_option(*column_indices: int | None) -> str:
            selections = zip(record.missing_columns, column_indices, strict=True)
            index_by_name = {name: index for name, index in selections if index is not None}
            return add_overrides(record.options.get("columns", ""), index_by_name, record.headers)

        button = gr.Button("Match these columns", variant="primary")
        event = button.click(format_columns_option, dropdowns, self.sidebar.option_fields["columns"])
        self.sidebar.increment_revision_on(event.then)


def _render_report(upload: Upload) -> str:
    """Return the HTML of the upload's prediction report and download links, or an empty string."""
    report_path = upload.predictions_directory / "answers.html"
    if not report_path.exists():
        return ""
    downloads = {}
    for format_name, suffix in (("Excel", ".xlsx"), ("CSV", ".csv")):
        path = report_path.with_suffix(suffix)
        if path.exists():
            title = f"Download the table ({format_name})"
            downloads[title] = upload.workspace.get_url(path), f"{upload.name}-{path.name}"
    # The query string changes the URL, which makes the browser reload the iframe.
    report_url = f"{upload.workspace.get_url(report_path)}?{time.time_ns()}"
    return render_macro("report", report_url, downloads)
