"""The conversion of a network to an ONNX graph."""

import ast
import logging
import warnings

import torch
from torch import Tensor, nn


def to_onnx(
    network: nn.Module,
    example_inputs: Tensor,
    output_names: list[str],
    dynamic_shapes: list[dict[int, str]] | None = None,
) -> torch.onnx.ONNXProgram:
    """Export `network` with one input, `inputs`. Name nodes after their layers, without debug metadata."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporter warns about its own internals.
        program = torch.onnx.export(
            network,
            (example_inputs,),
            input_names=["inputs"],
            output_names=output_names,
            dynamic_shapes=dynamic_shapes,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        layer_path = scopes[-2].split(".") if len(scopes) > 1 and scopes[-2] else []
        node.name = "/".join([*layer_path, str(node.name)])  # TensorBoard groups nodes by this path.
        node.metadata_props.clear()  # They hold stack traces with local file paths.
    return program
