"""The compiled training step of `trainer.compile`."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from common.training.loaders import Batch

# It holds the compiled functions outside the module, which must stay picklable.
_compile_function = cache(torch.compile)


def compute_compiled_loss(module: Any, batch: Batch) -> Tensor:
    """Run `module.compute_batch_loss` through `torch.compile`, with CUDA graphs on a GPU.

    Evaluation stays eager: it has several batch sizes, and each would be compiled.
    """
    # A CUDA graph's next replay would overwrite the gradients that are being accumulated.
    uses_cuda_graphs = module.device.type == "cuda" and module.trainer.accumulate_grad_batches == 1
    if uses_cuda_graphs:
        torch.compiler.cudagraph_mark_step_begin()
    mode = "reduce-overhead" if uses_cuda_graphs else "default"
    return _compile_function(type(module).compute_batch_loss, mode=mode, dynamic=False)(module, batch)
