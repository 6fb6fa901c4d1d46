"""Ferns that start from the bundled model's prediction, and learn the residual to a field's labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from common.data.samples import normalize_label
from papers.oilwell.config import FernsConfig
from papers.oilwell.models.ferns import Ferns

TEACHER_FEATURE_PRIOR = 0.02
# The prior weight, in wells, of the assumption that a label means the condition of the same name.
AGREEMENT_PSEUDOCOUNT = 4


class TeacherFerns(Ferns):
    """Ferns whose features include the teacher's log-probabilities.

    A label that names one of the teacher's conditions starts from that condition's probability.
    """

    trust: Tensor  # for each condition, how often the field's labels agree with it
    namesakes: Tensor  # (condition, label): 1 where their names match

    def __init__(
        self, config: FernsConfig, feature_count: int, labels: Sequence[str], conditions: Sequence[str]
    ) -> None:
        """Build the ferns. The last features are the teacher's log-probabilities of `conditions`."""
        self.condition_count = len(conditions)
        super().__init__(config, feature_count, len(labels))
        is_same_label = [
            [normalize_label(label) == normalize_label(condition) for label in labels]
            for condition in conditions
        ]
        self.register_buffer("namesakes", torch.tensor(is_same_label).float(), persistent=False)
        self.register_buffer("trust", torch.ones(self.condition_count))

    def compute_outputs(self, inputs: Tensor, features: Tensor) -> Tensor:
        teacher_prior = (inputs[:, -self.condition_count :].exp() * self.trust) @ self.namesakes
        return teacher_prior - teacher_prior.mean(1, keepdim=True) + self.head(features)

    def get_relevance_prior(self) -> Tensor:
        return torch.cat(
            [
                super().get_relevance_prior()[: -self.condition_count],
                torch.full((self.condition_count,), TEACHER_FEATURE_PRIOR),
            ]
        )

    def init_splits(self, inputs: Tensor, targets: Tensor, groups: np.ndarray, seed: int) -> None:
        """Draw the splits, and estimate `trust`. Each well counts once for each of its labels."""
        super().init_splits(inputs, targets, groups, seed)
        pairs = np.column_stack([groups, targets])
        _, pair_indices, card_counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
        weighted_probabilities = (
            inputs[:, -self.condition_count :].exp()
            / torch.from_numpy(card_counts[pair_indices.ravel()])[:, None]
        )
        agreements = weighted_probabilities * self.namesakes.T.cpu()[targets]
        self.trust.copy_(
            (agreements.sum(0) + AGREEMENT_PSEUDOCOUNT)
            / (weighted_probabilities.sum(0) + AGREEMENT_PSEUDOCOUNT)
        )
