"""A simulated car and driver, for the built-in dataset `simulated` and for closed-loop drives."""

import json
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from common.data.samples import get_thread_count
from papers.hazmat.data.tubs import ANGLE_KEY, IMAGE_KEY, THROTTLE_KEY
from papers.hazmat.data.warehouse import Pose, Warehouse

# The value of `complex_scene` for each scene name.
SCENES = {"clean": False, "complex": True}
FRAMES_PER_SCENE = 4000
FRAMES_PER_TRACK = 500
TIME_STEP_SECONDS = 0.05
WHEELBASE_METERS = 0.26
MAX_STEERING_RADIANS = 0.45
# The steady-state speed at throttle 1.
MAX_SPEED_METERS_PER_SECOND = 3.5
STEERING_LAG_SECONDS = 0.1
MOTOR_LAG_SECONDS = 0.4
DEPARTURE_DISTANCE_METERS = 0.4

Commands = tuple[float, float]


class Car:
    """A kinematic bicycle model whose steering servo and motor have first-order lags."""

    def __init__(self, warehouse: Warehouse, reverse_direction: bool) -> None:
        self.line = warehouse.line[::-1] if reverse_direction else warehouse.line
        self.reset_to_line(0)

    def reset_to_line(self, point_index: int) -> None:
        position = self.line[point_index]
        self.pose = Pose(position, float(np.angle(position - self.line[point_index - 1])))
        self.steering_radians = 0.0
        self.speed = 0.6

    def apply_commands(self, angle: float, throttle: float) -> None:
        """Advance the car by one time step."""
        self.steering_radians += (
            (MAX_STEERING_RADIANS * angle - self.steering_radians) * TIME_STEP_SECONDS / STEERING_LAG_SECONDS
        )
        self.speed += (
            (MAX_SPEED_METERS_PER_SECOND * throttle - self.speed) * TIME_STEP_SECONDS / MOTOR_LAG_SECONDS
        )
        heading = (
            self.pose.heading
            + self.speed * TIME_STEP_SECONDS * np.tan(self.steering_radians) / WHEELBASE_METERS
        )
        self.pose = Pose(self.pose.position + self.speed * TIME_STEP_SECONDS * np.exp(1j * heading), heading)

    def find_nearest_point(self) -> tuple[int, float]:
        """Return the index of the line's nearest point, and its distance in meters."""
        distances = np.abs(self.line - self.pose.position)
        return int(distances.argmin()), float(distances.min())


class SimulatedDriver:
    """A pure-pursuit controller that slows for bends, with human-like delay and autocorrelated noise."""

    def __init__(self, car: Car, rng: np.random.Generator) -> None:
        self.car = car
        self.rng = rng
        self.delayed_commands: deque[Commands] = deque([(0.0, 0.25)] * 2)
        self.noise_state = np.zeros(3)

    def __call__(self, frame: np.ndarray) -> Commands:
        line = self.car.line
        pose = self.car.pose
        nearest_index, _ = self.car.find_nearest_point()
        lookahead_points = round(0.75 / abs(line[1] - line[0]))
        target = line[(nearest_index + lookahead_points) % len(line)]
        self.noise_state = (0.8, 0.97, 0.98) * self.noise_state + self.rng.normal(0, (0.09, 0.025, 0.005))
        steering_noise, lateral_noise, throttle_noise = self.noise_state
        target_offset = (target - pose.position) * np.exp(-1j * pose.heading) + 1j * lateral_noise
        angle = (
            np.arctan(2 * WHEELBASE_METERS * target_offset.imag / abs(target_offset) ** 2)
            / MAX_STEERING_RADIANS
        )
        noisy_angle = float(np.clip(angle + steering_noise, -1, 1))
        noisy_throttle = float(0.33 - 0.12 * min(abs(angle), 1) + throttle_noise)
        self.delayed_commands.append((noisy_angle, noisy_throttle))
        return self.delayed_commands.popleft()


