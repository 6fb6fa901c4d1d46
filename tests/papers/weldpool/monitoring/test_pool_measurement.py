import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from papers.weldpool.data import ellipses
from papers.weldpool.data.frames import load_frame
from papers.weldpool.data.simulate import BURN_THROUGH
from papers.weldpool.monitoring.pool_measurement import PoolMeasurer
from tests.papers.weldpool.conftest import render_dark_pool_frames, simulate_frames


def measure_pools(frames):
    measurer = PoolMeasurer()
    return [measurer(frame) for frame in frames]


@given(st.floats(15, 80), st.floats(15, 80), st.floats(-20, 20))
def test_ellipse_fit_recovers_sampled_ellipse(radius_x, radius_y, skew):
    ellipse = np.array([[[radius_x, 0, 100], [skew, radius_y, 60]]], np.float32)
    points = ellipses.sample_points(ellipse, np.ones(1))[:, :, 0]
    fitted = ellipses.fit_ellipses(points, np.ones((1, ellipses.RAY_COUNT)), np.array([[103, 58]]))
    assert fitted == pytest.approx(ellipse, abs=0.05)
    assert ellipses.fit_moment_ellipse(points[0]) == pytest.approx(ellipse[0], abs=0.2)


@pytest.mark.parametrize(("angle", "arc_intensity"), [(0, 1), (0.5, 1), (3, 0)])
def test_dark_pool_is_measured_with_and_without_arc(angle, arc_intensity):
    pool = measure_pools(render_dark_pool_frames(10, angle=angle, arc_intensity=arc_intensity))[-1]
    assert (pool.width, pool.length, pool.area) == pytest.approx((56, 110, np.pi * 28 * 55), rel=0.05)


def test_dark_pool_with_occluded_front_has_no_length():
    frames = render_dark_pool_frames(10, is_front_occluded=True)
    pool = measure_pools(frames)[-1]
    assert (pool.width, pool.length, pool.area) == (pytest.approx(56, rel=0.05), None, None)


def test_cropped_or_absent_dark_pool_has_no_size():
    assert not any(measure_pools(frame[:, :130] for frame in render_dark_pool_frames(14)))
    measurements = measure_pools([*render_dark_pool_frames(10), *render_dark_pool_frames(6, has_pool=False)])
    assert measurements[9]
    assert not any(measurements[10:])


def test_hole_in_bright_pool_is_not_measured():
    (frame,) = simulate_frames((BURN_THROUGH, 1))
    cropped_frame = cv2.resize(frame[34:-34, 40:-30], frame.shape[::-1])
    measurements = measure_pools([frame, *[cropped_frame] * 14])
    assert measurements[0]
    assert not any(measurements[1:])


def test_shadows_in_tig304_are_not_measured(real_dataset):
    for path in sorted(real_dataset("weldpool/tig304").rglob("*.png"))[::9]:
        assert not any(measure_pools([load_frame(path)] * 9))
