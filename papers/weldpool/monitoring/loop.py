"""The monitor's loop."""

from common.utils.progress import track_progress
from papers.weldpool.monitoring.alarms import ALARM, UNJUDGED, AlarmDetector, Event
from papers.weldpool.monitoring.frame_analyzer import FrameAnalyzer, FrameResult
from papers.weldpool.monitoring.frame_queue import FrameQueue
from papers.weldpool.monitoring.outputs import OutputWriter
from papers.weldpool.monitoring.snapshot import write_snapshot
from papers.weldpool.monitoring.sources import GAP, SourceEvent
from papers.weldpool.monitoring.verdict import MODEL_MISMATCH_NOTE
from papers.weldpool.monitoring.weld_log import WeldLog
from papers.weldpool.monitoring.width_range import WIDTH_FAULTS

# A gap is an interval that exceeds both this duration and this multiple of the mean frame interval so far.
MIN_GAP_SECONDS = 1
MIN_GAP_INTERVAL_RATIO = 10


def run_monitor(
    frame_queue: FrameQueue,
    analyzer: FrameAnalyzer,
    weld: WeldLog,
    outputs: OutputWriter,
    snapshot: bool = False,
) -> None:
    """Analyze the frames of `frame_queue`, and record the results and events in `weld` and `outputs`."""

    def emit_event(event: Event) -> None:
        outputs.add_event(event)
        weld.add_event(event)

    alarm_detector = AlarmDetector(weld.criteria)
    with track_progress("Watching", frame_queue.source.frame_count) as advance:
        for item in frame_queue:
            if isinstance(item, SourceEvent):
                assert weld.last_result  # A source without any frame has already raised an error.
                last_frame = weld.last_result.frame
                emit_event(Event(item.kind, last_frame.number, last_frame.time, note=item.note))
                continue
            results = analyzer(item)
            outputs.add_frames(results)
            if snapshot:
                write_snapshot(outputs.directory, results)
            for result in results:
                if gap_seconds := _get_gap_seconds(weld.last_result, result):
                    note = f"no frame for {gap_seconds:.1f} s"
                    emit_event(Event(GAP, result.frame.number, result.frame.time, note=note))
                weld.add_result(result)
                for event in alarm_detector(result):
                    is_from_model = event.event in (ALARM, UNJUDGED) and event.state not in WIDTH_FAULTS
                    needs_note = is_from_model and weld.is_model_mismatch
                    emit_event(event._replace(note=MODEL_MISMATCH_NOTE) if needs_note else event)
                outputs.add_video_frame(result, alarm_detector.active_alarm)
            advance(len(item))


def _get_gap_seconds(previous: FrameResult | None, result: FrameResult) -> float:
    """Return the interval between the two results if it is a gap, and otherwise 0."""
    if not (previous and previous.frame.time and result.frame.time):
        return 0
    interval = result.frame.time - previous.frame.time
    min_gap = max(MIN_GAP_SECONDS, MIN_GAP_INTERVAL_RATIO * previous.frame.time / previous.frame.number)
    return interval if interval > min_gap else 0