def write_tub(directory: Path, complex_scene: bool, frame_count: int, seed: int) -> None:
    """Write a simulated drive as a Donkey Car tub of version 2, with one catalog for each track."""
    (directory / "images").mkdir(parents=True)

    def record_track(first_index: int) -> str:
        rng = np.random.default_rng([seed, complex_scene, first_index])
        lines = []
        warehouse = Warehouse(complex_scene, rng)
        car = Car(warehouse, reverse_direction=first_index // FRAMES_PER_TRACK % 2 == 1)
        driver = SimulatedDriver(car, rng)
        for index in range(first_index, min(first_index + FRAMES_PER_TRACK, frame_count)):
            frame = warehouse.render_frame(car.pose)
            name = f"{index}_cam_image_array_.jpg"
            encoded = cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
            (directory / "images" / name).write_bytes(encoded.tobytes())
            angle, throttle = driver(frame)
            car.apply_commands(angle, throttle)
            values = {
                IMAGE_KEY: name,
                ANGLE_KEY: round(angle, 4),
                "user/mode": "user",
                THROTTLE_KEY: round(throttle, 4),
            }
            timestamp_ms = round(1000 * TIME_STEP_SECONDS * index)
            lines.append(json.dumps({"_index": index, "_timestamp_ms": timestamp_ms, **values}))
        return "\n".join(lines) + "\n"

    with ThreadPoolExecutor(get_thread_count()) as pool:
        catalogs = {
            f"catalog_{catalog_index}.catalog": text
            for catalog_index, text in enumerate(
                pool.map(record_track, range(0, frame_count, FRAMES_PER_TRACK))
            )
        }
    for name, text in catalogs.items():
        (directory / name).write_text(text)
    catalog_metadata = {
        "paths": list(catalogs),
        "current_index": frame_count,
        "max_len": FRAMES_PER_TRACK,
        "deleted_indexes": [],
    }
    input_keys = [IMAGE_KEY, ANGLE_KEY, THROTTLE_KEY, "user/mode"]
    input_types = ["image_array", "float", "float", "str"]
    manifest_lines: list[object] = [input_keys, input_types, {}, {"created_at": 0}, catalog_metadata]
    (directory / "manifest.json").write_text("".join(f"{json.dumps(line)}\n" for line in manifest_lines))


def write_dataset(directory: Path, seed: int) -> None:
    """Write one tub for each scene into `directory`."""
    for name, complex_scene in SCENES.items():
        write_tub(directory / name, complex_scene, FRAMES_PER_SCENE, seed)


class DriveResult(NamedTuple):
    line: np.ndarray
    trajectory: np.ndarray
    departures: list[complex]  # The positions at which the car left the line.
    progress_meters: float  # The net distance along the line.


def simulate_drive(
    pilot: Callable[[np.ndarray], Commands] | None, complex_scene: bool, seed: int, step_count: int
) -> DriveResult:
    """Drive `step_count` steps on a track that is in no dataset, and reset the car after each departure.

    If `pilot` is None, the simulated driver controls the car.
    """
    rng = np.random.default_rng([seed, complex_scene, 2**31])
    warehouse = Warehouse(complex_scene, rng)
    car = Car(warehouse, reverse_direction=seed % 2 == 1)
    trajectory = []
    departures = []
    point_index = 0
    progress_points = 0
    pilot = pilot or SimulatedDriver(car, rng)
    half_point_count = len(car.line) // 2
    for _ in range(step_count):
        car.apply_commands(*pilot(warehouse.render_frame(car.pose)))
        trajectory.append(car.pose.position)
        previous_index = point_index
        point_index, distance = car.find_nearest_point()
        progress_points += (point_index - previous_index + half_point_count) % len(
            car.line
        ) - half_point_count
        if distance > DEPARTURE_DISTANCE_METERS:
            departures.append(car.pose.position)
            car.reset_to_line(point_index)
    return DriveResult(
        car.line, np.array(trajectory), departures, progress_points * abs(car.line[1] - car.line[0])
    )
