"""Grouping of near-duplicate photos, and the paper's subsample of species and photos."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from common.data.samples import Samples
from common.data.sampling import Sampling
from papers.leaves.config import LeavesConfig


class LeavesSampling(Sampling):
    def assign_groups(self, samples: Samples) -> Samples:
        # This imports scipy, which is slow and is not needed for prediction.
        from papers.leaves.data.duplicates import group_duplicates

        return group_duplicates(samples)

    def find_near_duplicates(self, samples: Samples, reference_ids: list[str]) -> set[int]:
        """Return the indices of `samples` that duplicate one of `reference_ids` whose file still exists."""
        from papers.leaves.data.duplicates import find_duplicate_groups

        groups = find_duplicate_groups([*samples.raw, *map(Path, reference_ids)])
        reference_groups = set(groups[len(samples) :])
        return {i for i, group in enumerate(groups[: len(samples)]) if group in reference_groups}

    def select_subset(self, samples: Samples, config: LeavesConfig) -> list[int]:
        rng = np.random.default_rng(config.seed)
        indices_by_species = defaultdict(list)
        for i, species in enumerate(samples.targets):
            indices_by_species[species].append(i)
        species_names = rng.permutation(sorted(indices_by_species))[: config.draw.species or None]
        sampled_indices = [
            rng.permutation(indices_by_species[name])[: config.draw.photos or None] for name in species_names
        ]
        return sorted(np.concatenate(sampled_indices).tolist())
