"""`python -m papers.oilwell.pump`: conversion of surface cards to pump cards."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from common.cli.parser import CommandParser, entry_point
from common.cli.predict import check_output_path, read_inputs
from common.data.outputs import replace_output
from common.data.tables.read_report import ReadReport
from common.errors import UserError
from common.inference.writers import WRITERS, write_excel
from common.utils.logging import escape_control_characters, log_warnings, logger
from common.utils.text import format_count
from papers.oilwell.data.cards import Card
from papers.oilwell.paper import PAPER
from papers.oilwell.prediction.display_units import convert_to_file_units
from papers.oilwell.prediction.pump_metrics import PumpMetrics, get_deviation_warning
from papers.oilwell.prediction.recommendations import check_metrics

MAX_PLOTTED_CARD_COUNT = 50


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 if some cards fail, or 2 if none can be converted."""
    description = (
        "Solve for the pump card, and print its fillage, displacement, rod loading and other metrics."
    )
    parser = CommandParser(PAPER, "pump", description, "CARDS... --well WELL.yaml [--out FILE]")
    parser.add_argument(
        "cards", type=Path, nargs="+", metavar="CARDS", help="files or directories of surface cards"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help=".csv, .xlsx, .json, or .html for plots")
    options = parser.parse_options(arguments)
    paper = parser.bind_paper_options(options)
    if options.out:
        check_output_path(options.out, paper, options.cards, "pump")
    samples, failures = read_inputs(paper, options.cards)
    metrics = PumpMetrics(samples.raw)
    names = samples.ids
    log_warnings(
        [
            f"{name}: {pump_card.error}"
            for name, pump_card in zip(names, metrics.pump_cards, strict=True)
            if pump_card.error
        ]
    )
    solved_indices = [index for index, pump_card in enumerate(metrics.pump_cards) if not pump_card.error]
    if not solved_indices:
        return 2
    for index in solved_indices:
        summary = ", ".join(f"{name} {value}" for name, value in metrics.format_metrics(index).items())
        sentences = [f"{names[index]}: {summary}", *_collect_warnings(metrics, index)]
        print(escape_control_characters(". ".join(sentences)))
    if options.out:
        with replace_output("pump", options.out):
            if options.out.suffix.lower() == ".html":
                solved_names = {index: names[index] for index in solved_indices}
                _write_html_report(options.out, metrics, solved_names, samples.read_report)
            else:
                named_cards = [(names[index], metrics.pump_cards[index]) for index in solved_indices]
                writers = WRITERS | {".xlsx": partial(write_excel, read_report=samples.read_report)}
                write_table = writers[options.out.suffix.lower()]
                write_table(options.out, _build_columns(named_cards, has_card_id=len(samples) > 1))
        logger.info(f"Wrote {format_count(len(solved_indices), 'pump card')} to {options.out}")
    return 1 if failures or len(solved_indices) < len(samples) else 0


def _collect_warnings(metrics: PumpMetrics, index: int) -> list[str]:
    """Return the checks and the warnings of the card at `index`, as sentences without a period."""
    warnings = filter(None, (metrics.cards[index].warning, get_deviation_warning(metrics.cards[index])))
    return [
        *(recommendation.check.rstrip(".") for recommendation in check_metrics(metrics, index)),
        *map(str.capitalize, warnings),
    ]


def _build_columns(named_cards: list[tuple[str, Card]], has_card_id: bool) -> dict[str, list[Any]]:
    """Return the columns of a long table of pump cards, in the units of their file."""
    cards = [card for _, card in named_cards]
    if len({card.units for card in cards}) > 1:
        raise UserError(
            "the cards are in different units, which one table cannot hold; convert them separately"
        )
    positions, loads = zip(*map(convert_to_file_units, cards), strict=True)
    columns: dict[str, list[Any]] = {}
    if has_card_id:
        columns["card_id"] = [name for name, card in named_cards for _ in card.load]
    columns["position"] = np.concatenate(positions).round(5).tolist()
    columns["load"] = np.concatenate(loads).round(5).tolist()
    units = cards[0].units
    constants = {"position_unit": units.position, "load_unit": units.load, "card_type": "pump"}
    return columns | {name: [text] * len(columns["load"]) for name, text in constants.items()}


def _write_html_report(
    path: Path, metrics: PumpMetrics, names: dict[int, str], read_report: ReadReport
) -> None:
    """Write the plots and the metrics of the first cards of `names`, which maps indices to names."""
    from common.reporting.html import Highlights, Section, Text, write_html_report
    from common.reporting.plots import open_chart

    sections = []
    for index in list(names)[:MAX_PLOTTED_CARD_COUNT]:
        input_card = metrics.cards[index]
        pump_card = metrics.pump_cards[index]
        cards = {"pump": pump_card} if input_card.is_downhole else {"surface": input_card, "pump": pump_card}
        caption = f"Solved with a damping of {pump_card.well.damping:g} per second." if pump_card.well else ""
        with open_chart("" if input_card.is_downhole else caption, (8, 4.5)) as (axes, plot):
            for label, card in cards.items():
                axes.plot(
                    *(np.append(signal, signal[0]) for signal in convert_to_file_units(card)), label=label
                )
            axes.set(xlabel=f"position ({pump_card.units.position})", ylabel=f"load ({pump_card.units.load})")
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        warnings = (Text(f"{warning}.", is_warning=True) for warning in _collect_warnings(metrics, index))
        sections.append(Section(names[index], [Highlights(metrics.format_metrics(index)), *warnings, plot]))
    subtitle = (
        f"The first {MAX_PLOTTED_CARD_COUNT} of {len(names):,} cards. "
        if len(names) > MAX_PLOTTED_CARD_COUNT
        else ""
    )
    subtitle += "Pump loads are net of the rods' weight in fluid."
    write_html_report(path, "Surface and pump cards", subtitle, sections, read_report)


if __name__ == "__main__":
    raise SystemExit(main())
