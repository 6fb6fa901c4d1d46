"""`python -m benchmarks.cpu_ops`: the CPU time of a training step without each rewrite, and with it.

Both sides run in fp32 on one thread, on a random batch of the recipe's size, and they alternate.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from common.models import cpu_ops
from common.paper import load_paper
from common.study.provenance import describe_hardware
from common.training.module import Module
from papers.oilwell.models.cpu_ops import rewrite_small_convolution

CLASS_NAMES = list("abcdef")


class Case(NamedTuple):
    rewrite: Callable[[nn.Module], nn.Module]
    paper: str
    recipe: str
    overrides: dict[str, Any]
    input_shape: tuple[int, ...]
    steps_per_round: int = 1


TRANET = {"network.name": "tranet"}
DROPCONNECT = {"network.regularizer": "dropconnect"}
QUICK_GOOGLENET = {"preprocess.size": 32, "network.width": 0.25, "trainer.batch_size": 16}
CASES = (
    Case(cpu_ops.rewrite_convolution, "hazmat", "paper", {}, (3, 120, 120)),
    Case(cpu_ops.rewrite_convolution, "leaves", "paper", TRANET, (3, 227, 227)),
    Case(cpu_ops.rewrite_response_norm, "leaves", "paper", TRANET, (3, 227, 227)),
    Case(cpu_ops.rewrite_dropout, "hazmat", "donkey", {}, (3, 120, 160)),
    Case(cpu_ops.rewrite_dropout, "hazmat", "paper", DROPCONNECT, (3, 120, 120)),
    Case(cpu_ops.rewrite_conv_pool, "weldpool", "paper", {}, (2, 32, 32), steps_per_round=50),
    Case(rewrite_small_convolution, "oilwell", "paper", QUICK_GOOGLENET, (1, 32, 32), steps_per_round=10),
)


def build_modules(case: Case) -> tuple[Module, Module]:
    """Return the recipe's module without `case.rewrite`, and with it. Both have its other rewrites."""
    paper = load_paper(case.paper)
    config = paper.config(case.recipe).changed(case.overrides)
    module = paper.load_module_type()(config, list(paper.quantities) or CLASS_NAMES)
    ablated = copy.deepcopy(module)
    ablated.network = module.configure_network()
    ablated.network.cpu_ops = tuple(op for op in module.network.cpu_ops if op is not case.rewrite)
    cpu_ops.apply_cpu_ops(ablated.network)
    return ablated, module


def measure_step_seconds(case: Case, round_count: int) -> list[float]:
    """Return the median CPU time of a step without the rewrite, and with it, after a warm-up round."""
    modules = build_modules(case)
    batch_size = modules[0].config.trainer.batch_size
    inputs = torch.randint(256, (batch_size, *case.input_shape), dtype=torch.uint8)
    if quantities := load_paper(case.paper).quantities:
        targets = torch.rand(batch_size, len(quantities))
    else:
        targets = torch.randint(len(CLASS_NAMES), (batch_size,))
    optimizers = [module.create_optimizer(module.parameters()) for module in modules]
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = 0.0  # Training on random targets could diverge to NaN.
    durations: list[list[float]] = [[], []]
    for _ in range(1 + round_count):
        for module, optimizer, seconds in zip(modules, optimizers, durations, strict=True):
            start = time.process_time()
            for _ in range(case.steps_per_round):
                optimizer.zero_grad()
                module.compute_batch_loss((inputs, targets)).backward()
                optimizer.step()
            seconds.append((time.process_time() - start) / case.steps_per_round)
    return [statistics.median(seconds[1:]) for seconds in durations]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds of each side [3]")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(describe_hardware())
    for case in CASES:
        without_rewrite, with_rewrite = measure_step_seconds(case, options.rounds)
        recipe = " ".join([case.paper, case.recipe, *case.overrides.values()])
        times = f"{without_rewrite:.4f} s without, {with_rewrite:.4f} s with"
        ratio = without_rewrite / with_rewrite
        print(f"{case.rewrite.__name__:22} {recipe:25} {ratio:5.2f}x  {times}", flush=True)


if __name__ == "__main__":
    main()
