import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from common.data.dataset import open_data
from papers.hazmat import pilot
from papers.hazmat.data.preprocess import read_frame
from papers.hazmat.data.simulate import simulate_drive, write_tub
from papers.hazmat.data.warehouse import Pose, Warehouse
from papers.hazmat.paper import PAPER
from papers.hazmat.pilot import Pilot
from papers.hazmat.prediction import closed_loop
from tests.conftest import run_command, write_random_weights


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, slow_setup):
    directory = tmp_path_factory.mktemp("pilot")
    write_tub(directory / "tub", False, 2000, 5)
    assert (
        run_command(
            PAPER, "train", "--data", directory / "tub", "--out", directory / "run", "--trainer.epochs=2"
        )
        == 0
    )
    return directory / "run"


@pytest.fixture(scope="module")
def tub(tmp_path_factory):
    directory = tmp_path_factory.mktemp("new") / "tub"
    write_tub(directory, complex_scene=False, frame_count=60, seed=6)
    return directory


@pytest.fixture
def frames(tub):
    return [read_frame(file) for file in PAPER.read(tub).raw]


@pytest.fixture(autouse=True)
def freeze_clock(monkeypatch):
    """Give the pilot a constant clock. Other modules keep the real `time.monotonic`."""
    monkeypatch.setattr(pilot, "time", SimpleNamespace(monotonic=lambda: 0))


@pytest.fixture
def running_pilot(run_directory, frames):
    """Return a pilot that has started to drive."""
    running_pilot = Pilot(run_directory)
    assert running_pilot.run(frames[0])[1] > 0
    return running_pilot


def test_pilot_matches_predict_within_command_limits(run_directory, tub, running_pilot, frames, tmp_path):
    assert run_command(PAPER, "predict", run_directory, tub, "--out", tmp_path / "rows.csv") == 0
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == list(map(str, range(60)))
    commands = np.array([running_pilot.run(frame) for frame in frames])
    np.testing.assert_allclose(
        commands, [[float(row["angle"]), float(row["throttle"])] for row in rows], atol=1e-4
    )
    running_pilot.run(frames[0])
    angle, throttle = running_pilot.run(255 * (frames[1] > 128).astype(np.uint8))
    assert type(angle) is float
    assert abs(angle) <= 1
    assert 0 <= throttle < 0.45


def test_pilot_stops_immediately_for_missing_or_blind_frame(running_pilot, frames):
    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[-1:1:120j, -1:1:160j]
    covered_frame = np.exp(-(rows**2) - columns**2)[..., None] * (170, 50, 40) + rng.normal(
        0, 3, (120, 160, 3)
    )
    dark_frame = rng.integers(0, 14, (120, 160, 3), np.uint8)
    for index, frame in enumerate(
        (
            None,
            "frame",
            frames[0][:0],
            0 * dark_frame,
            dark_frame,
            255 + 0 * dark_frame,
            covered_frame.clip(0, 255).astype(np.uint8),
        )
    ):
        assert running_pilot.run(frame) == (0, 0)
        assert running_pilot.run(frames[index + 1])[1] > 0


def test_pilot_stops_for_frozen_frames_after_timeout(running_pilot, frames, monkeypatch):
    assert [running_pilot.run(frames[0])[1] > 0 for _ in range(12)] == [True] * 9 + [False] * 3
    assert running_pilot.status == "frozen"
    assert running_pilot.run(frames[1])[1] > 0
    monkeypatch.setattr(pilot.time, "monotonic", lambda: 0.6)
    assert running_pilot.run(frames[1])[1] == 0


