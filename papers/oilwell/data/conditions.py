"""Random wells and pump conditions, from ranges that are wide enough to cover real cards.

A fault is sampled relative to the well's scale, such as its plunger's travel or its rods' stretch, so that it
is as visible in a deep, slow well as in a shallow, fast one.
"""

import math

import numpy as np

from papers.oilwell.data.wells import STEEL_SOUND_SPEED, parse_well
from papers.oilwell.physics.rod_simulator import BUMP_STIFFNESS, ELEMENT_COUNT, STEPS_PER_STROKE, Pump
from papers.oilwell.physics.well import Well

NORMAL = "normal"
FLUID_POUND = "insufficient liquid"
GAS_INTERFERENCE = "gas interference"
GAS_LOCK = "gas lock"
TRAVELING_VALVE_LEAK = "travelling-valve leak"
STANDING_VALVE_LEAK = "standing-valve leak"
DELAYED_VALVE = "delayed travelling valve"
TOP_BUMP = "top bump"
BOTTOM_BUMP = "bottom bump"
OUT_OF_BARREL = "plunger out of barrel"
PARTED_ROD = "parted rod"
SAND = "sand"
TUBING_LEAK = "tubing leak"
HEAVY_OIL = "heavy oil"
FLOWING_WELL = "flowing well"
# The relative frequency of each condition. The model learns this as its prior for ambiguous cards.
CONDITION_FREQUENCIES = {
    NORMAL: 27,
    FLUID_POUND: 14,
    GAS_INTERFERENCE: 10,
    GAS_LOCK: 6,
    TRAVELING_VALVE_LEAK: 6,
    STANDING_VALVE_LEAK: 6,
    DELAYED_VALVE: 6,
    TOP_BUMP: 6,
    BOTTOM_BUMP: 6,
    OUT_OF_BARREL: 5,
    PARTED_ROD: 4,
    SAND: 4,
    TUBING_LEAK: 4,
    HEAVY_OIL: 4,
    FLOWING_WELL: 3,
}
# The probability that a fault comes with incomplete fillage. The card is labeled with the rarer fault.
INCOMPLETE_FILLAGE_PROBABILITIES = {
    TOP_BUMP: 0.4,
    BOTTOM_BUMP: 0.15,
    DELAYED_VALVE: 0.35,
    SAND: 0.4,
    OUT_OF_BARREL: 0.1,
}
# The buoyancy of steel rods in water, as a fraction of their submerged weight.
BUOYANCY_RATIO = 1000 / (7850 - 1000)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_well(rng: np.random.Generator) -> Well:
    """Sample a rod string, a pumping speed and a damping coefficient."""
    depth = sample_log_uniform(rng, 450, 3000)
    top_diameter_index = rng.integers(2)
    section_count = rng.integers(1, 4)
    diameters = (25, 22, 19, 16)[top_diameter_index : top_diameter_index + section_count]
    lengths = depth * rng.dirichlet(np.full(len(diameters), 8))
    # The ratio of the speed to the string's natural frequency sets the number of oscillations in a stroke.
    natural_frequency = 60 * STEEL_SOUND_SPEED / (4 * depth)
    speed = min(13, natural_frequency * 0.04 * 8 ** rng.beta(1, 1.8))
    rods = [
        {"diameter_mm": diameter, "length_m": length}
        for diameter, length in zip(diameters, lengths, strict=True)
    ]
    damping = min(3, speed * sample_log_uniform(rng, 0.03, 0.5))
    return parse_well({"strokes_per_min": speed, "damping_per_s": damping, "rods_top_down": rods})


def compute_compliance(well: Well) -> float:
    """Return the rod string's stretch per unit of load, in m/N."""
    return sum(rod.length / rod.stiffness for rod in well.rods)


