"""`python -m common.cli.overview`, the last step of `make reproduce PAPER=all`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from common.cli.parser import entry_point
from common.errors import UserError
from common.utils.io import write_text

SUBTITLE = "Each paper's main result and claims, and our recipe best beside the usual baselines."
TABLE_MARKER = "<!-- `make results` writes this table -->"
GENERATED_NOTICE = (
    "`make results` writes this page from the records in `results/`. "
    "Seconds are of one CPU core, or wall time on a GPU."
)
LEADING_TABLE = re.compile(r"\A(\|.*\n)*")


def _replace_marked_tables(path: Path, tables: Sequence[str]) -> None:
    """Replace the Markdown table below each `TABLE_MARKER` in `path` by the next of `tables`."""
    separator = f"{TABLE_MARKER}\n\n"
    introduction, *chunks = path.read_text(encoding="utf-8").split(separator)
    if not chunks:
        raise UserError(f"{path} has no line {TABLE_MARKER}")
    for index, table in enumerate(tables[: len(chunks)]):
        chunks[index] = table + "\n" + LEADING_TABLE.sub("", chunks[index])
    write_text(path, separator.join([introduction, *chunks]))


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m common.cli.overview", description=SUBTITLE)
    parser.add_argument(
        "runs", type=Path, nargs="?", default=Path("runs"), help="the directory of <paper>/reproduce [runs]"
    )
    parser.add_argument("--markdown", action="store_true", help="print Markdown, with every experiment")
    parser.add_argument(
        "--into",
        type=Path,
        metavar="FILE",
        help=f"rewrite the one or two tables under {TABLE_MARKER} in this file",
    )
    options = parser.parse_args(arguments)

    from common.reporting.html import write_html_report
    from common.reporting.markdown import render_markdown, render_markdown_table
    from common.reporting.overview import (
        build_baseline_table,
        build_headline_table,
        build_overview,
        collect_results,
    )

    results = collect_results(options.runs)
    sections = build_overview(results, is_html=not options.markdown)
    if options.into:
        tables = build_headline_table(results), build_baseline_table(results, first_claim_only=True)
        _replace_marked_tables(options.into, [render_markdown_table(table) for table in tables])
    if options.markdown:
        print(render_markdown("Results", f"{SUBTITLE} {GENERATED_NOTICE}", sections), end="")
    else:
        report_path = options.runs / "overview.html"
        write_html_report(report_path, "fieldnets", SUBTITLE, sections)
        print(f"Overview: {report_path}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
