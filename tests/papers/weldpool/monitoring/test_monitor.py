import csv
import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from papers.weldpool import drill, monitor
from papers.weldpool.data.simulate import BURN_THROUGH, NORMAL
from papers.weldpool.monitoring import frame_queue
from papers.weldpool.monitoring.frame_analyzer import FrameAnalyzer
from papers.weldpool.paper import PAPER
from tests.conftest import run_command
from tests.papers.weldpool.conftest import (
    FPS,
    create_clean_weld,
    render_dark_pool_frames,
    simulate_frames,
    write_video,
)
from tests.videos import encode_video, trim_video

pytestmark = pytest.mark.slow


class MonitorOutput(NamedTuple):
    rows: list[dict]
    events: list[dict]
    summary: dict


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture
def run_monitor(request, tmp_path_factory):
    """A function that runs the monitor on a source, checks its exit status, and returns its output."""

    def run_on_source(source, *options, exit_status=0, output_directory=None, use_model=True):
        output_directory = output_directory or tmp_path_factory.mktemp("monitor")
        model_arguments = [str(request.getfixturevalue("run"))] if use_model else []
        assert (
            monitor.main([*model_arguments, str(source), "--out", str(output_directory), *map(str, options)])
            == exit_status
        )
        summary = json.loads((output_directory / "summary.json").read_text())
        has_verdict = use_model or "--width" in options
        assert (
            f"badge {summary['verdict']}" in (output_directory / "report.html").read_text()
        ) == has_verdict
        return MonitorOutput(
            read_csv_rows(output_directory / "frames.csv"),
            read_csv_rows(output_directory / "events.csv"),
            summary,
        )

    return run_on_source