def sample_normal_pump(well: Well, rng: np.random.Generator) -> Pump:
    """Sample a pump without a fault. Like every real pump, it has a little wear and gas."""
    depth = sum(rod.length for rod in well.rods)
    speed = well.strokes_per_min
    stroke = min(rng.uniform(1.2, 5), rng.uniform(14, 32) / speed)
    fluid_load = rng.uniform(0.1, 1.2) * _sum_rod_weights(well)
    fluid_load = min(fluid_load, sample_log_uniform(rng, 0.07, 0.45) * stroke / compute_compliance(well))
    tubing_stretch = (rng.random() < 0.5) * rng.uniform(0.15, 0.45) * fluid_load * compute_compliance(well)
    # A stiffer pump, or more damping within the rods, would be unstable at the simulator's time step.
    time_step = 60 / speed / STEPS_PER_STROKE
    element_length = depth / ELEMENT_COUNT
    end_mass = well.rods[-1].stiffness / STEEL_SOUND_SPEED**2 * element_length / 2
    min_elastic_travel = fluid_load * time_step**2 / end_mass
    max_internal_damping = ((element_length / STEEL_SOUND_SPEED) ** 2 - 2 * time_step**2) / (2 * time_step)
    pump = Pump(
        stroke,
        fluid_load,
        crank_skew=rng.uniform(-0.08, 0.14),
        elastic_travel=max(
            min_elastic_travel, stroke * sample_log_uniform(rng, 0.005, 0.04) + tubing_stretch
        ),
        friction=fluid_load * sample_log_uniform(rng, 0.005, 0.1),
        gas_fraction=rng.uniform(0, 0.07) * (rng.random() < 0.6),
        intake_ratio=sample_log_uniform(rng, 0.01, 0.4),
        retained_gas_fraction=rng.uniform(0, 0.4),
        rod_friction=fluid_load * sample_log_uniform(rng, 0.01, 0.35),
        stuffing_box_friction=fluid_load * sample_log_uniform(rng, 0.005, 0.2),
        internal_damping=max(0, max_internal_damping) * rng.uniform(0.1, 0.6),
        crank_lead=rng.uniform(0, 0.15),
        lead_phase=rng.uniform(0, 2 * math.pi),
    )
    wear = _compute_plunger_speed(well, pump) * rng.uniform(0, 0.3, 2) * (rng.random(2) < 0.5)
    return pump._replace(traveling_leak=wear[0], standing_leak=wear[1])


def apply_condition(well: Well, pump: Pump, condition: str, rng: np.random.Generator) -> Pump:
    """Return the normal `pump` with `condition` added at a random severity."""
    if condition == TUBING_LEAK:
        return _add_tubing_leak(well, pump, rng)
    if condition == HEAVY_OIL:
        return _add_heavy_oil(well, pump, rng)
    if condition == FLOWING_WELL:
        return _add_natural_flow(well, pump, rng)
    if rng.random() < INCOMPLETE_FILLAGE_PROBABILITIES.get(condition, 0):
        pump = _add_incomplete_fillage(well, pump, rng.random() < 0.5, 0.65, rng)
    if condition in (FLUID_POUND, GAS_INTERFERENCE):
        return _add_incomplete_fillage(well, pump, condition == GAS_INTERFERENCE, 0.85, rng)
    leak_speed = _compute_plunger_speed(well, pump) * rng.uniform(0.55, 1.9)
    impact_load = pump.fluid_load * rng.uniform(0.25, 1.3)
    is_at_wellhead = rng.random() < 0.3
    bump_fraction = min(
        0.2,
        impact_load * (compute_compliance(well) + 1 / BUMP_STIFFNESS) / _compute_plunger_travel(well, pump),
    )
    parameters_by_condition: dict[str, dict[str, float]] = {
        NORMAL: {},
        PARTED_ROD: {"fluid_load": 0, "rod_friction": pump.rod_friction / 2},
        GAS_LOCK: {
            "gas_fraction": rng.uniform(0.87, 1.03)
            * (1 - pump.elastic_travel / _compute_plunger_travel(well, pump)),
            "intake_ratio": sample_log_uniform(rng, 0.005, 0.25),
            "retained_gas_fraction": rng.uniform(0.3, 1),
        },
        TRAVELING_VALVE_LEAK: {"traveling_leak": leak_speed},
        STANDING_VALVE_LEAK: {"standing_leak": leak_speed},
        DELAYED_VALVE: {
            "valve_delay": rng.uniform(0.12, 0.6),
            "valve_closing": sample_log_uniform(rng, 0.01, 0.2),
        },
        TOP_BUMP: {"wellhead_bump": impact_load} if is_at_wellhead else {"top_bump": bump_fraction},
        BOTTOM_BUMP: {"wellhead_bump": -impact_load} if is_at_wellhead else {"bottom_bump": bump_fraction},
        OUT_OF_BARREL: {"out_of_barrel": rng.uniform(0.08, 0.45)},
        SAND: {"sand_drag": pump.fluid_load * rng.uniform(0.25, 0.7)},
    }
    return pump._replace(**parameters_by_condition[condition])


