import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from papers.oilwell.data.cards import EMPTY_SIGNAL, Card, clean_card
from papers.oilwell.data.units import INCH, Units
from papers.oilwell.data.well_files import read_wells
from papers.oilwell.physics.rod_simulator import Pump, simulate_strokes
from papers.oilwell.prediction.display_units import describe_card_size
from papers.oilwell.prediction.pump_metrics import PumpMetrics
from tests.papers.oilwell.prediction.synthetic_cards import (
    FIELD_UNITS,
    LBF,
    RODS,
    make_pump_card,
    make_surface_card,
    make_well,
)

METRIC = Units("m", "kN")


def compute_metric_row(card):
    return {name: cells[0] for name, cells in PumpMetrics([card]).to_columns().items()}


@given(
    st.floats(30, 200), st.floats(1000, 12_000), st.floats(0.15, 1), st.floats(0, 0.35), st.integers(0, 399)
)
def test_metrics_recover_fillage_tubing_movement_and_load_of_synthetic_card(
    barrel, load, fillage, slant, start
):
    card = make_pump_card(barrel, load, fillage, slant * barrel)
    actual = compute_metric_row(
        card._replace(position=np.roll(card.position, start), load=np.roll(card.load, start))
    )
    assert actual["fillage_pct"] == pytest.approx(100 * fillage, abs=1.5)
    assert actual["net_stroke_in"] == pytest.approx(fillage * barrel, abs=0.015 * barrel)
    assert actual["tubing_movement_in"] == pytest.approx(slant * barrel, abs=0.02 * barrel)
    assert actual["fluid_load_lbf"] == pytest.approx(load, rel=0.04)


def test_shared_tilt_does_not_reduce_fillage():
    card = make_pump_card()
    assert (
        compute_metric_row(card._replace(load=card.load + 0.3 * np.ptp(card.load) * card.position / 2.54))[
            "fillage_pct"
        ]
        > 98
    )


@pytest.fixture(scope="module")
def simulated_pumps():
    """Return pumps, their true travel, and the metrics of their noisy cards and of four idle pumps."""
    rng = np.random.default_rng(0)
    intact_well = make_well(damping_per_s=0.4)
    pumps = [
        Pump(
            3,
            18_000,
            elastic_travel=elastic_travel,
            gas_fraction=gas_fraction,
            intake_ratio=ratio,
            friction=300,
        )
        for elastic_travel in (0.04, 0.3)
        for gas_fraction, ratio in ((0, 0.2), (0.3, 0.01), (0.6, 0.02), (0.4, 0.15))
    ]
    parted_rods = (
        intact_well.rods[0],
        intact_well.rods[1]._replace(length=700, weight=intact_well.rods[1].weight * 700 / 1524),
    )
    wells = [intact_well] * (len(pumps) + 2) + [intact_well._replace(rods=parted_rods)] * 2
    pumps += [Pump(3, 0, friction=friction) for friction in (200, 1200) * 2]
    strokes = simulate_strokes(wells, pumps)
    cards = [
        Card(position + rng.normal(0, 0.001, 200), load + rng.normal(0, 0.1, 200), METRIC, well=intact_well)
        for position, load in zip(strokes.surface_position, strokes.surface_load, strict=True)
    ]
    return Pump(*np.array(pumps[:-4]).T), np.ptp(strokes.pump_position[:-4], axis=1), PumpMetrics(cards)


def test_metrics_match_simulated_pump(simulated_pumps):
    pump, travel, metrics = simulated_pumps
    actual = {name: values[:-4] for name, values in metrics.values.items()}
    net_stroke = travel - pump.elastic_travel - pump.gas_fraction * travel * (1 - pump.intake_ratio)
    np.testing.assert_allclose(actual["net_stroke"] / travel, net_stroke / travel, atol=0.04)
    np.testing.assert_allclose(actual["fillage"], net_stroke / (travel - pump.elastic_travel), atol=0.05)
    np.testing.assert_allclose(1000 * actual["fluid_load"], pump.fluid_load + 2 * pump.friction, rtol=0.03)
    has_little_gas = pump.gas_fraction * pump.intake_ratio < 0.02
    np.testing.assert_allclose(
        actual["tubing_movement"][has_little_gas], pump.elastic_travel[has_little_gas], atol=0.04
    )


def test_idle_pump_has_no_fillage_or_displacement(simulated_pumps):
    _, _, metrics = simulated_pumps
    assert metrics.is_idle.tolist() == [False] * 8 + [True] * 4
    assert np.isnan([metrics.values[name][-4:] for name in ("fillage", "net_stroke", "displacement")]).all()
    thin = make_pump_card(load=100)
    for units in (FIELD_UNITS, Units()):
        line = thin._replace(load=thin.load + 2 * thin.position - 12, units=units)
        assert compute_metric_row(line)["fillage_pct"] is None


def test_metrics_match_api_rp_11l_and_11br_example():
    """Check a 1.25 in plunger on grade D rods of 7/8 in, whose area is 0.601 square inches."""
    example_well = make_well(strokes_per_min=9.5, rod_grade="D")
    displacement = compute_metric_row(make_pump_card(75, well=example_well))["displacement_bbl_per_day"]
    assert displacement == pytest.approx(0.1166 * 75 * 9.5 * 1.25**2, rel=0.005)
    actual = compute_metric_row(make_surface_card(8500, 17_500, 86, well=example_well))
    assert (actual["peak_load_lbf"], actual["min_load_lbf"], actual["stroke_in"]) == (17_500, 8500, 86)
    # 29,100 psi, where 115,000 / 4 + 0.5625 x 14,140 = 36,700 are allowed.
    assert actual["taper_1_stress_psi"] == pytest.approx(29_100, abs=10)
    assert actual["taper_1_goodman_pct"] == pytest.approx(79.3, abs=0.1)


