"""A labeled dataset from a plain `torch.utils.data.Dataset`."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from common.data.cache import compute_digest
from common.data.dataset import Dataset
from common.data.samples import unify_labels
from common.errors import UserError
from common.inference.inputs import to_samples
from common.paper import Paper


def read_torch_dataset(paper: Paper, torch_dataset: Any) -> Dataset:
    """Read items of `(sample, target)` or `(sample, target, group)`, where `sample` is a raw array."""
    arrays = []
    targets = []
    groups = []
    has_groups = False
    for index, item in enumerate(DataLoader(torch_dataset, batch_size=None, collate_fn=lambda item: item)):
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise UserError(f"dataset item {index} must be (sample, target) or (sample, target, group)")
        sample, target, *group = item
        has_groups |= bool(group)
        arrays.append(np.asarray(sample))
        targets.append(np.ravel(target).tolist() if paper.quantities else _to_text(target))
        groups.append(_to_text(group[0]) if group else f"sample {index}")
    samples = to_samples(paper, arrays)
    if len(samples) != len(arrays):
        raise UserError(
            f"the dataset has {len(arrays)} items, but {len(samples)} samples were read from them"
        )
    samples = replace(samples, targets=targets if paper.quantities else unify_labels(targets), groups=groups)
    if not has_groups:
        samples = paper.sampling.assign_groups(samples)  # which finds near-duplicates
    digests = [compute_digest(paper.sampling.get_digest_content(raw)) for raw in samples.raw]
    return Dataset(paper, [type(torch_dataset).__name__], samples, digests)


def _to_text(value: Any) -> str:
    """Convert a string, a number or a scalar tensor to text."""
    return str(np.asarray(value).item())