@pytest.mark.parametrize("complex_scene", [False, True])
def test_pilot_stops_for_unfamiliar_scene_after_timeout(running_pilot, run_directory, complex_scene):
    warehouse = Warehouse(complex_scene, np.random.default_rng(0))
    on_line = Pose(warehouse.line[9], np.angle(warehouse.line[10] - warehouse.line[9]))
    views = [warehouse.render_frame(on_line if complex_scene else Pose(15 + 15j, 0.8)) for _ in range(12)]
    assert [running_pilot.run(view)[1] > 0 for view in views] == [True] * 9 + [False] * 3
    assert running_pilot.status == "unfamiliar"
    assert Pilot(run_directory).run(views[0])[1] == 0  # A new pilot does not start there either.


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_pilot_stops_for_rotated_camera(running_pilot, run_directory, frames, quarter_turns):
    rotated_frames = [np.rot90(frame, quarter_turns) for frame in frames[:25]]
    throttles = [running_pilot.run(frame)[1] for frame in rotated_frames]
    assert throttles[12:] == [0] * 13
    assert running_pilot.status == "unfamiliar"
    assert Pilot(run_directory).run(rotated_frames[0])[1] == 0
    assert [running_pilot.run(frame)[1] > 0 for frame in frames[:11]] == [False] * 9 + [True] * 2


def test_pilot_stops_although_some_frames_are_familiar(running_pilot, frames):
    bare_floor = Warehouse(False, np.random.default_rng(0))
    for frame in frames[:6]:
        for _ in range(4):
            running_pilot.run(bare_floor.render_frame(Pose(15 + 15j, 0.8)))
        running_pilot.run(frame)
    assert running_pilot.status == "unfamiliar"


def test_bundled_model_stops_for_upside_down_camera(frames):
    bundled_pilot = Pilot(PAPER.bundled_model)
    assert bundled_pilot.run(frames[0])[1] > 0
    assert [bundled_pilot.run(frame[::-1, ::-1])[1] for frame in frames[:20]][12:] == [0] * 8


def test_pilot_tolerates_sensor_noise_and_dim_light(running_pilot):
    rng = np.random.default_rng(0)
    statuses = []

    def drive_with_noise(frame):
        commands = running_pilot.run(
            (0.8 * frame + rng.normal(0, 3, frame.shape)).clip(0, 255).astype(np.uint8)
        )
        statuses.append(running_pilot.status)
        return commands

    assert not simulate_drive(drive_with_noise, False, 1, 300).departures
    assert set(statuses) == {"ok"}


def test_pilot_imports_only_documented_packages(run_directory):
    code = (
        "from papers.hazmat.pilot import *; import sys; Pilot(sys.argv[1]).run(np.eye(40, dtype='u1') * 99)"
    )
    code += "; print(*sys.modules)"
    modules = set(
        subprocess.run(
            [sys.executable, "-c", code, run_directory], capture_output=True, check=True, text=True
        ).stdout.split()
    )
    assert "onnxruntime" in modules
    assert not modules & {"torch", "scipy", "matplotlib", "jinja2", "rich", "platformdirs", "sklearn"}


