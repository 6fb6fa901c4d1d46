"""A renderer of a warehouse floor with a painted line. Positions are complex numbers, in meters."""

from typing import NamedTuple

import cv2
import numpy as np

from papers.hazmat.data.preprocess import CAMERA_SIZE

FLOOR_SIDE_METERS = 16
PIXELS_PER_METER = 80
LINE_POINT_COUNT = 1500
HORIZON_ROW = 34
FOCAL_LENGTH_PIXELS = 85
CAMERA_HEIGHT_METERS = 0.22
# The top rows of a frame show part of a 360-degree panorama of storage racks.
RACK_HEIGHT_PIXELS = 42
PANORAMA_WIDTH_PIXELS = round(2 * np.pi * FOCAL_LENGTH_PIXELS)
CONCRETE_RGB = np.array([115, 118, 116], np.float32)
PAINT_RGB = np.array([235, 200, 50], np.float32)
SUBPIXEL_BITS = 4


class Pose(NamedTuple):
    position: complex
    heading: float  # In radians, increasing as the car turns right.


class Warehouse:
    """A random scene with one track. `complex_scene` adds dim light, glare, worn paint and obstacles."""

    def __init__(self, complex_scene: bool, rng: np.random.Generator) -> None:
        self.complex_scene = complex_scene
        self.rng = rng
        self.line = _generate_track(rng)
        self.floor = self._render_floor()
        self.racks = self._render_racks()
        self.lamp_positions = (
            FLOOR_SIDE_METERS * (rng.random(60) + 1j * rng.random(60))
            if complex_scene
            else np.zeros(0, complex)
        )
        self.sensor_noise = rng.normal(
            0, 5 if complex_scene else 1.5, (4 * CAMERA_SIZE[1], CAMERA_SIZE[0], 3)
        ).astype(np.int16)

    def _generate_smooth_noise(self, grid_size: int, low: float, high: float) -> np.ndarray:
        """Return a floor-sized image that interpolates a grid of uniform values from `low` to `high`."""
        values = self.rng.uniform(low, high, (grid_size, grid_size)).astype(np.float32)
        floor_size = (FLOOR_SIDE_METERS * PIXELS_PER_METER,) * 2
        return cv2.resize(values, floor_size, interpolation=cv2.INTER_CUBIC)[..., None]

    def _render_floor(self) -> np.ndarray:
        rng = self.rng
        floor = (
            self._generate_smooth_noise(40, 0.9, 1.1)
            * self._generate_smooth_noise(400, 0.96, 1.04)
            * CONCRETE_RGB
        )
        paint = np.zeros(floor.shape[:2], np.uint8)
        cv2.polylines(
            paint, [_to_subpixel_coordinates(self.line)], True, [255], 5, cv2.LINE_AA, SUBPIXEL_BITS
        )
        wear = self._generate_smooth_noise(60, 0.4, 1.1).clip(0, 1) if self.complex_scene else 1
        floor += paint[..., None] / np.float32(255) * wear * (PAINT_RGB - floor)
        if self.complex_scene:
            floor = floor.astype(np.uint8)
            for position in rng.choice(self.line, 40) + rng.normal(0, 0.3, 40) + 1j * rng.normal(0, 0.3, 40):
                length, width = rng.uniform((0.08, 0.02), (0.35, 0.15))
                corners = length * np.array([1, 1, -1, -1]) + 1j * width * np.array([1, -1, -1, 1])
                polygon = _to_subpixel_coordinates(position + corners * np.exp(1j * rng.uniform(0, np.pi)))
                color = rng.uniform(30, 230) * rng.uniform((0.8, 0.7, 0.4), 1.1)
                cv2.fillPoly(floor, [polygon], color.tolist(), cv2.LINE_AA, SUBPIXEL_BITS)
            floor = floor * self._generate_smooth_noise(10, 0.2, 0.8)
        return floor.clip(0, 255).astype(np.uint8)

    def _render_racks(self) -> np.ndarray:
        """Render the panorama of racks, extended by one frame width so that it wraps around."""
        box_colors = self.rng.uniform(30, 200, (4, 45, 1)) * self.rng.uniform(0.7, 1.1, (4, 45, 3))
        racks = cv2.resize(
            box_colors * (0.4 if self.complex_scene else 1),
            (PANORAMA_WIDTH_PIXELS, RACK_HEIGHT_PIXELS),
            interpolation=cv2.INTER_NEAREST,
        )
        return np.hstack([racks, racks[:, : CAMERA_SIZE[0]]]).astype(np.uint8)

    def render_frame(self, pose: Pose) -> np.ndarray:
        """Render the RGB frame at `pose`, with camera shake and sensor noise."""
        width, height = CAMERA_SIZE
        rng = self.rng
        direction = np.exp(1j * pose.heading)
        horizon = HORIZON_ROW + rng.normal(0, 0.5)
        # A pixel shows the floor at (ahead, right) = height * (focal length, across) / rows below horizon.
        image_to_car = np.array(
            [
                [0, 0, FOCAL_LENGTH_PIXELS],
                [1, 0, -width / 2],
                np.array([0, 1, -horizon]) / CAMERA_HEIGHT_METERS,
            ]
        )
        car_to_floor = np.array(
            [
                [direction.real, -direction.imag, pose.position.real],
                [direction.imag, direction.real, pose.position.imag],
                [0, 0, 1 / PIXELS_PER_METER],
            ]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        frame = cv2.warpPerspective(
            self.floor, car_to_floor @ image_to_car, CAMERA_SIZE, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        panorama_offset = int(pose.heading / (2 * np.pi) % 1 * PANORAMA_WIDTH_PIXELS)
        frame[:RACK_HEIGHT_PIXELS] = self.racks[:, panorama_offset : panorama_offset + width]
        if self.complex_scene:
            frame = cv2.add(frame, self._render_glare((self.lamp_positions - pose.position) / direction))
        noise_offset = rng.integers(len(self.sensor_noise) - height)
        return cv2.add(
            cv2.blur(frame, (3, 1)), self.sensor_noise[noise_offset : noise_offset + height], dtype=cv2.CV_8U
        )

    def _render_glare(self, lamps: np.ndarray) -> np.ndarray:
        """Render the floor's reflections of `lamps`, which are positions relative to the car."""
        glare = np.zeros((CAMERA_SIZE[1], CAMERA_SIZE[0], 3), np.uint8)
        for lamp in lamps[(lamps.real > 0.8) & (lamps.real < 6)]:
            scale = FOCAL_LENGTH_PIXELS / lamp.real
            center = round(CAMERA_SIZE[0] / 2 + scale * lamp.imag), round(HORIZON_ROW + 0.9 * scale)
            cv2.ellipse(glare, center, (round(scale / 8), round(scale / 3)), 0, 0, 360, (210, 210, 200), -1)
        return cv2.blur(glare, (9, 9))


def _generate_track(rng: np.random.Generator) -> np.ndarray:
    """Return evenly spaced points of a closed curve that bends both ways, within the car's turning radius."""
    angle = np.linspace(0, 2 * np.pi, 4 * LINE_POINT_COUNT)
    harmonics = np.arange(2, 8)[:, None]
    while True:
        waves = (
            rng.uniform(0, 1.6, harmonics.shape)
            / harmonics**0.9
            * np.cos(harmonics * angle + rng.uniform(0, 7, harmonics.shape))
        )
        points = (4.5 + waves.sum(0)) * np.exp(1j * angle)
        arc_lengths = np.append(0, np.abs(np.diff(points)).cumsum())
        line = np.interp(
            np.linspace(0, arc_lengths[-1], LINE_POINT_COUNT, endpoint=False), arc_lengths, points
        )
        segments = np.diff(line)
        turn_radii = np.abs(segments[1:]) / np.abs(np.angle(segments[1:] / segments[:-1]))
        if 0.8 < turn_radii.min() < 1.1:
            return line + FLOOR_SIDE_METERS * (1 + 1j) / 2


def _to_subpixel_coordinates(positions: np.ndarray) -> np.ndarray:
    pixels = np.column_stack([positions.real, positions.imag]) * PIXELS_PER_METER
    return (pixels * 2**SUBPIXEL_BITS).astype(np.int32)
