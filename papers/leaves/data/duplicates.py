"""Detection of near-duplicate photos: copied, re-encoded, resized, mirrored or rotated by right angles."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from common.data.cache import get_cached_file_array
from common.data.code_digest import compute_code_digest
from common.data.images import read_color
from common.data.samples import Samples, normalize_label, preprocess_each
from common.data.splits import find_connected_groups, find_first_occurrences
from common.errors import UserError

THUMBNAIL_SIZE = 32
CANDIDATE_COUNT = 6
# Limits on the difference of two thumbnails: in gray levels, and its RMS over their standard deviation.
MAX_PIXEL_DIFFERENCE = 12
MAX_RELATIVE_RMS_DIFFERENCE = 0.04


def group_duplicates(samples: Samples) -> Samples:
    """Merge the groups of near-duplicate photos, and drop near-duplicates whose labels conflict."""
    duplicate_groups = find_duplicate_groups(samples.raw)
    indices_by_group = defaultdict(list)
    for i, group in enumerate(duplicate_groups):
        indices_by_group[group].append(i)
    retained_indices = []
    notes = list(samples.notes)
    for indices in indices_by_group.values():
        if len({normalize_label(samples.targets[i]) for i in indices}) > 1:
            files = ", ".join(samples.ids[i] for i in indices)
            notes.append(f"Skipped one image that is filed under several species: {files}")
        else:
            retained_indices += indices
    if not retained_indices:
        raise UserError(f"every image is filed under several species, such as {samples.ids[0]}")
    retained_indices.sort()
    retained = samples.select_samples(retained_indices)
    merged_groups = find_connected_groups(
        find_first_occurrences(retained.groups),
        find_first_occurrences([duplicate_groups[i] for i in retained_indices]),
    )
    groups = [retained.ids[i] for i in find_first_occurrences(merged_groups.tolist())]
    return replace(
        retained, groups=groups, notes=tuple(notes), test_ids=retained.test_ids.intersection(retained.ids)
    )


def _read_thumbnail(path: Path) -> np.ndarray:
    gray = cv2.cvtColor(read_color(path, 8 * THUMBNAIL_SIZE), cv2.COLOR_RGB2GRAY)
    return cv2.resize(gray, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)


def find_duplicate_groups(files: list[Path]) -> list[int]:
    """Return a group id for each of `files`, which near-duplicates share."""
    read_cached = partial(
        get_cached_file_array,
        f"leaves/thumbnails-{compute_code_digest(_read_thumbnail)}",
        compute=_read_thumbnail,
    )
    # In-memory arrays have no file to cache by.
    read_thumbnail = read_cached if all(isinstance(file, Path) for file in files) else _read_thumbnail
    thumbnails, errors = preprocess_each(read_thumbnail, files, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), np.float32)
    valid_indices = np.array([i for i in range(len(files)) if i not in errors], int)
    links = np.repeat(np.arange(len(files))[:, None], CANDIDATE_COUNT, 1)
    if len(valid_indices) > 1:
        thumbnails = thumbnails[valid_indices]
        # Sorted block means are invariant to mirroring and to right-angle rotations.
        block_means = np.sort(
            thumbnails.reshape(-1, 4, THUMBNAIL_SIZE // 4, 4, THUMBNAIL_SIZE // 4)
            .mean((2, 4))
            .reshape(-1, 16)
        )
        distances, neighbors = KDTree(block_means).query(
            block_means, min(CANDIDATE_COUNT, len(valid_indices))
        )
        for i, column in np.argwhere((distances < 8) & (neighbors != np.arange(len(valid_indices))[:, None])):
            if _is_near_duplicate(thumbnails[i], thumbnails[neighbors[i, column]]):
                links[valid_indices[i], column] = valid_indices[neighbors[i, column]]
    return find_connected_groups(*links.T).tolist()


def _is_near_duplicate(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two thumbnails match under any mirroring or right-angle rotation."""
    differences = np.array(
        [first - np.rot90(variant, turns) for variant in (second, second.T) for turns in range(4)]
    )
    rms_differences = np.sqrt(np.square(differences).mean((1, 2)))
    best_index = rms_differences.argmin()
    return (
        rms_differences[best_index] <= MAX_RELATIVE_RMS_DIFFERENCE * first.std()
        and np.abs(differences[best_index]).max() <= MAX_PIXEL_DIFFERENCE
    )