@pytest.mark.usefixtures("run")
def test_burn_through_raises_and_clears_one_alarm(run_monitor, tmp_path, capsys):
    video = write_video(
        tmp_path / "weld.avi", simulate_frames((NORMAL, 40), (BURN_THROUGH, 40), (NORMAL, 40))
    )
    rows, events, summary = run_monitor(video, "--video", output_directory=tmp_path)
    assert [float(row["time"]) for row in rows] == pytest.approx(np.arange(120) / FPS)
    assert [(event["event"], event["state"]) for event in events] == [
        ("alarm", BURN_THROUGH),
        ("clear", BURN_THROUGH),
    ]
    assert 40 < int(events[0]["frame"]) < 50
    printed_events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [event["frame"] for event in printed_events] == [int(event["frame"]) for event in events]
    assert summary["verdict"] == "fail"
    assert cv2.VideoCapture(str(tmp_path / "annotated.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 120


def test_isolated_outlier_frames_raise_no_alarm(run_monitor, tmp_path):
    frames = simulate_frames((NORMAL, 30), (BURN_THROUGH, 1), (NORMAL, 69))
    outliers = {
        10: ("flash", np.full_like(frames[0], 255)),
        20: ("flash", cv2.add(frames[20], 110)),
        40: ("no pool", np.zeros_like(frames[0])),
        50: ("no pool", create_clean_weld().render_idle_frame()),
    }
    for number, (_, frame) in outliers.items():
        frames[number] = frame
    rows, events, summary = run_monitor(write_video(tmp_path / "weld.avi", frames))
    for number, (state, _) in outliers.items():
        assert [rows[number][name] for name in ("state", "confidence", "width")] == [state, "", ""]
    assert (events, summary["verdict"]) == ([], "pass")


def test_many_unjudged_frames_prevent_pass(run_monitor, tmp_path):
    frames = simulate_frames((NORMAL, 60))
    frames[::3] = [frames[0] * 0] * 20
    _, events, summary = run_monitor(write_video(tmp_path / "gaps.avi", frames))
    assert (events, summary["verdict"]) == ([], "inconclusive")
    _, events, summary = run_monitor(
        write_video(
            tmp_path / "end.avi",
            [*simulate_frames((NORMAL, 300)), *[frames[0]] * 30, *simulate_frames((NORMAL, 4))],
        )
    )
    assert ([event["event"] for event in events], summary["verdict"]) == (["unjudged"], "inconclusive")


def test_frozen_image_or_intermittent_fault_prevents_pass(run_monitor, tmp_path):
    def get_reason(name, frames):
        return run_monitor(write_video(tmp_path / f"{name}.avi", frames, "MJPG")).summary["reason"]

    normal_frames = simulate_frames((NORMAL, 100))
    assert "unjudged" in get_reason("frozen", normal_frames + normal_frames[:1] * 150)
    assert "unjudged" not in get_reason("dark start", [normal_frames[0] * 0] * 35 + normal_frames)
    assert "frames show a fault" in get_reason(
        "flicker", simulate_frames(*[(NORMAL, 28), (BURN_THROUGH, 4)] * 4)
    )


def test_missing_frames_emit_gap_event(run_monitor, tmp_path):
    for number, frame in zip([*range(20), *range(180, 200)], simulate_frames((NORMAL, 40)), strict=True):
        cv2.imwrite(str(tmp_path / f"f{number}.png"), frame)
    _, events, summary = run_monitor(tmp_path, "--fps", 25)
    assert ([event["event"] for event in events], summary["verdict"]) == (["gap"], "inconclusive")


def test_sizes_are_in_source_pixels_or_millimeters(run_monitor, tmp_path):
    frames = simulate_frames((NORMAL, 8))
    small, large = (write_video(tmp_path / f"{zoom}.avi", frames, zoom=zoom) for zoom in (1, 4))
    pixel_row = run_monitor(small).rows[-1]
    millimeter_row = run_monitor(large, "--scale", 0.05).rows[-1]
    assert float(pixel_row["width"]) == pytest.approx(2 * create_clean_weld().half_width, rel=0.2)
    assert (pixel_row["unit"], millimeter_row["unit"]) == ("px", "mm")
    for name, factor in (("width", 0.2), ("length", 0.2), ("area", 0.04)):
        assert float(millimeter_row[name]) == pytest.approx(factor * float(pixel_row[name]), abs=0.01)


def test_monitor_matches_predict_on_directory_and_video(run_monitor, run, tmp_path):
    frames = simulate_frames((NORMAL, 12), (BURN_THROUGH, 12))
    video = write_video(tmp_path / "weld.avi", frames)
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(str(tmp_path / f"frames/{number}.png"), frame)
    (tmp_path / "frames/24.png").write_text("no image")
    assert run_command(PAPER, "predict", run, video, "--out", tmp_path / "predictions.csv") == 0
    expected = read_csv_rows(tmp_path / "predictions.csv")
    *image_rows, unreadable_row = run_monitor(tmp_path / "frames", "--fps", FPS, exit_status=1).rows
    assert unreadable_row["status"] == "unreadable"
    for rows in (image_rows, run_monitor(video).rows):
        assert [(row["status"], row["time"]) for row in rows] == [
            (row["status"], row["time"]) for row in expected
        ]
        classified_pairs = [
            (row, prediction) for row, prediction in zip(rows, expected, strict=True) if row["confidence"]
        ]
        assert {row["state"] for row, _ in classified_pairs} == {NORMAL, BURN_THROUGH}
        for row, prediction in classified_pairs:
            assert row["state"] == prediction["label"]
            assert float(row["confidence"]) == pytest.approx(float(prediction["confidence"]), abs=2e-4)


def test_current_trace_limits_analysis_to_short_circuits(run_monitor, tmp_path):
    short_circuit_mask = np.arange(90) % 15 < 4
    frames = [
        frame if is_shorted else frame * 0 + 255
        for frame, is_shorted in zip(simulate_frames((NORMAL, 90)), short_circuit_mask, strict=True)
    ]
    lines = [f"{2 * i};{320.5 if short_circuit_mask[i // 10] else 140}".replace(".", ",") for i in range(900)]
    trace = tmp_path / "trace.csv"
    trace.write_text("\n".join(["Weld 7", "", "Time [ms];Current (A)", *lines]))
    rows, _, summary = run_monitor(write_video(tmp_path / "weld.avi", frames), "--current", trace)
    assert [row["state"] != "arc" for row in rows] == short_circuit_mask.tolist()
    assert summary["verdict"] == "pass"


def test_truncated_video_prevents_pass(run_monitor, tmp_path):
    video = write_video(tmp_path / "weld.avi", simulate_frames((NORMAL, 60)))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    rows, events, summary = run_monitor(video, exit_status=1)
    assert 20 < len(rows) < 40
    assert (events[-1]["event"], summary["verdict"]) == ("cut off", "inconclusive")


def test_report_without_model_states_partial_coverage(run_monitor, tmp_path, capsys):
    video = write_video(tmp_path / "weld.avi", simulate_frames((NORMAL, 20)))
    assert run_monitor(video, use_model=False, output_directory=tmp_path / "whole").summary["omissions"] == []
    assert "only part" not in (tmp_path / "whole/report.html").read_text() + capsys.readouterr().err
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    summary = run_monitor(video, exit_status=1, use_model=False, output_directory=tmp_path / "half").summary
    assert "the video is damaged or cut off" in summary["omissions"]
    assert "covers only part of the source" in (tmp_path / "half/report.html").read_text()
    assert "covers only part of the source" in capsys.readouterr().err


def test_width_option_fails_halved_pool_without_model(run_monitor, tmp_path):
    frames = simulate_frames((NORMAL, 30))
    halved = [np.pad(frame[::2, ::2], ((32, 32), (40, 40)), "edge") for frame in frames]
    width = 0.2 * create_clean_weld().half_width
    options = "--scale", 0.1, "--width", f"{0.75 * width},{1.25 * width}"
    _, events, summary = run_monitor(write_video(tmp_path / "steady.avi", frames), *options, use_model=False)
    assert (events, summary["verdict"]) == ([], "inconclusive")
    video = write_video(tmp_path / "halved.avi", frames[:10] + halved[10:20] + frames[20:])
    _, events, summary = run_monitor(video, *options, use_model=False)
    assert [(event["event"], event["frame"]) for event in events] == [("alarm", "15"), ("clear", "25")]
    assert (summary["verdict"], summary["reason"]) == ("fail", "1 alarm of pool too narrow")


def test_lossless_trim_and_longer_audio_track_pass(run_monitor, tmp_path):
    frames = simulate_frames((NORMAL, 40))
    encoder_options = {"crf": "5", "preset": "ultrafast"}
    trimmed = trim_video(
        encode_video(tmp_path / "whole.mp4", frames, options=encoder_options), tmp_path / "trimmed.mp4", 0.6
    )
    for video in (
        trimmed,
        encode_video(tmp_path / "sound.mkv", frames, options=encoder_options, audio_seconds=3),
    ):
        _, events, summary = run_monitor(video)
        assert (events, summary["verdict"]) == ([], "pass")


def test_12_bit_video_matches_8_bit_copy(run_monitor, run, tmp_path):
    frames = simulate_frames((NORMAL, 10), (BURN_THROUGH, 10))
    frames[5] = cv2.add(frames[5], 110)
    video_12_bit = encode_video(
        tmp_path / "12.mkv", [16 * frame.astype(np.uint16) for frame in frames], "ffv1", "gray16le"
    )
    rows = run_monitor(video_12_bit).rows
    expected = run_monitor(write_video(tmp_path / "8.avi", frames)).rows
    assert [row["state"] for row in rows] == [row["state"] for row in expected]
    assert rows[5]["state"] == "flash"
    assert run_command(PAPER, "predict", run, video_12_bit, "--out", tmp_path / "predictions.csv") == 0
    prediction = read_csv_rows(tmp_path / "predictions.csv")[3]
    assert float(prediction["confidence"]) == pytest.approx(float(expected[3]["confidence"]), abs=0.01)


def test_monitor_without_model_only_measures_pool(run_monitor, tmp_path):
    frames = simulate_frames((NORMAL, 24))
    rows, events, summary = run_monitor(
        write_video(tmp_path / "weld.avi", frames), "--scale", 0.1, use_model=False
    )
    assert {(row["state"], row["confidence"], row["status"]) for row in rows} == {("measured", "", "ok")}
    assert (events, summary["verdict"], summary["pool"]["measured_frames"]) == ([], "inconclusive", 24)
    widths = [float(row["width"]) for row in rows]
    statistics = summary["pool"]["width"]
    assert statistics["median"] == pytest.approx(0.2 * create_clean_weld().half_width, rel=0.1)
    assert statistics["variation"] == pytest.approx(np.std(widths) / np.mean(widths), abs=0.002)


def test_roi_measures_pool_at_crop_resolution(run_monitor, tmp_path):
    frames = [
        np.pad(frame, ((300, 170), (500, 92)), constant_values=70) for frame in render_dark_pool_frames(12)
    ]
    for frame in frames:
        frame[50:200, 50:300] = 230  # A lamp.
    video = write_video(tmp_path / "wide.avi", frames)
    row = run_monitor(video, "--roi", "500,300,208,130", "--scale", 0.1, use_model=False).rows[-1]
    assert (float(row["width"]), float(row["length"])) == pytest.approx((5.6, 11), rel=0.05)


def test_roi_is_validated_and_does_not_affect_model(run_monitor, run, tmp_path, capfd):
    video = write_video(tmp_path / "weld.avi", simulate_frames((NORMAL, 6)))
    output_directory = tmp_path / "out"
    assert monitor.main([str(run), str(video), "--roi", "0,0,161,128", "--out", str(output_directory)]) == 2
    assert "extends beyond the frames, which are 160x128" in capfd.readouterr().err
    assert (
        run_monitor(video, "--roi", "4,4,150,120", output_directory=output_directory).rows
        == run_monitor(video).rows
    )


def test_other_camera_is_reported_as_model_mismatch(run_monitor, tmp_path):
    rng = np.random.default_rng(0)
    checkered_frames = [
        cv2.resize(rng.choice(np.uint8([10, 10, 200]), (8, 10)), (160, 128)) for _ in range(32)
    ]
    _, (alarm, event), summary = run_monitor(write_video(tmp_path / "other.avi", checkered_frames))
    assert (alarm["event"], alarm["state"], alarm["note"]) == ("alarm", "unfamiliar", event["note"])
    assert event["note"] == "the model does not fit this camera, or the weld is faulty throughout"
    assert summary["reason"].startswith(f"{event['note']}: every frame")


def test_stream_keeps_timestamps_and_initial_burst(run_monitor, tmp_path, monkeypatch):
    # The queue reads its clock at most twice per frame, so 90 frames take 1.8 s at any machine load.
    monkeypatch.setattr(frame_queue, "time", SimpleNamespace(monotonic=itertools.count(1, 0.01).__next__))
    monkeypatch.setattr(frame_queue, "MAX_LATENCY_SECONDS", 0)
    recording = encode_video(
        tmp_path / "weld.ts", simulate_frames((NORMAL, 90)), options={"preset": "ultrafast"}
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + recording.read_bytes())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        rows, events, _ = run_monitor(
            f"http://127.0.0.1:{server.server_port}/", exit_status=1, use_model=False
        )
    assert [float(row["time"]) for row in rows] == pytest.approx(np.arange(90) / 30, abs=1e-3)
    assert [event["event"] for event in events] == ["stream lost"]


@contextmanager
def serve_mjpeg_stream(frames, interval_seconds, connection_count=1):
    """Serve `frames` as an MJPEG stream on loopback for `connection_count` connections, and yield its URL."""
    jpeg_images = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n"
            )
            with suppress(OSError):
                for jpeg in jpeg_images:
                    header = f"--f\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(header.encode() + jpeg + b"\r\n")
                    time.sleep(interval_seconds)

    def serve_connections():
        with server:
            for _ in range(connection_count):
                server.handle_request()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=serve_connections, daemon=True).start()
    yield f"http://user:secret@127.0.0.1:{server.server_port}/user=secret/video?key=secret"


