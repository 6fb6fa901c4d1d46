import cv2
import numpy as np
import pytest

from papers.weldpool.data.simulate import WeldSimulator
from papers.weldpool.paper import PAPER
from tests.conftest import run_command

FPS = 50


@pytest.fixture(scope="session")
def run(tmp_path_factory, slow_setup):
    """A run of CNN-M that separates a clear burn-through from a normal pool."""
    run_directory = tmp_path_factory.mktemp("weldpool") / "run"
    options = "--data=simulated", "--recipe=light", "--trainer.check_every=150"
    assert run_command(PAPER, "train", "--out", run_directory, *options) == 0
    return run_directory


def create_clean_weld(seed=3):
    weld = WeldSimulator(np.random.default_rng(seed))
    weld.severity = 1
    weld.mean_droplet_count = 2
    weld.smoke = 0.1
    return weld


def simulate_frames(*segments, seed=3):
    """Return frames of one weld, without flashes, for each (state, frame count) in `segments`."""
    weld = create_clean_weld(seed)
    frames = []
    for state, frame_count in segments:
        segment_frames = []
        while len(segment_frames) < frame_count:
            segment_frames += [
                frame.image for frame in weld.simulate_short_circuit(state, 0) if not frame.is_flash
            ]
        frames += segment_frames[:frame_count]
    return frames


def write_video(path, frames, codec="FFV1", zoom=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    size = frames[0].shape[1] * zoom, frames[0].shape[0] * zoom
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), FPS, size)
    for frame in frames:
        writer.write(
            cv2.cvtColor(cv2.resize(frame, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_GRAY2BGR)
        )
    writer.release()
    return path


def render_dark_pool_frames(frame_count, angle=0, arc_intensity=1, has_pool=True, is_front_occluded=False):
    """Render a lamp-lit dark pool of 56 by 110 pixels, with drifting slag, a rippled bead and an arc."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-65:65, -104:104]
    along = x * np.cos(angle) + y * np.sin(angle)
    across = y * np.cos(angle) - x * np.sin(angle)
    radius = np.hypot(along / 55, across / 28)
    bead = (abs(across) < 32) & (along < 0)
    metal = 70 + bead * (40 + 12 * np.cos(25 * radius))
    scene = np.where(has_pool & (radius < 1), 30, metal)
    scene = np.where(is_front_occluded & (along > 40) & (abs(across) < 9), 30, scene)
    glow = 150 * arc_intensity * np.exp(-((along - 20) ** 2 + across**2) / 500)
    slag_layers = (60 * (np.hypot(along + 35 - 3 * index, across - 8) < 3) for index in range(frame_count))
    return [
        cv2.convertScaleAbs(cv2.blur(scene + glow + slag, (2, 2)) + rng.normal(0, 1.5, x.shape))
        for slag in slag_layers
    ]
