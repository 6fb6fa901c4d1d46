"""The closed-loop comparison of `best` and Donkey Car's model, trained on one drive of the complex scene."""

import copy
from functools import partial

import numpy as np
import torch

from common.config import Config
from common.data.dataset import Dataset
from common.data.splits import Split
from common.reporting.claims import OURS, Claim, lower
from common.reporting.html import Section, Table
from common.reporting.intervals import Estimate, Unit
from common.study.experiment import ProbeOutputs
from common.study.plan import Results, Row, Study
from common.study.results import Result
from common.training.module import Module
from papers.hazmat.config import IMAGENET_INIT, HazmatConfig
from papers.hazmat.data.preprocess import preprocess_frame
from papers.hazmat.data.simulate import DEPARTURE_DISTANCE_METERS, TIME_STEP_SECONDS, Commands, simulate_drive
from papers.hazmat.prediction import closed_loop
from papers.hazmat.study.metrics import BEST, BEST_FROM_IMAGENET, DONKEY_BASELINE, group_indices_by_tub

TRACK_COUNT = 6
SEED_COUNT = 5
PER_100_METERS = Unit(1, 2)


class ClosedLoopStudy(Study):
    @property
    def name(self) -> str:
        return "closed loop"

    @property
    def preface(self) -> str:
        drive_seconds = closed_loop.STEPS_PER_DRIVE * TIME_STEP_SECONDS
        return (
            f"Each model drives {drive_seconds:.0f} s on each of {TRACK_COUNT} new tracks. "
            f"A car that is {DEPARTURE_DISTANCE_METERS} m from the line counts as a departure. "
            "The pretrained weights were trained on other tracks of the same simulator."
        )

    def rows(self) -> list[Row]:
        create_row = partial(
            Row,
            recipe="best",
            splitter=_split_complex_scene,
            splitter_description="by block",
            seed_count=SEED_COUNT,
            probe=_probe_closed_loop,
        )
        return [
            create_row(BEST),
            create_row(BEST_FROM_IMAGENET, {"network.start": IMAGENET_INIT}),
            create_row(DONKEY_BASELINE, recipe="donkey"),
        ]

    def claims(self, results: Results) -> list[Claim]:
        return [
            lower(
                f"Departures in 100 m of the complex scene: the {name} has fewer than Donkey's model",
                OURS,
                _estimate_departure_rate(results[name]),
                _estimate_departure_rate(results[DONKEY_BASELINE]),
                unit=PER_100_METERS,
            )
            for name in (BEST, BEST_FROM_IMAGENET)
        ]

    def sections(self, results: Results) -> list[Section]:
        totals = {name: _get_drive_totals(result).sum(0) for name, result in results.items()}
        rows = [
            (name, f"{meters:.0f}", f"{departures:.0f}", f"{meters / max(departures, 1):.1f}")
            for name, (meters, departures) in totals.items()
        ]
        header = "Model", "Meters along the line", "Departures", "Meters between departures"
        return [Section("Distance between departures", [Table(header, rows, "Summed over the seeds.")])]


def _split_complex_scene(data: Dataset, config: Config) -> list[Split]:
    frame_indices = group_indices_by_tub(data)["complex"]
    return [
        Split(
            *(
                frame_indices[indices]
                for indices in data.select_samples(frame_indices.tolist()).create_split(config)
            )
        )
    ]


def _probe_closed_loop(module: Module, data: Dataset, split: Split) -> ProbeOutputs:
    """Drive the test tracks with `module`, and return the total meters and departures."""
    config = module.config
    assert isinstance(config, HazmatConfig)
    cpu_module = copy.deepcopy(module).cpu()

    def predict_commands(frame: np.ndarray) -> Commands:
        inputs = torch.tensor(preprocess_frame(frame, config.preprocess)[None])
        return tuple(cpu_module.run_inference(inputs)[0].tolist())

    drives = [
        simulate_drive(predict_commands, True, seed, closed_loop.STEPS_PER_DRIVE)
        for seed in range(TRACK_COUNT)
    ]
    return {"driven": np.sum([(drive.progress_meters, len(drive.departures)) for drive in drives], 0)}


def _get_drive_totals(result: Result) -> np.ndarray:
    """Return a row of meters and departures for each seed."""
    return np.array([outcome["probed"]["driven"].numpy() for _, outcome in result.trials])


def _estimate_departure_rate(result: Result) -> Estimate:
    """Estimate the departures per 100 meters."""
    meters, departures = _get_drive_totals(result).T
    return result.estimate_over_seeds(100 * departures / meters.clip(min=1))