def _add_tubing_leak(well: Well, pump: Pump, rng: np.random.Generator) -> Pump:
    """Drain the tubing down to a hole, which lowers the net lift and takes the buoyancy off the rods above.

    The valves work as before, so the card keeps its shape. A hole near the surface changes no load, and is
    not simulated.
    """
    lost_lift_fraction = rng.uniform(0.45, 0.9)
    drained_fraction = lost_lift_fraction * rng.uniform(0.5, 1)  # the net lift is 50% to 100% of the depth
    return pump._replace(
        fluid_load=(1 - lost_lift_fraction) * pump.fluid_load,
        elastic_travel=_scale_elastic_travel(pump, 1 - lost_lift_fraction),
        buoyancy_loss=drained_fraction * BUOYANCY_RATIO * _sum_rod_weights(well),
    )


def _add_heavy_oil(well: Well, pump: Pump, rng: np.random.Generator) -> Pump:
    """Add laminar drag along the rods and through the valves, both proportional to speed.

    At peak speed the drag is 50% to 90% of the force that sinks the rods: their submerged weight, less dry
    friction. Above 100% they would float, and leave the carrier bar.
    """
    peak_speed = math.pi * pump.stroke * well.strokes_per_min / 60
    rod_mass = sum(rod.length * rod.stiffness / rod.sound_speed**2 for rod in well.rods)
    sinking_force = _sum_rod_weights(well) - pump.rod_friction - pump.stuffing_box_friction - pump.friction
    drag_coefficient = rng.uniform(0.5, 0.9) * sinking_force / peak_speed
    valve_drag = rng.uniform(0.05, 0.25) * drag_coefficient
    rod_damping = (drag_coefficient - valve_drag) / rod_mass
    return pump._replace(viscous_damping=max(0, rod_damping - well.damping), valve_drag=valve_drag)


def _add_natural_flow(well: Well, pump: Pump, rng: np.random.Generator) -> Pump:
    """Raise the intake pressure to about the discharge pressure, so that the plunger lifts almost nothing.

    Unlike parted rods, the whole string still hangs from the unit, in a column that gas makes lighter.
    """
    remaining_lift_fraction = rng.uniform(0, 0.1)
    gas_fraction = rng.uniform(0, 0.4)
    return pump._replace(
        fluid_load=remaining_lift_fraction * pump.fluid_load,
        elastic_travel=_scale_elastic_travel(pump, remaining_lift_fraction),
        gas_fraction=0,
        buoyancy_loss=gas_fraction * BUOYANCY_RATIO * _sum_rod_weights(well),
    )


def _scale_elastic_travel(pump: Pump, load_ratio: float) -> float:
    """Return the stretch of liquid and tubing under `load_ratio` times the fluid load, at least 1 mm."""
    return max(0.001, load_ratio * pump.elastic_travel)


def _sum_rod_weights(well: Well) -> float:
    return sum(rod.weight for rod in well.rods)


def _add_incomplete_fillage(
    well: Well, pump: Pump, is_gassy: bool, max_empty_fraction: float, rng: np.random.Generator
) -> Pump:
    """Fill up to `max_empty_fraction` of the barrel with gas.

    Without `is_gassy` the intake pressure is low, so the gas is almost a void and the plunger pounds the
    liquid below it.
    """
    empty_fraction = rng.uniform(0.18 if is_gassy else 0.12, max_empty_fraction) * (
        1 - pump.elastic_travel / _compute_plunger_travel(well, pump)
    )
    if is_gassy:
        return pump._replace(
            gas_fraction=empty_fraction,
            intake_ratio=sample_log_uniform(rng, 0.04, 0.35),
            retained_gas_fraction=rng.uniform(0, 0.6),
        )
    return pump._replace(
        gas_fraction=empty_fraction,
        intake_ratio=sample_log_uniform(rng, 0.002, 0.022),
        retained_gas_fraction=rng.uniform(0, 0.1),
    )


def _compute_plunger_travel(well: Well, pump: Pump) -> float:
    """Return the plunger's travel in m, ignoring overtravel."""
    stretch = (pump.fluid_load + pump.rod_friction + 2 * pump.friction) * compute_compliance(well)
    return pump.stroke - stretch


def _compute_plunger_speed(well: Well, pump: Pump) -> float:
    """Return the plunger's mean speed in m/s."""
    return _compute_plunger_travel(well, pump) * well.strokes_per_min / 30
