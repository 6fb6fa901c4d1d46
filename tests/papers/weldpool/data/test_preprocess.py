"""Preprocessing, with the AND and Otsu's threshold measured against the simulator's ground truth."""

from itertools import pairwise

import cv2
import numpy as np
import pytest

from common.data.images import normalize_brightness
from papers.weldpool.data.preprocess import (
    compute_shape_features,
    preprocess_frames,
    remove_background,
    remove_spatter,
)
from papers.weldpool.data.simulate import STATES, simulate_run
from papers.weldpool.paper import PAPER

PREPROCESS_CONFIG = PAPER.config().preprocess


@pytest.fixture(scope="module")
def runs():
    return [
        list(simulate_run(STATES[index % 3], np.random.default_rng(100 + index), 2)) for index in range(18)
    ]


@pytest.fixture(scope="module")
def pairs(runs):
    return [
        (previous, frame)
        for run in runs
        for previous, frame in pairwise(run)
        if frame.number == previous.number + 1 and not frame.is_flash
    ]


def predict_pool_mask(frame, previous=None):
    cleaned = remove_spatter(frame.image, previous and previous.image)
    return remove_background(normalize_brightness(cleaned)) > 0


def compute_iou(mask, true_mask):
    return (mask & true_mask).sum() / (mask | true_mask).sum()


def test_remove_spatter_removes_most_spatter(pairs):
    unpaired = sum(
        (predict_pool_mask(frame) & frame.spatter_mask & ~frame.pool_mask).sum() for _, frame in pairs
    )
    paired = sum(
        (predict_pool_mask(frame, previous) & frame.spatter_mask & ~frame.pool_mask).sum()
        for previous, frame in pairs
    )
    assert paired < 0.15 * unpaired


def test_otsu_mask_improves_after_spatter_removal(pairs):
    unpaired = np.mean([compute_iou(predict_pool_mask(frame), frame.pool_mask) for _, frame in pairs])
    paired = np.mean(
        [compute_iou(predict_pool_mask(frame, previous), frame.pool_mask) for previous, frame in pairs]
    )
    assert paired > max(0.9, unpaired + 0.05)


def test_otsu_mask_fails_on_flash(runs):
    flashes = [frame for run in runs for frame in run if frame.is_flash]
    assert flashes
    assert np.mean([compute_iou(predict_pool_mask(frame), frame.pool_mask) for frame in flashes]) < 0.7


def test_remove_spatter_ignores_predecessor_with_different_pool():
    for seed in range(10):
        normal_frame, burn_through_frame = (
            next(simulate_run(state, np.random.default_rng(seed))).image
            for state in ("normal", "burn-through")
        )
        assert np.array_equal(remove_spatter(normal_frame, burn_through_frame), normal_frame)


def test_preprocess_is_robust_to_depth_color_format_and_size(runs, tmp_path):
    gray = runs[0][0].image
    variants = {
        "gray.png": gray,
        "color.bmp": np.dstack([gray] * 3),
        "sixteen.tif": gray.astype(np.uint16) * 257,
        "twelve.png": np.dstack([gray.astype(np.uint16) * 16] * 3),
        "lossy.jpg": gray,
        "large.png": cv2.resize(gray, None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST),
    }
    for name, image in variants.items():
        cv2.imwrite(str(tmp_path / name), image)
    inputs, errors = preprocess_frames([tmp_path / name for name in variants], PREPROCESS_CONFIG)
    assert not errors
    assert (np.abs(inputs.astype(int) - inputs[0]).mean((2, 3)) < (0.5, 2)).all()


def test_blank_frame_error_does_not_affect_next_frame(runs, tmp_path):
    paths = [tmp_path / "1.png", tmp_path / "2.png"]
    cv2.imwrite(str(paths[0]), 0 * runs[0][0].image)
    cv2.imwrite(str(paths[1]), runs[0][0].image)
    inputs, errors = preprocess_frames(paths, PREPROCESS_CONFIG)
    assert errors == {0: "the frame is blank"}
    assert np.array_equal(inputs[1], preprocess_frames(paths[1:], PREPROCESS_CONFIG).values[0])


def test_shape_features_match_ellipse_geometry():
    pool = cv2.ellipse(np.zeros((200, 200), np.uint8), (100, 100), (80, 40), 30, 0, 360, 200, -1)
    perimeter = 387.5
    area = np.pi * 80 * 40
    assert compute_shape_features(pool) == pytest.approx([2, area / 200**2, perimeter**2 / area], rel=0.15)


def test_shape_features_survive_gap_in_canny_edge():
    frame = next(simulate_run("normal", np.random.default_rng([0, 150])))  # A droplet interrupts the edge.
    _, area, complexity = compute_shape_features(remove_background(normalize_brightness(frame.image)))
    assert area == pytest.approx(frame.pool_mask.mean(), rel=0.1)
    assert complexity < 30
