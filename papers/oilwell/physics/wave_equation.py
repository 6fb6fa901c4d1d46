"""Conversion of surface cards to pump cards, by Gibbs's Fourier solution of the damped wave equation."""

from collections.abc import Iterator, Sequence

import numpy as np

from papers.oilwell.physics.well import Well

# The number of harmonics that have full weight.
FULL_HARMONIC_COUNT = 15
# The number of higher harmonics that are tapered to zero, so that sharp corners do not ring.
TAPERED_HARMONIC_COUNT = 10


def solve_wave_equation(
    position: np.ndarray, load: np.ndarray, wells: Sequence[Well]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pump's position in m, and its load in kN net of the rods' submerged weight.

    `position` and `load` have a row of evenly timed surface samples for each of `wells`, in m and kN. All
    wells must have the same number of rod sections.
    """
    *_, (motion, force) = _propagate_harmonics(position, load, wells)
    travel = np.fft.irfft(motion, position.shape[1])
    return travel - travel.min(1, keepdims=True), np.fft.irfft(force, position.shape[1]) / 1000


def compute_rod_loads(position: np.ndarray, load: np.ndarray, wells: Sequence[Well]) -> np.ndarray:
    """Return the load in kN at the top of each rod section, with shape (card, section, time).

    The arguments are those of `solve_wave_equation`.
    """
    weights = np.array([[rod.weight for rod in well.rods] for well in wells])
    weights_below = weights.sum(1, keepdims=True) - weights.cumsum(1)  # below each section
    bottom_harmonics = np.stack([force for _, force in _propagate_harmonics(position, load, wells)], 1)
    bottom_loads = (np.fft.irfft(bottom_harmonics, position.shape[1]) + weights_below[..., None]) / 1000
    return np.concatenate([load[:, None], bottom_loads[:, :-1]], 1)


def _propagate_harmonics(
    position: np.ndarray, load: np.ndarray, wells: Sequence[Well]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the harmonics of motion and of force, net of the rods' weight, at the bottom of each section.

    Along a section, u_tt + c u_t = a² u_xx. Each harmonic passes through it by a 2x2 transfer matrix, and is
    continuous at a taper.
    """
    harmonics = np.arange(min(FULL_HARMONIC_COUNT + TAPERED_HARMONIC_COUNT, (position.shape[1] + 1) // 2))
    sections = np.array([well.rods for well in wells]).transpose(1, 2, 0)[..., None]
    speed, damping = np.array([(well.strokes_per_min, well.damping) for well in wells]).T[..., None]
    frequency = harmonics * speed * (2 * np.pi / 60)
    damped_frequency = np.sqrt(frequency * (frequency - 1j * damping))
    window = np.cos(np.pi / 2 * ((harmonics - FULL_HARMONIC_COUNT) / TAPERED_HARMONIC_COUNT).clip(0, 1)) ** 2

    motion = window * np.fft.rfft(position)[:, harmonics]
    force = window * np.fft.rfft(1000 * load - sections[:, 3].sum(0))[:, harmonics]
    for length, stiffness, sound_speed, _ in sections:
        phase = damped_frequency * (length / sound_speed)
        cos = np.cos(phase)
        sinc = np.sinc(phase / np.pi)
        spring_rate = stiffness / length
        bottom_motion = motion * cos - force * sinc / spring_rate
        force = force * cos + motion * spring_rate * phase**2 * sinc
        motion = bottom_motion
        yield motion, force
