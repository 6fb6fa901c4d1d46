import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from papers.hazmat.prediction import readiness
from papers.hazmat.prediction.driver_noise import estimate_noise_floor
from papers.hazmat.prediction.readiness import GRADE_FIT, GRADE_UNFIT, GRADE_WITH_CARE

SINE_ANGLES = np.sin(np.arange(2000) / 10)
VARYING_THROTTLE = 0.3 + 0.1 * SINE_ANGLES
CONSTANT_THROTTLE = np.full(2000, 0.3)


@pytest.mark.parametrize(
    ("finding", "grade", "expected_text"),
    [
        (readiness.check_steering(0.08, 0.2), GRADE_FIT, "60% below"),
        (readiness.check_steering(0.16, 0.2), GRADE_WITH_CARE, "only 20% below"),
        (readiness.check_steering(0.3, 0.2), GRADE_UNFIT, "no better than a constant"),
        (readiness.check_steering(np.nan, 0.2), GRADE_UNFIT, "no better than a constant"),
        (readiness.check_steering(0, 0), GRADE_UNFIT, "never steers"),
        (readiness.check_throttle(VARYING_THROTTLE + 0.01, VARYING_THROTTLE), GRADE_FIT, "98% below"),
        (
            readiness.check_throttle(CONSTANT_THROTTLE + 0.01, CONSTANT_THROTTLE),
            GRADE_FIT,
            "steady throttle of 0.30",
        ),
        (
            readiness.check_throttle(CONSTANT_THROTTLE, VARYING_THROTTLE),
            GRADE_WITH_CARE,
            "no better than a constant",
        ),
        (
            readiness.check_throttle(0 * CONSTANT_THROTTLE, 0 * CONSTANT_THROTTLE),
            GRADE_UNFIT,
            "next to no throttle",
        ),
        (readiness.check_drive_length(2400), GRADE_FIT, "120 s"),
        (readiness.check_drive_length(599), GRADE_UNFIT, "too little driving"),
        (readiness.check_turn_balance(SINE_ANGLES), GRADE_FIT, "32 turns to the left and 32"),
        (readiness.check_turn_balance(SINE_ANGLES.clip(min=0)), GRADE_WITH_CARE, "few turns to the left ("),
        (readiness.check_turn_balance(np.tile([-1, 1], 500)), GRADE_WITH_CARE, "left or right"),
        (readiness.check_blind_frames([], 100), GRADE_FIT, "0 of 100"),
        (readiness.check_blind_frames(["7", "8", "9"], 100), GRADE_WITH_CARE, "from 7 to 9"),
        (readiness.check_unfamiliar_frames(["ok", "unfamiliar", "unfamiliar"]), GRADE_UNFIT, "67%"),
    ],
)
def test_check_returns_expected_grade_and_text(finding, grade, expected_text):
    assert finding.grade == grade
    assert expected_text in finding.text


def simulate_laps(positions, noise_std, rng):
    """Return frames that vary with `positions` on a circular track, and angles with Gaussian noise."""
    waves = rng.integers(1, 12, (3, 12, 16)) * positions[:, None, None, None] + rng.uniform(0, 7, (3, 12, 16))
    frames = (128 + 100 * np.sin(waves)).astype(np.uint8)
    angles = np.sin(3 * positions) + rng.normal(0, noise_std, len(positions))
    return frames, angles


@settings(max_examples=8)
@given(st.floats(0.05, 0.4), st.integers(0, 99))
def test_noise_floor_matches_noise_variance(noise_std, seed):
    rng = np.random.default_rng(seed)
    frames, angles = simulate_laps(rng.uniform(0.01, 0.03, 2000).cumsum(), noise_std, rng)
    assert estimate_noise_floor(frames, angles) == pytest.approx(noise_std**2, rel=0.25)


def test_noise_floor_is_none_without_second_pass():
    rng = np.random.default_rng(0)
    frames, angles = simulate_laps(np.linspace(0, 5.5, 400), 0.2, rng)
    assert estimate_noise_floor(frames, angles) is None
    assert estimate_noise_floor([*frames, *frames], np.tile(angles, 2)) is None
    assert estimate_noise_floor(frames[0] + rng.integers(0, 3, frames.shape, np.uint8), 0 * angles) is None