def test_slow_analyzer_drops_stale_frames_of_reconnected_stream(run_monitor, tmp_path, monkeypatch, capfd):
    analyze_frames = FrameAnalyzer.__call__
    monkeypatch.setattr(
        FrameAnalyzer, "__call__", lambda self, frames: time.sleep(0.2) or analyze_frames(self, frames)
    )
    monkeypatch.setattr(frame_queue, "WARMUP_SECONDS", 0)
    # With 8 threads the batches are large enough for the analyzer to keep up on a loaded machine.
    monkeypatch.setattr(frame_queue, "get_thread_count", lambda: 1)
    with serve_mjpeg_stream(simulate_frames((NORMAL, 100)), 0.002, connection_count=2) as url:
        rows, events, summary = run_monitor(url, "--retry", 0.6, exit_status=1, output_directory=tmp_path)
    assert len(rows) < 150
    assert int(rows[-1]["frame"]) == 199
    assert summary["states"]["dropped"] == 200 - len(rows)
    assert f"it dropped {200 - len(rows)} frames" in summary["omissions"]
    assert [event["event"] for event in events if event["event"] != "gap"] == [
        "stream lost",
        "stream back",
        "stream lost",
    ]
    assert summary["verdict"] == "inconclusive"
    assert "secret" not in "".join([*capfd.readouterr(), *(path.read_text() for path in tmp_path.iterdir())])


