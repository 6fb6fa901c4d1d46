"""Detection of species that the background alone identifies, which would inflate the test accuracy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from common.data.splits import find_connected_groups, sample_balanced
from papers.leaves.data.scene import is_cluttered

# Backgrounds whose descriptors are within this distance count as the same.
SIMILAR_BACKGROUND_DISTANCE = 1
# Beyond this distance they differ by more than lighting, which the cutout corrects.
DISTINCT_BACKGROUND_DISTANCE = 2
MAX_COMPARED_PHOTOS = 3000


def cluster_species_by_background(
    backgrounds: np.ndarray, species: Sequence[str], max_distance: float
) -> list[list[str]]:
    """Partition the species into clusters that share no background, in descending order of photo count.

    Two species share a background if at least two photos of one have a similar background among the other's
    photos.
    """
    names, class_indices = np.unique(species, return_inverse=True)
    sample_indices = sample_balanced(class_indices, MAX_COMPARED_PHOTOS)
    distances = cdist(backgrounds[sample_indices], backgrounds[sample_indices])
    sample_classes = class_indices[sample_indices]
    np.fill_diagonal(distances, np.inf)
    nearest_distances = np.stack(
        [distances[:, sample_classes == class_index].min(1) for class_index in range(len(names))], 1
    )
    # Cluttered backgrounds vary widely, so any species that is as near as the photo's own counts as similar.
    same_species_distances = np.nan_to_num(
        nearest_distances[np.arange(len(sample_classes)), sample_classes], posinf=0
    )
    is_similar = nearest_distances <= np.maximum(max_distance, same_species_distances)[:, None]
    shares_background = np.stack(
        [
            is_similar[sample_classes == class_index].sum(0) >= min(2, (sample_classes == class_index).sum())
            for class_index in range(len(names))
        ]
    )
    # Row i lists the species that species i shares a background with, padded with i itself.
    links = np.where(shares_background, np.arange(len(names)), np.arange(len(names))[:, None])
    cluster_ids = find_connected_groups(*links.T)
    cluster_order = np.argsort(-np.bincount(cluster_ids[class_indices]), kind="stable")
    return [names[cluster_ids == cluster_id].tolist() for cluster_id in cluster_order]


def compute_background_metadata(backgrounds: np.ndarray, species: Sequence[str]) -> dict[str, Any]:
    """Return the model card's entries on cluttered backgrounds and on background leakage."""
    clusters = cluster_species_by_background(backgrounds, species, SIMILAR_BACKGROUND_DISTANCE)
    distinct_clusters = cluster_species_by_background(backgrounds, species, DISTINCT_BACKGROUND_DISTANCE)
    return {
        "busy_backgrounds": int(is_cluttered(backgrounds).sum()) > max(2, len(species) // 100),
        "told_by_background": clusters if len(clusters) > 1 else [],
        "alone_on_background": [
            cluster[0] for cluster in distinct_clusters if len(cluster) == 1 < len(distinct_clusters)
        ],
    }
