"""The segment editor of the tab "Correct and train", which labels or excludes segments of a recording."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import gradio as gr

from common.app.hooks import Recording
from common.app.review import EXCLUDED, LabelReview
from common.app.tabs.sidebar import Sidebar, catch_user_errors, create_dropdown
from common.app.views import read_script, render_macro
from common.errors import UserError

# The status HTML, the HTML of the segment list, and an update of the label dropdown.
EditResult = tuple[str, str, dict[str, Any]]


class SegmentEditor:
    """A frame preview with a slider, the fields of a new segment, and the list of segments."""

    def __init__(
        self,
        sidebar: Sidebar,
        review_state: gr.State,
        status_html: gr.HTML,
        render_status: Callable[[LabelReview], str],
    ) -> None:
        self.render_status = render_status
        self.time_unit = sidebar.hooks.time_unit
        has_labels = not sidebar.paper.quantities
        with gr.Column(visible=False) as self.container:
            with gr.Row():
                self.frame_html = gr.HTML(scale=1)
                with gr.Column():
                    self.recording_dropdown = create_dropdown("Recording")
                    self.slider = gr.Slider(0, 1, step=1, label="Frame", interactive=True, buttons=[])
                    with gr.Row():
                        start_button = gr.Button("Start here")
                        end_button = gr.Button("End here")
                    with gr.Row():
                        self.start_field = gr.Number(label=f"From ({self.time_unit})", min_width=100)
                        self.end_field = gr.Number(label=f"To ({self.time_unit})", min_width=100)
                        self.label_dropdown = gr.Dropdown(
                            [], label="Label", allow_custom_value=True, interactive=True, visible=has_labels
                        )
                    with gr.Row():
                        label_button = gr.Button("Label this segment", variant="primary", visible=has_labels)
                        exclude_button = gr.Button("Leave this segment out")
            self.segments_html = gr.HTML(js_on_load=read_script("segment_list"))
        self.recording_outputs = [
            self.frame_html,
            self.slider,
            self.start_field,
            self.end_field,
            self.segments_html,
        ]
        self.outputs = [self.container, self.recording_dropdown, self.label_dropdown, *self.recording_outputs]

        recording_inputs = [review_state, self.recording_dropdown]
        frame_inputs = [*recording_inputs, self.slider]
        segment_inputs = [*recording_inputs, self.start_field, self.end_field]
        edit_outputs = [status_html, self.segments_html, self.label_dropdown]
        no_progress = {"show_progress": "hidden"}
        self.recording_dropdown.select(self._load_recording, recording_inputs, self.recording_outputs)
        self.slider.change(
            self._render_frame, frame_inputs, self.frame_html, trigger_mode="always_last", **no_progress
        )
        start_button.click(self._get_timestamp, frame_inputs, self.start_field, **no_progress)
        end_button.click(self._get_timestamp, frame_inputs, self.end_field, **no_progress)
        label_button.click(
            self._label_segment, [*segment_inputs, self.label_dropdown], edit_outputs, **no_progress
        )
        exclude_button.click(self._exclude_segment, segment_inputs, edit_outputs, **no_progress)
        self.segments_html.submit(self._undo_segment, recording_inputs, edit_outputs, **no_progress)

    def load_review(self, review: LabelReview | None) -> dict[Any, Any]:
        """Return the values of `outputs` by component. The editor is hidden if `review` has no recordings."""
        if not (review and review.recordings):
            return {self.container: gr.update(visible=False)}
        choices = [
            (review.upload.shorten_paths(recording.name), index)
            for index, recording in enumerate(review.recordings)
        ]
        return {
            self.container: gr.update(visible=True),
            self.recording_dropdown: gr.update(choices=choices, value=0),
            self.label_dropdown: gr.update(choices=review.classes, value=None),
            **dict(zip(self.recording_outputs, self._load_recording(review, 0), strict=True)),
        }

    def _load_recording(self, review: LabelReview, recording_index: int) -> tuple[Any, ...]:
        """Return the values of `recording_outputs`, with the slider at the first frame."""
        recording = review.recordings[recording_index]
        return (
            self._render_frame(review, recording_index, 0),
            gr.update(maximum=max(1, len(recording.timestamps) - 1), value=0),
            recording.timestamps[0],
            recording.timestamps[-1],
            self._render_segments(review, recording),
        )

    def _get_timestamp(self, review: LabelReview, recording_index: int, slider_value: float) -> float:
        recording = review.recordings[recording_index]
        return recording.timestamps[_clamp_frame_index(recording, slider_value)]

    def _render_frame(
        self, review: LabelReview | None, recording_index: int | None, slider_value: float | None
    ) -> str:
        # The arguments can be inconsistent while another upload is loading.
        if not review or recording_index is None or recording_index >= len(review.recordings):
            return ""
        recording = review.recordings[recording_index]
        frame_index = _clamp_frame_index(recording, slider_value)
        sample_index = int(recording.indices[frame_index])
        caption = f"{self.time_unit}: {recording.timestamps[frame_index]:g}"
        target = review.samples.targets[sample_index]
        if review.paper.quantities and target:
            for name, value in zip(review.paper.quantities, target, strict=True):
                caption += f", {name}: {value:.2f}"
        return render_macro("frame", review.render_image(sample_index), caption)

    def _render_segments(self, review: LabelReview, recording: Recording) -> str:
        """Return the HTML of the timeline and the list of the recording's segments."""
        frame_count = len(recording.timestamps)

        def to_percent(timestamp: float) -> float:
            return 100 * bisect_left(recording.timestamps, timestamp) / frame_count

        bars = []
        for segment in review.list_segments(recording):
            left = to_percent(segment.start)
            width = to_percent(segment.end) - left + 100 / frame_count
            bars.append((segment, left, width))
        return render_macro("segment_list", bars, review.classes)

    def _label_segment(
        self, review: LabelReview, recording_index: int, start: float, end: float, label: str
    ) -> EditResult:
        # An empty label would mean `EXCLUDED` or an undo. A blank one is rejected with an error message.
        return self._edit_segment(review, recording_index, start, end, label or " ")

    def _exclude_segment(
        self, review: LabelReview, recording_index: int, start: float, end: float
    ) -> EditResult:
        return self._edit_segment(review, recording_index, start, end, EXCLUDED)

    def _undo_segment(self, review: LabelReview, recording_index: int, event: gr.EventData) -> EditResult:
        return self._edit_segment(review, recording_index, event.start, event.end, None)

    def _edit_segment(
        self,
        review: LabelReview,
        recording_index: int,
        start: float | None,
        end: float | None,
        label: str | None,
    ) -> EditResult:
        errors: list[str] = []
        recording = review.recordings[recording_index]
        with catch_user_errors(errors.append):
            if start is None or end is None:
                raise UserError("fill in From and To")
            review.label_segment(recording, start, end, label)
        status = render_macro("messages", errors) + self.render_status(review)
        return status, self._render_segments(review, recording), gr.update(choices=review.classes)


def _clamp_frame_index(recording: Recording, slider_value: float | None) -> int:
    return min(max(int(slider_value or 0), 0), len(recording.timestamps) - 1)
