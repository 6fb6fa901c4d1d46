import csv
import json

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UserError
from papers.oilwell import pump
from papers.oilwell.data.well_files import read_wells
from papers.oilwell.data.wells import normalize_well_name, parse_well
from papers.oilwell.physics.wave_equation import compute_rod_loads, solve_wave_equation
from papers.oilwell.physics.well import Rod, Well

METRIC_WELL = {
    "strokes_per_min": 6,
    "damping_per_s": 0.4,
    "rods_top_down": [{"diameter_mm": 22.225, "length_m": 609.6}, {"diameter_mm": 19.05, "length_m": 914.4}],
}
FIELD_RODS = [{"diameter_in": 0.875, "length_ft": 2000}, {"diameter_in": 0.75, "length_ft": 3000}]


def compute_relative_errors(strokes, wells):
    """Return the relative errors of the solved pump position and load, for each of `strokes`."""
    surface_cards = zip(strokes.surface_position, strokes.surface_load, wells, strict=True)
    solutions = (
        solve_wave_equation(position[None], load[None], [well]) for position, load, well in surface_cards
    )
    position, load = (np.concatenate(rows) for rows in zip(*solutions, strict=True))
    return (
        (position - strokes.pump_position).std(1) / np.ptp(strokes.surface_position, axis=1),
        np.sqrt(np.square(load - strokes.pump_load).mean(1)) / np.ptp(strokes.surface_load, axis=1),
    )


def test_solver_recovers_simulated_pump_cards(simulation):
    position_errors, load_errors = compute_relative_errors(simulation.strokes, simulation.wells)
    assert position_errors.max() < 0.005
    assert load_errors.max() < 0.03  # the sharpest corners have harmonics above the cutoff
    assert np.median(load_errors) < 0.005
    _, undamped_errors = compute_relative_errors(
        simulation.strokes, [well._replace(damping=0) for well in simulation.wells]
    )
    assert np.median(undamped_errors) > 8 * np.median(load_errors)


def test_rod_load_just_above_pump_matches_simulated_pump_load(simulation):
    well = simulation.wells[0]
    cards = simulation.strokes
    last_rod = well.rods[-1]
    stub = last_rod._replace(length=1, weight=last_rod.weight / last_rod.length)
    loads = compute_rod_loads(
        cards.surface_position[:1], cards.surface_load[:1], [well._replace(rods=(*well.rods, stub))]
    )
    np.testing.assert_array_equal(loads[0, 0], cards.surface_load[0])
    assert np.abs(loads[0, -1] - cards.pump_load[0]).mean() < 0.02 * np.ptp(cards.pump_load[0])


@given(st.floats(0.05, 0.95), st.floats(1, 15), st.floats(0, 2), st.integers(20, 300))
def test_solver_is_invariant_to_splitting_a_section(split_fraction, speed, damping, point_count):
    angle = np.linspace(0, 2 * np.pi, point_count, endpoint=False)[None]
    card = 1 - np.cos(angle), 50 + 10 * np.tanh(4 * np.sin(angle))
    whole, *parts = (
        Rod(1500 * fraction, 8e7, 4900, 4e4 * fraction)
        for fraction in (1, split_fraction, 1 - split_fraction)
    )
    whole_solution, split_solution = (
        solve_wave_equation(*card, [Well(speed, rods, damping)]) for rods in ((whole,), tuple(parts))
    )
    np.testing.assert_allclose(whole_solution, split_solution, atol=1e-8)