def test_monitor_process_flushes_alarm_and_outputs_on_sigint_without_torch(run, tmp_path):
    with serve_mjpeg_stream(simulate_frames((BURN_THROUGH, 40)) * 200, 0.01) as url:
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            monitor.__name__,
            run,
            url,
            "--out",
            tmp_path,
        ]
        with (
            (tmp_path / "log").open("w") as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as child,
        ):
            event = json.loads(child.stdout.readline())
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 130
    assert event["event"] == read_csv_rows(tmp_path / "events.csv")[0]["event"] == "alarm"
    assert int(read_csv_rows(tmp_path / "frames.csv")[-1]["frame"]) >= event["frame"]
    assert "badge fail" in (tmp_path / "report.html").read_text()
    assert "torch" not in {
        line.split("|")[-1].strip() for line in (tmp_path / "log").read_text().splitlines()
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4"], "no such file"),
        (["text.mp4"], "not a readable video"),
        (["weld.avi", "--normal", "fine"], "the model's states are"),
        (["weld.avi", "--scale", "0"], "not a number above 0"),
        (["weld.avi", "--width", "5"], "is not MIN,MAX"),
        (["weld.avi", "--width", "8,5"], "0 <= MIN < MAX"),
        (["weld.avi", "--width", "5,nan"], "must be finite"),
        (["weld.avi", "--roi", "10,10,50"], "is not LEFT,TOP,WIDTH,HEIGHT"),
        (["weld.avi", "--roi", "10,10,50,0"], "32 pixels or more"),
        (["weld.avi", "--current", "text.mp4"], "needs the columns"),
        (["weld.avi", "--out", "used"], "already contains frames.csv"),
    ],
)
def test_usage_error_prints_one_line_and_creates_no_output(
    run, tmp_path, monkeypatch, capfd, arguments, message
):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "weld.avi", simulate_frames((NORMAL, 2)))
    (tmp_path / "used").mkdir()
    for name in ("text.mp4", "used/frames.csv"):
        (tmp_path / name).write_text("some text")
    capfd.readouterr()
    assert monitor.main([str(run), *arguments]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()


def test_real_clips_are_unfamiliar_and_measured(run_monitor, real_dataset):
    clips = sorted(real_dataset("weldpool/clips").glob("*.mp4"))
    for clip, frame_count, width in zip(clips, (496, 541, 477), (400, 450, 360), strict=True):
        rows, _, summary = run_monitor(clip)
        widths = [float(row["width"]) for row in rows if row["width"]]
        assert len(widths) > 0.4 * frame_count
        assert widths == pytest.approx([width] * len(widths), rel=0.08)
        assert [row["state"] for row in rows] == ["unfamiliar"] * frame_count
        assert summary["reason"].startswith("the model does not fit this camera")


def test_drill_reports_alarms_widths_and_flashes(run, capsys):
    assert drill.main([str(run), "--welds", "5"]) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert metrics[BURN_THROUGH]["alarms"] == 1
    assert metrics["mean_width_error"] < 0.08
    assert metrics["flashes_found"] > 0.8 * metrics["flashes"] > metrics["false_flashes"]
