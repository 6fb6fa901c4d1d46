"""A time-stepping simulator of a pump, its valves and a rod string, independent of `wave_equation.py`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from papers.oilwell.physics.well import Well

ELEMENT_COUNT = 16
STEPS_PER_STROKE = 2400
STROKE_COUNT = 4
# The stiffness of an obstacle that the plunger hits, in N/m.
BUMP_STIFFNESS = 1.5e5
SAND_GRAIN_COUNT = 8
# The fraction of the stroke over which an impact at the wellhead builds up.
WELLHEAD_BUMP_FRACTION = 0.025
# The speed at which dry friction reaches most of its force, in m/s.
SLIDING_SPEED = 0.03


class Pump(NamedTuple):
    """The parameters of a pump, in meters, newtons and seconds. The defaults describe a normal, full pump."""

    stroke: float  # at the surface
    fluid_load: float
    crank_skew: float = 0.06  # second harmonic of the surface motion
    elastic_travel: float = 0.04  # the travel that loads the plunger, as liquid and tubing deform
    friction: float = 200
    gas_fraction: float = 0  # of the plunger's travel, which the barrel draws in as gas
    intake_ratio: float = 0.2  # intake over discharge pressure: near 0 the fluid pounds
    retained_gas_fraction: float = 0.1  # of that gas, which stays in the barrel
    traveling_leak: float = 0  # expressed as the plunger speed that would just compensate for it
    standing_leak: float = 0
    top_bump: float = 0  # the fraction of the travel that meets an obstacle
    bottom_bump: float = 0
    wellhead_bump: float = 0  # the impact load added at the top of the stroke or, if negative, at the bottom
    out_of_barrel: float = 0  # a fraction of the travel
    sand_drag: float = 0  # the largest drag of a grain
    valve_delay: float = 0  # the fraction of the upstroke for which the traveling valve stays open
    valve_closing: float = 0.02  # the fraction of the travel over which it then closes
    rod_friction: float = 0  # dry friction along the whole string
    stuffing_box_friction: float = 0  # dry friction at the surface
    internal_damping: float = 0  # seconds: the rods' resistance to being stretched quickly
    crank_lead: float = 0  # the largest angle by which the unit leads a uniform crank, in radians
    lead_phase: float = 0
    viscous_damping: float = 0  # in 1/s: shear of the oil along the rods, added to the well's damping
    valve_drag: float = 0  # in N s/m: laminar pressure loss through the valves, per unit of plunger speed
    buoyancy_loss: float = 0  # weight that the rods gain where liquid no longer surrounds them


class Strokes(NamedTuple):
    """Simulated strokes in m and kN, with a row for each pump."""

    surface_position: np.ndarray
    surface_load: np.ndarray
    pump_position: np.ndarray
    pump_load: np.ndarray


def simulate_strokes(
    wells: Sequence[Well], pumps: Sequence[Pump], point_count: int = 200, seed: int = 0
) -> Strokes:
    """Simulate `STROKE_COUNT` strokes and return the last, by which the start-up transient has decayed.

    `point_count` must divide `STEPS_PER_STROKE`.
    """
    pump: Pump = Pump(*np.array(pumps).T)  # each field is an array with a value for each pump
    springs, masses = (np.array(rows).T.copy() for rows in zip(*map(_discretize_rods, wells), strict=True))
    period, damping = np.array([(60 / well.strokes_per_min, well.damping) for well in wells]).T
    damping = damping + pump.viscous_damping
    rod_weight = np.array([sum(rod.weight for rod in well.rods) for well in wells]) + pump.buoyancy_loss
    dt = period / STEPS_PER_STROKE
    force_gain = dt / masses[1:] / (1 + damping * dt / 2)
    speed_decay = (1 - damping * dt / 2) / (1 + damping * dt / 2)
    friction_gain = force_gain * pump.rod_friction / ELEMENT_COUNT
    rng = np.random.default_rng(seed)
    grain_heights = rng.random((SAND_GRAIN_COUNT, len(pumps)))
    grain_drag = pump.sand_drag * rng.uniform(0.3, 1, (SAND_GRAIN_COUNT, len(pumps)))

    # Up is positive, and row 0 is the surface.
    position = np.zeros_like(masses)
    speed = np.zeros_like(masses)
    tension = np.zeros_like(masses)  # below each mass, the last being the pump's load
    # The fraction of the fluid load on the plunger, and the barrel length that gas fills at intake pressure.
    load_fraction = np.zeros(len(pumps))
    gas_length = np.zeros(len(pumps))
    # These initial values keep the plunger away from all obstacles until its travel is measured.
    bottom = -pump.stroke
    travel = 3 * pump.stroke
    samples = np.zeros((4, point_count, len(pumps)))
    for step in range(STROKE_COUNT * STEPS_PER_STROKE):
        stroke_index, stroke_step = divmod(step, STEPS_PER_STROKE)
        if stroke_step == 0 and stroke_index == 2:
            bottom = samples[2].min(0)
            travel = np.ptp(samples[2], axis=0)
        height = (position[-1] - bottom) / travel
        # The barrel's pressure follows the plunger and the leaks, until a valve opens.
        leak = pump.standing_leak * (1 - load_fraction) - pump.traveling_leak * load_fraction
        leak -= (
            8 * load_fraction * ((height - 1 + pump.out_of_barrel) * 30).clip(0, 1) * (pump.out_of_barrel > 0)
        )
        valve_open_fraction = ((pump.valve_delay - height) / pump.valve_closing).clip(0, 1) * (
            pump.valve_delay > 0
        )
        leak -= valve_open_fraction * speed[-1].clip(min=0)
        intake_ratio = pump.intake_ratio
        compliance = (
            pump.elastic_travel
            + gas_length * intake_ratio * (1 - intake_ratio) / (1 - load_fraction * (1 - intake_ratio)) ** 2
        )
        load_fraction = (load_fraction + (speed[-1] + leak) * dt / compliance).clip(0, 1)
        intake_gas_length = pump.gas_fraction * np.minimum(travel, pump.stroke)
        gas_length = np.where(
            load_fraction == 1,
            intake_gas_length,
            np.where(load_fraction == 0, pump.retained_gas_fraction * intake_gas_length, gas_length),
        )
        penetration = (height - 1 + pump.top_bump).clip(min=0) * (pump.top_bump > 0)
        penetration += (height - pump.bottom_bump).clip(max=0) * (pump.bottom_bump > 0)
        drag = pump.friction + (grain_drag * (1 - 60 * np.abs(height - grain_heights)).clip(min=0)).sum(0)
        viscosity = drag / np.hypot(speed[-1], SLIDING_SPEED) + pump.valve_drag

        damped_position = position + pump.internal_damping * speed
        tension[:-1] = springs * (damped_position[:-1] - damped_position[1:])
        tension[-1] = pump.fluid_load * load_fraction + BUMP_STIFFNESS * travel * penetration
        speed[1:] = speed_decay * speed[1:] + force_gain * (tension[:-1] - tension[1:])
        speed[-1] /= 1 + force_gain[-1] * viscosity  # implicitly, since friction turns sharply
        speed[1:] /= 1 + friction_gain / np.sqrt(speed[1:] ** 2 + SLIDING_SPEED**2)
        surface_speed = (pump.stroke * _compute_surface_position(stroke_step + 1, pump) - position[0]) / dt
        if stroke_step % (STEPS_PER_STROKE // point_count) == 0:
            inertia = masses[0] * ((surface_speed - speed[0]) / dt + damping * surface_speed)
            pump_load = tension[-1] + viscosity * speed[-1]
            surface_load = (
                tension[0]
                + inertia
                + rod_weight
                + pump.stuffing_box_friction * surface_speed / np.hypot(surface_speed, SLIDING_SPEED)
            )
            distance_to_end = (
                np.where(pump.wellhead_bump > 0, pump.stroke - position[0], position[0]) / pump.stroke
            )
            surface_load += pump.wellhead_bump * (1 - distance_to_end / WELLHEAD_BUMP_FRACTION).clip(min=0)
            sample = position[0], surface_load / 1000, position[-1], pump_load / 1000
            samples[:, stroke_step * point_count // STEPS_PER_STROKE] = sample
        speed[0] = surface_speed
        position += speed * dt
    return Strokes(*samples.transpose(0, 2, 1))


def _compute_surface_position(stroke_step: int, pump: Pump) -> np.ndarray:
    """Return the polished rod's position at `stroke_step`, as a fraction of the stroke."""
    uniform_angle = 2 * np.pi * stroke_step / STEPS_PER_STROKE
    angle = uniform_angle + pump.crank_lead * (
        np.sin(uniform_angle + pump.lead_phase) - np.sin(pump.lead_phase)
    )
    return (1 - np.cos(angle) + pump.crank_skew * (1 - np.cos(2 * angle))) / 2


def _discretize_rods(well: Well) -> tuple[np.ndarray, np.ndarray]:
    """Return the spring rates of equally long elements, and the masses lumped at their ends."""
    length, stiffness, sound_speed, _ = np.array(well.rods).T
    depths = np.append(0, length.cumsum())
    node_depths = np.linspace(0, depths[-1], ELEMENT_COUNT + 1)
    compliance, mass = (
        np.diff(np.interp(node_depths, depths, np.append(0, (length * per_meter).cumsum())))
        for per_meter in (1 / stiffness, stiffness / sound_speed**2)
    )
    return 1 / compliance, (np.append(mass, 0) + np.append(0, mass)) / 2
