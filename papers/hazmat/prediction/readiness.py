"""The checks that grade whether a trained model is ready for a trial on the car."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from common.inference.model import UNFAMILIAR, Model, Predictions
from common.reporting.html import Highlights, Section, Table, Text, Verdict
from common.reporting.presenter import RunReview
from common.utils.text import format_count
from papers.hazmat.data.preprocess import is_blind
from papers.hazmat.prediction.driver_noise import estimate_noise_floor

if TYPE_CHECKING:
    from common.data.dataset import Dataset

GRADE_FIT = "fit to try"
GRADE_WITH_CARE = "try with care"
GRADE_UNFIT = "not fit to try"
GRADES = GRADE_FIT, GRADE_WITH_CARE, GRADE_UNFIT
# Donkey Car's default frame rate.
RECORDING_FPS = 20
# A turn is a run of consecutive frames with a large angle to one side.
MIN_TURN_ANGLE = 0.2
MIN_TURN_FRAMES = 3
MIN_TURNS_PER_SIDE = 10
MIN_TURN_FRACTION_PER_SIDE = 0.1
MAX_STEADY_THROTTLE_STD = 0.02
MIN_MEAN_THROTTLE = 0.02
# Each pair has the threshold for `GRADE_WITH_CARE`, then the one for `GRADE_UNFIT`.
ERROR_REDUCTION_THRESHOLDS = (0.3, 0.1)
FRAME_COUNT_THRESHOLDS = (120 * RECORDING_FPS, 30 * RECORDING_FPS)
BLIND_FRACTION_THRESHOLDS = (0.01, 0.2)
UNFAMILIAR_FRACTION_THRESHOLDS = (0.1, 0.5)


class Finding(NamedTuple):
    """The result of one check, as stored under `findings` in metrics.json."""

    check: str
    grade: str
    text: str


def assess_readiness(predictions: Predictions, model: Model, data: "Dataset") -> RunReview:
    """Run all checks, and return the worst grade with its reasons and the driver's noise floor.

    `data` is the whole drive, and `predictions` are those for its test split.
    """
    frames = data.preprocess(model.preprocess_config).values
    targets = np.array(predictions.samples.targets)
    model_mse = float(np.square(predictions.outputs - targets)[:, 0].mean())
    constant_mse = float(targets[:, 0].var())
    blind_indices = [i for i in range(len(frames)) if is_blind(frames[i].transpose(1, 2, 0))]
    findings = [
        check_steering(model_mse, constant_mse),
        check_throttle(predictions.outputs[:, 1], targets[:, 1]),
        check_drive_length(len(frames) - len(blind_indices)),
        check_turn_balance(data.targets[:, 0]),
        check_blind_frames([data.samples.ids[i] for i in blind_indices], len(frames)),
        check_unfamiliar_frames(predictions.statuses),
    ]
    if data.is_simulated:
        findings.append(
            Finding("data", GRADE_WITH_CARE, "it learnt from simulated frames, which no real camera gives")
        )
    grade = max((finding.grade for finding in findings), key=GRADES.index)
    reasons = [finding.text for finding in findings if finding.grade == grade]
    reason = reasons[0] if grade == GRADE_FIT else "; ".join(reasons)
    noise_floor = estimate_noise_floor((frames[i] for i in range(len(frames))), data.targets[:, 0])
    noise_text = _describe_noise_floor(noise_floor, model_mse)
    table = Table(
        ("Check", "Verdict", "Found"),
        findings,
        "Only a drive shows whether the car keeps to the track. Keep a way to stop it manually.",
    )
    return RunReview(
        f"{noise_text}\n{grade.capitalize()}: {reason}.",
        {
            "verdict": grade,
            "findings": [finding._asdict() for finding in findings],
            "angle_noise_floor": noise_floor,
        },
        [
            Section("Verdict", [Verdict(grade, reason), table]),
            _build_noise_section(noise_floor, model_mse, constant_mse),
        ],
    )


def _assign_grade(value: float, thresholds: tuple[float, float]) -> str:
    """Return the grade of `value`, one level worse for each violated threshold. NaN violates both."""
    care_threshold, unfit_threshold = thresholds
    passes = [
        value <= threshold if unfit_threshold > care_threshold else value >= threshold
        for threshold in thresholds
    ]
    return GRADES[sum(not is_passed for is_passed in passes)]


def check_steering(model_mse: float, constant_mse: float) -> Finding:
    """Grade the reduction of the angle's MSE relative to a constant prediction."""
    if constant_mse < 1e-9:
        return Finding(
            "steering", GRADE_UNFIT, "the driver never steers in the test frames, so they test nothing"
        )
    error_reduction = 1 - model_mse / constant_mse
    grade = _assign_grade(error_reduction, ERROR_REDUCTION_THRESHOLDS)
    if grade == GRADE_UNFIT:
        qualifier = "hardly" if error_reduction > 0 else "no"
        return Finding(
            "steering",
            grade,
            f"it steers {qualifier} better than a constant; record more, and steadier, laps",
        )
    prefix = "" if grade == GRADE_FIT else "only "
    return Finding(
        "steering", grade, f"its error of steering is {prefix}{error_reduction:.0%} below a constant's"
    )


