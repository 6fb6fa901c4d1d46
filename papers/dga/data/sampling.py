"""Grouping and content hashing of oil tests for dataset splits."""

from dataclasses import replace

from common.data.samples import Samples
from common.data.sampling import Sampling
from papers.dga.data import labeled_data
from papers.dga.data.oil_test import OilTest


class DGASampling(Sampling):
    """The rules that keep a transformer's samples, and near-duplicates, in the same split."""

    def assign_groups(self, samples: Samples) -> Samples:
        return replace(samples, groups=labeled_data.compute_groups(samples))

    def get_digest_content(self, raw: OilTest) -> tuple:
        """Return the fields before `compartment`.

        Training sets none of the later fields, and the digests in older run directories do not include them.
        """
        return raw[: OilTest._fields.index("compartment")]