def test_predict_writes_html_report_and_video(run_directory, tub, tmp_path):
    for name in ("drive.html", "drive.mp4"):
        assert (
            run_command(PAPER, "predict", run_directory, tub, "--records", "10-49", "--out", tmp_path / name)
            == 0
        )
    assert "The worst frames" in (tmp_path / "drive.html").read_text()
    assert cv2.VideoCapture(str(tmp_path / "drive.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 40


def test_closed_loop_model_beats_constant_steering(run_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(closed_loop, "STEPS_PER_DRIVE", 300)
    assert run_command(PAPER, "evaluate", run_directory, "--data", "simulated", "--out", tmp_path) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())["trial"]
    assert metrics["clean_scene_metres_between_departures"] > 12
    straight = simulate_drive(lambda frame: (0, 0.3), False, 0, 300)
    driver = simulate_drive(None, True, 0, 300)
    assert straight.progress_meters / len(straight.departures) < 3
    assert not driver.departures


def test_best_checkpoint_loads_without_backbone_file(run_directory, tmp_path):
    weights = write_random_weights("resnet18", tmp_path)
    initial_weights = torch.load(weights)["layer2.0.conv1.weight"]
    options = "--weights", weights, "--trainer.epochs=1", "--trainer.epoch_steps=2", "--records=0-300"
    assert (
        run_command(
            PAPER, "train", "--data", run_directory.parent / "tub", "--out", tmp_path / "run", *options
        )
        == 0
    )
    weights.unlink()
    module = PAPER.load_module_type().load_from_checkpoint(
        tmp_path / "run/checkpoints/model.ckpt", weights_only=True
    )
    assert 0 < (module.network.body[3][-1].conv1.weight - initial_weights).abs().max() < 0.005


def test_augmentation_adjusts_angle_for_shift_and_mirror():
    config = PAPER.config("best").changed({"augment.color_jitter": 0, "augment.cutout": 0})
    datamodule = PAPER.load_datamodule_type()(open_data(PAPER, "simulated"), config)
    frames = torch.zeros(40, 3, 60, 80, dtype=torch.uint8)
    frames[..., 49] = 255
    angle_per_pixel = config.augment.correction / 80
    frames, commands = datamodule.augmented(
        (frames, torch.tensor([[9.5 * angle_per_pixel, 0.3]]).repeat(40, 1))
    )
    columns = frames[:, 0, 30].argmax(1)
    assert len(columns.unique()) > 10
    torch.testing.assert_close(
        commands, torch.stack([(columns - 39.5) * angle_per_pixel, torch.full((40,), 0.3)], 1)
    )


def test_donkey_baseline_matches_parameter_count_and_stops_early(run_directory, tmp_path):
    module = PAPER.load_module_type()(PAPER.config("donkey"), ["angle", "throttle"])
    assert sum(weights.numel() for weights in module.parameters()) == 817_028
    options = (
        "--recipe=donkey",
        "--records=0-400",
        "--trainer.epoch_steps=1",
        "--trainer.batch_size=4",
        "--trainer.min_delta=9",
    )
    assert (
        run_command(PAPER, "train", "--data", run_directory.parent / "tub", "--out", tmp_path, *options) == 0
    )
    assert json.loads((tmp_path / "metrics.json").read_text())["curves"]["epoch"] == list(range(1, 17))


def test_train_reports_verdict_with_reasons(run_directory, tub, tmp_path, capsys):
    findings = json.loads((run_directory / "metrics.json").read_text())["findings"]
    assert "not fit to try" not in {finding["grade"] for finding in findings}
    dark_tub = shutil.copytree(tub, tmp_path / "dark")
    for index in range(20):
        cv2.imwrite(
            str(dark_tub / f"images/{index}_cam_image_array_.jpg"),
            np.full((120, 160, 3), index // 2, np.uint8),
        )
    options = (
        "--data",
        dark_tub,
        "--recipe=light",
        "--trainer.epochs=1",
        "--trainer.epoch_steps=2",
        "--split.gap=0",
    )
    assert run_command(PAPER, "train", "--out", tmp_path / "run", *options) == 0
    verdict_line = capsys.readouterr().out.splitlines()[-2]
    assert verdict_line.startswith("Not fit to try: ")
    assert "too little driving" in verdict_line
    assert "black or covered frames: 20 of 60" in verdict_line
    assert "badge not-fit-to-try" in (tmp_path / "run/report.html").read_text()


def test_documented_manage_py_edit_selects_pilot_by_model_suffix(run_directory, frames):
    manual = (Path(__file__).parents[4] / "docs/hazmat.md").read_text()
    edit = dedent(re.search(r"    if model_path and .*?elif model_path:", manual, re.DOTALL)[0])

    def list_added_parts(model_path):
        added_parts = []
        vehicle = SimpleNamespace(add=lambda running_pilot, **channels: added_parts.append(running_pilot))
        namespace = {"V": vehicle, "cfg": SimpleNamespace(DRIVE_LOOP_HZ=20), "model_path": model_path}
        exec(f"{edit}\n    V.add('stock')", namespace)
        return added_parts

    assert (list_added_parts(None), list_added_parts("pilot.h5")) == ([], ["stock"])
    (running_pilot,) = list_added_parts(str(run_directory / "model.onnx"))
    assert running_pilot.run(frames[0])[1] > 0
