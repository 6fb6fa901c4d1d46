"""A simulator of short-circuit CO2 welding, seen by a camera on the torch, with ground-truth pool masks.

Images are rendered procedurally, without a physical model. The pool is a teardrop behind the wire, whose
shape varies between short circuits. Off the seam, one flank runs into the groove. In a burn-through the pool
widens and a hole opens. Runs differ in camera, exposure, smoke and severity. Normal pools have dark slag too.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

NORMAL = "normal"
OFF_SEAM = "off-seam"
BURN_THROUGH = "burn-through"
STATES = NORMAL, OFF_SEAM, BURN_THROUGH
HEIGHT = 128
WIDTH = 160
# The frames of a run are highly correlated, so confidence intervals narrow with the run count.
RUNS_PER_STATE = 75
SHORT_CIRCUITS_PER_STATE = 75
FRAMES_PER_SHORT_CIRCUIT = 4
# A cycle includes the frames in which the arc burns, which the camera's trigger skips.
FRAMES_PER_CYCLE = 15
# The probability that the arc has reignited by the last frame of a short circuit.
FLASH_PROBABILITY = 0.12


class SimulatedFrame(NamedTuple):
    """A rendered frame with its ground truth."""

    number: int
    image: np.ndarray
    pool_mask: np.ndarray  # True where molten metal is visible.
    spatter_mask: np.ndarray
    is_flash: bool


class WeldSimulator:
    """A simulator of one run, whose camera and process parameters are sampled once from `rng`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        rows, columns = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
        x = columns - WIDTH * rng.uniform(0.5, 0.62)
        y = rows - HEIGHT * rng.uniform(0.43, 0.57)
        angle = rng.normal(0, 0.12)
        scale = rng.uniform(21, 30)
        self.half_width = scale  # in pixels
        # Coordinates in half-widths of a normal pool: `along` the direction of travel, and `across` it.
        self.along = ((x * np.cos(angle) + y * np.sin(angle)) / scale).astype(np.float32)
        self.across = ((y * np.cos(angle) - x * np.sin(angle)) / scale).astype(np.float32)
        self.tail_length = rng.uniform(1.6, 2.6)
        self.side = rng.choice([-1, 1])
        self.severity = rng.uniform(0.45, 1)
        self.exposure = rng.uniform(0.6, 1.1)
        self.gamma = rng.uniform(0.8, 1.3)
        self.blur = rng.uniform(0.5, 1.4)
        self.noise = rng.uniform(0.005, 0.03)
        self.smoke = rng.uniform(0.05, 0.4)
        self.mean_droplet_count = rng.uniform(2, 12)
        self.plate = rng.uniform(0.08, 0.2) * (1 + 0.2 * self._sample_smooth_noise(24))

    def simulate_short_circuit(self, state: str, first_number: int) -> Iterator[SimulatedFrame]:
        """Yield the frames of one short circuit in `state`, numbered from `first_number`."""
        rng = self.rng
        severity = self.severity * rng.uniform(0.7, 1.15)
        amplitudes = rng.normal(0, 0.035, 4)
        phases = rng.uniform(0, 2 * np.pi, 4)
        size_factor = rng.normal(1, 0.05)
        surface = self._sample_smooth_noise(9)
        smoke = self._sample_smooth_noise(5)
        slag = rng.uniform((-1.3, -0.6, 0.08), (0.1, 0.6, 0.2), (rng.poisson(1), 3))
        # Each row is a droplet: x, y, x velocity, y velocity, radius.
        droplets = rng.uniform(
            (0, 0, -14, -14, 0.8), (WIDTH, HEIGHT, 14, 14, 3), (rng.poisson(self.mean_droplet_count), 5)
        )
        for step in range(FRAMES_PER_SHORT_CIRCUIT):
            scene, pool_mask = self._render_scene(
                state, severity, amplitudes, phases + 0.2 * step, size_factor, surface, slag
            )
            smoke_opacity = self.smoke * np.roll(smoke, 2 * step, axis=1).clip(0, 2) / 2
            scene = scene * (1 - smoke_opacity) + 0.45 * smoke_opacity
            spatter = self._render_spatter(droplets, step)
            is_flash = step == FRAMES_PER_SHORT_CIRCUIT - 1 and rng.random() < FLASH_PROBABILITY
            if is_flash:
                scene += rng.uniform(0.8, 2) / (1 + (self.along - 0.5) ** 2 + self.across**2)
            yield SimulatedFrame(
                first_number + step,
                self._apply_camera_model(scene + 1.2 * spatter),
                pool_mask,
                spatter > 0.5,
                is_flash,
            )

    def render_idle_frame(self) -> np.ndarray:
        """Render the plate under smoke, before the arc is struck."""
        smoke_opacity = self.smoke * self._sample_smooth_noise(5).clip(0, 2) / 2
        plate = self.plate * (1 - 0.7 * (np.abs(self.across) < 0.1))
        return self._apply_camera_model(plate * (1 - smoke_opacity) + 2 * self.plate.mean() * smoke_opacity)

    def _render_scene(
        self,
        state: str,
        severity: float,
        amplitudes: np.ndarray,
        phases: np.ndarray,
        size_factor: float,
        surface: np.ndarray,
        slag: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the radiance of the metal, and the pool's mask."""
        along = self.along / size_factor
        across = self.across / size_factor
        off_seam_severity = severity * (state == OFF_SEAM)
        burn_severity = severity * (state == BURN_THROUGH)
        groove = 0.9 * off_seam_severity * self.side
        # Off the seam, the front bends into the groove and the opposite flank narrows.
        bent = across - groove * 0.55 * np.exp(-((along - 0.6) ** 2))
        half_width = (1 + 0.25 * burn_severity) * (1 + 0.13 * along.clip(max=0)).clip(min=0.3)
        half_width = half_width * (1 - 0.35 * off_seam_severity * (bent * self.side < 0))
        forward = np.where(along > 0, along, along / (self.tail_length * (1 - 0.15 * burn_severity)))
        radius = np.hypot(forward, bent / half_width)
        angle = np.arctan2(bent, forward)
        ripples = sum(
            amplitude * np.cos(harmonic * angle + phase)
            for harmonic, (amplitude, phase) in enumerate(zip(amplitudes, phases, strict=True), 2)
        )
        radius = radius / (1 + (1 + off_seam_severity + burn_severity) * ripples)

        hole = np.hypot((along + 0.15) / 1.3, across) / (1 + 0.12 * surface) < 0.55 * burn_severity
        wire = (np.abs(self.across) < 0.11) & (self.along > 0.45)
        pool_mask = (radius < 1) & ~hole & ~wire
        radiance = (0.9 - 0.22 * radius**2 + 0.09 * along.clip(max=0)) * (1 + 0.07 * surface)
        for slag_along, slag_across, size in slag:
            radiance *= 1 - 0.55 * (np.hypot(along - slag_along, across - slag_across) < size)

        seam = (np.abs(self.across - groove) < 0.1) & (along > 0)
        bead = (
            0.14
            * (np.abs(across) < 0.8)
            * (along < 0)
            * np.exp(0.25 * along)
            * (1 + 0.3 * np.cos(9 * radius))
        )
        plate = (self.plate + bead + 0.15 * np.exp(-3 * (radius - 1).clip(min=0))) * (1 - 0.7 * seam)
        return np.where(pool_mask, radiance, np.where(hole | wire, 0.08, plate)).astype(np.float32), pool_mask

    def _render_spatter(self, droplets: np.ndarray, step: int) -> np.ndarray:
        """Render the motion streaks of `droplets` in frame `step` of a short circuit, from 0 to 1."""
        streaks = np.zeros((HEIGHT, WIDTH), np.uint8)
        for droplet in droplets:
            position = droplet[:2]
            velocity = droplet[2:4]
            radius = droplet[4]
            start = position + velocity * (step - 1.5)
            ends = (tuple(point.round().astype(int).tolist()) for point in (start, start + 0.3 * velocity))
            cv2.line(streaks, next(ends), next(ends), 255, round(2 * radius), cv2.LINE_AA)
        return streaks / np.float32(255)

    def _apply_camera_model(self, radiance: np.ndarray) -> np.ndarray:
        """Apply blur, exposure, gamma and sensor noise to `radiance`, and quantize it to 8 bits."""
        blurred = cv2.GaussianBlur(radiance, (0, 0), self.blur).clip(min=0)
        gray = (self.exposure * blurred) ** self.gamma + self.rng.normal(0, self.noise, radiance.shape)
        return (255 * gray).round().clip(0, 255).astype(np.uint8)

    def _sample_smooth_noise(self, grid_size: int) -> np.ndarray:
        """Return noise with a standard deviation of about 1, upsampled from a `grid_size` grid."""
        coarse = self.rng.standard_normal((grid_size, grid_size), np.float32)
        return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def simulate_run(
    state: str, rng: np.random.Generator, short_circuit_count: int = 1
) -> Iterator[SimulatedFrame]:
    weld = WeldSimulator(rng)
    for cycle in range(short_circuit_count):
        yield from weld.simulate_short_circuit(state, cycle * FRAMES_PER_CYCLE)


def write_dataset(directory: Path, seed: int, runs_per_state: int = RUNS_PER_STATE) -> None:
    """Write 300 frames of each state, as in the paper, to `directory/<state>/<run>`."""
    run_count = runs_per_state * len(STATES)
    short_circuit_count = SHORT_CIRCUITS_PER_STATE // runs_per_state
    for run in range(run_count):
        state = STATES[run % len(STATES)]
        run_directory = directory / state / f"run{run:0{len(str(run_count))}}"
        run_directory.mkdir(parents=True)
        for frame in simulate_run(state, np.random.default_rng([seed, run]), short_circuit_count):
            _, png_buffer = cv2.imencode(".png", frame.image)
            (run_directory / f"frame{frame.number:04}.png").write_bytes(png_buffer.tobytes())


def write_format_1_dataset(directory: Path, seed: int) -> None:
    """Write the dataset with fewer, longer runs that run directories of format 1 were trained on."""
    write_dataset(directory, seed, runs_per_state=15)
