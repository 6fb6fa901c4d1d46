"""`python -m papers.dga.drill`: false alarms and delays on simulated fleets, against IEEE's flow chart."""

from collections.abc import Sequence
from math import inf

from benchmarks.alarms.fleet_alarms import SAMPLING_SCHEDULES, AlarmScore, compute_scores
from common.cli.parser import CommandParser, entry_point
from papers.dga.data.simulate_fleet import CONDITIONS
from papers.dga.paper import PAPER

HEADER = """\
| Sampling | Alarm | False alarms a unit-year | Sound samples in alarm | Days to a true alarm | Days to any |
| --- | --- | --- | --- | --- | --- |"""
OLD_FAULT_HEADER = """\
| Sampling | Alarm | Old fault at rest: samples in alarm | Growing: samples in alarm | Days to a true alarm |
| --- | --- | --- | --- | --- |"""


def _print_row(score: AlarmScore, *cells: str) -> None:
    print(f"| {' | '.join((score.sampling, score.method, *cells))} |")


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    description = "Measure false alarms, and the delay to true ones, on simulated fleets."
    parser = CommandParser(
        PAPER, "drill", description, "[--units N] [--seed N] [--conditions NAME]", include_paper_options=False
    )
    parser.add_argument(
        "--units",
        type=int,
        default=2000,
        metavar="N",
        help="transformers per fleet; the fleet with online monitors has a tenth as many [2000]",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument(
        "--conditions",
        choices=list(CONDITIONS),
        default="held-out",
        help="the simulated measurement errors [held-out]",
    )
    options = parser.parse_options(arguments)
    if not 1 <= options.units <= 20_000 or options.seed < 0:
        parser.error("--units must be from 1 to 20000, and --seed must be at least 0")
    scores = [
        score
        for sampling in SAMPLING_SCHEDULES
        for score in compute_scores(sampling, CONDITIONS[options.conditions], options.units, options.seed)
    ]
    print(HEADER)
    for score in scores:
        delays = (
            f"{slow:.0f}, {fast:.0f}" for slow, fast in (score.true_alarm_delays, score.any_alarm_delays)
        )
        _print_row(score, f"{score.false_alarm_rate:.3f}", f"{score.normal_alarm_fraction:.1%}", *delays)
    print("\nDays are medians, for slow faults and then for fast ones.\n")
    print(OLD_FAULT_HEADER)
    for score in scores:
        fractions = f"{score.dormant_alarm_fraction:.1%}", f"{score.resumed_alarm_fraction:.1%}"
        _print_row(score, *fractions, f"{score.resumed_delay:.0f}" if score.resumed_delay < inf else "never")
    return 0
