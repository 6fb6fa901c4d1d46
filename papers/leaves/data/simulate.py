"""The built-in dataset `simulated`: rendered leaves with lobes, teeth and veins, on unevenly lit paper."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

SPECIES_COUNT = 8
PHOTOS_PER_SPECIES = 12
IMAGE_SIZE = 256
SUBPIXEL_BITS = 4


class LeafShape(NamedTuple):
    """The shape parameters of one simulated species."""

    breadth: float
    taper: float  # Shifts the broadest point along the midrib.
    lobe_count: int
    lobe_depth: float
    tooth_count: int
    tooth_depth: float
    vein_count: int
    greenness: float


def sample_leaf_shape(rng: np.random.Generator) -> LeafShape:
    lobes, teeth, veins = rng.integers((2, 14, 4), (6, 40, 11)).tolist()
    breadth, taper, lobe_depth, tooth_depth, greenness = rng.uniform(
        (0.3, -0.4, -0.3, -0.03, 0), (0.9, 0.4, 0.5, 0.1, 1)
    )
    return LeafShape(breadth, taper, lobes, max(lobe_depth, 0), teeth, max(tooth_depth, 0), veins, greenness)


def render_leaf(shape: LeafShape, rng: np.random.Generator) -> np.ndarray:
    """Render an RGB photo of one leaf. Leaves of one species vary about as much as similar species."""
    midrib_positions = np.linspace(0, 1, 300)
    half_widths = (
        shape.breadth
        * rng.uniform(0.8, 1.2)
        * np.sin(np.pi * midrib_positions ** np.exp(shape.taper + rng.normal(0, 0.15)))
    )
    half_widths *= 1 - shape.lobe_depth * rng.uniform(0.7, 1.3) * np.abs(
        np.cos(np.pi * shape.lobe_count * midrib_positions)
    )
    half_widths *= 1 - shape.tooth_depth * 2 * (
        midrib_positions * (shape.tooth_count + rng.integers(-2, 3)) % 1
    )
    bend = rng.normal(0, 0.12)
    size = IMAGE_SIZE * rng.uniform(0.22, 0.36)
    scaled_rotation = size * np.exp(1j * rng.uniform(0, 2 * np.pi))
    center = IMAGE_SIZE * complex(*rng.uniform(0.45, 0.55, 2))

    def to_image_points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        points = (
            center + scaled_rotation * (2 * x - 1 + 1j * (y + bend * (2 * x - 1) ** 2))
        ) * 2**SUBPIXEL_BITS
        return np.column_stack([points.real, points.imag]).astype(np.int32)

    blade_color = np.array([60 + 40 * shape.greenness, 95 + 35 * shape.greenness, 50]) * rng.uniform(
        0.8, 1.2, 3
    )
    photo = np.full((IMAGE_SIZE, IMAGE_SIZE, 3), 230, np.uint8)
    outline = to_image_points(
        np.append(midrib_positions, midrib_positions[::-1]), np.append(half_widths, -half_widths[::-1])
    )
    cv2.fillPoly(photo, [outline], blade_color.tolist(), cv2.LINE_AA, SUBPIXEL_BITS)
    midrib = np.linspace(-0.15, 0.97, 20)
    veins = [to_image_points(midrib, 0 * midrib)]
    for start in np.linspace(0.05, 0.75, shape.vein_count):
        vein_extent = 0.85 * np.interp(start + 0.14, midrib_positions, half_widths)
        veins += [
            to_image_points(np.array([start, start + 0.14]), np.array([0, side * vein_extent]))
            for side in (1, -1)
        ]
    cv2.polylines(photo, veins, False, (1.3 * blade_color).tolist(), 1, cv2.LINE_AA, SUBPIXEL_BITS)
    light_grid = rng.uniform(0.8, 1, (3, 3))
    illumination = cv2.resize(light_grid, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_CUBIC)[..., None]
    exposed = photo * illumination * rng.uniform(0.55, 1.05) * rng.uniform(0.85, 1, 3) + rng.normal(
        0, 2, photo.shape
    )
    return exposed.clip(0, 255).astype(np.uint8)


def write_dataset(directory: Path, seed: int) -> None:
    from PIL import Image

    rng = np.random.default_rng(seed)
    for species in range(1, SPECIES_COUNT + 1):
        shape = sample_leaf_shape(rng)
        species_directory = directory / f"species {species}"
        species_directory.mkdir(parents=True)
        for number in range(1, PHOTOS_PER_SPECIES + 1):
            Image.fromarray(render_leaf(shape, rng)).save(species_directory / f"{number}.jpg", quality=90)