def run_pump_command(directory, header, position, load, well):
    """Run the `pump` command on one surface card, and return the position and the load that it writes."""
    with (directory / "card.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *zip(position, load, strict=True)])
    assert (
        pump.main([str(directory / "card.csv"), "--well", str(well), "--out", str(directory / "pump.csv")])
        == 0
    )
    assert (directory / "pump.csv").read_text().startswith("position,load,")
    return np.loadtxt(directory / "pump.csv", delimiter=",", skiprows=1, usecols=(0, 1)).T


@pytest.mark.parametrize("name", ["001", "002"])
def test_pump_command_matches_vendor_pump_cards(name, real_dataset, tmp_path, capsys):
    well = real_dataset("oilwell/pump-cards") / f"well_{name}.json"
    reference = json.loads(well.read_text())
    surface = reference["surface_position_in"], reference["surface_load_lbf"]
    position, load = run_pump_command(tmp_path, ("position_in", "load_lbf"), *surface, well)
    for actual, key, tolerance in ((position, "position_in", 0.005), (load, "load_lbf", 0.02)):
        expected = np.array(reference[f"vendor_pump_{key}"])
        assert (actual - expected).std() < tolerance * np.ptp(expected)
    assert abs(np.mean(load - expected)) < 0.03 * np.ptp(expected)
    if fillage := reference["vendor_analysis"]["fillage_pct"]:
        assert float(capsys.readouterr().out.split("fillage ")[1].split("%")[0]) == pytest.approx(
            fillage, abs=2
        )


def test_pump_command_is_invariant_to_direction_start_closing_and_units(simulation, tmp_path):
    card = np.array(
        [simulation.strokes.surface_position[1].round(2), simulation.strokes.surface_load[1].round(3)]
    )
    card[:, 100] = card[:, 99]  # a repeated point is a moment in time
    metric_path = tmp_path / "metric.yaml"
    field_path = tmp_path / "field.yaml"
    metric_path.write_text(yaml.safe_dump(METRIC_WELL))
    field_path.write_text(yaml.safe_dump(METRIC_WELL | {"rods_top_down": FIELD_RODS}))
    header = "position_m", "load_kn"
    expected = run_pump_command(tmp_path, header, *card, metric_path)
    assert expected.shape == (2, 200)
    for stored in (card[:, ::-1], np.roll(card, 57, 1), np.roll(card, 140, 1)[:, [*range(200), 0]][:, ::-1]):
        np.testing.assert_array_equal(run_pump_command(tmp_path, header, *stored, metric_path), expected)
    to_field = np.array([[1 / 0.0254], [224.80894]])
    in_field_units = run_pump_command(
        tmp_path, ("Position (in)", "Load (lbf)"), *(card * to_field), field_path
    )
    np.testing.assert_allclose(in_field_units / to_field, expected, atol=1e-4)

    report_path = tmp_path / "page.html"
    assert pump.main([str(tmp_path / "card.csv"), "--well", str(field_path), "--out", str(report_path)]) == 0
    assert "fillage" in report_path.read_text()
    assert (
        pump.main(
            [str(tmp_path / "card.csv"), "--well", str(field_path), "--out", str(tmp_path / "card.csv")]
        )
        == 2
    )
    assert pump.main([str(tmp_path / "card.csv")]) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"damping_per_sec": 1}, "did you mean damping_per_s"),
        ({"strokes_per_min": 0}, "strokes_per_min is 0"),
        ({"strokes_per_min": "fast"}, "not a number"),
        ({"rods_top_down": []}, "needs strokes_per_min and a list"),
        ({"rods_top_down": [{"diameter_in": 22, "length_m": 900}]}, "diameter_in is 22"),
        ({"rods_top_down": [{"diameter": 22, "length_m": 900}]}, "diameter_in or diameter_mm"),
        ({"pump_depth_ft": 1524}, "the rods are 1524 m long"),
    ],
)
def test_parse_well_error_names_invalid_value(overrides, message):
    with pytest.raises(UserError, match=message):
        parse_well(METRIC_WELL | overrides)


def test_well_file_may_describe_several_wells(tmp_path):
    rods = "rods_top_down: [{diameter_mm: 22, length_m: 900}]"
    (tmp_path / "wells.yaml").write_text(
        f"010: {{strokes_per_min: 5, {rods}}}\nA 2: {{strokes_per_min: 7, {rods}}}"
    )
    assert {
        normalize_well_name(key.name): well.strokes_per_min
        for key, well in read_wells(tmp_path / "wells.yaml").wells.items()
    } == {
        "10": 5,
        "a2": 7,
    }
