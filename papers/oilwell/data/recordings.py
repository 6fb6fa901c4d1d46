"""Simulated recordings of strokes: from slow and noisy sensors, as images, and with or without well data."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from common.data.samples import Samples
from common.errors import UnreadableError
from papers.oilwell.data import conditions
from papers.oilwell.data.cards import Card, clean_card, resample_cards
from papers.oilwell.data.conditions import CONDITION_FREQUENCIES, PARTED_ROD, sample_log_uniform
from papers.oilwell.data.pump_cards import compute_pump_cards
from papers.oilwell.data.units import Units
from papers.oilwell.physics.rod_simulator import simulate_strokes
from papers.oilwell.physics.well import DEFAULT_DAMPING, Well

SIMULATED_POINT_COUNT = 400
WELL_BATCH_SIZE = 1000
CRANK_ANGLES = np.arange(SIMULATED_POINT_COUNT) * (2 * np.pi / SIMULATED_POINT_COUNT)
METRIC_UNITS = Units("m", "kN")
FORMAT_PROBABILITIES = {"image": 0.35, "no units": 0.1, "units": 0.15, "well data": 0.25, "pump card": 0.15}


def simulate_recordings(well_count: int, recordings_per_well: int, seed: int) -> Samples:
    """Simulate one condition in each well, and record it several times. Unreadable recordings are dropped."""
    rng = np.random.default_rng(seed)
    frequencies = np.array(list(CONDITION_FREQUENCIES.values()))
    cards = []
    labels = []
    well_names = []
    for start in range(0, well_count, WELL_BATCH_SIZE):
        batch_size = min(WELL_BATCH_SIZE, well_count - start)
        batch_labels = rng.choice(list(CONDITION_FREQUENCIES), batch_size, p=frequencies / frequencies.sum())
        wells = [conditions.sample_well(rng) for _ in batch_labels]
        pumps = [
            conditions.apply_condition(well, conditions.sample_normal_pump(well, rng), condition, rng)
            for well, condition in zip(wells, batch_labels, strict=True)
        ]
        strokes = np.stack(simulate_strokes(wells, pumps, SIMULATED_POINT_COUNT, seed + start), 1)
        batch = zip(wells, batch_labels.tolist(), strokes, strict=True)
        for offset, (well, condition, stroke) in enumerate(batch):
            recordings = (record_stroke(stroke, well, condition, rng) for _ in range(recordings_per_well))
            well_cards = list(filter(None, recordings))
            cards += well_cards
            labels += [condition] * len(well_cards)
            well_names += [f"W{start + offset + 1}"] * len(well_cards)
    return Samples([str(index) for index in range(len(cards))], cards, labels, well_names)


def record_stroke(stroke: np.ndarray, well: Well, condition: str, rng: np.random.Generator) -> Card | None:
    """Record `stroke` in a random format, or return None if the recording is unreadable.

    `stroke` holds the position and the load at the surface, followed by those at the pump.
    """
    card_format = rng.choice(list(FORMAT_PROBABILITIES), p=list(FORMAT_PROBABILITIES.values()))
    # Neither an image nor the column names position and load show that a card is a pump card.
    is_downhole = rng.random() < {"image": 0.15, "no units": 0.15, "pump card": 0.5}.get(card_format, 0)
    position, load = stroke[2:] if is_downhole else stroke[:2]
    position, load = _add_sensor_errors(position, load, rng)
    if card_format == "image":
        position, load = _simulate_digitization(position, load, rng)
    try:
        position, load, _ = clean_card(position, load)
    except UnreadableError:
        return None
    if card_format in ("image", "no units"):
        return Card(position, load)
    if card_format == "units":
        return Card(position, load, METRIC_UNITS)
    card = Card(position, load, METRIC_UNITS, is_downhole, _perturb_well_data(well, condition, rng))
    if card_format == "well data":
        return card
    # Other software may leave the rods' buoyancy in a pump card, so its zero is arbitrary.
    (card,) = compute_pump_cards([card])
    return card._replace(well=None, units=METRIC_UNITS if rng.random() < 0.6 else Units())


def _add_sensor_errors(
    position: np.ndarray, load: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Add drag, resonance, filtering, lag, gain error and noise, and resample to 50 to 300 points."""
    stroke = np.ptp(position)
    load_range = np.ptp(load)
    height = (position - position.min()) / stroke
    # A crooked hole drags more at some heights, a unit's motion is never smooth, and an inclinometer reads
    # the beam's arc unevenly.
    load = load + load_range * (
        _sample_smooth_noise(np.pi * height, 0.06, rng) + _sample_smooth_noise(CRANK_ANGLES, 0.05, rng)
    )
    position = position + stroke * rng.normal(0, 0.035) * np.sin(np.pi * height)
    if rng.random() < 0.35:
        load = _add_resonance(load, rng)
    load = gaussian_filter1d(load, SIMULATED_POINT_COUNT * sample_log_uniform(rng, 0.001, 0.015), mode="wrap")
    point_count = round(sample_log_uniform(rng, 50, 300))
    times = (np.arange(point_count) + rng.random()) / point_count
    lag = rng.normal(0, 0.011)
    position, load = (
        np.interp(sample_times, np.arange(SIMULATED_POINT_COUNT) / SIMULATED_POINT_COUNT, signal, period=1)
        for sample_times, signal in ((times, position), (times - lag, load))
    )
    noise = gaussian_filter1d(rng.standard_normal(point_count), rng.uniform(0.3, 1.5), mode="wrap")
    load = load * rng.uniform(0.93, 1.07) + load_range * sample_log_uniform(rng, 0.001, 0.025) * noise
    return position + stroke * sample_log_uniform(rng, 1e-4, 2e-3) * rng.standard_normal(point_count), load


