import numpy as np
import pytest

from benchmarks.alarms.fleet_alarms import apply_flow_chart, compute_false_alarm_rate, compute_scores
from papers.dga import drill
from papers.dga.data.simulate_fleet import CONDITIONS, simulate_fleet
from papers.dga.prediction import batch
from papers.dga.standards.ieee_limits import get_percentile_90
from tests.papers.dga.prediction.histories import make_history


def test_simulated_fleet_matches_ieee_percentiles_and_fault_onsets():
    fleet = simulate_fleet(np.random.default_rng(0), CONDITIONS["design"], 2000, 365, 6)
    exceeds_limit = fleet.normal[:, 0] >= get_percentile_90(fleet.o2_n2, np.full(2000, np.nan))
    assert np.delete(exceeds_limit.mean(0), 4) == pytest.approx(
        0.1, abs=0.03
    )  # Most transformers have no C2H2.
    is_after_onset = fleet.days > fleet.onset_days[:, None]
    assert (fleet.faulty == fleet.normal)[~is_after_onset].all()
    assert (fleet.faulty.sum(2) > fleet.normal.sum(2))[:, -1].all()
    assert (fleet.resumed == fleet.dormant)[~is_after_onset].all()
    assert (fleet.resumed.sum(2) > fleet.dormant.sum(2))[:, -1].all()


@pytest.mark.parametrize(
    ("gas", "values", "expected_alarm"),
    [("C2H2", [0, 0, 0.1], True), ("C2H2", [0.3] * 3, False), ("H2", [0, 6, 12], False), ("H2", [91], True)],
)
def test_flow_chart_ignores_measurement_error(gas, values, expected_alarm):
    assert apply_flow_chart(batch.OilTestBatch(make_history(gas, values)))[-1] == expected_alarm


def test_persistent_or_intermittent_alarm_counts_once():
    days = np.arange(3 * 365 + 1)[None]
    is_alarm = np.isin(days, [100, 400, 401, 410, 800])
    assert compute_false_alarm_rate(is_alarm, days) == pytest.approx(1, abs=0.01)


def test_quarterly_actions_cut_false_alarms_tenfold_without_delay():
    flow_chart_score, _, action_score = compute_scores("quarterly", CONDITIONS["design"], 400, 0)
    assert 0 < action_score.false_alarm_rate < flow_chart_score.false_alarm_rate / 10
    assert np.less_equal(action_score.true_alarm_delays, flow_chart_score.true_alarm_delays).all()
    assert action_score.resumed_alarm_fraction > 0.8
    assert action_score.dormant_alarm_fraction < 0.5


def test_command_prints_row_for_each_sampling_and_alarm(capsys):
    assert drill.main(["--units", "2"]) == 0
    assert capsys.readouterr().out.count("\n| ") == 3 + 2 * 9
