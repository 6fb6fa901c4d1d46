"""The command `python -m papers.weldpool.monitor`."""

import argparse
import math
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from common.cli.checks import check_writable_directory
from common.cli.parser import CommandParser, entry_point
from common.data.outputs import check_replaceable
from common.data.tables.read_report import summarize_report
from common.errors import UserError
from common.utils.io import iterate_numbered_paths, sanitize_file_name, write_json
from common.utils.logging import log_warnings, logger
from common.utils.text import format_count
from papers.weldpool.monitoring.region import parse_region
from papers.weldpool.monitoring.width_range import parse_width_range
from papers.weldpool.paper import PAPER

DESCRIPTION = (
    "Monitor a weld: measure its pool and, with a model, classify its frames. Events are printed as JSON "
    "lines. Exit status: 0 for any verdict; 1 if part of the source was lost or unreadable; 2 on an error; "
    "130 if it was interrupted."
)


def _parse_positive_float(text: str) -> float:
    try:
        value = float(text)
        if 0 < value < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} is not a number above 0")


def _parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = CommandParser(
        PAPER, "monitor", DESCRIPTION, "[RUN] SOURCE [--out DIR] [options]", include_paper_options=False
    )
    add_argument = parser.add_argument
    add_argument(
        "run",
        type=Path,
        nargs="?",
        metavar="RUN",
        help="a run directory or a model file; without it, the pool is only measured",
    )
    add_argument(
        "source",
        metavar="SOURCE",
        help="a video, a directory of frames, a camera number or a stream URL",
    )
    add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="output directory (default: a new one in runs/weldpool/monitor)",
    )
    add_argument(
        "--scale",
        type=_parse_positive_float,
        metavar="MM",
        help="millimeters per pixel; without it, sizes are in pixels",
    )
    add_argument(
        "--width",
        type=parse_width_range,
        metavar="MIN,MAX",
        help="alarm if the pool's width leaves this range, in mm with --scale and otherwise in pixels",
    )
    add_argument(
        "--roi",
        type=parse_region,
        metavar="LEFT,TOP,WIDTH,HEIGHT",
        help="the region to search for the pool, in pixels",
    )
    add_argument(
        "--fps",
        type=_parse_positive_float,
        metavar="N",
        help="the frame rate of a directory, or the capture rate of a slow-motion video",
    )
    add_argument(
        "--normal", action="append", default=[], metavar="STATE", help="a state that raises no alarm"
    )
    add_argument(
        "--current",
        type=Path,
        metavar="TABLE",
        help="a table of time and welding current; only frames in short circuits are analyzed",
    )
    add_argument(
        "--trigger",
        type=_parse_positive_float,
        metavar="A",
        help="the current above which the wire counts as shorted",
    )
    add_argument(
        "--retry",
        type=_parse_positive_float,
        default=0,
        metavar="S",
        help="timeout for reopening a lost stream, in seconds",
    )
    add_argument("--video", action="store_true", help="also write annotated.mp4")
    add_argument("--snapshot", action="store_true", help="write the latest annotated frame to latest.png")
    options = parser.parse_options(arguments)
    if options.trigger and not options.current:
        parser.error("--trigger needs --current")
    if options.normal and not options.run:
        parser.error("--normal needs a model, RUN")
    if not options.run and (options.source.endswith(".onnx") or Path(options.source, "model.onnx").is_file()):
        parser.error(f"{options.source} is a model; pass the SOURCE to monitor after it")
    return options


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    """Monitor one weld, write its output files, and return the exit status."""
    options = _parse_options(arguments)

    from common.inference.model import UNREADABLE, Model
    from papers.weldpool.monitoring import outputs
    from papers.weldpool.monitoring.alarms import resolve_normal_states
    from papers.weldpool.monitoring.criteria import Criteria
    from papers.weldpool.monitoring.current import read_trace
    from papers.weldpool.monitoring.frame_analyzer import FrameAnalyzer
    from papers.weldpool.monitoring.frame_queue import FrameQueue
    from papers.weldpool.monitoring.loop import run_monitor
    from papers.weldpool.monitoring.sources import CUT_OFF, STREAM_LOST, open_source
    from papers.weldpool.monitoring.verdict import decide_verdict, describe_coverage, list_omissions
    from papers.weldpool.monitoring.weld_log import WeldLog

    # The model gets one thread, because the other cores decode and embed.
    model = Model(PAPER, options.run, thread_count=1) if options.run else None
    normal_states = resolve_normal_states(model.card.outputs, options.normal) if model else set()
    weld = WeldLog(Criteria(normal_states, options.width, options.scale))
    trace = read_trace(options.current, options.trigger) if options.current else None
    analyzer = FrameAnalyzer(model, trace)
    read_report = trace.read_report if trace else ()
    log_warnings(summarize_report(read_report))
    for name in outputs.FILE_NAMES:
        if options.out and (options.out / name).exists():
            raise UserError(f"{options.out} already contains {name}; choose another --out")
    check_writable_directory(options.out or Path("runs"))
    if options.out and options.snapshot:
        check_replaceable("monitor", options.out / "latest.png")
    source = open_source(options.source, options.fps, options.retry)
    source.region = options.roi
    if options.retry and not source.is_live:
        raise UserError("--retry would have no effect: it applies only to a camera or a stream")
    if trace and source.frame_count:
        trace.check_alignment(source.frame_count, source.fps)
    directory_name = sanitize_file_name(source.name if source.is_live else Path(source.name).stem)
    default_directory = Path("runs", PAPER.name, "monitor", directory_name)
    output_directory = options.out or next(
        path for path in iterate_numbered_paths(default_directory) if not path.exists()
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    warning = ". The model was trained on simulated data." if model and model.card.simulated else ""
    logger.info(f"Monitoring {source.name}, writing to {output_directory}{warning}")

    frame_queue = FrameQueue(source)
    with _handle_stop_signals(lambda: setattr(frame_queue, "is_stopped", True)) as signals:
        video_fps = (source.fps or 25) if options.video else None
        has_anomaly_score = bool(model and model.is_one_class)
        with outputs.OutputWriter(output_directory, weld, video_fps, has_anomaly_score) as writer:
            try:
                run_monitor(frame_queue, analyzer, weld, writer, options.snapshot)
            finally:
                if not weld.last_result:
                    writer.discard_files()
        weld.is_interrupted = bool(signals) and not source.is_live
        if not weld.last_result:
            raise KeyboardInterrupt

        from papers.weldpool.monitoring.report import write_report

        verdict, reason = decide_verdict(weld)
        report_path = output_directory / outputs.REPORT_FILE
        write_report(report_path, weld, model, source.name, read_report)
        summary = {
            "verdict": verdict,
            "reason": reason,
            "omissions": list_omissions(weld),
            "source": source.name,
            "states": weld.state_counts,
            "events": weld.event_counts,
            "pool": weld.summarize_pool(),
        }
        write_json(output_directory / outputs.SUMMARY_FILE, summary)
    if coverage := describe_coverage(weld):
        logger.warning(coverage)
    outcome = f"{verdict}: {reason}" if model or options.width else weld.describe_pool()
    logger.info(f"{format_count(weld.state_counts.total(), 'frame')}; {outcome}. Report: {report_path}")
    if signals:
        return 130
    has_losses = weld.event_counts[STREAM_LOST] or weld.event_counts[CUT_OFF] or weld.state_counts[UNREADABLE]
    return 1 if has_losses else 0


@contextmanager
def _handle_stop_signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Call `stop` on SIGINT, SIGTERM or SIGHUP, so that no write is interrupted.

    Yield the list of the signals received so far.
    """
    received: list[int] = []

    def handle_signal(number: int, _: object) -> None:
        received.append(number)
        stop()

    stop_signals = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    # SIGTERM and SIGHUP stay ignored if the parent process ignores them, as nohup does.
    handled_signals = [
        number
        for number in stop_signals
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]
    previous_handlers = {number: signal.signal(number, handle_signal) for number in handled_signals}
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    sys.exit(main())
