"""A closed-loop benchmark in the simulated warehouse, where the model's commands determine its next frame."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from common.data.samples import get_thread_count
from common.inference.model import Model
from common.reporting.html import Figure, Section, Table
from common.reporting.plots import open_chart
from papers.hazmat.data.preprocess import preprocess_frame
from papers.hazmat.data.simulate import (
    DEPARTURE_DISTANCE_METERS,
    SCENES,
    TIME_STEP_SECONDS,
    Commands,
    DriveResult,
    simulate_drive,
)

TRACK_COUNT = 4
STEPS_PER_DRIVE = 800


def run_closed_loop_benchmark(model: Model) -> tuple[dict[str, float], list[Section]]:
    """Return the departure metrics and their report sections.

    The network drives without `Pilot`, whose safety stops would hide departures.
    """

    def predict_commands(frame: np.ndarray) -> Commands:
        inputs = preprocess_frame(frame, model.preprocess_config)[None]
        (commands,) = model.run_graph(inputs, "outputs")
        return tuple(commands[0].tolist())

    metrics: dict[str, float] = {}
    rows = []
    plots = []
    for scene, complex_scene in SCENES.items():
        drive_track = partial(simulate_drive, predict_commands, complex_scene, step_count=STEPS_PER_DRIVE)
        with ThreadPoolExecutor(get_thread_count()) as pool:
            drives = list(pool.map(drive_track, range(TRACK_COUNT)))
        progress_meters = sum(drive.progress_meters for drive in drives)
        departure_count = sum(len(drive.departures) for drive in drives)
        meters_per_departure = round(progress_meters / max(departure_count, 1), 1)
        metrics |= {
            f"{scene}_scene_departures": departure_count,
            f"{scene}_scene_metres_between_departures": meters_per_departure,
        }
        rows.append(
            (
                scene,
                f"{progress_meters:.0f}",
                departure_count,
                str(meters_per_departure) if departure_count else f"over {meters_per_departure}",
            )
        )
        plots.append(_plot_trajectory(drives[0], scene))
    caption = (
        f"{STEPS_PER_DRIVE * TIME_STEP_SECONDS:.0f} s on each of {TRACK_COUNT} new tracks. "
        f"A car that is {DEPARTURE_DISTANCE_METERS} m from the line counts as a departure, and is reset."
    )
    table = Table(
        ("Scene", "Meters along the line", "Departures", "Meters between departures"), rows, caption
    )
    return metrics, [Section("Driving in closed loop", [table, *plots])]


def _plot_trajectory(drive: DriveResult, scene: str) -> Figure:
    with open_chart(f"The first drive in the {scene} scene, in meters.", (4.6, 4.6)) as (axes, figure):
        axes.plot(drive.line.real, drive.line.imag, color="#e8c84a", linewidth=6, label="line")
        axes.plot(drive.trajectory.real, drive.trajectory.imag, linewidth=1, label="car")
        axes.plot(np.real(drive.departures), np.imag(drive.departures), "x", label="departure")
        axes.set_aspect("equal", "datalim")
        axes.invert_yaxis()
        axes.legend()
    return figure
