"""The tab Results, which shows the reports of studies and of runs."""

from typing import Any

import gradio as gr

from common.app.tabs.sidebar import create_dropdown
from common.app.views import render_macro
from common.app.workspace import Workspace

NO_REPORT_MESSAGE = (
    "There is no report yet. Each training run writes one, and `make reproduce` writes one for each paper. "
    "The published results are in docs/results.md."
)


def build_results_tab(workspace: Workspace, tab: gr.Tab) -> None:
    report_dropdown = create_dropdown("Report")
    report_html = gr.HTML()

    def show_report(title: str | None) -> tuple[dict[str, Any], str]:
        reports = workspace.list_reports()
        if not reports:
            return gr.update(choices=[], value=None), render_macro("text", NO_REPORT_MESSAGE)
        title = title if title in reports else next(iter(reports))
        report_url = workspace.get_url(reports[title])
        return gr.update(choices=list(reports), value=title), render_macro("report", report_url)

    gr.on([tab.select, report_dropdown.select], show_report, report_dropdown, [report_dropdown, report_html])
