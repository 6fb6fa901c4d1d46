"""A linear layer with ReLU under each of three regularizers. None of them synchronizes with the device."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.models.layers import DropoutMask, apply_dropout


class DropoutLinear(nn.Linear):
    """A linear layer with ReLU and standard dropout."""

    keep_probability: Tensor

    def __init__(self, in_features: int, out_features: int, dropout_probability: float = 0.5) -> None:
        super().__init__(in_features, out_features)
        self.register_buffer("keep_probability", torch.tensor(1.0 - dropout_probability), persistent=False)

    def reset_parameters(self) -> None:
        nn.init.kaiming_normal_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        activations = super().forward(input).relu()
        return apply_dropout(activations, self.keep_probability) if self.training else activations


class DropConnect(DropoutLinear):
    """A layer that drops individual weights, with one mask for each batch. Evaluation uses all weights."""

    def __init__(self, in_features: int, out_features: int, dropout_probability: float = 0.5) -> None:
        super().__init__(in_features, out_features, dropout_probability)
        self.sample_mask = DropoutMask(dropout_probability)

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        keep_mask, keep_probability = self.sample_mask(self.weight)
        return functional.linear(
            input / keep_probability, self.weight.to(input.dtype) * keep_mask.to(input.dtype), self.bias
        ).relu()


class PSdropout(DropoutLinear):
    """A layer that alternates dropout phases, which count each unit's updates, with masked phases.

    `phase_steps` has the lengths of the two phases. The mask keeps the units that were updated for at least
    the fraction `threshold` of the samples. Each of those is multiplied by a sample from Poisson(1), or by 1
    without `poisson`. Evaluation uses the mask of the latest step. All state is in buffers, and the counts
    are summed across distributed processes.
    """

    steps: Tensor
    counts: Tensor
    samples: Tensor
    mask: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        dropout_probability: float = 0.5,
        threshold: float = 0.1,
        phase_steps: tuple[int, int] = (500, 500),
        poisson: bool = True,
    ) -> None:
        super().__init__(in_features, out_features, dropout_probability)
        self.threshold = threshold
        self.phase_steps = phase_steps
        self.poisson = poisson
        for name, shape in {"steps": (), "counts": (out_features,), "samples": ()}.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.int64))
        self.register_buffer("mask", torch.ones(out_features, dtype=torch.bool))

    def forward(self, input: Tensor) -> Tensor:
        activations = functional.linear(input, self.weight, self.bias).relu()
        if not self.training:
            return activations * self.mask
        cycle_step = self.steps % sum(self.phase_steps)
        is_counting = cycle_step < self.phase_steps[0]
        continues_cycle = cycle_step > 0
        dropped = apply_dropout(activations, self.keep_probability)
        batch_counts = functional.pad((dropped > 0).sum(0), (0, 1), value=len(activations)) * is_counting
        if torch.distributed.is_initialized():
            torch.distributed.all_reduce(batch_counts)
        self.counts.mul_(continues_cycle).add_(batch_counts[:-1])
        self.samples.mul_(continues_cycle).add_(batch_counts[-1])
        self.steps += 1
        mask = is_counting | (self.counts / self.samples >= self.threshold)
        self.mask.copy_(mask)
        poisson_rates = mask.float().expand_as(activations)
        return torch.where(
            is_counting,
            dropped,
            activations * (torch.poisson(poisson_rates) if self.poisson else poisson_rates),
        )


def compute_mask_statistics(network: nn.Module) -> dict[str, Tensor]:
    """Return the fraction of units that PSdropout's mask keeps, if `network` has that layer."""
    masks = [layer.mask for layer in network.modules() if isinstance(layer, PSdropout)]
    return {"active share": torch.cat(masks).float().mean()} if masks else {}
