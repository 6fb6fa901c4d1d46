"""A well's pumping speed and rod string, in SI units."""

from typing import NamedTuple

# The damping coefficient of the wave equation, in 1/s.
DEFAULT_DAMPING = 0.05


class Rod(NamedTuple):
    """One section (taper) of a rod string."""

    length: float  # m
    stiffness: float  # modulus times area, N
    sound_speed: float  # m/s
    weight: float  # of the whole section, submerged in the well's fluid, N


class Strength(NamedTuple):
    """The cross-section and the tensile strength of one rod section."""

    area: float  # m²
    tensile: float | None  # Pa
    unknown_grade: str = ""  # the grade as typed, if a steel rod has no `tensile` because it is unknown


class Well(NamedTuple):
    """The well data that the wave equation and the pump metrics need."""

    strokes_per_min: float  # NaN if only the cards state it; never NaN in a `Card`
    rods: tuple[Rod, ...]  # from the top down
    damping: float = DEFAULT_DAMPING
    plunger_diameter: float | None = None  # m
    inclination: float = 0  # degrees
    strengths: tuple[Strength, ...] = ()  # one for each section of `rods`
    service_factor: float = 1
    discharge_pressure: float | None = None  # gauge pressure in Pa, if all of its inputs are given

    @property
    def unknown_grades(self) -> list[str]:
        return sorted({strength.unknown_grade for strength in self.strengths} - {""})