def _sample_smooth_noise(angle: np.ndarray, max_amplitude: float, rng: np.random.Generator) -> np.ndarray:
    """Sample a smooth random function of `angle`, as a sum of eight harmonics."""
    harmonics = np.arange(1, 9)
    waves = np.sin(harmonics[:, None] * angle + rng.uniform(0, 2 * np.pi, (len(harmonics), 1)))
    return rng.uniform(0, max_amplitude) * (rng.standard_normal(len(harmonics)) / harmonics) @ waves


def _add_resonance(load: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the resonance of the pumping unit and its bridle, which is faster than that of the rods."""
    frequency_ratio = np.arange(SIMULATED_POINT_COUNT // 2 + 1) / sample_log_uniform(rng, 10, 60)
    response = 1 / (1 - frequency_ratio**2 + 2j * sample_log_uniform(rng, 0.02, 0.2) * frequency_ratio)
    return np.fft.irfft(np.fft.rfft(load) * (1 + rng.uniform(0.2, 1) * (response - 1)))


def _simulate_digitization(
    position: np.ndarray, load: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Imitate `digitize_card`: whole pixels along the upper edge, and back along the lower edge."""
    ((position, load),) = resample_cards([(position, (load - load.min()) / np.ptp(load))])
    image_size = int(rng.integers(120, 400))
    top_index = position.argmax()
    columns = np.linspace(position[0], position[top_index], image_size)
    upstroke = np.interp(columns, np.maximum.accumulate(position[: top_index + 1]), load[: top_index + 1])
    downstroke = np.interp(columns, np.minimum.accumulate(position[top_index:])[::-1], load[top_index:][::-1])
    line_width = rng.uniform(0, 0.012)
    edges = np.concatenate(
        [np.maximum(upstroke, downstroke) + line_width, np.minimum(upstroke, downstroke)[::-1] - line_width]
    )
    edges = (edges * image_size).round()
    return np.concatenate([columns, columns[::-1]]), edges - edges.min()


def _perturb_well_data(well: Well, condition: str, rng: np.random.Generator) -> Well:
    """Return `well` as its file would describe it.

    Such a file is inexact, often lacks the damping, and still lists the rods below a break.
    """
    length_factor = rng.uniform(0.93, 1.07) / (
        1 - rng.uniform(0, 0.85) ** 2 if condition == PARTED_ROD else 1
    )
    weight_factor = length_factor * rng.uniform(0.92, 1.08)
    return well._replace(
        rods=tuple(
            rod._replace(length=length_factor * rod.length, weight=weight_factor * rod.weight)
            for rod in well.rods
        ),
        strokes_per_min=well.strokes_per_min * rng.uniform(0.95, 1.05),
        damping=DEFAULT_DAMPING if rng.random() < 0.5 else well.damping * sample_log_uniform(rng, 0.5, 1.5),
    )
