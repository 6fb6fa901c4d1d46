"""The layout of the web app: one tab for each installed paper, and one for the results."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

from common.app.hooks import load_hooks
from common.app.tabs.label import LabelView
from common.app.tabs.monitor import MonitorView
from common.app.tabs.predict import PredictView
from common.app.tabs.results import build_results_tab
from common.app.tabs.sidebar import Sidebar
from common.app.tabs.train import TrainView
from common.app.views import TEMPLATE_DIRECTORY, render_macro
from common.app.workspace import Workspace
from common.paper import Paper, list_installed_papers, load_paper

# System fonts replace those of the default theme, which are fetched from the web.
THEME = gr.themes.Base(
    primary_hue="blue",
    neutral_hue="slate",
    font=[gr.themes.Font("system-ui"), gr.themes.Font("sans-serif")],
    font_mono=[gr.themes.Font("ui-monospace"), gr.themes.Font("monospace")],
).set(body_text_color_subdued="*neutral_600", block_title_text_color="*neutral_700")
STYLE = (TEMPLATE_DIRECTORY / "app.css").read_text(encoding="utf-8")


def build_layout(workspace: Workspace, upload_limit_mb: int) -> gr.Blocks:
    with gr.Blocks(title="fieldnets", analytics_enabled=False, fill_width=True) as blocks, gr.Tabs():
        for index, paper in enumerate(map(load_paper, list_installed_papers())):
            with gr.Tab(load_hooks(paper).tab_title or paper.name) as tab:
                sidebar = _build_paper_tab(workspace, paper, upload_limit_mb)
            dropdowns = [sidebar.upload_dropdown, sidebar.model_dropdown]
            # The first tab is open when the app loads, without a `select` event.
            triggers = [tab.select, blocks.load] if index == 0 else [tab.select]
            gr.on(triggers, sidebar.refresh_choices, dropdowns, dropdowns)
        with gr.Tab("Results") as tab:
            build_results_tab(workspace, tab)
    return blocks


def _build_paper_tab(workspace: Workspace, paper: Paper, upload_limit_mb: int) -> Sidebar:
    gr.HTML(render_macro("text", paper.title, "heading"))
    active_tab = gr.State("")  # The label of the visible inner tab, or "" for Try.
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            sidebar = Sidebar(workspace, paper, upload_limit_mb)
        with gr.Column(scale=4), gr.Tabs():
            with gr.Tab("Try") as tab:
                predict_view = PredictView(sidebar)
            tab.select(lambda: "", None, active_tab)
            with gr.Tab("Correct and train") as tab:
                _bind_lazy_views(tab, active_tab, predict_view, [LabelView(sidebar), TrainView(sidebar)])
            monitor = sidebar.hooks.monitor
            if monitor:
                with gr.Tab(monitor.tab_title) as tab:
                    _bind_lazy_views(tab, active_tab, predict_view, [MonitorView(sidebar, monitor)])
    return sidebar


def _bind_lazy_views(
    tab: gr.Tab,
    active_tab: gr.State,
    predict_view: PredictView,
    views: Sequence[LabelView | TrainView | MonitorView],
) -> None:
    """Load the selected upload into `views` only while `tab` is visible, because reading it is slow."""
    view_outputs = [output for view in views for output in view.outputs]

    def load_views(upload_name: str | None) -> dict[Any, Any]:
        values: dict[Any, Any] = {}
        for view in views:
            values |= view.load_upload(upload_name)
        return values | {active_tab: tab.label}

    def reload_if_visible(upload_name: str | None, active_label: str) -> Any:
        return load_views(upload_name) if active_label == tab.label else gr.skip()

    upload_dropdown = predict_view.sidebar.upload_dropdown
    outputs = [active_tab, *view_outputs]
    event_options = {"concurrency_id": predict_view.concurrency_id, "show_progress_on": view_outputs[:3]}
    tab.select(load_views, upload_dropdown, outputs, **event_options)
    predict_view.prediction_event.then(
        reload_if_visible, [upload_dropdown, active_tab], outputs, **event_options
    )