def test_taper_loading_uses_its_grade_and_excludes_rods_above():
    rods = [RODS[0] | {"grade": "d"}, RODS[1] | {"grade": "C", "weight_lb_per_ft": 1.634}]
    rods[0]["weight_lb_per_ft"] = 2.224
    actual = compute_metric_row(
        make_surface_card(
            11_000, 18_000, well=make_well(strokes_per_min=0.2, service_factor=0.8, rods_top_down=rods)
        )
    )
    weight_above = 2000 * 2.224 * (1 - 1 / 7.85)
    min_stress, max_stress = ((load - weight_above) / 0.4418 for load in (11_000, 18_000))
    assert actual["taper_2_stress_psi"] == pytest.approx(max_stress, rel=0.01)  # 25 harmonics ring a little
    assert actual["taper_2_goodman_pct"] == pytest.approx(
        100 * max_stress / (0.8 * (22_500 + 0.5625 * min_stress)), rel=0.01
    )


@pytest.mark.parametrize(
    "fluid",
    [
        {"fluid_specific_gravity": 0.9},
        {"tubing_gradient_psi_per_ft": 0.39},
        {"water_cut_pct": 50, "water_specific_gravity": 1, "oil_gravity_api": 45.4},
    ],
)
def test_intake_pressure_matches_fluid_column_above_pump(fluid):
    fluid_load = 0.340 * 0.9 * 1.25**2 * 5000  # API RP 11L's, for a level 2,000 ft above the pump
    actual = compute_metric_row(
        make_pump_card(load=fluid_load, well=make_well(tubing_pressure_psi=100, **fluid))
    )
    assert actual["intake_pressure_psi"] == pytest.approx(100 + 0.433 * 0.9 * 2000, abs=8)


@pytest.mark.parametrize(
    "values",
    [
        {"fluid_specific_gravity": 1},
        {"tubing_pressure_psi": 100},
        {"tubing_pressure_psi": 100, "water_cut_pct": 95},  # brine can be a tenth heavier than fresh water
        {"tubing_pressure_psi": 100, "fluid_specific_gravity": 1, "max_inclination_deg": 40},
        {"tubing_pressure_psi": 100, "fluid_specific_gravity": 0.5},  # the column could not weigh so much
    ],
)
def test_intake_pressure_is_omitted_without_valid_inputs(values):
    assert "intake_pressure_psi" not in compute_metric_row(
        make_pump_card(load=3000, well=make_well(**values))
    )


def test_parted_rods_have_stress_only_for_top_taper():
    columns = PumpMetrics([make_surface_card(well=make_well())] * 2, parted_indices=[0]).to_columns()
    assert [stress is None for stress in columns["taper_1_stress_psi"]] == [False, False]
    assert [stress is None for stress in columns["taper_2_stress_psi"]] == [True, False]


def test_goodman_loading_is_omitted_without_known_steel_grade():
    fiberglass_rod = RODS[0] | {"material": "fibreglass", "modulus_psi": 7.2e6, "weight_lb_per_ft": 0.6}
    for values in ({}, {"rod_grade": "N97"}, {"rod_grade": "D", "rods_top_down": [fiberglass_rod, RODS[1]]}):
        actual = compute_metric_row(make_surface_card(well=make_well(**values)))
        assert "taper_1_stress_psi" in actual
        assert "taper_1_goodman_pct" not in actual


def test_columns_use_most_common_units():
    surface_card = make_surface_card()
    cards = [
        make_pump_card(well=make_well(strokes_per_min=8)),
        make_pump_card(point_count=100, well=make_well(strokes_per_min=4))._replace(units=METRIC),
        surface_card,
        surface_card._replace(units=Units()),
        Card(EMPTY_SIGNAL, EMPTY_SIGNAL, error="the load is constant"),
    ]
    columns = PumpMetrics(cards).to_columns()
    assert columns["peak_load_lbf"] == [5000, 5000, 16_000, None, None]
    fast, slow, *others = columns["displacement_bbl_per_day"]
    assert (fast, others) == (pytest.approx(2 * slow, rel=0.01), [None] * 3)
    assert PumpMetrics(cards).format_metrics(1)["fluid load"] == "22.2 kN"


def test_image_card_has_no_size_metrics():
    card = make_surface_card()
    shape = Card(card.position / card.position.max(), (card.load - card.load.min()) / np.ptp(card.load))
    assert (PumpMetrics([shape]).to_columns(), describe_card_size(shape)) == ({}, "a shape without a scale")
    assert describe_card_size(card) == "stroke 100 in, load 8,000 to 16,000 lbf"


def test_metrics_match_vendor_analysis(real_dataset):
    path = real_dataset("oilwell/pump-cards") / "well_002.json"
    reference = json.loads(path.read_text())
    signals = np.array(reference["surface_position_in"]) * INCH, np.array(reference["surface_load_lbf"]) * LBF
    actual = compute_metric_row(
        Card(*clean_card(*signals)[:2], FIELD_UNITS, well=next(iter(read_wells(path).wells.values())))
    )
    for name in ("fillage_pct", "net_stroke_in", "gross_stroke_in", "fluid_load_lbf"):
        assert actual[name] == pytest.approx(reference["vendor_analysis"][name], rel=0.03)