def check_throttle(predicted: np.ndarray, recorded: np.ndarray) -> Finding:
    """Grade the `predicted` throttle against the `recorded` one."""
    if np.abs(predicted).mean() < MIN_MEAN_THROTTLE:
        return Finding(
            "throttle", GRADE_UNFIT, "it gives next to no throttle; leave out standing with --throttle 0.1.."
        )
    if (
        recorded.std() < MAX_STEADY_THROTTLE_STD
        and np.abs(predicted - recorded).mean() < 2 * MAX_STEADY_THROTTLE_STD
    ):
        return Finding(
            "throttle", GRADE_FIT, f"it holds the driver's steady throttle of {recorded.mean():.2f}"
        )
    error_reduction = 1 - np.square(predicted - recorded).mean() / (recorded.var() + 1e-12)
    _, min_error_reduction = ERROR_REDUCTION_THRESHOLDS
    if error_reduction < min_error_reduction:
        text = "its throttle is little or no better than a constant; work it by hand, in mode local_angle"
        return Finding("throttle", GRADE_WITH_CARE, text)
    return Finding(
        "throttle", GRADE_FIT, f"its error of throttle is {error_reduction:.0%} below a constant's"
    )


def check_drive_length(frame_count: int) -> Finding:
    grade = _assign_grade(frame_count, FRAME_COUNT_THRESHOLDS)
    text = (
        f"{format_count(frame_count, 'frame')}, or {frame_count / RECORDING_FPS:,.0f} s at {RECORDING_FPS} Hz"
    )
    if grade != GRADE_FIT:
        min_minutes = FRAME_COUNT_THRESHOLDS[0] / RECORDING_FPS / 60
        text = f"too little driving: {text}; record {min_minutes:.0f} minutes or more"
    return Finding("driving", grade, text)


def check_turn_balance(angles: np.ndarray) -> Finding:
    """Grade whether `angles` has enough turns to each side."""
    turn_counts = {
        "left": _count_turns(angles < -MIN_TURN_ANGLE),
        "right": _count_turns(angles > MIN_TURN_ANGLE),
    }
    text = (
        f"{format_count(turn_counts['left'], 'turn')} to the left and {turn_counts['right']:,} to the right"
    )
    min_turn_count = max(MIN_TURNS_PER_SIDE, MIN_TURN_FRACTION_PER_SIDE * sum(turn_counts.values()))
    rare_sides = [side for side, count in turn_counts.items() if count < min_turn_count]
    if not rare_sides:
        return Finding("turns", GRADE_FIT, text)
    advice = "drive the track the other way too" if len(rare_sides) == 1 else "record more bends"
    return Finding("turns", GRADE_WITH_CARE, f"few turns to the {' or '.join(rare_sides)} ({text}); {advice}")


def _count_turns(is_turning: np.ndarray) -> int:
    """Count the runs of at least `MIN_TURN_FRAMES` true values in `is_turning`."""
    starts, ends = np.flatnonzero(np.diff(is_turning, prepend=False, append=False)).reshape(-1, 2).T
    return int((ends - starts >= MIN_TURN_FRAMES).sum())


def check_blind_frames(blind_ids: list[str], frame_count: int) -> Finding:
    grade = _assign_grade(len(blind_ids) / frame_count, BLIND_FRACTION_THRESHOLDS)
    text = f"black or covered frames: {len(blind_ids):,} of {frame_count:,}"
    if grade != GRADE_FIT:
        text += (
            f", from {blind_ids[0]} to {blind_ids[-1]}; check the camera, or leave them out with --records"
        )
    return Finding("camera", grade, text)


def check_unfamiliar_frames(statuses: list[str]) -> Finding:
    unfamiliar_fraction = statuses.count(UNFAMILIAR) / len(statuses)
    grade = _assign_grade(unfamiliar_fraction, UNFAMILIAR_FRACTION_THRESHOLDS)
    text = f"{unfamiliar_fraction:.0%} of the test frames are unfamiliar to it"
    return Finding(
        "stops", grade, text if grade == GRADE_FIT else f"{text}, and the pilot stops on such frames"
    )


def _describe_noise_floor(noise_floor: float | None, model_mse: float) -> str:
    if noise_floor is None:
        return "The driver's noise is unknown: too few frames have a match in another pass over the track."
    return (
        f"The driver's own noise is an angle MSE of about {noise_floor:.2g}, which no model can remove; "
        f"this model's is {model_mse:.2g}."
    )


def _build_noise_section(noise_floor: float | None, model_mse: float, constant_mse: float) -> Section:
    section = Section("The driver's noise", [Text(_describe_noise_floor(noise_floor, model_mse))])
    if noise_floor is not None:
        highlights = {"angle MSE of a constant": f"{constant_mse:.3f}", "of the model": f"{model_mse:.3f}"}
        explanation = (
            "The floor is how much the driver's angle differs between passes that look the same, over the "
            "whole drive. It is rough, and the test frames may be less or more noisy than the rest. "
            "Near the floor, more training gains little."
        )
        section.blocks += [Highlights(highlights | {"noise floor": f"{noise_floor:.2g}"}), Text(explanation)]
    return section
