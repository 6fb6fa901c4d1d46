"""The labeling section of the tab "Correct and train": a paginated grid of samples with their labels."""

import math
from typing import Any

import gradio as gr

from common.app.review import LabelReview
from common.app.tabs.segments import SegmentEditor
from common.app.tabs.sidebar import NO_UPLOAD_MESSAGE, Sidebar, catch_user_errors
from common.app.views import read_script, render_macro
from common.data.samples import normalize_label
from common.reporting.presenter import load_presenter
from common.utils.text import format_count

SAMPLES_PER_PAGE = 12
MAX_SHOWN_ERROR_COUNT = 10
NO_CORRECTIONS_MESSAGE = (
    "This paper's labels cannot be corrected here. Training uses the labels in the files."
)


class LabelView:
    """The sample grid and, for a paper with recordings, the segment editor."""

    def __init__(self, sidebar: Sidebar) -> None:
        self.sidebar = sidebar
        self.review_state = gr.State(None)
        self.page_index = gr.State(0)
        self.status_html = gr.HTML()
        self.segment_editor: SegmentEditor | None = None
        if sidebar.hooks.time_unit:
            self.segment_editor = SegmentEditor(sidebar, self.review_state, self.status_html, _render_status)
        self.grid_html = gr.HTML(js_on_load=read_script("sample_grid"))
        self.outputs = [self.review_state, self.page_index, self.status_html, self.grid_html]
        if self.segment_editor:
            self.outputs += self.segment_editor.outputs
        self.grid_html.submit(
            self._handle_grid_event,
            [self.review_state, self.page_index],
            [self.page_index, self.status_html, self.grid_html],
            trigger_mode="multiple",
            show_progress="hidden",
        )

    def load_upload(self, upload_name: str | None) -> dict[Any, Any]:
        """Return the values of `outputs` by component, for the first page of `upload_name`."""
        values: dict[Any, Any] = {
            self.review_state: None,
            self.page_index: 0,
            self.grid_html: "",
            self.status_html: render_macro("text", NO_CORRECTIONS_MESSAGE),
        }

        def show_error(line: str) -> None:
            values[self.status_html] = render_macro("messages", [line])

        if self.sidebar.hooks.supports_corrections:
            with catch_user_errors(show_error):
                review = LabelReview(self.sidebar.get_upload(upload_name)) if upload_name else None
                status = _render_status(review) if review else render_macro("text", NO_UPLOAD_MESSAGE)
                values |= {
                    self.review_state: review,
                    self.status_html: status,
                    self.grid_html: _render_grid(review, 0),
                }
        if self.segment_editor:
            values |= self.segment_editor.load_review(values[self.review_state])
        return values

    def _handle_grid_event(
        self, review: LabelReview | None, page_index: int, event: gr.EventData
    ) -> tuple[int, str, str]:
        """Apply the event of `sample_grid.js`: `labels` by sample index, and a `page_offset`."""
        if not review:
            return 0, render_macro("text", NO_UPLOAD_MESSAGE), ""
        errors: list[str] = []
        labels = {int(index): label for index, label in event.labels.items()}
        if labels:
            with catch_user_errors(errors.append):
                review.set_labels(labels)
        page_index = min(max(page_index + int(event.page_offset), 0), _count_pages(review) - 1)
        status = render_macro("messages", errors) + _render_status(review)
        return page_index, status, _render_grid(review, page_index)


def _render_status(review: LabelReview) -> str:
    """Return the HTML of the read errors and of the count of samples that will be trained on."""
    workspace = review.upload.workspace
    total_text = format_count(len(review.samples), review.paper.sample_noun)
    summary = f"{review.training_count:,} of {total_text} will be used for training."
    if review.decisions:
        relative_name = workspace.get_relative_name(review.upload.corrections_directory)
        summary += f" Saved in {workspace.runs_directory.name}/{relative_name}."
    lines = [f"error: {message}" for message in review.read_errors[:MAX_SHOWN_ERROR_COUNT]]
    if review.orphaned_decision_count:
        count_text = format_count(review.orphaned_decision_count, "correction")
        lines.append(f"{count_text} made with other options, and not used with these.")
    return render_macro("messages", lines) + render_macro("text", summary)


def _count_pages(review: LabelReview) -> int:
    return math.ceil(len(review.review_order) / SAMPLES_PER_PAGE)


def _render_grid(review: LabelReview | None, page_index: int) -> str:
    if not (review and review.review_order):
        return ""
    presenter = load_presenter(review.paper)
    classes = review.classes
    spellings = {normalize_label(label): label for label in classes}

    def describe_sample(index: int) -> dict[str, Any]:
        file_label = review.samples.targets[index]
        suggestion = review.get_suggestion(index)
        decision = review.get_decision(index)
        label = (file_label or suggestion) if decision is None else decision
        return {
            "index": index,
            "name": review.upload.shorten_paths(review.samples.ids[index]),
            "image_url": review.render_image(index),
            "caption": presenter.get_caption(review.samples.raw[index]),
            "file_label": file_label,
            "prediction": review.prediction_rows[index],
            "is_disputed": review.is_disputed(index),
            "is_decided": decision is not None,
            "label": label and spellings[normalize_label(label)],
        }

    start = page_index * SAMPLES_PER_PAGE
    samples = [describe_sample(index) for index in review.review_order[start : start + SAMPLES_PER_PAGE]]
    return render_macro("sample_grid", samples, classes, page_index + 1, _count_pages(review))
