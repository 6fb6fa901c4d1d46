"""The hooks by which a paper defines groups, duplicates and the subset that its protocol uses."""

from typing import Any

from common.data.samples import Samples


class Sampling:
    """The default hooks: keep the reader's groups, count only exact copies as duplicates, use all samples."""

    def assign_groups(self, samples: Samples) -> Samples:
        """Return `samples` with near-duplicates in one group.

        `samples` has the samples of all sources, with the groups that the paper's `read` gave them.
        """
        return samples

    def get_digest_content(self, raw: Any) -> Any:
        """Return the part of `raw` that is hashed.

        Stored runs identify their samples by that hash, so the result must never change.
        """
        return raw

    def get_duplicate_key(self, raw: Any) -> Any:
        """Return the part of `raw` that is equal for duplicates, whatever their other fields are."""
        return raw

    def find_near_duplicates(self, samples: Samples, reference_ids: list[str]) -> set[int]:
        """Return the indices of the samples that are near-duplicates of those with `reference_ids`."""
        return set()

    def select_subset(self, samples: Samples, config: Any) -> list[int] | None:
        """Return the indices that the paper's protocol uses of a built-in dataset, or None for all."""
        return None
